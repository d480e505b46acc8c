"""SPEAR-NeXT: causal multi-horizon forecasting of pixel states (arXiv 2609.16871), without radar."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgvsf.data.series import log_reflectance
from kgvsf.models.networks.layers import Attention, Network, mlp

STATE = 32
WAVELENGTHS = (0.492, 0.560, 0.665, 0.865, 1.610, 2.190)  # micrometres
WEATHER = ("tmean_c", "precip_mm")
CHANNELS = len(WAVELENGTHS) + len(WEATHER)
FIRST_YEAR, YEARS = 2015, 40


@dataclass(frozen=True)
class SpearConfig:
    width: int
    depth: int
    heads: int
    horizons: int


PRESETS = {"paper": SpearConfig(128, 4, 4, 46), "small": SpearConfig(48, 2, 4, 12)}


def month_of(days: np.ndarray) -> np.ndarray:
    """Months since January 1970."""
    return days.astype("M8[D]").astype("M8[M]").astype(np.int64)


def monthly(values: Tensor, known: Tensor, month: Tensor, count: int) -> Tensor:
    """Means of (..., time, channel) values for months 0 to `count` - 1; NaN where there is none."""
    member = (month == torch.arange(count, device=month.device)[:, None]).float()
    return (member @ (values.nan_to_num() * known)) / (member @ known.float())


def channels(reflectance: Tensor, weather: Tensor) -> Tensor:
    """Monthly (pixel, month, 6) reflectance and (month, 2) weather as the encoder's input."""
    scaled = (weather - weather.new_tensor([12, 2])) / weather.new_tensor([10, 3])
    return torch.cat(
        [2 * log_reflectance(reflectance), scaled.expand(len(reflectance), -1, -1)], -1
    )


class PixelEncoder(nn.Module):
    """A class token attends to one token for each known channel; a band's token is its wavelength's."""

    waves: Tensor

    def __init__(self) -> None:
        super().__init__()
        phases = torch.tensor(WAVELENGTHS).log()[:, None] * 2 ** torch.arange(6.0)
        self.register_buffer("waves", torch.cat([phases.sin(), phases.cos()], 1))
        self.band_identity = mlp(12, STATE, 2 * STATE)
        self.weather_identity = nn.Parameter(0.3 * torch.randn(len(WEATHER), 2 * STATE))
        self.class_token = nn.Parameter(0.02 * torch.randn(STATE))
        self.mlp = mlp(STATE + CHANNELS, 2 * STATE, STATE)
        self.decoder = mlp(STATE, 2 * STATE, CHANNELS)  # for its own pretraining only

    def forward(self, values: Tensor) -> Tensor:
        """(..., channel) values, NaN where missing, as (..., 32) states."""
        known = values.isfinite()
        gain, shift = torch.cat([self.band_identity(self.waves), self.weather_identity]).chunk(
            2, -1
        )
        tokens = F.silu(torch.addcmul(shift, values.nan_to_num()[..., None], gain))
        attention = (tokens @ self.class_token).masked_fill(~known, -1e4).softmax(-1) * known
        pooled = CHANNELS * (attention[..., None] * tokens).sum(-2)
        return F.layer_norm(self.mlp(torch.cat([pooled, known], -1)), (STATE,))


class _RotaryAttention(Attention):
    def place(self, vectors: Tensor) -> Tensor:
        """QK-norm, then rotary position embedding."""
        count, width = vectors.shape[-2:]
        rates = 10_000 ** (-torch.arange(0, width, 2, device=vectors.device) / width)
        angle = torch.arange(count, device=vectors.device)[:, None] * rates
        first, second = F.rms_norm(vectors, (width,)).chunk(2, -1)
        return torch.cat(
            [
                first * angle.cos() - second * angle.sin(),
                first * angle.sin() + second * angle.cos(),
            ],
            -1,
        )


class _Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = _RotaryAttention(width, heads, causal=True)
        self.expand, self.reduce = nn.Linear(width, 4 * width), nn.Linear(2 * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.attn(self.norm1(tokens))
        gate, value = self.expand(self.norm2(tokens)).chunk(2, -1)  # SwiGLU
        return tokens + self.reduce(F.silu(gate) * value)


class SpearNext(Network):
    name, config_type = "spear", SpearConfig
    config: SpearConfig

    def __init__(self, config: SpearConfig) -> None:
        super().__init__(config)
        width = config.width
        self.pixel_encoder = PixelEncoder()
        self.project = nn.Linear(STATE, width)
        # A year that training never showed keeps a zero embedding.
        self.month_embedding = nn.Parameter(torch.zeros(12, width))
        self.year_embedding = nn.Parameter(torch.zeros(YEARS, width))
        self.blocks = nn.Sequential(
            *(_Block(width, config.heads) for _ in range(config.depth)), nn.LayerNorm(width)
        )
        self.heads = nn.ModuleList(mlp(width, width, STATE) for _ in range(config.horizons))

    def contexts(self, states: Tensor, seen: Tensor, months: Tensor, southern: Tensor) -> Tensor:
        """(pixel, month, width) from states; a month with no observation enters as its date alone."""
        year = self.year_embedding[(months // 12 + 1970 - FIRST_YEAR).clamp(0, YEARS - 1)]
        year = year * (torch.rand_like(year[..., :1, :1]) < 0.3) if self.training else year
        calendar = self.month_embedding[(months + 6 * southern) % 12] + year
        return self.blocks(self.project(states) * seen[..., None] + calendar)

    def forecast(self, contexts: Tensor) -> Tensor:
        """(pixel, month, horizon, 32): the state 1, 2, ... months after each."""
        return torch.stack([head(contexts) for head in self.heads], 2)

    def embed(self, values: Tensor, months: Tensor, southern: bool) -> Tensor:
        """The mean context of each third of the period, side by side: (pixel, 3 x width)."""
        seen = values[..., : len(WAVELENGTHS)].isfinite().any(-1)
        contexts = self.contexts(
            self.pixel_encoder(values), seen, months, months.new_tensor(southern)
        )
        count = contexts.shape[1]
        # A month that a third's border cuts counts on both sides.
        thirds = [contexts[:, n * count // 3 : math.ceil((n + 1) * count / 3)] for n in range(3)]
        return torch.cat([third.mean(1) for third in thirds], 1)


def ahead(values: Tensor, horizons: int) -> Tensor:
    """For each month of (pixel, month, ...) values, the following ones; zero past the end."""
    padded = torch.cat(
        [values[:, 1:], values.new_zeros(len(values), horizons, *values.shape[2:])], 1
    )
    return padded.unfold(1, horizons, 1).movedim(-1, 2)


def horizon_loss(forecast: Tensor, states: Tensor, seen: Tensor) -> Tensor:
    """Equal parts of cosine distance and MSE, each horizon weighted by its inverse."""
    horizons = forecast.shape[2]
    target, valid = ahead(states, horizons), ahead(seen, horizons) & (seen.cumsum(1) > 0)[..., None]
    error = (
        1 - F.cosine_similarity(forecast, target, -1) + (forecast - target).square().mean(-1)
    ) / 2
    weight = valid.any(1).any(0) / torch.arange(1, horizons + 1, device=seen.device)
    return (
        weight * (error * valid).sum((0, 1)) / valid.sum((0, 1)).clamp_min(1)
    ).sum() / weight.sum().clamp_min(1e-6)
