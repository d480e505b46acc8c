"""Fit the simulation to probe readings: level and dynamics, then a correction near each reading."""

from dataclasses import dataclass

import numpy as np
import torch

from kgvsf.backtest import choice
from kgvsf.models.networks import soil
from kgvsf.tasks.soil.simulation import Simulation

# From expected error to the half-width of the 90% interval.
UNCALIBRATED_FACTOR, SHIPPED_FACTOR = 1.85, 2.3
RESIDUAL_DAYS = 20  # over which a reading's departure from the model fades
YEARLY_DRIFT = 0.011  # mean change of a probe's level from one year to the next, in m3/m3
BLOCK_DAYS, MAX_TRIALS = 90, 8


@dataclass(frozen=True)
class Estimate:
    moisture: np.ndarray  # (member, day)
    expected_error: np.ndarray
    steady: np.ndarray  # (day,) with no correction from readings, so that years compare


@dataclass(frozen=True)
class ProbeTest:
    """Mean absolute errors on hidden blocks of readings."""

    blocks: int
    weather_only: float
    calibrated: float
    mean_of_readings: float
    coverage: float
    factor: float


def uncalibrated(simulation: Simulation) -> Estimate:
    return Estimate(
        simulation.moisture,
        np.hypot(simulation.error, simulation.level_error),
        simulation.moisture.mean(0),
    )


def calibrated(simulation: Simulation, days: np.ndarray, values: np.ndarray) -> Estimate:
    rows, design = simulation.index(days), simulation.design.mean(0)
    # Readings within days of each other tell little more than one.
    crowd = np.searchsorted(days, days + soil.DAYS_A_READING / 2) - np.searchsorted(
        days, days - soil.DAYS_A_READING / 2
    )
    precision = 1 / (crowd * (1.25 * simulation.calibrated_error[rows]) ** 2)
    given = design[rows], values - simulation.moisture.mean(0)[rows], precision
    weights, covariance = (
        part.numpy()
        for part in soil.fit_weights(*(torch.tensor(a, dtype=torch.float64) for a in given))
    )
    moisture = simulation.moisture + simulation.design @ weights
    steady, doubt = moisture.mean(0), ((design @ covariance) * design).sum(1)

    # The readings on either side of a day, as a process that forgets.
    after = np.searchsorted(days, simulation.days).clip(max=len(days))
    padded_days, residual = np.r_[-1e9, days, 1e9], np.r_[0, values - steady[rows], 0]
    back, ahead = (
        0.97 * np.exp(-abs(simulation.days - padded_days[at]) / RESIDUAL_DAYS)
        for at in (after, after + 1)
    )
    weights = np.array([back * (1 - ahead**2), ahead * (1 - back**2)]) / (1 - (back * ahead) ** 2)
    left = 1 - weights[0] * back - weights[1] * ahead
    correction = weights[0] * residual[after] + weights[1] * residual[after + 1]
    unread = abs(simulation.days - padded_days[[after, after + 1]]).min(0)
    drift = YEARLY_DRIFT**2 * np.minimum(unread / 180, 4)
    variance = left * (simulation.calibrated_error**2 + 0.64 * doubt) + drift
    return Estimate(moisture + correction, np.sqrt(variance), steady)


def backtest_probes(
    simulation: Simulation, days: np.ndarray, values: np.ndarray
) -> ProbeTest | None:
    """None if the readings span too few blocks to hide one."""
    block = (days[-1] - days) // BLOCK_DAYS
    tested = [number for number in np.unique(block)[:MAX_TRIALS] if (block == number).sum() >= 3]
    if len(tested) < choice.MIN_TRIALS:
        return None
    errors, ratios = [], []
    for hidden in (block == number for number in tested):
        estimate = calibrated(simulation, days[~hidden], values[~hidden])
        rows = simulation.index(days[hidden])
        guesses = (
            simulation.moisture.mean(0)[rows],
            estimate.moisture.mean(0)[rows],
            values[~hidden].mean(),
        )
        misses = [abs(guess - values[hidden]) for guess in guesses]
        errors.append([miss.mean() for miss in misses])
        ratios.append(misses[1] / estimate.expected_error[rows])
    plain, fitted, constant = np.mean(errors, 0).tolist()
    coverage = float(np.mean(choice.coverage_without_each(ratios, SHIPPED_FACTOR)))
    return ProbeTest(
        len(tested),
        plain,
        fitted,
        constant,
        coverage,
        choice.interval_factor(ratios, SHIPPED_FACTOR),
    )
