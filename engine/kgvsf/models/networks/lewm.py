"""LeWM: a latent world model of what a satellite will see next (arXiv 2607.13651)."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgvsf.data.bands import REFLECTANCE_SCALE
from kgvsf.data.series import log_reflectance
from kgvsf.days import YEAR
from kgvsf.models.networks.layers import Attention, Network, mlp, transformer
from kgvsf.models.networks.weather_encoder import WEATHER_SCALES, with_presence

HISTORY, ROLLOUT = 10, 6
WEATHER = ("precip_mm", "pressure_hpa", "tmean_c", "tmin_c", "tmax_c")
CHANNELS = 5  # blue, green, red, near infrared, cloud mask


@dataclass(frozen=True)
class LewmConfig:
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
    "paper": LewmConfig(128, 16, 192, 12, 3, 6, 16, 64, 2048, weather_days=30),
    # The day of the pass says far more about its sky than the days before it.
    "small": LewmConfig(32, 8, 48, 2, 3, 2, 4, 16, 128, weather_days=1),
}


def image_frames(counts: Tensor, clear: Tensor) -> Tensor:
    """(..., 6, y, x) counts and a (..., y, x) mask as frames; cloudy pixels are zeroed."""
    bands = (log_reflectance(counts[..., :4, :, :] / REFLECTANCE_SCALE) + 0.5) * 2
    return torch.cat([bands * clear.unsqueeze(-3), ~clear.unsqueeze(-3)], -3)


def mask_frames(cloud_share: Tensor, side: int) -> Tensor:
    """Frames with no bands, whose mask covers that share."""
    cloud = (torch.arange(side * side, device=cloud_share.device) + 0.5) < cloud_share[
        ..., None
    ] * side**2
    return F.pad(cloud.float().unflatten(-1, (1, side, side)), (0, 0, 0, 0, CHANNELS - 1, 0))


def covariates(days: np.ndarray, latitude: float, daily: np.ndarray, span: int) -> np.ndarray:
    """The paper's eight numbers for each step between `days`, NaN where unknown.

    `daily` is the weather up to each step's end, (step, `span`, variable), in `WEATHER`'s order.
    """
    gaps = np.diff(days)
    known = np.isfinite(daily) & (np.arange(span)[::-1] < np.maximum(gaps, 1)[:, None])[..., None]
    sums, counts = np.where(known, daily, 0).sum(1), known.sum(1)
    values = np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)
    values[:, 0] *= counts[:, 0]  # rain adds up
    centre, spread = np.transpose([WEATHER_SCALES[name] for name in WEATHER])
    angle = days[1:] * (2 * math.pi / YEAR) + math.pi * (latitude < 0)
    timing = np.stack([np.log1p(gaps) - 1.7, np.sin(angle), np.cos(angle)], 1)
    return np.concatenate([timing, ((values - centre) / spread).clip(-4, 4)], 1).astype(np.float32)


def sigreg(latents: Tensor, directions: int = 1024, knots: int = 17) -> Tensor:
    """How far (batch, step, width) latents are from an isotropic Gaussian, by random projections."""
    axes = F.normalize(torch.randn(latents.shape[-1], directions, device=latents.device), dim=0)
    t = torch.linspace(0, 3, knots, device=latents.device)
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
        self.mlp, self.dropout = mlp(width, config.mlp_width, width), nn.Dropout(0.1)
        self.modulation = nn.Linear(width, 6 * width)
        nn.init.zeros_(self.modulation.weight)
        nn.init.zeros_(self.modulation.bias)

    def forward(self, tokens: Tensor, condition: Tensor) -> Tensor:
        parts = self.modulation(F.silu(condition)).chunk(6, -1)
        for layer, (shift, scale, gate) in ((self.attn, parts[:3]), (self.mlp, parts[3:])):
            normal = F.layer_norm(tokens, tokens.shape[-1:])
            tokens = tokens + gate * self.dropout(layer(normal * (1 + scale) + shift))
        return tokens


class Lewm(Network):
    name, config_type = "lewm", LewmConfig
    config: LewmConfig
    probes: Tensor  # (step ahead, width + 1): the logit that a predicted frame is usable

    def __init__(self, config: LewmConfig) -> None:
        super().__init__(config)
        width, patches = config.width, (config.image // config.patch) ** 2
        self.adapter = nn.Conv2d(CHANNELS, 3, 1)
        self.patch_embedding = nn.Linear(3 * config.patch**2, width)
        self.class_token = nn.Parameter(0.02 * torch.randn(width))
        self.position = nn.Parameter(0.02 * torch.randn(patches + 1, width))
        self.encoder = transformer(config.encoder_depth, width, config.encoder_heads, 4 * width)
        self.projector = _Projector(width, config.mlp_width)
        self.covariate_encoder = nn.Sequential(
            nn.Linear(2 * (3 + len(WEATHER)), 10),
            nn.Linear(10, 4 * width),
            nn.SiLU(),
            nn.Linear(4 * width, width),
        )
        self.step_position = nn.Parameter(0.02 * torch.randn(HISTORY, width))
        self.predictor = nn.ModuleList(
            _ConditionalBlock(config) for _ in range(config.predictor_depth)
        )
        self.predictor_norm = nn.LayerNorm(width)
        self.prediction_projector = _Projector(width, config.mlp_width)
        self.register_buffer("probes", torch.zeros(ROLLOUT, width + 1))

    def encode(self, frames: Tensor) -> Tensor:
        """(..., 5, y, x) frames as (..., width) latents."""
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
        """Of (batch, step ahead, width) rollouts."""
        return (F.pad(predicted, (0, 1), value=1) * self.probes[: predicted.shape[1]]).sum(-1)
