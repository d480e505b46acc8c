"""Choose among candidates and size intervals from a few trials, leaning on what shipped."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MIN_TRIALS = 3
COVERAGE = 0.9
PRIOR_TRIALS = 4  # the shipped calibration counts as this many trials
LEAST_FACTOR = 0.1
LEAST_ERROR = 1e-9
QUANTILES = np.linspace(0.005, 0.995, 100)  # that stand for one trial


def best(errors: NDArray[np.floating], penalty: NDArray[np.floating]) -> int:
    """The candidate with the least error over (trial, candidate).

    `penalty` is what a candidate must gain, summed over trials, as a share of one trial's error.
    """
    if len(errors) < MIN_TRIALS:
        return int(penalty.argmin())
    return int((errors.sum(0) / max(errors.mean(), LEAST_ERROR) + penalty).argmin())


def best_without_each(errors: NDArray[np.floating], penalty: NDArray[np.floating]) -> list[int]:
    """For each trial, the candidate that the other trials choose, so that its score is honest."""
    return [best(np.delete(errors, trial, 0), penalty) for trial in range(len(errors))]


def interval_factor(ratios: Sequence[NDArray[np.floating]], shipped: float) -> float:
    """What to multiply expected errors by, from each trial's ratios of real to expected error."""
    return _factor(_thinned(ratios), shipped)


def coverage_without_each(ratios: Sequence[NDArray[np.floating]], shipped: float) -> list[float]:
    """How often each trial's interval held when the other trials sized it."""
    thinned = _thinned(ratios)
    return [
        float((ratio <= _factor(np.delete(thinned, trial, 0), shipped)).mean())
        for trial, ratio in enumerate(ratios)
    ]


def _thinned(ratios: Sequence[NDArray[np.floating]]) -> np.ndarray:
    """(trial, quantile), so that every trial weighs the same whatever its size."""
    return np.array([np.quantile(np.sort(ratio), QUANTILES) for ratio in ratios])


def _factor(thinned: np.ndarray, shipped: float) -> float:
    if len(thinned) < MIN_TRIALS:
        return shipped
    trust = len(thinned) / (len(thinned) + PRIOR_TRIALS)
    measured = max(np.quantile(thinned, COVERAGE), LEAST_FACTOR)
    return float(measured**trust * shipped ** (1 - trust))
