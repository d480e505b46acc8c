"""LeWM: a latent world model of what a satellite will see next (arXiv 2607.13651)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgvsf.data.bands import BANDS, NIR, REFLECTANCE_SCALE
from kgvsf.data.series import log_reflectance
from kgvsf.days import YEAR
from kgvsf.models.networks.layers import INITIAL_SPREAD, Attention, Network, mlp, transformer
from kgvsf.models.networks.weather_encoder import WEATHER_SCALES, with_presence

HISTORY = 10  # frames that the predictor looks back on
ROLLOUT = 6  # frames that it predicts
WEATHER = ("precip_mm", "pressure_hpa", "tmean_c", "tmin_c", "tmax_c")
RAIN = WEATHER.index("precip_mm")
FRAME_BANDS = BANDS[: NIR + 1]
CHANNELS = len(FRAME_BANDS) + 1  # the last is the cloud mask
ENCODER_CHANNELS = 3  # the paper's encoder takes colour images
TIMING_FEATURES = 3
COVARIATE_WIDTH = 10
DROPOUT = 0.1
# These bring the inputs near the unit range.
LOG_REFLECTANCE_SHIFT = 0.5
LOG_REFLECTANCE_GAIN = 2
USUAL_LOG_GAP = 1.7
MOST_SPREADS = 4
SIGREG_REACH = 3  # how far out the characteristic functions are compared


@dataclass(frozen=True)
class LewmConfig:
    """The sizes of the network, as its card stores them; `image` and `patch` are in pixels."""

    image: int
    patch: int
    width: int
    encoder_depth: int
    encoder_heads: int
    predictor_depth: int
    predictor_heads: int
    head_width: int
    mlp_width: int
    weather_days: int  # of a step's interval, how many before its end are summarised


PRESETS = {
    "paper": LewmConfig(
        image=128,
        patch=16,
        width=192,
        encoder_depth=12,
        encoder_heads=3,
        predictor_depth=6,
        predictor_heads=16,
        head_width=64,
        mlp_width=2048,
        weather_days=30,
    ),
    # The day of the pass says far more about its sky than the days before it.
    "small": LewmConfig(
        image=32,
        patch=8,
        width=48,
        encoder_depth=2,
        encoder_heads=3,
        predictor_depth=2,
        predictor_heads=4,
        head_width=16,
        mlp_width=128,
        weather_days=1,
    ),
}


def image_frames(counts: Tensor, clear: Tensor) -> Tensor:
    """(..., band, y, x) counts and a (..., y, x) mask as frames; cloudy pixels are zeroed."""
    reflectance = counts[..., : len(FRAME_BANDS), :, :] / REFLECTANCE_SCALE
    bands = (log_reflectance(reflectance) + LOG_REFLECTANCE_SHIFT) * LOG_REFLECTANCE_GAIN
    return torch.cat([bands * clear.unsqueeze(-3), ~clear.unsqueeze(-3)], -3)


def mask_frames(cloud_share: Tensor, side: int) -> Tensor:
    """Frames with no bands, whose mask covers that share."""
    pixel_number = torch.arange(side * side, device=cloud_share.device) + 0.5
    cloud = pixel_number < cloud_share[..., None] * side**2
    return F.pad(cloud.float().unflatten(-1, (1, side, side)), (0, 0, 0, 0, CHANNELS - 1, 0))


def weather_windows(
    weather_on: Callable[[tuple[str, ...], np.ndarray], np.ndarray], days: np.ndarray, span: int
) -> np.ndarray:
    """The last `span` days of each step between `days`, as (step, day, variable).

    `weather_on` gives (day, variable) for names and days, as `Weather.on` does.
    """
    windows = days[1:, None] - np.arange(span)[::-1]
    return weather_on(WEATHER, windows.ravel()).reshape(len(windows), span, len(WEATHER))


def covariates(days: np.ndarray, latitude: float, daily: np.ndarray) -> np.ndarray:
    """The paper's eight numbers for each step between `days`, NaN where unknown.

    `daily` comes from `weather_windows`.
    """
    span = daily.shape[1]
    gaps = np.diff(days)
    known = np.isfinite(daily) & (np.arange(span)[::-1] < np.maximum(gaps, 1)[:, None])[..., None]
    sums = np.where(known, daily, 0).sum(1)
    counts = known.sum(1)
    values = np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)
    values[:, RAIN] *= counts[:, RAIN]  # rain adds up
    centre, spread = np.transpose([WEATHER_SCALES[name] for name in WEATHER])
    angle = days[1:] * (2 * math.pi / YEAR)
    if latitude < 0:
        angle += math.pi
    timing = np.stack([np.log1p(gaps) - USUAL_LOG_GAP, np.sin(angle), np.cos(angle)], 1)
    scaled = ((values - centre) / spread).clip(-MOST_SPREADS, MOST_SPREADS)
    return np.concatenate([timing, scaled], 1).astype(np.float32)


def sigreg(latents: Tensor, directions: int = 1024, knots: int = 17) -> Tensor:
    """How far (batch, step, width) latents are from an isotropic Gaussian, by random projections."""
    axes = F.normalize(torch.randn(latents.shape[-1], directions, device=latents.device), dim=0)
    t = torch.linspace(0, SIGREG_REACH, knots, device=latents.device)
    gaussian = torch.exp(-(t**2) / 2)
    phases = (latents @ axes)[..., None] * t
    error = (phases.cos().mean(0) - gaussian) ** 2 + phases.sin().mean(0) ** 2
    return 2 * len(latents) * torch.trapezoid(error * gaussian, t).mean()


class _Projector(nn.Sequential):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__(
            nn.Linear(width, hidden), nn.BatchNorm1d(hidden), nn.GELU(), nn.Linear(hidden, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens.flatten(0, -2)).view_as(tokens)


class _ConditionalBlock(nn.Module):
    """A causal layer that each step's covariates shift, scale and gate (AdaLN-zero)."""

    def __init__(self, config: LewmConfig) -> None:
        super().__init__()
        width = config.width
        self.attn = Attention(
            width, config.predictor_heads, causal=True, head_width=config.head_width
        )
        self.mlp = mlp(width, config.mlp_width, width)
        self.dropout = nn.Dropout(DROPOUT)
        self.modulation = nn.Linear(width, 2 * 3 * width)  # two layers, three numbers each
        nn.init.zeros_(self.modulation.weight)
        nn.init.zeros_(self.modulation.bias)

    def forward(self, tokens: Tensor, condition: Tensor) -> Tensor:
        by_layer = self.modulation(F.silu(condition)).chunk(2, -1)
        for layer, modulation in zip((self.attn, self.mlp), by_layer, strict=True):
            shift, scale, gate = modulation.chunk(3, -1)
            normal = F.layer_norm(tokens, tokens.shape[-1:])
            tokens = tokens + gate * self.dropout(layer(normal * (1 + scale) + shift))
        return tokens


class Lewm(Network):
    """An encoder of frames, a predictor of their latents, and probes that read those."""

    name = "lewm"
    config_type = LewmConfig
    bands = FRAME_BANDS
    config: LewmConfig
    probes: Tensor  # (step ahead, width + 1): the logit that a predicted frame is usable

    def __init__(self, config: LewmConfig) -> None:
        super().__init__(config)
        width = config.width
        patches = (config.image // config.patch) ** 2
        self.adapter = nn.Conv2d(CHANNELS, ENCODER_CHANNELS, 1)
        self.patch_embedding = nn.Linear(ENCODER_CHANNELS * config.patch**2, width)
        self.class_token = nn.Parameter(INITIAL_SPREAD * torch.randn(width))
        self.position = nn.Parameter(INITIAL_SPREAD * torch.randn(patches + 1, width))
        self.encoder = transformer(config.encoder_depth, width, config.encoder_heads, 4 * width)
        self.projector = _Projector(width, config.mlp_width)
        self.covariate_encoder = nn.Sequential(
            nn.Linear(2 * (TIMING_FEATURES + len(WEATHER)), COVARIATE_WIDTH),
            nn.Linear(COVARIATE_WIDTH, 4 * width),
            nn.SiLU(),
            nn.Linear(4 * width, width),
        )
        self.step_position = nn.Parameter(INITIAL_SPREAD * torch.randn(HISTORY, width))
        self.predictor = nn.ModuleList(
            _ConditionalBlock(config) for _ in range(config.predictor_depth)
        )
        self.predictor_norm = nn.LayerNorm(width)
        self.prediction_projector = _Projector(width, config.mlp_width)
        self.register_buffer("probes", torch.zeros(ROLLOUT, width + 1))

    def encode(self, frames: Tensor) -> Tensor:
        """(..., channel, y, x) frames as (..., width) latents."""
        pixels = F.linear(
            frames.flatten(0, -4).movedim(1, -1), self.adapter.weight.flatten(1), self.adapter.bias
        )
        patches = pixels.unflatten(2, (-1, self.config.patch)).unflatten(1, (-1, self.config.patch))
        tokens = self.patch_embedding(patches.transpose(2, 3).flatten(3).flatten(1, 2))
        tokens = torch.cat([self.class_token.expand(len(tokens), 1, -1), tokens], 1) + self.position
        return self.projector(self.encoder(tokens)[:, 0]).unflatten(0, frames.shape[:-3])

    def predict(self, latents: Tensor, steps: Tensor) -> Tensor:
        """The latent that follows each of (batch, time, width), given the step away from it."""
        condition = self.covariate_encoder(with_presence(steps))
        tokens = latents + self.step_position[: latents.shape[1]]
        for block in self.predictor:
            tokens = block(tokens, condition)
        return self.prediction_projector(self.predictor_norm(tokens))

    def rollout(self, latents: Tensor, steps: Tensor) -> Tensor:
        """Latents predicted on their own predictions, as far as `steps` reach."""
        known = latents.shape[1]
        for end in range(known, steps.shape[1] + 1):
            window = slice(max(0, end - HISTORY), end)
            latents = torch.cat(
                [latents, self.predict(latents[:, window], steps[:, window])[:, -1:]], 1
            )
        return latents[:, known:]

    def usable_logits(self, predicted: Tensor) -> Tensor:
        """That each frame of (batch, step ahead, width) rollouts is usable: (batch, step ahead)."""
        return (F.pad(predicted, (0, 1), value=1) * self.probes[: predicted.shape[1]]).sum(-1)
