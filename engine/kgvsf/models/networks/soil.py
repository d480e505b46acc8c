"""Surface soil moisture from daily weather.

Weather tells how a soil wets and dries, but little of its level, which depends on texture. So the
LSTM gives the course about the long-term mean, and a basis: a few other courses, by which soils
differ from it. The level comes from boosted trees and from like stations. Probe readings then weigh
the basis for one soil.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kgvsf.data.series import season_features
from kgvsf.models.networks.layers import Network, mlp
from kgvsf.models.networks.weather_encoder import WeatherEncoder
from kgvsf.models.statistics.stations import Stations
from kgvsf.models.statistics.trees import Trees

WEATHER = ("precip_mm", "tmean_c", "tmin_c", "tmax_c", "solar_mj_m2")
RAIN, TMEAN, TMIN, TMAX, SOLAR = range(len(WEATHER))
SPIN_UP_DAYS = 120
UNIT = 0.05  # m3/m3 for one unit of the network's outputs
# Daily readings are not independent: this many count as one.
DAYS_A_READING = 12
SPREAD_AN_ERROR = 1.25  # the standard deviation of a normal error whose mean size is one
# How much soils differ, as standard deviations: in level, in m3/m3, and in the size of their swings.
LEVEL_SPREAD = 0.1
SWING_SPREAD = 0.4

# The shipped weights depend on these.
HEAD_WIDTH = 32
DROPOUT = 0.1
USUAL_LOG_RAIN = 0.5
USUAL_LOG_ERROR = -0.7  # in units of `UNIT`
MOST_FORGET_BIAS = 4
TREE_COUNT = 200
TREE_LEAVES = 31
HALF_LIVES_DAYS = (2, 10, 30, 120)  # of the trees' memories of the weather
HALF_LIVES_KEPT = 8
LEAST_WEIGHT = 0.05  # a memory that holds less of known days is missing


@dataclass(frozen=True)
class SoilConfig:
    """Model cards hold these under their names."""

    state_width: int
    ways: int  # the number of courses in the basis


PRESETS = {"paper": SoilConfig(256, 8), "small": SoilConfig(64, 6)}


@dataclass(frozen=True)
class SoilOutput:
    """The network's outputs for (batch, day), in m3/m3."""

    moisture: Tensor  # its mean is arbitrary
    basis: Tensor  # (batch, day, course)
    error: Tensor  # expected absolute error once the level is known
    calibrated_error: Tensor  # and once the basis's weights are too

    def __getitem__(self, part: tuple[slice | Tensor, ...]) -> "SoilOutput":
        return SoilOutput(*(values[part] for values in vars(self).values()))

    def design(self) -> Tensor:
        """The (batch, day, term) values that probes weigh: the level, the swing and the basis.

        They are scaled so that each weight is a priori standard normal.
        """
        level = torch.full_like(self.moisture, LEVEL_SPREAD)[..., None]
        swing = SWING_SPREAD * self.moisture[..., None]
        return torch.cat([level, swing, self.basis], -1)


class SoilModel(Network):
    """An LSTM for the course of soil moisture, and trees and stations for its level."""

    name = "soil"
    config_type = SoilConfig
    level_error: Tensor  # expected absolute error of the level at a new site, in m3/m3

    def __init__(self, config: SoilConfig) -> None:
        super().__init__(config)
        width = config.state_width
        self.weather_encoder = WeatherEncoder(WEATHER, width, width, extras=4)  # rain and season
        with torch.no_grad():  # soil remembers for weeks: start with the forget gates open
            biases = self.weather_encoder.lstm.get_parameter("bias_hh_l0")
            input_gate, forget_gate, _, _ = biases.view(4, -1)
            forget_gate[:] = torch.linspace(0, MOST_FORGET_BIAS, width)
            input_gate[:] = -forget_gate / 2
        self.head = mlp(width, HEAD_WIDTH, 3 + config.ways)  # moisture, two errors, and the basis
        self.trees = Trees(TREE_COUNT, TREE_LEAVES)
        self.stations = Stations()
        self.register_buffer("level_error", torch.zeros(()))

    def forward(self, weather: Tensor, days: Tensor, latitude: Tensor) -> SoilOutput:
        """`weather` is (batch, day, variable), `days` (batch, day), `latitude` (batch,)."""
        rain = (weather[..., RAIN, None].clamp_min(0).log1p() - USUAL_LOG_RAIN).nan_to_num()
        states = self.weather_encoder(weather, rain, season_features(days, latitude[:, None]))
        outputs = self.head(F.dropout(states, DROPOUT, self.training)).float()
        errors = UNIT * (outputs[..., 1:3] / 2 + USUAL_LOG_ERROR).exp()
        return SoilOutput(
            moisture=UNIT * outputs[..., 0],
            basis=UNIT * outputs[..., 3:] / 2,
            error=errors[..., 0],
            calibrated_error=errors[..., 1],
        )

    def level(self, means: np.ndarray, place: tuple[float, float], climate: np.ndarray) -> float:
        """The mean moisture, in m3/m3, over the days whose `fading_means` these are."""
        by_trees = self.trees(torch.tensor(means, device=self.level_error.device)).mean().item()
        return self.stations.corrected(by_trees, place, climate)


def fading_means(weather: np.ndarray, days: np.ndarray, latitude: float) -> np.ndarray:
    """The trees' inputs, (day, feature): the season, and the weather over ever longer pasts."""

    def remembered(values: np.ndarray, half_life: int) -> np.ndarray:
        memory = 0.5 ** (np.arange(HALF_LIVES_KEPT * half_life) / half_life)
        return np.apply_along_axis(np.convolve, 0, values, memory)[: len(days)]

    columns = [season_features(torch.tensor(days), torch.tensor(latitude)).numpy()]
    for half_life in HALF_LIVES_DAYS:
        total = remembered(np.nan_to_num(weather), half_life)
        weight = remembered(np.isfinite(weather), half_life)
        means = total / np.where(weight > LEAST_WEIGHT, weight, np.nan)
        daily_range = means[:, [TMAX]] - means[:, [TMIN]]
        columns += [means, daily_range]
    return np.hstack(columns).astype(np.float32)


def fit_weights(design: Tensor, residual: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and covariance of the terms' weights, given (..., day) residuals of that precision."""
    with torch.autocast(design.device.type, enabled=False):
        weighted = design * precision[..., None]
        prior = torch.eye(design.shape[-1], device=design.device)
        covariance = torch.linalg.inv(weighted.mT @ design + prior)
        return (covariance @ weighted.mT @ residual[..., None])[..., 0], covariance
