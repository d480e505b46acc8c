"""The odds that a pass is clear, from an area's own cloud history and the day's weather.

Boosted trees and a linear model, averaged, correct the area's climatology. Neither is told the
date or the place, so neither can learn which days of a training year were clear.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from kgvsf.data.series import season_features
from kgvsf.days import YEAR
from kgvsf.models.networks.layers import Network
from kgvsf.models.statistics.logistic import logit
from kgvsf.models.statistics.trees import Trees

WEATHER = ("precip_mm", "tmin_c", "tmax_c", "pressure_hpa", "cloud_cover")
CLIMATOLOGY, COVER = 0, -1  # columns of the features
FEATURES, WEATHER_FEATURES = 19, 7
USUAL_CHANCE = 0.33


@dataclass(frozen=True)
class Past:
    """An area's passes so far."""

    days: np.ndarray
    cloud: np.ndarray  # share of the area
    weather: np.ndarray  # (pass, variable), on the day
    latitude: float
    min_clear: float

    def until(self, day: int) -> "Past":
        kept = self.days <= day
        return Past(
            self.days[kept], self.cloud[kept], self.weather[kept], self.latitude, self.min_clear
        )

    @property
    def clear(self) -> np.ndarray:
        return 1 - self.cloud >= self.min_clear - 1e-6


def features(past: Past, days: np.ndarray, weather: np.ndarray, blur_days: int = 0) -> np.ndarray:
    """(pass, feature) for coming passes; the last few are NaN where weather is unknown."""
    ahead, age = days[:, None] - past.days, past.days[-1] - past.days
    apart = abs((ahead + YEAR / 2) % YEAR - YEAR / 2)
    usual = (past.clear.sum() + 4 * USUAL_CHANCE) / (len(past.days) + 4)

    def mean(values: np.ndarray, weight: np.ndarray, prior: float, count: float) -> np.ndarray:
        weight = np.broadcast_to(weight, ahead.shape)
        return (weight @ values + count * prior) / (weight.sum(1) + count)

    def leaning(weight: np.ndarray, count: float) -> np.ndarray:
        return logit(mean(past.clear, weight, usual, count)) - logit(usual)

    def sun(when: np.ndarray) -> np.ndarray:
        return season_features(torch.tensor(when + blur_days), torch.tensor(past.latitude))[
            :, 2
        ].numpy()

    in_season, overcast = np.exp(-((apart / 50) ** 2)), past.cloud > 0.95
    history = [
        logit(usual) + leaning(in_season, 5),
        logit(usual),
        leaning(np.exp(-((apart / 25) ** 2)), 5),
        leaning(np.exp(-age / 25), 4),
        leaning(np.exp(-age / 200), 5),
        leaning(ahead % 5 == 0, 20),  # the same orbit
        mean(past.cloud, in_season, past.cloud.mean(), 3),
        mean(overcast, in_season, overcast.mean(), 3),
        (past.clear[-1] - usual) * np.exp(-ahead[:, -1] / 3),
        sun(days),
        sun(days) - sun(past.days).mean(),
        past.min_clear - 0.8,
    ]

    def anomaly(then: np.ndarray, now: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
        known = np.isfinite(then)
        return now - (
            mean(np.nan_to_num(then), (in_season + 0.02) * known, 0, 0)
            if known.sum() > 3
            else otherwise
        )

    (_, low, high, pressure, cover), (rain, tmin, tmax, air, sky) = past.weather.T, weather.T
    today = [
        np.log1p(rain) - 0.5,
        np.where(np.isnan(rain), np.nan, rain < 0.1) - 0.5,
        (tmax - tmin - 9) / 4,
        anomaly(high - low, tmax - tmin) / 4,
        anomaly(high, tmax) / 4,
        anomaly(pressure, air) / 8,
        3 * anomaly(cover, sky, otherwise=0.85 - 0.7 * usual),
    ]
    return np.stack(np.broadcast_arrays(*history, *today), 1).astype(np.float32)


def without_weather(table: np.ndarray) -> np.ndarray:
    return np.where(np.arange(FEATURES) < FEATURES - WEATHER_FEATURES, table, np.float32(np.nan))


@dataclass(frozen=True)
class OddsConfig:
    trees: int = 250
    leaves: int = 6


class Odds(Network):
    name, config_type = "odds", OddsConfig

    def __init__(self, config: OddsConfig) -> None:
        super().__init__(config)
        self.trees = Trees(config.trees, config.leaves)
        # The history weighs less once the day's weather is known, so each case has its own weights.
        self.linear = nn.Linear(FEATURES, 2)
        nn.init.zeros_(self.linear.weight)

    def linear_logit(self, table: Tensor) -> Tensor:
        has_weather = table[:, -WEATHER_FEATURES:].isfinite().any(1, keepdim=True)
        return (
            table[:, CLIMATOLOGY]
            + self.linear(table.nan_to_num()).gather(1, has_weather.long())[:, 0]
        )

    def forward(self, table: Tensor) -> Tensor:
        return (self.linear_logit(table) + table[:, CLIMATOLOGY] + self.trees(table)) / 2
