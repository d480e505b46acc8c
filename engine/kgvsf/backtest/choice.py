"""Choose among candidates and size intervals from a few trials, leaning on what shipped."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MIN_TRIALS = 3
COVERAGE = 0.9
PRIOR_TRIALS = 4  # the shipped calibration counts as this many trials


def best(errors: NDArray[np.floating], reluctance: NDArray[np.floating]) -> int:
    """The candidate with the least error over (trial, candidate).

    `reluctance` is what a candidate must gain, summed over trials, as a share of one trial's error.
    """
    if len(errors) < MIN_TRIALS:
        return int(reluctance.argmin())
    return int((errors.sum(0) / max(errors.mean(), 1e-9) + reluctance).argmin())


def best_without_each(errors: NDArray[np.floating], reluctance: NDArray[np.floating]) -> list[int]:
    """For each trial, the candidate that the other trials choose, so that its score is honest."""
    return [best(np.delete(errors, trial, 0), reluctance) for trial in range(len(errors))]


def interval_factor(ratios: Sequence[NDArray[np.floating]], shipped: float) -> float:
    """What to multiply expected errors by, from each trial's ratios of real to expected error."""
    if len(ratios) < MIN_TRIALS:
        return shipped
    levels = np.linspace(0.005, 0.995, 100)  # every trial weighs the same, whatever its size
    measured = np.quantile([np.quantile(ratio, levels) for ratio in ratios], COVERAGE)
    trust = len(ratios) / (len(ratios) + PRIOR_TRIALS)
    return float(max(measured, 0.1) ** trust * shipped ** (1 - trust))


def coverage_without_each(ratios: Sequence[NDArray[np.floating]], shipped: float) -> list[float]:
    """How often each trial's interval held when the other trials sized it."""
    return [
        float((ratio <= interval_factor([*ratios[:trial], *ratios[trial + 1 :]], shipped)).mean())
        for trial, ratio in enumerate(ratios)
    ]
