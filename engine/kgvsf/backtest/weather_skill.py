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


@dataclass(frozen=True)
class WeatherSkill:
    """The network's mean absolute error with the weather as observed, muted and shuffled."""

    dates: int
    observed: float
    muted: float
    shuffled: float
    helps: bool


def weather_skill(model: ImageModel, trials: Iterable[Trial], weather: Weather) -> WeatherSkill:
    errors = []
    for trial in trials:
        observed = weather_input(
            weather.until(trial.day), model.config, trial.day, trial.truth.device
        )
        known = observed.isfinite().any(1).nonzero()[:, 0]
        shuffled = observed.clone()
        order = torch.randperm(len(known), generator=torch.Generator().manual_seed(trial.day))
        shuffled[known] = observed[known[order]]
        pixels = Pixels.where(trial.series, trial.scored).sample(SCORED_PIXELS)
        estimator, truth = Estimator(model, trial.series, trial.day), pixels.pick(trial.truth[None])
        guesses = (
            estimator(pixels, [w]).network for w in (observed, observed * torch.nan, shuffled)
        )
        errors.append(
            [(g - truth)[:, trial.series.has_band[0]].abs().mean().item() for g in guesses]
        )
    table = np.reshape(errors, (-1, 3))
    real, muted, mixed = (table.sum(0) / max(1, len(table))).tolist()
    # A gain on most dates, so that one lucky date cannot pass for skill.
    steady = len(table) >= MIN_TRIALS and (table[:, :1] < table[:, 1:]).mean(0).min() > 0.5
    helps = bool(steady and real < (1 - LEAST_GAIN) * min(muted, mixed))
    return WeatherSkill(len(table), real, muted, mixed, helps)
