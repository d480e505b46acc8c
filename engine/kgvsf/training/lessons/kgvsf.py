"""What KG-VSF learns: masked reconstruction first, then forecasting and the anchored head."""

import numpy as np
import torch
from torch import Tensor

from kgvsf.bands import REFLECTANCE_SCALE
from kgvsf.models.anchor import temporal_anchor
from kgvsf.models.image_model import ImageModel, context_at
from kgvsf.models.kgvsf import PRESETS, WEATHER_BEFORE, masked_mse, to_patches, uniform_mask
from kgvsf.training.pretrain import Budget, Lesson, Run
from kgvsf.training.samples import Batch, Sampler

MASK_RATIO = 0.5
# `paper`: 800 epochs of 50,000 series, the first 500 in phase 1.
BUDGETS = {"paper": Budget(312_500, 128, 1e-4), "small": Budget(6000, 32, 2e-3)}
PHASE_1_SHARE = {"paper": 5 / 8, "small": 0.1}


def lesson(run: Run) -> Lesson:
    sampler = Sampler(run.sources, PRESETS[run.preset], augment=True)

    def losses(model: ImageModel, step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        objective = reconstruction if step < PHASE_1_SHARE[run.preset] * run.steps else forecasting
        return objective(model, sampler.batch(run.batch, rng).to(run.device))

    return Lesson(ImageModel(PRESETS[run.preset]), losses)


def reconstruction(model: ImageModel, batch: Batch) -> dict[str, Tensor]:
    """Phase 1: masked images, masked weather, and the series from its masked embeddings."""
    core = model.kgvsf
    patches, valid, days, keep = _masked_series(model, batch, slice(None))
    images = core.encode_images(patches, valid, keep)

    hidden = torch.rand(batch.weather.shape[:2]) < MASK_RATIO
    states = core.weather_encoder(
        batch.weather.masked_fill(hidden.to(days.device)[..., None], torch.nan)
    )
    weather = core.weather_encoder.normalise(batch.weather)

    conditions = core.conditions(states, batch.day - WEATHER_BEFORE, days, batch.series.latitude)
    series = core.encode_series(images, conditions)
    return {
        "image": masked_mse(core.decode(images), patches, valid),
        "weather": 0.1
        * masked_mse(
            core.weather_encoder.decoder(states), weather.nan_to_num(), weather.isfinite()
        ),
        "series": masked_mse(core.decode(series), patches, valid),
    }


def forecasting(model: ImageModel, batch: Batch) -> dict[str, Tensor]:
    """Phase 2: each embedding forecasts the next image, and the last one a variable step ahead."""
    core, series = model.kgvsf, batch.series
    # The anchored head sees the whole batch; a quarter is enough to keep the embeddings predictive.
    part = slice(0, max(1, len(batch.day) // 4))
    patches, valid, days, keep = _masked_series(model, batch, part)
    truth, truth_valid = to_patches(
        batch.truth[part, :, :, None], batch.truth_usable[part, :, :, None], series.has_band[part]
    )
    days = torch.cat([days, batch.day[part, None]], 1)
    states = core.weather_encoder(batch.weather[part])
    conditions = core.conditions(
        states, batch.day[part] - WEATHER_BEFORE, days, series.latitude[part]
    )
    embeddings = core.encode_series(
        core.encode_images(patches, valid, keep), conditions[:, :-1], keep
    )
    delta = days.diff(dim=1)
    forecast = core.forecast(embeddings, conditions[:, 1:], delta.float()) * keep[..., None]
    wanted = torch.cat([valid[:, 1:], truth_valid], 1) & (delta > 0)[..., None, None]
    error = masked_mse(core.decode(forecast), torch.cat([patches[:, 1:], truth], 1), wanted)
    return {"forecast": error, **anchored(model, batch)}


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
    model: ImageModel, batch: Batch, part: slice
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Patches, validity and days of the latest input images, and which patches stay visible."""
    series, latest = batch.series, slice(-model.config.context, None)
    patches, valid = to_patches(
        series.counts[part, :, :, latest] / REFLECTANCE_SCALE,
        series.usable[part, :, :, latest],
        series.has_band[part],
    )
    keep = uniform_mask(patches.shape[1], patches.shape[2], MASK_RATIO)
    return patches, valid, series.days[part, latest], keep.to(patches.device)
