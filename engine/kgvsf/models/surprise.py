"""How badly an image fits what came before it, in LeWM's latent space."""

import numpy as np
import torch
from torch import Tensor

from kgvsf.data.weather import Weather
from kgvsf.models.networks import lewm

SHOWN_SHARE = 0.8  # of a view, for it to count


def views_of(counts: Tensor, clear: Tensor, side: int) -> Tensor:
    """(time, band, y, x) images cut into LeWM's frames, (view, time, channel, y, x).

    A small area is mirrored.
    """
    for axis in (-2, -1):
        size = clear.shape[axis]
        index = torch.arange(max(side, size // side * side), device=clear.device) % (2 * size)
        index = torch.minimum(index, 2 * size - 1 - index)
        counts = counts.index_select(axis, index)
        clear = clear.index_select(axis, index)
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

    Both are (view, time, channel, y, x). NaN where a date shows no view, or nothing came before it.
    """
    errors = np.full(trusted.shape[:2], np.nan)
    for view, (history, frames) in enumerate(zip(trusted, judged, strict=True)):
        good = _is_shown(history)
        if not good.any():
            continue
        # What the mask already hides is no surprise: there the view's usual look stands in.
        usual = history[good].median(0).values
        known = model.encode(torch.where(history[:, -1:] > 0, usual, history))
        seen = model.encode(torch.where(frames[:, -1:] > 0, usual, frames))
        for at in np.flatnonzero(_is_shown(frames)):
            earlier = np.flatnonzero(good[:at])[-lewm.HISTORY :]
            if not len(earlier):
                continue
            episode = days[np.r_[earlier, at]]
            daily = lewm.weather_windows(weather.on, episode, model.config.weather_days)
            steps = torch.tensor(lewm.covariates(episode, latitude, daily), device=known.device)
            predicted = model.predict(known[None, earlier], steps[None])
            errors[view, at] = (predicted[0, -1] - seen[at]).square().mean().item()
    count = np.isfinite(errors).sum(0)
    return np.where(count > 0, np.nansum(errors, 0) / np.maximum(count, 1), np.nan)


def _is_shown(frames: Tensor) -> np.ndarray:
    return (1 - frames[:, -1].mean((1, 2)) >= SHOWN_SHARE).cpu().numpy()
