"""Train the soil model on probes: its course at any site, and how one year's readings adjust it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgvsf.errors import InputError
from kgvsf.models.networks import soil
from kgvsf.models.networks.soil import (
    DAYS_A_READING,
    PRESETS,
    RAIN,
    SOLAR,
    SPIN_UP_DAYS,
    SPREAD_AN_ERROR,
    TMAX,
    TMEAN,
    TMIN,
    UNIT,
    SoilModel,
    SoilOutput,
)
from kgvsf.models.statistics.stations import climate_of
from kgvsf.training.corpus import Site, weighted_sites
from kgvsf.training.objectives.base import Budget, Objective, Run

BUDGETS = {"paper": Budget(20_000, 128, 1e-3), "small": Budget(3000, 32, 5e-3, 0.1)}
TREES = {"objective": "regression", "learning_rate": 0.08, "feature_fraction": 0.8}
FOLDS = 6
HALF_DAYS = 300  # days that calibrate, and days that test the calibration
FEWEST_READINGS = 60  # that a calibration needs if it is to be tested
USUAL_MOISTURE = 0.2  # m3/m3
SPREAD_LOSS_WEIGHT = 0.1
SPREAD_SCALE = 0.01  # m3/m3; it brings that loss near one
TREE_STEP = 3  # the trees learn from every third reading
THINNED_VERSIONS = 11  # of each station's weather, beside the whole one

# How weather is varied, to be like that of users' files.
RAIN_SPREAD = 0.1  # the standard deviation of its logarithm
TEMPERATURE_SPREAD = 1  # degrees
GAP_SHARE = 0.3
MEAN_GAP_DAYS = 20
LOST_VARIABLES = (  # which, and how often
    ([RAIN], 0.03),
    ([TMEAN, TMIN, TMAX], 0.04),
    ([TMIN, TMAX], 0.1),
    ([SOLAR], 0.25),
)


class _Period(NamedTuple):
    """Of one station: the spin-up, and then two halves."""

    weather: np.ndarray  # (day, variable)
    days: np.ndarray
    latitude: np.ndarray  # ()
    readings: np.ndarray  # on each day after the spin-up; NaN is none


class _Record(NamedTuple):
    """Of one station, on the days that the trees learn from."""

    readings: np.ndarray
    means: np.ndarray  # the trees' inputs
    thinned_means: np.ndarray  # with variables taken away
    place: tuple[float, float]
    climate: np.ndarray


def build_objective(run: Run) -> Objective:
    """The LSTM is trained in steps, and the level is fitted afterwards."""
    sites, shares = weighted_sites(run.sources)
    shares *= [len(site.days) >= 2 * HALF_DAYS for site in sites]
    if not shares.any():
        raise InputError(
            f"The soil model needs sites with {2 * HALF_DAYS} daily readings. Add longer records."
        )

    def stacked(arrays: list[np.ndarray]) -> Tensor:
        return torch.tensor(np.array(arrays), device=run.device)

    def losses(model: SoilModel, step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        drawn = rng.choice(len(sites), run.batch, p=shares / shares.sum())
        periods = [_draw_period(sites[index], rng) for index in drawn]
        output = model(
            stacked([period.weather for period in periods]),
            stacked([period.days for period in periods]),
            stacked([period.latitude for period in periods]),
        )
        return _losses(output[:, SPIN_UP_DAYS:], stacked([period.readings for period in periods]))

    def finish(model: SoilModel) -> dict[str, object]:
        rng = np.random.default_rng(0)
        records = [_record(site, rng) for site, share in zip(sites, shares, strict=True) if share]
        model.level_error.fill_(_cross_validate_level(model, records))
        _fit_level(model, records)
        return {"sites": len(records)}

    return Objective(SoilModel(PRESETS[run.preset]), losses, finish)


def _losses(output: SoilOutput, readings: Tensor) -> dict[str, Tensor]:
    """Against (batch, day) readings: with the level taken out, and calibrated on the other half."""
    known = readings.isfinite()
    residual = (readings - output.moisture).nan_to_num()
    level = residual.sum(1, keepdim=True) / known.sum(1, keepdim=True).clamp_min(1)
    course_miss = (residual - level).abs()

    is_first_half = torch.arange(2 * HALF_DAYS, device=readings.device) < HALF_DAYS
    is_swapped = torch.rand(len(readings), 1, device=readings.device) < 0.5
    calibrates = known & (is_first_half ^ is_swapped)
    variance = (SPREAD_AN_ERROR * output.calibrated_error.detach()) ** 2
    precision = calibrates / (DAYS_A_READING * variance)
    design = output.design()
    weights, _ = soil.fit_weights(design, residual - USUAL_MOISTURE, precision)
    calibrated_miss = (residual - USUAL_MOISTURE - (design * weights[:, None]).sum(-1)).abs()
    tested = known & ~calibrates & (calibrates.sum(1, keepdim=True) > FEWEST_READINGS)

    course = course_miss[known].mean() / UNIT
    calibrated = calibrated_miss[tested].sum() / tested.sum().clamp_min(1) / UNIT
    spread = _laplace_loss(course_miss, output.error) * known
    spread = spread + _laplace_loss(calibrated_miss, output.calibrated_error) * tested
    return {
        "course": course,
        "calibrated": calibrated,
        "spread": SPREAD_LOSS_WEIGHT * spread.mean(),
    }


def _laplace_loss(miss: Tensor, expected: Tensor) -> Tensor:
    """It is least where the `expected` absolute error is right."""
    return miss.detach() / expected + (expected / SPREAD_SCALE).log()


def _fit_level(model: SoilModel, records: list[_Record]) -> None:
    means = np.concatenate([record.thinned_means for record in records])
    readings = np.concatenate([record.readings for record in records])
    model.trees.grow(means, readings, TREES)
    rows = [[record.readings.mean(), *record.place, *record.climate] for record in records]
    model.stations.remember(np.array(rows))


def _cross_validate_level(model: SoilModel, records: list[_Record]) -> float:
    """The level's mean absolute error, in m3/m3, at stations that it was not fitted on."""
    misses = []
    for fold in range(min(FOLDS, len(records))):
        others = [record for number, record in enumerate(records) if number % FOLDS != fold]
        _fit_level(model, others or records)
        for record in records[fold::FOLDS]:
            level = model.level(record.means, record.place, record.climate)
            misses.append(abs(level - record.readings.mean()))
    return float(np.mean(misses))


def _draw_period(site: Site, rng: np.random.Generator) -> _Period:
    read_on = site.days.numpy()
    first = read_on[rng.integers(len(read_on) - HALF_DAYS)]
    days = np.arange(first - SPIN_UP_DAYS, first + 2 * HALF_DAYS)
    weather = site.weather_on(days, soil.WEATHER)
    weather[:, RAIN] *= np.exp(rng.normal(0, RAIN_SPREAD))
    weather[:, [TMEAN, TMIN, TMAX]] += rng.normal(0, TEMPERATURE_SPREAD)
    weather = _thinned(weather, rng)
    if rng.random() < GAP_SHARE:
        start = rng.integers(len(days))
        weather[start : start + int(rng.exponential(MEAN_GAP_DAYS))] = np.nan

    scored_days = days[SPIN_UP_DAYS:]
    index = np.searchsorted(read_on, scored_days).clip(max=len(read_on) - 1)
    readings = site.measured.numpy()[index]
    readings[read_on[index] != scored_days] = np.nan
    return _Period(weather, days, site.latitude.numpy(), readings)


def _record(site: Site, rng: np.random.Generator) -> _Record:
    days = np.arange(int(site.days[0]) - SPIN_UP_DAYS, int(site.days[-1]) + 1)
    rows = site.days.numpy()[::TREE_STEP] - days[0]
    weather = site.weather_on(days, soil.WEATHER)
    versions = [weather, *(_thinned(weather, rng) for _ in range(THINNED_VERSIONS))]
    means = np.array(
        [soil.fading_means(each, days, float(site.latitude))[rows] for each in versions]
    )
    version_of_row = rng.integers(len(versions), size=len(rows))
    return _Record(
        readings=site.measured.numpy()[::TREE_STEP],
        means=means[0],
        thinned_means=means[version_of_row, np.arange(len(rows))],
        place=(float(site.longitude), float(site.latitude)),
        climate=climate_of(weather),
    )


def _thinned(weather: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A copy of (day, variable) weather that may lack some variables."""
    weather = weather.copy()
    for columns, chance in LOST_VARIABLES:
        if rng.random() < chance:
            weather[:, columns] = np.nan
    return weather
