"""The paper's mute-and-shuffle test: does the model get anything out of the weather here?"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from kgvsf.backtest.choice import MIN_TRIALS
from kgvsf.backtest.images import SCORED_PIXELS
from kgvsf.backtest.trials import Trial
from kgvsf.data.series import Pixels
from kgvsf.data.weather import Weather
from kgvsf.models.blend import Estimator
from kgvsf.models.networks.image_model import ImageModel, weather_input

LEAST_GAIN = 0.01
STEADY_SHARE = 0.5  # of the dates must gain, so that one lucky date cannot pass for skill


@dataclass(frozen=True)
class WeatherSkill:
    """The network's mean absolute error with the weather as observed, muted and shuffled."""

    dates: int
    observed: float
    muted: float
    shuffled: float
    helps: bool


def weather_skill(model: ImageModel, trials: Iterable[Trial], weather: Weather) -> WeatherSkill:
    """It helps if the observed `weather` beats both others, on the whole and on most dates."""
    table = np.reshape([_errors(model, trial, weather) for trial in trials], (-1, 3))
    real, muted, shuffled = (table.sum(0) / max(1, len(table))).tolist()
    gains = table[:, :1] < table[:, 1:]
    steady = len(table) >= MIN_TRIALS and gains.mean(0).min() > STEADY_SHARE
    helps = bool(steady and real < (1 - LEAST_GAIN) * min(muted, shuffled))
    return WeatherSkill(len(table), real, muted, shuffled, helps)


def _errors(model: ImageModel, trial: Trial, weather: Weather) -> list[float]:
    """With the weather as observed, muted and shuffled."""
    observed = weather_input(weather.until(trial.day), model.config, trial.day, trial.truth.device)
    known = observed.isfinite().any(1).nonzero()[:, 0]
    shuffled = observed.clone()
    order = torch.randperm(len(known), generator=torch.Generator().manual_seed(trial.day))
    shuffled[known] = observed[known[order]]
    muted = torch.full_like(observed, torch.nan)

    pixels = Pixels.where(trial.series, trial.scored).sample(SCORED_PIXELS)
    estimator = Estimator(model, trial.series, trial.day)
    truth = pixels.pick(trial.truth[None])
    misses = (estimator(pixels, [each]).network - truth for each in (observed, muted, shuffled))
    return [miss[:, trial.series.has_band[0]].abs().mean().item() for miss in misses]
