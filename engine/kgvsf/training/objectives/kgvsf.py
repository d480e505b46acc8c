"""What KG-VSF learns: masked reconstruction first, then forecasting and the anchored head."""

from dataclasses import replace
from functools import partial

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


# Whether each objective forecasts, and what weather it gets (section 6.1).
OBJECTIVES = {
    "kg-vsf": (True, "all"),
    "mm-vsf": (True, "past"),
    "sm-vsf": (True, "none"),
    "mm-mr": (False, "past"),
    "sm-mr": (False, "none"),
}


def build_objective(run: Run) -> Objective:
    variant, (forecasts, weather_use) = run.variant, OBJECTIVES[run.variant.objective]
    config = replace(PRESETS[run.preset], weather_use=weather_use)
    sampler = Sampler(run.sources, config, augment=True)

    def losses(model: ImageModel, step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        batch = sampler.batch(run.batch, rng).to(run.device)
        batch = replace(batch, weather=altered(batch.weather, variant.weather))
        phase_2 = variant.single_phase or step >= PHASE_1_SHARE[run.preset] * run.steps
        found: dict[str, Tensor] = {}
        if variant.single_phase or not (phase_2 and forecasts):
            found |= reconstruction(model, batch, variant.mask_ratio)
        if phase_2 and forecasts:
            # Beside the head, a quarter of the batch is enough to keep the embeddings predictive.
            part = slice(max(1, run.batch // 4) if variant.head else None)
            found["forecast"] = forecasting(model, batch, part, variant.mask_ratio)
        return found | (anchored(model, batch) if phase_2 and variant.head else {})

    return Objective(ImageModel(config), losses)


def altered(weather: Tensor, how: str) -> Tensor:
    """(batch, day, variable) weather as it is, `muted`, or with its days `shuffled` (section 11.2)."""
    if how == "shuffled":
        return weather[:, torch.randperm(weather.shape[1])]
    return weather * torch.nan if how == "muted" else weather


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
        "weather": 0.1 * masked_mse(guess, weather.nan_to_num(), weather.isfinite()),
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
    core, series = model.kgvsf, batch.series
    patches, valid, days, keep = _masked_series(model, batch, part, mask_ratio)
    truth, truth_valid = to_patches(
        batch.truth[part, :, :, None], batch.truth_usable[part, :, :, None], series.has_band[part]
    )
    days = torch.cat([days, batch.day[part, None]], 1)
    states, start = core.weather_encoder(batch.weather[part]), batch.day[part] - WEATHER_BEFORE
    conditions = partial(core.conditions, states, start, latitude=series.latitude[part])
    embeddings = core.encode_series(
        core.encode_images(patches, valid, keep), conditions(days[:, :-1]), keep
    )
    delta = days.diff(dim=1)
    forecast = (
        core.forecast(embeddings, conditions(days[:, 1:], ahead=True), delta.float())
        * keep[..., None]
    )
    wanted = torch.cat([valid[:, 1:], truth_valid], 1) & (delta > 0)[..., None, None]
    return forecast, torch.cat([patches[:, 1:], truth], 1), wanted


def anchored(model: ImageModel, batch: Batch) -> dict[str, Tensor]:
    """The head's absolute error, and the Laplace likelihood of its own estimate of that error."""
    series, pixels = batch.series, batch.pixels
    context = model.context(model.look(series, batch.day), series, batch.day, batch.weather)
    # Without this the head leans on the context to recognise its few training sites.
    shown = (torch.rand(len(context)) < 0.6).to(context.device)
    history = model.head.read(pixels, batch.day, temporal_anchor(pixels, batch.day))
    estimate, expected = model.head(history, context_at(context, pixels) * shown[pixels.item, None])

    error = (estimate - pixels.pick(batch.truth)).abs()
    weight = series.has_band[pixels.item] / pixels.item.bincount()[pixels.item, None]
    weight = weight / weight.sum()
    # Calm places count too, though their errors are small.
    emphasis = (0.02 * expected.detach().mean(1, keepdim=True)).rsqrt()
    return {
        "anchored": (weight * emphasis * error).sum(),
        "spread": 0.3 * (weight * (error.detach() / expected + (expected / 0.005).log())).sum(),
    }


def _masked_series(
    model: ImageModel, batch: Batch, part: slice, mask_ratio: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Patches, validity and days of the latest input images, and which patches stay visible."""
    period = round(1 / (1 - mask_ratio))
    series, latest = batch.series, slice(-(model.config.context // period * period), None)
    patches, valid = to_patches(
        series.counts[part, :, :, latest] / REFLECTANCE_SCALE,
        series.usable[part, :, :, latest],
        series.has_band[part],
    )
    keep = uniform_mask(patches.shape[1], patches.shape[2], mask_ratio)
    return patches, valid, series.days[part, latest], keep.to(patches.device)
