"""The odds that a pass is clear, from an area's own cloud history and the day's weather.

Boosted trees and a linear model, averaged, correct the area's climatology. Neither is told the
date or the place, so neither can learn which days of a training year were clear.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from kgvsf.data.series import SUN, season_features
from kgvsf.days import off_season
from kgvsf.models.networks.layers import Network
from kgvsf.models.statistics.logistic import logit
from kgvsf.models.statistics.trees import Trees

WEATHER = ("precip_mm", "tmin_c", "tmax_c", "pressure_hpa", "cloud_cover")
CLIMATOLOGY = 0  # columns of the features
COVER = -1
FEATURES = 19
WEATHER_FEATURES = 7  # the last ones
USUAL_CHANCE = 0.33
ROUNDING = 1e-6  # of a share of the area

# The weights were trained with all of the values below. A prior counts as so many passes.
USUAL_PRIOR = 4
SEASON_PRIOR = 5
RECENT_PRIOR = 4
LASTING_PRIOR = 5
ORBIT_PRIOR = 20
CLOUD_PRIOR = 3
SEASON_DAYS = 50
NARROW_SEASON_DAYS = 25
RECENT_DAYS = 25
LASTING_DAYS = 200
LAST_PASS_DAYS = 3
ORBIT_DAYS = 5
OVERCAST_SHARE = 0.95
USUAL_MIN_CLEAR = 0.8
OFF_SEASON_WEIGHT = 0.02  # of a pass in the normal of the weather
FEWEST_FOR_NORMAL = 4  # passes with known weather
DRY_MM = 0.1
USUAL_LOG_RAIN = 0.5
USUAL_RANGE_C = 9
TEMPERATURE_SPREAD_C = 4
PRESSURE_SPREAD_HPA = 8
COVER_GAIN = 3
# With no record of cloud cover, its normal is guessed from the share of clear passes.
NEVER_CLEAR_COVER = 0.85
COVER_PER_CLEAR = 0.7


@dataclass(frozen=True)
class Past:
    """An area's passes so far."""

    days: np.ndarray
    cloud: np.ndarray  # share of the area
    weather: np.ndarray  # (pass, variable), on the day
    latitude: float
    min_clear: float

    def until(self, day: int) -> "Past":
        """The passes up to and on `day`."""
        kept = self.days <= day
        return Past(
            self.days[kept], self.cloud[kept], self.weather[kept], self.latitude, self.min_clear
        )

    @property
    def clear(self) -> np.ndarray:
        """Whether each pass showed at least `min_clear` of the area."""
        return 1 - self.cloud >= self.min_clear - ROUNDING


def features(past: Past, days: np.ndarray, weather: np.ndarray, blur_days: int = 0) -> np.ndarray:
    """(pass, feature) for coming passes; the last few are NaN where weather is unknown.

    `weather` is (pass, variable) on those `days`. Training shifts the sun by `blur_days`.
    """
    in_season = np.exp(-((off_season(days[:, None] - past.days) / SEASON_DAYS) ** 2))
    usual = (past.clear.sum() + USUAL_PRIOR * USUAL_CHANCE) / (len(past.days) + USUAL_PRIOR)
    history = _history_features(past, days, in_season, usual, blur_days)
    today = _weather_features(past, weather, in_season, usual)
    return np.stack(np.broadcast_arrays(*history, *today), 1).astype(np.float32)


def _mean(values: np.ndarray, weight: np.ndarray, prior: float, count: float) -> np.ndarray:
    """Of past passes under (coming pass, past pass) weights, with `count` passes at `prior`."""
    return (weight @ values + count * prior) / (weight.sum(1) + count)


def _history_features(
    past: Past, days: np.ndarray, in_season: np.ndarray, usual: float, blur_days: int
) -> list[np.ndarray | float]:
    ahead = days[:, None] - past.days
    age = past.days[-1] - past.days
    overcast = past.cloud > OVERCAST_SHARE

    def leaning(weight: np.ndarray, count: float) -> np.ndarray:
        weight = np.broadcast_to(weight, ahead.shape)
        return logit(_mean(past.clear, weight, usual, count)) - logit(usual)

    def sun(when: np.ndarray) -> np.ndarray:
        seasons = season_features(torch.tensor(when + blur_days), torch.tensor(past.latitude))
        return seasons[:, SUN].numpy()

    return [
        logit(usual) + leaning(in_season, SEASON_PRIOR),
        logit(usual),
        leaning(np.exp(-((off_season(ahead) / NARROW_SEASON_DAYS) ** 2)), SEASON_PRIOR),
        leaning(np.exp(-age / RECENT_DAYS), RECENT_PRIOR),
        leaning(np.exp(-age / LASTING_DAYS), LASTING_PRIOR),
        leaning(ahead % ORBIT_DAYS == 0, ORBIT_PRIOR),
        _mean(past.cloud, in_season, past.cloud.mean(), CLOUD_PRIOR),
        _mean(overcast, in_season, overcast.mean(), CLOUD_PRIOR),
        (past.clear[-1] - usual) * np.exp(-ahead[:, -1] / LAST_PASS_DAYS),
        sun(days),
        sun(days) - sun(past.days).mean(),
        past.min_clear - USUAL_MIN_CLEAR,
    ]


def _weather_features(
    past: Past, weather: np.ndarray, in_season: np.ndarray, usual: float
) -> list[np.ndarray]:
    def anomaly(then: np.ndarray, now: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
        known = np.isfinite(then)
        if known.sum() < FEWEST_FOR_NORMAL:
            return now - otherwise
        return now - _mean(np.nan_to_num(then), (in_season + OFF_SEASON_WEIGHT) * known, 0, 0)

    _, past_low, past_high, past_pressure, past_cover = past.weather.T
    rain, low, high, pressure, cover = weather.T
    guessed_cover = NEVER_CLEAR_COVER - COVER_PER_CLEAR * usual
    return [
        np.log1p(rain) - USUAL_LOG_RAIN,
        np.where(np.isnan(rain), np.nan, rain < DRY_MM) - 0.5,
        (high - low - USUAL_RANGE_C) / TEMPERATURE_SPREAD_C,
        anomaly(past_high - past_low, high - low) / TEMPERATURE_SPREAD_C,
        anomaly(past_high, high) / TEMPERATURE_SPREAD_C,
        anomaly(past_pressure, pressure) / PRESSURE_SPREAD_HPA,
        COVER_GAIN * anomaly(past_cover, cover, guessed_cover),
    ]


def without_weather(table: np.ndarray) -> np.ndarray:
    """A (pass, feature) table as it would be with no weather known."""
    return np.where(np.arange(FEATURES) < FEATURES - WEATHER_FEATURES, table, np.float32(np.nan))


@dataclass(frozen=True)
class OddsConfig:
    """The size of the boosted trees, as the card stores it."""

    trees: int = 250
    leaves: int = 6


class Odds(Network):
    """The trees and the linear model, over a table of `features`."""

    name = "odds"
    config_type = OddsConfig

    def __init__(self, config: OddsConfig) -> None:
        super().__init__(config)
        self.trees = Trees(config.trees, config.leaves)
        # The history weighs less once the day's weather is known, so each case has its own weights.
        self.linear = nn.Linear(FEATURES, 2)
        nn.init.zeros_(self.linear.weight)

    def linear_logit(self, table: Tensor) -> Tensor:
        """The linear model's (pass,) logit of a clear pass."""
        has_weather = table[:, -WEATHER_FEATURES:].isfinite().any(1, keepdim=True)
        correction = self.linear(table.nan_to_num()).gather(1, has_weather.long())[:, 0]
        return table[:, CLIMATOLOGY] + correction

    def forward(self, table: Tensor) -> Tensor:
        """The mean of both models' (pass,) logits of a clear pass."""
        return (self.linear_logit(table) + table[:, CLIMATOLOGY] + self.trees(table)) / 2
