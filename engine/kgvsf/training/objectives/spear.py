"""Train SPEAR-NeXT: first the pixel encoder, then, with that frozen, the causal forecaster."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kgvsf.data.bands import BANDS, REFLECTANCE_SCALE, SWIR1, SWIR2
from kgvsf.models.networks import spear
from kgvsf.models.networks.kgvsf import masked_mse
from kgvsf.models.networks.spear import PRESETS, SpearNext
from kgvsf.training.corpus import Site, Source, weighted_sites
from kgvsf.training.objectives.base import Budget, Objective, Run

BUDGETS = {"paper": Budget(100_000, 1024, 3e-4), "small": Budget(3000, 192, 3e-3)}
MONTHS = {"paper": 48, "small": 18}
ENCODER_SHARE = 0.3  # of the steps
SERIES_A_SITE = 1500
FEWEST_OBSERVATIONS = 4  # of a pixel
LONGEST_MONTH_DAYS = 31
PIXEL_LOSS_WEIGHT = 10
WEATHER_WEIGHT = 0.1  # of a weather channel in the encoder's loss, against a band
MOST_HIDDEN_CHANNELS = 0.5  # as a share, while the encoder learns
HIDDEN_MONTHS = 0.1  # as a share, while the forecaster learns

# How series are varied.
BRIGHTNESS_SPREAD = 0.15  # the standard deviation of its logarithm
NO_WEATHER_SHARE = 0.5
NO_SWIR_SHARE = 0.1
MOST_SKIPPED_MONTHS = 3


class MonthlySeries(NamedTuple):
    """Pixel series of equal length, as the encoder takes them."""

    values: Tensor  # (series, month, channel): `BANDS` and then the weather; NaN is missing
    months: Tensor  # (series, month), as `spear.month_of` counts them
    southern: Tensor  # (series,) 1 south of the equator
    shares: np.ndarray  # (series,) of the draws


def build_objective(run: Run) -> Objective:
    """The first steps train the pixel encoder, and the rest the forecaster."""
    series = monthly_series(run.sources, MONTHS[run.preset])

    def losses(model: SpearNext, step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        rows = rng.choice(len(series.shares), run.batch, p=series.shares)
        values = series.values[rows].to(run.device)
        values, months = _varied(values, series.months[rows].to(run.device))
        seen = seen_months(values)
        if step < ENCODER_SHARE * run.steps:
            return {"pixel": _reconstruction(model, values[seen])}
        with torch.no_grad():
            states = model.pixel_encoder(values)
        shown = seen & (torch.rand(seen.shape, device=run.device) > HIDDEN_MONTHS)
        southern = series.southern[rows, None].to(run.device)
        contexts = model.contexts(states, shown, months, southern)
        return {"forecast": spear.horizon_loss(model.forecast(contexts), states, seen)}

    return Objective(SpearNext(PRESETS[run.preset]), losses)


def seen_months(values: Tensor) -> Tensor:
    """Which months of (series, month, channel) values have any band."""
    return values[..., : len(BANDS)].isfinite().any(-1)


def _reconstruction(model: SpearNext, values: Tensor) -> Tensor:
    """The error of restoring (month, channel) values from some of their channels."""
    hidden_share = MOST_HIDDEN_CHANNELS * torch.rand_like(values[:, :1])
    shown = values.masked_fill(torch.rand_like(values) < hidden_share, torch.nan)
    guess = model.pixel_encoder.decoder(model.pixel_encoder(shown))
    weight = values.isfinite().float()
    weight[:, len(BANDS) :] *= WEATHER_WEIGHT
    return PIXEL_LOSS_WEIGHT * masked_mse(guess, values.nan_to_num(), weight)


def monthly_series(sources: Sequence[Source], length: int) -> MonthlySeries:
    """A seeded sample of every site's pixels, each over `length` months."""
    rng = np.random.default_rng(0)
    sites, site_shares = weighted_sites(sources)
    parts = [
        _site_series(site, share, length, rng)
        for site, share in zip(sites, site_shares, strict=True)
    ]
    shares = np.concatenate([part.shares for part in parts])
    return MonthlySeries(
        values=torch.cat([part.values for part in parts]),
        months=torch.cat([part.months for part in parts]),
        southern=torch.cat([part.southern for part in parts]),
        shares=shares / shares.sum(),
    )


def _site_series(site: Site, share: float, length: int, rng: np.random.Generator) -> MonthlySeries:
    usable = site.usable.flatten(0, 1)
    pixels = rng.permutation(np.flatnonzero(usable.sum(1) >= FEWEST_OBSERVATIONS))[:SERIES_A_SITE]
    months = spear.month_of(site.days.numpy())
    first_month = int(months[0])
    month_count = max(length, int(np.ptp(months)) + 1)

    def by_month(values: Tensor, known: Tensor, days: np.ndarray) -> Tensor:
        month = torch.tensor(spear.month_of(days) - first_month)
        return spear.monthly(values, known, month, month_count)

    reflectance = site.counts.flatten(0, 1)[pixels] / REFLECTANCE_SCALE
    ground = by_month(reflectance, usable[pixels, :, None] & site.has_band, site.days.numpy())
    days = np.arange(
        int(site.days[0]) - LONGEST_MONTH_DAYS, int(site.days[-1]) + LONGEST_MONTH_DAYS
    )
    daily = torch.tensor(site.weather_on(days, spear.WEATHER))
    values = spear.channels(ground, by_month(daily, daily.isfinite(), days))

    starts = torch.tensor(rng.integers(month_count - length + 1, size=(len(pixels), 1)))
    window = starts + torch.arange(length)
    return MonthlySeries(
        values=values[torch.arange(len(pixels))[:, None], window],
        months=first_month + window,
        southern=torch.full((len(pixels),), int(site.latitude < 0)),
        shares=np.full(len(pixels), share / max(1, len(pixels))),
    )


def _varied(values: Tensor, months: Tensor) -> tuple[Tensor, Tensor]:
    """Another brightness, another first month, and sometimes no weather or no SWIR."""

    def some_series(share: float) -> Tensor:
        return torch.rand(len(values), 1, 1, device=values.device) < share

    channel = torch.arange(spear.CHANNELS, device=values.device)
    is_band = channel < len(BANDS)
    is_swir = (channel == SWIR1) | (channel == SWIR2)
    values = values + is_band * BRIGHTNESS_SPREAD * torch.randn_like(values[:, :1, :1])
    values = values.masked_fill(some_series(NO_WEATHER_SHARE) & ~is_band, torch.nan)
    values = values.masked_fill(some_series(NO_SWIR_SHARE) & is_swir, torch.nan)
    skipped = int(torch.randint(MOST_SKIPPED_MONTHS + 1, ()))
    return F.pad(values[:, skipped:], (0, 0, 0, skipped), value=torch.nan), months + skipped
