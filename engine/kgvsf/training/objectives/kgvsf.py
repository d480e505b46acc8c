"""What KG-VSF learns: masked reconstruction first, then forecasting and the anchored head."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgvsf.data.bands import REFLECTANCE_SCALE
from kgvsf.data.weather import WEATHER_BEFORE
from kgvsf.models.networks.image_model import ImageModel, context_at
from kgvsf.models.networks.kgvsf import PRESETS, masked_mse, to_patches, uniform_mask
from kgvsf.models.statistics.anchor import temporal_anchor
from kgvsf.training.objectives.base import Budget, Objective, Run
from kgvsf.training.samples import Batch, Sampler

# `paper`: 800 epochs of 50,000 series, the first 500 in phase 1.
BUDGETS = {"paper": Budget(312_500, 128, 1e-4), "small": Budget(6000, 32, 2e-3)}
PHASE_1_SHARE = {"paper": 5 / 8, "small": 0.1}
WEATHER_LOSS_WEIGHT = 0.1
SPREAD_LOSS_WEIGHT = 0.3
CONTEXT_SHARE = 0.6  # of the samples; the head must do without KG-VSF's embedding in the rest
# Reflectances that bring the head's two losses near one.
ERROR_SCALE = 0.02
SPREAD_SCALE = 0.005


class Comparison(NamedTuple):
    """One of the pretraining objectives that the paper compares (section 6.1)."""

    forecasts: bool
    weather_use: str


COMPARISONS = {
    "kg-vsf": Comparison(forecasts=True, weather_use="all"),
    "mm-vsf": Comparison(forecasts=True, weather_use="past"),
    "sm-vsf": Comparison(forecasts=True, weather_use="none"),
    "mm-mr": Comparison(forecasts=False, weather_use="past"),
    "sm-mr": Comparison(forecasts=False, weather_use="none"),
}


class _MaskedSeries(NamedTuple):
    patches: Tensor  # (batch, time, patch, value)
    valid: Tensor  # the same shape
    days: Tensor  # (batch, time)
    keep: Tensor  # (time, patch): which stay visible


def build_objective(run: Run) -> Objective:
    """Phase 1 reconstructs. Phase 2 forecasts, or goes on reconstructing, and trains the head."""
    variant = run.variant
    comparison = COMPARISONS[variant.objective]
    config = replace(PRESETS[run.preset], weather_use=comparison.weather_use)
    sampler = Sampler(run.sources, config, augment=True)

    def losses(model: ImageModel, step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        batch = sampler.batch(run.batch, rng).to(run.device)
        batch = replace(batch, weather=altered(batch.weather, variant.weather))
        in_phase_2 = variant.single_phase or step >= PHASE_1_SHARE[run.preset] * run.steps
        forecasts = in_phase_2 and comparison.forecasts
        found: dict[str, Tensor] = {}
        if variant.single_phase or not forecasts:
            found |= reconstruction(model, batch, variant.mask_ratio)
        if forecasts:
            # Beside the head, a quarter of the batch is enough to keep the embeddings predictive.
            part = slice(max(1, run.batch // 4) if variant.head else None)
            found["forecast"] = forecasting(model, batch, part, variant.mask_ratio)
        if in_phase_2 and variant.head:
            found |= anchored(model, batch)
        return found

    return Objective(ImageModel(config), losses)


def altered(weather: Tensor, how: str) -> Tensor:
    """(batch, day, variable) weather as it is, `muted`, or with its days `shuffled` (section 11.2)."""
    if how == "shuffled":
        return weather[:, torch.randperm(weather.shape[1])]
    if how == "muted":
        return torch.full_like(weather, torch.nan)
    return weather


def reconstruction(model: ImageModel, batch: Batch, mask_ratio: float) -> dict[str, Tensor]:
    """Phase 1: masked images, masked weather, and the series from its masked embeddings."""
    core = model.kgvsf
    patches, valid, days, keep = _masked_series(model, batch, slice(None), mask_ratio)
    images = core.encode_images(patches, valid, keep)

    hidden = (torch.rand(batch.weather.shape[:2]) < mask_ratio).to(days.device)
    states = core.weather_encoder(batch.weather.masked_fill(hidden[..., None], torch.nan))
    weather = core.weather_encoder.normalise(batch.weather)
    guess = core.weather_encoder.decoder(states)

    conditions = core.conditions(states, batch.day - WEATHER_BEFORE, days, batch.series.latitude)
    return {
        "image": masked_mse(core.decode(images), patches, valid),
        "weather": WEATHER_LOSS_WEIGHT
        * masked_mse(guess, weather.nan_to_num(), weather.isfinite()),
        "series": masked_mse(core.decode(core.encode_series(images, conditions)), patches, valid),
    }


def forecasting(model: ImageModel, batch: Batch, part: slice, mask_ratio: float) -> Tensor:
    """Phase 2: each embedding forecasts the next image, and the last one a variable step ahead."""
    forecast, truth, wanted = forecast_embeddings(model, batch, part, mask_ratio)
    return masked_mse(model.kgvsf.decode(forecast), truth, wanted)


def forecast_embeddings(
    model: ImageModel, batch: Batch, part: slice, mask_ratio: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The forecaster's embeddings; the patches that they stand for; and which values count."""
    core = model.kgvsf
    series = batch.series
    patches, valid, days, keep = _masked_series(model, batch, part, mask_ratio)
    truth, truth_valid = to_patches(
        batch.truth[part, :, :, None], batch.truth_usable[part, :, :, None], series.has_band[part]
    )
    days = torch.cat([days, batch.day[part, None]], 1)
    states = core.weather_encoder(batch.weather[part])
    start = batch.day[part] - WEATHER_BEFORE
    conditions = partial(core.conditions, states, start, latitude=series.latitude[part])
    images = core.encode_images(patches, valid, keep)
    embeddings = core.encode_series(images, conditions(days[:, :-1]), keep)
    delta = days.diff(dim=1)
    forecast = core.forecast(embeddings, conditions(days[:, 1:], ahead=True), delta.float())
    forecast = forecast * keep[..., None]
    wanted = torch.cat([valid[:, 1:], truth_valid], 1) & (delta > 0)[..., None, None]
    return forecast, torch.cat([patches[:, 1:], truth], 1), wanted


def anchored(model: ImageModel, batch: Batch) -> dict[str, Tensor]:
    """The head's absolute error, and the Laplace likelihood of its own estimate of that error."""
    series = batch.series
    pixels = batch.pixels
    context = model.context(model.look(series, batch.day), series, batch.day, batch.weather)
    # Without this the head leans on the context to recognise its few training sites.
    shown = (torch.rand(len(context)) < CONTEXT_SHARE).to(context.device)
    history = model.head.read(pixels, batch.day, temporal_anchor(pixels, batch.day))
    estimate, expected = model.head(history, context_at(context, pixels) * shown[pixels.item, None])

    error = (estimate - pixels.pick(batch.truth)).abs()
    weight = series.has_band[pixels.item] / pixels.item.bincount()[pixels.item, None]
    weight = weight / weight.sum()
    # Calm places count too, though their errors are small.
    emphasis = (ERROR_SCALE * expected.detach().mean(1, keepdim=True)).rsqrt()
    neg_log_likelihood = error.detach() / expected + (expected / SPREAD_SCALE).log()
    return {
        "anchored": (weight * emphasis * error).sum(),
        "spread": SPREAD_LOSS_WEIGHT * (weight * neg_log_likelihood).sum(),
    }


def _masked_series(
    model: ImageModel, batch: Batch, part: slice, mask_ratio: float
) -> _MaskedSeries:
    """The latest input images, as many as the mask divides evenly."""
    series = batch.series
    period = round(1 / (1 - mask_ratio))
    image_count = model.config.context // period * period
    latest = slice(-image_count, None)
    patches, valid = to_patches(
        series.counts[part, :, :, latest] / REFLECTANCE_SCALE,
        series.usable[part, :, :, latest],
        series.has_band[part],
    )
    keep = uniform_mask(patches.shape[1], patches.shape[2], mask_ratio)
    return _MaskedSeries(patches, valid, series.days[part, latest], keep.to(patches.device))
