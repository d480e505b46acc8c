"""A backtest's scores as figures, a sentence and a table."""

from collections.abc import Sequence

import numpy as np

from kgvsf.backtest.choice import MIN_TRIALS
from kgvsf.backtest.images import Score
from kgvsf.days import iso
from kgvsf.outputs.report import Table

ERROR_NAMES = ("baseline", "anchor", "network", "result")
INTERPOLATION = "interpolation"
PERSISTENCE = "repeating the last clear image"
TINY_ERROR = 1e-9  # keeps the ratio of two perfect scores at 1


def mean_scores(scores: Sequence[Score]) -> dict[str, float]:
    """Each error as `NAME_mae`, and `coverage`; nothing if there are no scores."""
    if not scores:
        return {}
    names = {f"{name}_mae": name for name in ERROR_NAMES} | {"coverage": "coverage"}
    return {key: float(np.mean([getattr(s, name) for s in scores])) for key, name in names.items()}


def error_ratio(error: float, other: float) -> float:
    """Below 1 if `error` is the smaller."""
    return (error + TINY_ERROR) / (other + TINY_ERROR)


def verdict(scores: Sequence[Score], baseline: str) -> str:
    """How the result compares with the `baseline`, which is named."""
    days = len({score.day for score in scores})
    if days < MIN_TRIALS:
        return (
            "Too little history to measure the error here: the intervals use the shipped "
            "calibration."
        )
    means = mean_scores(scores)
    gain = 1 - error_ratio(means["result_mae"], means["baseline_mae"])
    side = "lower" if gain >= 0 else "higher"
    return f"{abs(gain):.0%} {side} error than {baseline} on {days} hidden dates here."


def score_table(title: str, scores: Sequence[Score], baseline: str) -> Table:
    """A row for each hidden date."""
    rows = [
        [iso(s.day), *(f"{getattr(s, name):.4f}" for name in ERROR_NAMES), f"{s.coverage:.0%}"]
        for s in scores
    ]
    return Table(
        title,
        ["Hidden date", "Baseline", "Anchor alone", "Network alone", "Result", "Within interval"],
        rows,
        f"Mean absolute error in reflectance, on a sample of the area. The baseline is {baseline}, "
        "after the same screening. Each date's blend and interval were chosen on the other dates.",
    )
