"""What imagery adds to weather: KG-VSF's soil moisture heads (appendices A.5 and A.6).

Both read the latest frozen embedding. The estimation head serves the days just after an image; the
forecasting head adds the weather LSTM's state and serves the rest. An area has tens of images, not
thousands, so the heads are linear and predict only what the weather-only estimate gets wrong.
"""

from dataclasses import dataclass

import numpy as np

from kgvsf.backtest.choice import MIN_TRIALS
from kgvsf.tasks.soil.calibration import BLOCK_DAYS
from kgvsf.tasks.soil.simulation import Simulation

COMPONENTS, PENALTY = 4, 60.0
ESTIMATION_DAYS, FORECAST_DAYS = 5, 60
LEAST_GAIN = 0.03


@dataclass(frozen=True)
class ImageryTest:
    """Mean absolute errors against the reference, less its level, on hidden blocks."""

    blocks: int
    weather_only: float
    with_imagery: float
    used: bool


def fit_heads(
    simulation: Simulation,
    image_days: np.ndarray,
    embeddings: np.ndarray,
    days: np.ndarray,
    residual: np.ndarray,
) -> tuple[ImageryTest | None, np.ndarray]:
    """`residual` is the reference less the estimate on `days`. Returns the test and a daily correction."""
    features = _features(simulation, image_days, embeddings)
    nothing = np.zeros(len(simulation.days))
    covered = (days >= image_days[0]) & (days <= image_days[-1] + FORECAST_DAYS)
    inputs = features[simulation.index(days[covered])]
    residual = residual[covered]
    block = days[covered] // BLOCK_DAYS
    if len(np.unique(block)) <= MIN_TRIALS:
        return None, nothing

    def solve(rows: np.ndarray) -> np.ndarray:
        x = inputs[rows] - inputs[rows].mean(0)
        return np.linalg.solve(x.T @ x + PENALTY * np.eye(x.shape[1]), x.T @ residual[rows])

    errors = []
    for hidden in (block == number for number in np.unique(block)):
        left = residual[hidden] - residual[~hidden].mean()
        gained = (inputs[hidden] - inputs[~hidden].mean(0)) @ solve(~hidden)
        errors.append([abs(left).mean(), abs(left - gained).mean()])
    (plain, informed), wins = np.mean(errors, 0).tolist(), np.mean([b < a for a, b in errors])
    used = bool(informed < (1 - LEAST_GAIN) * plain and wins > 0.5)
    return ImageryTest(len(errors), plain, informed, used), features @ solve(
        block == block
    ) if used else nothing


def _features(simulation: Simulation, image_days: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
    left, _, _ = np.linalg.svd(embeddings - embeddings.mean(0), full_matrices=False)
    latest = np.searchsorted(image_days, simulation.days, "right") - 1
    state = left[latest, :COMPONENTS] * np.sqrt(len(left)) * (latest >= 0)[:, None]
    age, wetness = abs(simulation.days - image_days[latest])[:, None], simulation.moisture.mean(0)
    wetness = (wetness - wetness.mean())[:, None] / max(wetness.std(), 0.01)
    lasting = state * np.exp(-age / FORECAST_DAYS)
    return np.hstack([state * np.exp(-age / ESTIMATION_DAYS), lasting, lasting * wetness])
