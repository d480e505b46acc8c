"""How badly an image fits what came before it, in LeWM's latent space."""

import numpy as np
import torch
from torch import Tensor

from kgvsf.data.weather import Weather
from kgvsf.models.networks import lewm

SHOWN_SHARE = 0.8


def views_of(counts: Tensor, clear: Tensor, side: int) -> Tensor:
    """(time, 6, y, x) images cut into LeWM's frames, (view, time, 5, y, x); a small area is mirrored."""
    for axis in (-2, -1):
        size = clear.shape[axis]
        index = torch.arange(max(side, size // side * side), device=clear.device) % (2 * size)
        index = torch.minimum(index, 2 * size - 1 - index)
        counts, clear = counts.index_select(axis, index), clear.index_select(axis, index)
    frames = lewm.image_frames(counts, clear).unflatten(-1, (-1, side)).unflatten(-3, (-1, side))
    return frames.permute(2, 4, 0, 1, 3, 5).flatten(0, 1)


def latent_errors(
    model: lewm.Lewm,
    trusted: Tensor,
    judged: Tensor,
    days: np.ndarray,
    latitude: float,
    weather: Weather,
) -> np.ndarray:
    """Each date's `judged` frames against the prediction from earlier `trusted` ones.

    Both are (view, time, 5, y, x). NaN where a date shows no view, or nothing came before it.
    """
    errors, span = np.full(trusted.shape[:2], np.nan), model.config.weather_days
    for view, (history, frames) in enumerate(zip(trusted, judged, strict=True)):
        good, shown = (
            (1 - f[:, -1].mean((1, 2)) >= SHOWN_SHARE).cpu().numpy() for f in (history, frames)
        )
        if not good.any():
            continue
        # What the mask already hides is no surprise: there the view's usual look stands in.
        usual = history[good].median(0).values
        known, seen = (
            model.encode(torch.where(f[:, -1:] > 0, usual, f)) for f in (history, frames)
        )
        for date in np.flatnonzero(shown):
            earlier = np.flatnonzero(good[:date])[-lewm.HISTORY :]
            if len(earlier):
                dates = days[np.r_[earlier, date]]
                daily = weather.on(lewm.WEATHER, (dates[1:, None] - np.arange(span)[::-1]).ravel())
                steps = lewm.covariates(
                    dates, latitude, daily.reshape(len(earlier), span, -1), span
                )
                predicted = model.predict(
                    known[None, earlier], torch.tensor(steps[None], device=known.device)
                )
                errors[view, date] = (predicted[0, -1] - seen[date]).square().mean().item()
    count = np.isfinite(errors).sum(0)
    return np.where(count > 0, np.nansum(errors, 0) / np.maximum(count, 1), np.nan)
