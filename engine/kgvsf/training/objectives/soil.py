"""Train the soil model on probes: its course at any site, and how one year's readings adjust it."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgvsf.errors import InputError
from kgvsf.models.networks import soil
from kgvsf.models.networks.soil import DAYS_A_READING, PRESETS, SPIN_UP_DAYS, UNIT, SoilModel
from kgvsf.models.statistics.stations import climate_of
from kgvsf.training.corpus import Site, weighted_sites
from kgvsf.training.objectives.base import Budget, Objective, Run

BUDGETS = {"paper": Budget(20_000, 128, 1e-3), "small": Budget(3000, 32, 5e-3, 0.1)}
TREES, FOLDS = {"objective": "regression", "learning_rate": 0.08, "feature_fraction": 0.8}, 6
HALF = 300  # days that calibrate, and days that test the calibration


class _Record(NamedTuple):
    """Of one station, on every third day with a reading."""

    readings: np.ndarray
    means: np.ndarray  # the trees' inputs
    thinned_means: np.ndarray  # with variables taken away
    place: tuple[float, float]
    climate: np.ndarray


def build_objective(run: Run) -> Objective:
    sites, shares = weighted_sites(run.sources)
    shares *= [len(site.days) >= 2 * HALF for site in sites]
    if not shares.any():
        raise InputError(
            f"The soil model needs sites with {2 * HALF} daily readings. Add longer records."
        )

    def losses(model: SoilModel, step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        windows = [
            _window(sites[i], rng)
            for i in rng.choice(len(sites), run.batch, p=shares / shares.sum())
        ]
        weather, days, latitude, truth = (
            torch.tensor(np.array(p), device=run.device) for p in zip(*windows, strict=True)
        )
        course = model(weather, days, latitude)[:, SPIN_UP_DAYS:]
        known, residual = truth.isfinite(), (truth - course.moisture).nan_to_num()
        centred = (
            residual - residual.sum(1, keepdim=True) / known.sum(1, keepdim=True).clamp_min(1)
        ).abs()

        first = torch.arange(2 * HALF, device=run.device) < HALF
        first = first ^ (torch.rand(run.batch, 1, device=run.device) < 0.5)
        weight = (known & first) / (DAYS_A_READING * (1.25 * course.calibrated_error.detach()) ** 2)
        design = course.design()
        weights, _ = soil.fit_weights(design, residual - 0.2, weight)
        adjusted = (residual - 0.2 - (design * weights[:, None]).sum(-1)).abs()
        tested = known & ~first & ((known & first).sum(1, keepdim=True) > 60)

        def spread(miss: Tensor, expected: Tensor) -> Tensor:
            return miss.detach() / expected + (expected / 0.01).log()

        return {
            "course": centred[known].mean() / UNIT,
            "calibrated": adjusted[tested].sum() / tested.sum().clamp_min(1) / UNIT,
            "spread": 0.1
            * (
                spread(centred, course.error) * known
                + spread(adjusted, course.calibrated_error) * tested
            ).mean(),
        }

    def finish(model: SoilModel) -> dict[str, Any]:
        """Fit the level, and measure its error on sites that the fit has not seen."""
        rng = np.random.default_rng(0)
        records = [_record(site, rng) for site, share in zip(sites, shares, strict=True) if share]

        def grow(chosen: list[_Record]) -> None:
            readings = np.concatenate([r.readings for r in chosen])
            model.trees.grow(np.concatenate([r.thinned_means for r in chosen]), readings, TREES)
            model.stations.remember(
                np.array([[r.readings.mean(), *r.place, *r.climate] for r in chosen])
            )

        misses = []
        for fold in range(min(FOLDS, len(records))):
            grow([r for number, r in enumerate(records) if number % FOLDS != fold] or records)
            misses += [
                abs(model.level(r.means, r.place, r.climate) - r.readings.mean())
                for r in records[fold::FOLDS]
            ]
        grow(records)
        model.level_error.fill_(float(np.mean(misses)))
        return {"sites": len(records)}

    return Objective(SoilModel(PRESETS[run.preset]), losses, finish)


def _window(site: Site, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Weather with variables and stretches taken away, as in users' files; and the readings."""
    measured_on = site.days.numpy()
    days = (
        measured_on[rng.integers(len(measured_on) - HALF)]
        - SPIN_UP_DAYS
        + np.arange(SPIN_UP_DAYS + 2 * HALF)
    )
    weather = site.weather_on(days, soil.WEATHER)
    weather[:, 0] *= np.exp(rng.normal(0, 0.1))
    weather[:, 1:4] += rng.normal(0, 1)
    weather = _thinned(weather, rng)
    if rng.random() < 0.3:
        weather[(start := rng.integers(len(days))) : start + int(rng.exponential(20))] = np.nan
    index = np.searchsorted(measured_on, days[SPIN_UP_DAYS:]).clip(max=len(measured_on) - 1)
    truth = np.where(
        measured_on[index] == days[SPIN_UP_DAYS:], site.measured.numpy()[index], np.float32(np.nan)
    )
    return weather, days, site.latitude.numpy(), truth


def _record(site: Site, rng: np.random.Generator) -> _Record:
    days = np.arange(int(site.days[0]) - SPIN_UP_DAYS, int(site.days[-1]) + 1)
    weather, rows = site.weather_on(days, soil.WEATHER), site.days.numpy()[::3] - days[0]
    versions = [
        soil.fading_means(
            _thinned(weather.copy(), rng) if n else weather, days, float(site.latitude)
        )[rows]
        for n in range(12)
    ]
    mixed = np.array(versions)[rng.integers(len(versions), size=len(rows)), np.arange(len(rows))]
    place = float(site.longitude), float(site.latitude)
    return _Record(site.measured.numpy()[::3], versions[0], mixed, place, climate_of(weather))


def _thinned(weather: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    for columns, chance in (([0], 0.03), ([1, 2, 3], 0.04), ([2, 3], 0.1), ([4], 0.25)):
        weather[:, columns] *= np.nan if rng.random() < chance else 1
    return weather
