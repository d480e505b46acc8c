"""Size the interval of each extra band, on the same hidden dates as the network's bands."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from kgvsf.backtest import choice

# From expected error to the half-width of the 90% interval, for an area with too few trials.
SHIPPED_EXTRA_FACTOR = 2.3
SHIPPED_EXTRA_JOINED_FACTOR = 2.7  # with the same-day regression
GUESS_FACTOR = 2.3  # for a value guessed from its own date's other bands, as for a Laplace error

Ratios = Sequence[np.ndarray]  # of one trial: each extra band's real errors over its expected ones


def extra_ratios(guess: Tensor, expected: Tensor, truth: Tensor) -> Ratios:
    """From (pixel, extra) reflectances. A `truth` of 0 was not measured, and is left out."""
    ratios = ((guess - truth).abs() / expected).cpu().numpy()
    measured = (truth > 0).cpu().numpy()
    return [band[kept] for band, kept in zip(ratios.T, measured.T, strict=True)]


def extra_factors(trials: Sequence[Ratios], shipped: float) -> tuple[float, ...]:
    """One for each extra band, from the trials that measured it; with no trial, one for all."""
    factors = tuple(
        choice.interval_factor([ratios for ratios in band if len(ratios)], shipped)
        for band in zip(*trials, strict=True)
    )
    return factors or (shipped,)
