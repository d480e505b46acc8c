"""KG-VSF's weather encoder, and the scale on which every model sees weather."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

# Centre and spread that bring each variable near the unit range.
WEATHER_SCALES = {
    "tmin_c": (7.0, 10.0),
    "tmax_c": (17.0, 10.0),
    "tmean_c": (12.0, 10.0),
    "precip_mm": (2.0, 6.0),
    "wind_u": (0.0, 3.0),
    "wind_v": (0.0, 3.0),
    "pressure_hpa": (1013.0, 10.0),
    "cloud_cover": (0.5, 0.3),
    "solar_mj_m2": (15.0, 8.0),
}
MOST_SPREADS = 6  # from the centre; wilder values are cut


class WeatherEncoder(nn.Module):
    """A unidirectional LSTM over (batch, day, variable). NaN is a missing value, never zero."""

    centre: Tensor
    spread: Tensor

    def __init__(
        self, variables: Sequence[str], state_width: int, width: int, extras: int = 0
    ) -> None:
        super().__init__()
        centre, spread = torch.tensor([WEATHER_SCALES[name] for name in variables]).T
        self.register_buffer("centre", centre.clone())
        self.register_buffer("spread", spread.clone())
        self.lstm = nn.LSTM(2 * len(variables) + extras, state_width, batch_first=True)
        self.project = nn.Linear(state_width, width)
        self.decoder = nn.Linear(width, len(variables))

    def normalise(self, weather: Tensor) -> Tensor:
        """(..., variable) weather in its own units, brought near the unit range."""
        return ((weather - self.centre) / self.spread).clamp(-MOST_SPREADS, MOST_SPREADS)

    def forward(self, weather: Tensor, *extras: Tensor) -> Tensor:
        """The state after each day, (batch, day, width). `extras` are further daily inputs."""
        inputs = torch.cat([with_presence(self.normalise(weather)), *extras], -1)
        with torch.autocast(inputs.device.type, enabled=False):  # many CPUs have no bfloat16 LSTM
            states, _ = self.lstm(inputs.float())
        return self.project(states)


def with_presence(values: Tensor) -> Tensor:
    """Twice the channels: the values with zero for NaN, then whether each is known."""
    return torch.cat([values.nan_to_num(), values.isfinite().float()], -1)
