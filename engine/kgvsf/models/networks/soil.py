"""Surface soil moisture from daily weather.

Weather tells how a soil wets and dries, but little of its level, which depends on texture. So the
LSTM gives the course about the long-term mean, and a few ways in which soils differ from it; the
level comes from boosted trees and from like stations. Probe readings then weigh those ways for one soil.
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
SPIN_UP_DAYS = 120
UNIT = 0.05  # m3/m3 for one unit of the network's outputs
# Daily readings are not independent: this many count as one.
DAYS_A_READING = 12


@dataclass(frozen=True)
class SoilConfig:
    state_width: int
    ways: int


PRESETS = {"paper": SoilConfig(256, 8), "small": SoilConfig(64, 6)}


@dataclass(frozen=True)
class SoilOutput:
    """The network's outputs for (batch, day), in m3/m3."""

    moisture: Tensor  # its mean is arbitrary
    basis: Tensor  # (batch, day, course)
    error: Tensor  # expected absolute error once the level is known
    calibrated_error: Tensor  # and once the ways are too

    def __getitem__(self, part: tuple[slice | Tensor, ...]) -> "SoilOutput":
        return SoilOutput(*(values[part] for values in vars(self).values()))

    def design(self) -> Tensor:
        """The terms that probes weigh, scaled so that each weight is a priori standard normal."""
        level = torch.full_like(self.moisture, 0.1)
        return torch.cat([level[..., None], 0.4 * self.moisture[..., None], self.basis], -1)


class SoilModel(Network):
    name, config_type = "soil", SoilConfig
    level_error: Tensor  # expected absolute error of the level at a new site

    def __init__(self, config: SoilConfig) -> None:
        super().__init__(config)
        self.weather_encoder = WeatherEncoder(
            WEATHER, config.state_width, config.state_width, extras=4
        )
        with torch.no_grad():  # soil remembers for weeks: start with the forget gates open
            gates = self.weather_encoder.lstm.get_parameter("bias_hh_l0").view(4, -1)
            gates[1] = torch.linspace(0, 4, config.state_width)
            gates[0] = -gates[1] / 2
        self.head = mlp(config.state_width, 32, 3 + config.ways)
        self.trees, self.stations = Trees(200, 31), Stations()
        self.register_buffer("level_error", torch.zeros(()))

    def forward(self, weather: Tensor, days: Tensor, latitude: Tensor) -> SoilOutput:
        """`weather` is (batch, day, variable), `days` (batch, day), `latitude` (batch,)."""
        rain = (weather[..., :1].clamp_min(0).log1p() - 0.5).nan_to_num()
        states = self.weather_encoder(weather, rain, season_features(days, latitude[:, None]))
        outputs = self.head(F.dropout(states, 0.1, self.training)).float()
        errors = UNIT * (outputs[..., 1:3] / 2 - 0.7).exp()
        return SoilOutput(UNIT * outputs[..., 0], UNIT * outputs[..., 3:] / 2, *errors.unbind(-1))

    def level(self, means: np.ndarray, place: tuple[float, float], climate: np.ndarray) -> float:
        """The mean moisture over the days whose `fading_means` these are."""
        by_trees = self.trees(torch.tensor(means, device=self.level_error.device)).mean().item()
        return self.stations.corrected(by_trees, place, climate)


def fading_means(weather: np.ndarray, days: np.ndarray, latitude: float) -> np.ndarray:
    """The trees' inputs, (day, feature): the season, and the weather over ever longer pasts."""
    known = np.isfinite(weather)
    columns = [season_features(torch.tensor(days), torch.tensor(latitude)).numpy()]
    for half_life in (2, 10, 30, 120):
        memory = 0.5 ** (np.arange(8 * half_life) / half_life)
        total, weight = (
            np.apply_along_axis(np.convolve, 0, a, memory)[: len(days)]
            for a in (np.nan_to_num(weather), known)
        )
        means = total / np.where(weight > 0.05, weight, np.nan)
        columns += [means, means[:, 3:4] - means[:, 2:3]]
    return np.hstack(columns).astype(np.float32)


def fit_weights(design: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and covariance of the weights, given (batch, day) residuals of that precision."""
    with torch.autocast(design.device.type, enabled=False):
        weighted = design * weight[..., None]
        covariance = torch.linalg.inv(
            weighted.mT @ design + torch.eye(design.shape[-1], device=design.device)
        )
        return (covariance @ weighted.mT @ residual[..., None])[..., 0], covariance
