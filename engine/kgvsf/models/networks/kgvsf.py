"""KG-VSF: knowledge-guided variable-step forecasting (arXiv 2407.19660, section 3)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgvsf.data.series import log_reflectance, season_features
from kgvsf.days import YEAR
from kgvsf.models.networks.layers import INITIAL_SPREAD, Block, mlp, transformer
from kgvsf.models.networks.weather_encoder import WeatherEncoder

PATCH = 8  # pixels across
LEAD_SCALE = 4 / YEAR  # the forecaster counts its lead in quarters of a year


@dataclass(frozen=True)
class KgvsfConfig:
    """The sizes of the network, as its card stores them."""

    view: int  # side, in pixels, of the image that the ViT sees at once
    width: int
    heads: int
    mlp_width: int
    image_depth: int
    sequence_depth: int
    weather_width: int
    weather: tuple[str, ...]
    head_width: int
    context: int = 6  # images in an input series
    weather_use: str = "all"  # or `past` (the forecaster gets none), or `none`


PRESETS = {
    "paper": KgvsfConfig(
        view=128,
        width=256,
        heads=8,
        mlp_width=1024,
        image_depth=4,
        sequence_depth=1,
        weather_width=256,
        weather=("tmin_c", "tmax_c", "precip_mm", "wind_u", "wind_v"),
        head_width=256,
    ),
    "small": KgvsfConfig(
        view=32,
        width=64,
        heads=4,
        mlp_width=128,
        image_depth=2,
        sequence_depth=1,
        weather_width=24,
        weather=("tmean_c", "precip_mm"),
        head_width=128,
    ),
}


def in_patches(images: Tensor) -> Tensor:
    """(batch, y, x, time, ...) as (batch, time, patch, pixel, ...)."""
    blocks = images.unflatten(2, (-1, PATCH)).unflatten(1, (-1, PATCH))
    blocks = blocks.movedim(5, 1).transpose(3, 4)  # (batch, time, down, across, y, x, ...)
    return blocks.flatten(4, 5).flatten(2, 3)


def patch_values(reflectance: Tensor, usable: Tensor, has_band: Tensor) -> tuple[Tensor, Tensor]:
    """The ViT's (batch, time, patch, pixel x band) input and its validity, from pixels `in_patches`."""
    valid = usable[..., None] & has_band[:, None, None, None]
    return log_reflectance(reflectance).mul_(valid).flatten(3), valid.flatten(3)


def to_patches(reflectance: Tensor, usable: Tensor, has_band: Tensor) -> tuple[Tensor, Tensor]:
    """The same from (batch, y, x, time, band) images."""
    return patch_values(in_patches(reflectance), in_patches(usable), has_band)


def uniform_mask(times: int, patches: int, ratio: float) -> Tensor:
    """(time, patch), true where kept: as many patches on each date, as many dates at each patch."""
    period = round(1 / (1 - ratio))
    if times % period or patches % period:
        raise ValueError(f"A masking ratio of {ratio} does not divide {times} x {patches} patches.")
    phase = torch.randperm(times)[:, None]
    return (phase + torch.randperm(patches)) % period == 0


class Kgvsf(nn.Module):
    """The paper's encoders, forecaster and decoder."""

    def __init__(self, config: KgvsfConfig, band_count: int) -> None:
        super().__init__()
        width = config.width
        values = PATCH * PATCH * band_count
        self.weather_use = config.weather_use
        self.patch_embedding = nn.Linear(values, width)
        self.validity_embedding = nn.Linear(band_count, width)
        self.position = nn.Parameter(
            INITIAL_SPREAD * torch.randn((config.view // PATCH) ** 2, width)
        )
        self.vit = transformer(config.image_depth, width, config.heads, config.mlp_width)
        self.weather_encoder = WeatherEncoder(config.weather, config.weather_width, width)
        self.day_embedding = nn.Sequential(nn.Linear(3, width), nn.Tanh())
        self.delta_embedding = nn.Sequential(nn.Linear(1, width), nn.Tanh())
        self.sequence_encoder = transformer(
            config.sequence_depth, width, config.heads, config.mlp_width, causal=True
        )
        self.forecaster = mlp(width, config.mlp_width, width)
        self.decoder = nn.Sequential(
            Block(width, config.heads, config.mlp_width), nn.Linear(width, values)
        )

    def encode_images(self, patches: Tensor, valid: Tensor, keep: Tensor | None = None) -> Tensor:
        """One ViT for every date: (batch, time, patch, width), zero where `keep` is false."""
        share_valid = valid.unflatten(-1, (PATCH * PATCH, -1)).float().mean(-2)
        tokens = (
            self.patch_embedding(patches) + self.validity_embedding(share_valid) + self.position
        )
        if keep is None:
            return self.vit(tokens.flatten(0, 1)).view_as(tokens)
        kept = tokens[:, keep].unflatten(1, (len(keep), -1))
        return _scatter(self.vit(kept.flatten(0, 1)).view(len(tokens), -1, tokens.shape[-1]), keep)

    def conditions(
        self, weather: Tensor, start: Tensor, days: Tensor, latitude: Tensor, *, ahead: bool = False
    ) -> Tensor:
        """Weather state plus day-of-year embedding on each of `days`: (batch, time, width).

        `weather` is the weather encoder's output, whose first row is day `start`; picking the
        image dates from it is the paper's temporal embedding matching. `ahead` is for the forecaster.
        """
        index = (days - start[:, None]).clamp(max=weather.shape[1] - 1)
        rows = index.clamp_min(0)[..., None].expand(-1, -1, weather.shape[-1])
        is_used = self.weather_use == "all" or (self.weather_use == "past" and not ahead)
        matched = weather.gather(1, rows) * ((index >= 0) & is_used)[..., None]
        return matched + self.day_embedding(season_features(days, latitude[:, None]))

    def encode_series(
        self, images: Tensor, conditions: Tensor, keep: Tensor | None = None
    ) -> Tensor:
        """Forward-only attention across time at each patch: (batch, time, patch, width)."""
        tokens = (images + conditions[:, :, None]).transpose(1, 2)
        if keep is None:
            return self.sequence_encoder(tokens.flatten(0, 1)).view_as(tokens).transpose(1, 2)
        kept = tokens[:, keep.T].unflatten(1, (keep.shape[1], -1))
        encoded = self.sequence_encoder(kept.flatten(0, 1)).view(len(tokens), -1, tokens.shape[-1])
        return _scatter(encoded, keep.T).transpose(1, 2)

    def forecast(self, embeddings: Tensor, conditions: Tensor, delta: Tensor) -> Tensor:
        """Carry (batch, time, patch, width) embeddings `delta` (batch, time) days ahead."""
        step = conditions + self.delta_embedding(delta[..., None] * LEAD_SCALE)
        return embeddings + self.forecaster(embeddings + step[:, :, None])

    def decode(self, embeddings: Tensor) -> Tensor:
        """One light decoder for every date; masked patches come in as zeros."""
        tokens = (embeddings + self.position).flatten(0, 1)
        return self.decoder(tokens).unflatten(0, embeddings.shape[:2])


def _scatter(tokens: Tensor, keep: Tensor) -> Tensor:
    full = tokens.new_zeros(len(tokens), *keep.shape, tokens.shape[-1])
    full[:, keep] = tokens
    return full


def masked_mse(guess: Tensor, truth: Tensor, valid: Tensor) -> Tensor:
    """Mean squared error where `valid`; 0 if that is nowhere."""
    return (F.mse_loss(guess, truth, reduction="none") * valid).sum() / valid.sum().clamp_min(1)
