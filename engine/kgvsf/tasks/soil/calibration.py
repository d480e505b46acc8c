"""Fit the simulation to probe readings: level and dynamics, then a correction near each reading."""

from dataclasses import dataclass

import numpy as np
import torch

from kgvsf.backtest import choice
from kgvsf.models.networks import soil
from kgvsf.tasks.soil.simulation import Simulation

# From expected error to the half-width of the 90% interval.
UNCALIBRATED_FACTOR = 1.85
SHIPPED_FACTOR = 2.3
RESIDUAL_DAYS = 20  # over which a reading's departure from the model fades
SAME_DAY_CORRELATION = 0.97  # below one, since a reading has noise of its own
NEVER_DAYS = 1e9
SQUARED_ERROR_A_VARIANCE = 0.64  # the square of a normal error's mean size, over its variance
YEARLY_DRIFT = 0.011  # mean change of a probe's level from one year to the next, in m3/m3
DRIFT_DAYS = 180  # from the nearest reading, by which that much drift is expected
MOST_DRIFTS = 4  # its variance grows no further
BLOCK_DAYS = 90
MAX_TRIALS = 8
FEWEST_READINGS = 3  # in a block that is tested


@dataclass(frozen=True)
class Estimate:
    """Soil moisture in m3/m3 on the simulation's days."""

    moisture: np.ndarray  # (member, day)
    expected_error: np.ndarray  # (day,) absolute
    steady: np.ndarray  # (day,) with no correction from readings, so that years compare


@dataclass(frozen=True)
class ProbeTest:
    """Mean absolute errors, in m3/m3, on hidden blocks of readings."""

    blocks: int
    weather_only: float
    calibrated: float
    mean_of_readings: float
    coverage: float  # the share of the readings within the 90% interval
    factor: float  # from expected error to that interval's half-width


def uncalibrated(simulation: Simulation) -> Estimate:
    """From weather alone, so the level's error adds to that of the course."""
    return Estimate(
        moisture=simulation.moisture,
        expected_error=np.hypot(simulation.error, simulation.level_error),
        steady=simulation.moisture.mean(0),
    )


def calibrated(simulation: Simulation, days: np.ndarray, values: np.ndarray) -> Estimate:
    """Fitted to readings, in m3/m3, on those ascending days."""
    weights, covariance = _fit_weights(simulation, days, values)
    moisture = simulation.moisture + simulation.design @ weights
    steady = moisture.mean(0)
    design = simulation.design.mean(0)
    fit_variance = ((design @ covariance) * design).sum(1)

    residual = values - steady[simulation.index(days)]
    correction, unexplained, days_to_reading = _interpolate(simulation.days, days, residual)
    own_error = simulation.calibrated_error**2 + SQUARED_ERROR_A_VARIANCE * fit_variance
    drift = YEARLY_DRIFT**2 * np.minimum(days_to_reading / DRIFT_DAYS, MOST_DRIFTS)
    return Estimate(moisture + correction, np.sqrt(unexplained * own_error + drift), steady)


def _fit_weights(
    simulation: Simulation, days: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Mean and covariance of the weights of the simulation's design."""
    rows = simulation.index(days)
    # Readings within days of each other tell little more than one.
    reach = soil.DAYS_A_READING / 2
    readings_nearby = np.searchsorted(days, days + reach) - np.searchsorted(days, days - reach)
    variance = (soil.SPREAD_AN_ERROR * simulation.calibrated_error[rows]) ** 2
    weights, covariance = soil.fit_weights(
        design=torch.tensor(simulation.design.mean(0)[rows], dtype=torch.float64),
        residual=torch.tensor(values - simulation.moisture.mean(0)[rows], dtype=torch.float64),
        precision=torch.tensor(1 / (readings_nearby * variance), dtype=torch.float64),
    )
    return weights.numpy(), covariance.numpy()


def _interpolate(
    days: np.ndarray, read_on: np.ndarray, residual: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each day's residual from the readings on either side of it, as a process that forgets.

    Also returns the share of the variance that they leave, and the days to the nearer of them.
    """
    # With a reading long before and one long after, every day has both neighbours.
    read_on = np.r_[-NEVER_DAYS, read_on, NEVER_DAYS]
    residual = np.r_[0, residual, 0]
    after = np.searchsorted(read_on, days)
    before = after - 1
    days_since = days - read_on[before]
    days_until = read_on[after] - days

    back = SAME_DAY_CORRELATION * np.exp(-days_since / RESIDUAL_DAYS)
    ahead = SAME_DAY_CORRELATION * np.exp(-days_until / RESIDUAL_DAYS)
    determinant = 1 - (back * ahead) ** 2
    weight_before = back * (1 - ahead**2) / determinant
    weight_after = ahead * (1 - back**2) / determinant
    correction = weight_before * residual[before] + weight_after * residual[after]
    unexplained = 1 - weight_before * back - weight_after * ahead
    return correction, unexplained, np.minimum(days_since, days_until)


def backtest_probes(
    simulation: Simulation, days: np.ndarray, values: np.ndarray
) -> ProbeTest | None:
    """Hide each of the latest blocks in turn. None if the readings span too few of them."""
    block = (days[-1] - days) // BLOCK_DAYS
    latest = [block == number for number in np.unique(block)[:MAX_TRIALS]]
    tested = [hidden for hidden in latest if hidden.sum() >= FEWEST_READINGS]
    if len(tested) < choice.MIN_TRIALS:
        return None
    errors = []
    ratios = []
    for hidden in tested:
        estimate = calibrated(simulation, days[~hidden], values[~hidden])
        rows = simulation.index(days[hidden])
        weather_miss = abs(simulation.moisture.mean(0)[rows] - values[hidden])
        calibrated_miss = abs(estimate.moisture.mean(0)[rows] - values[hidden])
        mean_miss = abs(values[~hidden].mean() - values[hidden])
        errors.append([weather_miss.mean(), calibrated_miss.mean(), mean_miss.mean()])
        ratios.append(calibrated_miss / estimate.expected_error[rows])
    weather_error, calibrated_error, mean_error = np.mean(errors, 0).tolist()
    return ProbeTest(
        blocks=len(tested),
        weather_only=weather_error,
        calibrated=calibrated_error,
        mean_of_readings=mean_error,
        coverage=float(np.mean(choice.coverage_without_each(ratios, SHIPPED_FACTOR))),
        factor=choice.interval_factor(ratios, SHIPPED_FACTOR),
    )
