"""SPEAR-NeXT: causal multi-horizon forecasting of pixel states (arXiv 2609.16871), without radar."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgvsf.data.bands import BANDS
from kgvsf.data.series import log_reflectance
from kgvsf.models.networks.layers import (
    INITIAL_SPREAD,
    MASKED_LOGIT,
    POSITION_BASE,
    Attention,
    Network,
    mlp,
)

STATE = 32
WAVELENGTHS = (0.492, 0.560, 0.665, 0.865, 1.610, 2.190)  # of `BANDS`, in micrometres
OCTAVES = 6  # of the code of a wavelength
WEATHER = ("tmean_c", "precip_mm")
CHANNELS = len(WAVELENGTHS) + len(WEATHER)
EPOCH_YEAR = 1970  # months are counted from its January
FIRST_YEAR = 2015
YEARS = 40
MONTHS = 12
YEAR_KEPT_SHARE = 0.3  # of training samples; the others learn to do without their year
PARTS = 3  # of a period, each with a mean context of its own
# These bring the inputs near the unit range.
WEATHER_CENTRE = (12, 2)
WEATHER_SPREAD = (10, 3)
REFLECTANCE_GAIN = 2
WEATHER_TOKEN_SPREAD = 0.3  # at the start of training
LEAST_WEIGHT = 1e-6


@dataclass(frozen=True)
class SpearConfig:
    """The sizes of the network, as its card stores them; `horizons` counts months."""

    width: int
    depth: int
    heads: int
    horizons: int


PRESETS = {
    "paper": SpearConfig(width=128, depth=4, heads=4, horizons=46),
    "small": SpearConfig(width=48, depth=2, heads=4, horizons=12),
}


def month_of(days: np.ndarray) -> np.ndarray:
    """Months since January 1970."""
    return days.astype("M8[D]").astype("M8[M]").astype(np.int64)


def monthly(values: Tensor, known: Tensor, month: Tensor, count: int) -> Tensor:
    """Means of (..., time, channel) values for months 0 to `count` - 1; NaN where there is none."""
    member = (month == torch.arange(count, device=month.device)[:, None]).float()
    return (member @ (values.nan_to_num() * known)) / (member @ known.float())


def channels(reflectance: Tensor, weather: Tensor) -> Tensor:
    """Monthly (pixel, month, band) reflectance and (month, 2) weather as the encoder's input."""
    scaled = (weather - weather.new_tensor(WEATHER_CENTRE)) / weather.new_tensor(WEATHER_SPREAD)
    return torch.cat(
        [REFLECTANCE_GAIN * log_reflectance(reflectance), scaled.expand(len(reflectance), -1, -1)],
        -1,
    )


class PixelEncoder(nn.Module):
    """A class token attends to one token for each known channel; a band's token is its wavelength's."""

    waves: Tensor

    def __init__(self) -> None:
        super().__init__()
        phases = torch.tensor(WAVELENGTHS).log()[:, None] * 2 ** torch.arange(float(OCTAVES))
        self.register_buffer("waves", torch.cat([phases.sin(), phases.cos()], 1))
        self.band_identity = mlp(2 * OCTAVES, STATE, 2 * STATE)
        self.weather_identity = nn.Parameter(
            WEATHER_TOKEN_SPREAD * torch.randn(len(WEATHER), 2 * STATE)
        )
        self.class_token = nn.Parameter(INITIAL_SPREAD * torch.randn(STATE))
        self.mlp = mlp(STATE + CHANNELS, 2 * STATE, STATE)
        self.decoder = mlp(STATE, 2 * STATE, CHANNELS)  # for its own pretraining only

    def forward(self, values: Tensor) -> Tensor:
        """(..., channel) values, NaN where missing, as (..., 32) states."""
        known = values.isfinite()
        identities = torch.cat([self.band_identity(self.waves), self.weather_identity])
        gain, shift = identities.chunk(2, -1)
        tokens = F.silu(torch.addcmul(shift, values.nan_to_num()[..., None], gain))
        attention = (tokens @ self.class_token).masked_fill(~known, MASKED_LOGIT).softmax(
            -1
        ) * known
        pooled = CHANNELS * (attention[..., None] * tokens).sum(-2)
        return F.layer_norm(self.mlp(torch.cat([pooled, known], -1)), (STATE,))


class _RotaryAttention(Attention):
    def place(self, vectors: Tensor) -> Tensor:
        """QK-norm, then rotary position embedding."""
        count, width = vectors.shape[-2:]
        rates = POSITION_BASE ** (-torch.arange(0, width, 2, device=vectors.device) / width)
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
        self.norm1 = nn.LayerNorm(width)
        self.norm2 = nn.LayerNorm(width)
        self.attn = _RotaryAttention(width, heads, causal=True)
        self.expand = nn.Linear(width, 4 * width)
        self.reduce = nn.Linear(2 * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.attn(self.norm1(tokens))
        gate, value = self.expand(self.norm2(tokens)).chunk(2, -1)  # SwiGLU
        return tokens + self.reduce(F.silu(gate) * value)


class SpearNext(Network):
    """Monthly pixel states, and a causal transformer that forecasts them."""

    name = "spear"
    config_type = SpearConfig
    bands = BANDS
    config: SpearConfig

    def __init__(self, config: SpearConfig) -> None:
        super().__init__(config)
        width = config.width
        self.pixel_encoder = PixelEncoder()
        self.project = nn.Linear(STATE, width)
        # A year that training never showed keeps a zero embedding.
        self.month_embedding = nn.Parameter(torch.zeros(MONTHS, width))
        self.year_embedding = nn.Parameter(torch.zeros(YEARS, width))
        self.blocks = nn.Sequential(
            *(_Block(width, config.heads) for _ in range(config.depth)), nn.LayerNorm(width)
        )
        self.heads = nn.ModuleList(mlp(width, width, STATE) for _ in range(config.horizons))

    def contexts(self, states: Tensor, seen: Tensor, months: Tensor, southern: Tensor) -> Tensor:
        """(pixel, month, width) from states; a month with no observation enters as its date alone."""
        year = self.year_embedding[(months // MONTHS + EPOCH_YEAR - FIRST_YEAR).clamp(0, YEARS - 1)]
        if self.training:
            year = year * (torch.rand_like(year[..., :1, :1]) < YEAR_KEPT_SHARE)
        northern_months = months + MONTHS // 2 * southern
        calendar = self.month_embedding[northern_months % MONTHS] + year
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
        thirds = [
            contexts[:, n * count // PARTS : math.ceil((n + 1) * count / PARTS)]
            for n in range(PARTS)
        ]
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
    target = ahead(states, horizons)
    valid = ahead(seen, horizons) & (seen.cumsum(1) > 0)[..., None]
    cosine_distance = 1 - F.cosine_similarity(forecast, target, -1)
    error = (cosine_distance + (forecast - target).square().mean(-1)) / 2
    weight = valid.any(1).any(0) / torch.arange(1, horizons + 1, device=seen.device)
    weighted = weight * (error * valid).sum((0, 1)) / valid.sum((0, 1)).clamp_min(1)
    return weighted.sum() / weight.sum().clamp_min(LEAST_WEIGHT)
