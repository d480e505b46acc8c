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

COMPONENTS = 4  # of the embeddings
PENALTY = 60.0
ESTIMATION_DAYS = 5  # over which what an image says fades, in each head
FORECAST_DAYS = 60
LEAST_GAIN = 0.03  # as a share of the error
LEAST_SPREAD = 0.01  # m3/m3


@dataclass(frozen=True)
class ImageryTest:
    """Mean absolute errors in m3/m3 against the reference, less its level, on hidden blocks."""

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
    """Returns the test, and a correction in m3/m3 for each of the simulation's days.

    `embeddings` is (image, width), and `residual` the reference less the estimate on `days`. The
    test is None if they share too few blocks. The correction is zero unless imagery proves to help.
    """
    features = _features(simulation, image_days, embeddings)
    no_correction = np.zeros(len(simulation.days))
    covered = (days >= image_days[0]) & (days <= image_days[-1] + FORECAST_DAYS)
    inputs = features[simulation.index(days[covered])]
    residual = residual[covered]
    block = days[covered] // BLOCK_DAYS
    if len(np.unique(block)) <= MIN_TRIALS:
        return None, no_correction
    test = _backtest(inputs, residual, block)
    if not test.used:
        return test, no_correction
    return test, features @ _ridge(inputs, residual)


def _ridge(inputs: np.ndarray, residual: np.ndarray) -> np.ndarray:
    centred = inputs - inputs.mean(0)
    penalty = PENALTY * np.eye(centred.shape[1])
    return np.linalg.solve(centred.T @ centred + penalty, centred.T @ residual)


def _backtest(inputs: np.ndarray, residual: np.ndarray, block: np.ndarray) -> ImageryTest:
    errors = []
    for number in np.unique(block):
        hidden = block == number
        miss = residual[hidden] - residual[~hidden].mean()
        weights = _ridge(inputs[~hidden], residual[~hidden])
        correction = (inputs[hidden] - inputs[~hidden].mean(0)) @ weights
        errors.append([abs(miss).mean(), abs(miss - correction).mean()])
    weather_only, with_imagery = np.mean(errors, 0).tolist()
    # A gain in most blocks, so that one lucky block cannot pass for skill.
    wins = sum(after < before for before, after in errors)
    used = bool(with_imagery < (1 - LEAST_GAIN) * weather_only and wins > len(errors) / 2)
    return ImageryTest(len(errors), weather_only, with_imagery, used)


def _features(simulation: Simulation, image_days: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
    """(day, feature): the latest image's components, fading fast, slowly, and by the soil's wetness."""
    components, _, _ = np.linalg.svd(embeddings - embeddings.mean(0), full_matrices=False)
    latest = np.searchsorted(image_days, simulation.days, "right") - 1
    has_image = (latest >= 0)[:, None]
    state = components[latest, :COMPONENTS] * np.sqrt(len(components)) * has_image
    age = abs(simulation.days - image_days[latest])[:, None]
    moisture = simulation.moisture.mean(0)
    wetness = (moisture - moisture.mean())[:, None] / max(moisture.std(), LEAST_SPREAD)
    passing = state * np.exp(-age / ESTIMATION_DAYS)
    lasting = state * np.exp(-age / FORECAST_DAYS)
    return np.hstack([passing, lasting, lasting * wetness])
