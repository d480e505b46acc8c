"""The image head: attention over a pixel's own observations, correcting its anchor.

A decoder that draws pixels from patch tokens blurs fields. This head only reweights what the pixel
has shown and scales the result, guided by KG-VSF's embedding of the day to predict.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from kgvsf.data.bands import NIR, RED
from kgvsf.data.indices import normalised_difference
from kgvsf.data.series import SUN, Pixels, log_reflectance, season_features
from kgvsf.models.networks.layers import MASKED_LOGIT, mlp
from kgvsf.models.statistics.anchor import NEVER

# The weights were trained with all of these values.
BEFORE = 8  # observations attended to, up to the day
AFTER = 4
REACH_DAYS = 200  # older ones are used only if they are the nearest
SHORT_DAYS = 15  # the two time scales of an observation's offset and of the gap
LONG_DAYS = 90
SHORT_FADE_DAYS = 10  # and of its freshness
LONG_FADE_DAYS = 45
CLOUD_DISTANCES = (3, 8)  # pixels away at which the sky is looked at
OBSERVATION_FEATURES = 7  # beside one for each band
SUMMARY_FEATURES = 8  # beside three for each band
DROPOUT = 0.1
NDVI_FLOOR = 0.01
# These bring inputs near the unit range.
CHANGE_GAIN = 4
NDVI_CHANGE_GAIN = 3
NDVI_GAIN = 2
OUTPUT_DAMPING = 4
SIZE_FLOOR = 0.05  # reflectance added to the level that changes and errors scale with
LOG_ERROR_SHIFT = 3.3
LOG_ERROR_RANGE = (-7, 1)


@dataclass(frozen=True)
class History:
    """What the head has read from each pixel's observations; it does not depend on weather."""

    anchor: Tensor  # (pixel, band)
    departures: Tensor  # (pixel, slot, band): each observation less the anchor
    blur: Tensor  # (pixel, slot, band): its four neighbours' mean less the observation
    tokens: Tensor  # (pixel, slot, width)
    summary: Tensor  # (pixel, width)


class AnchoredHead(nn.Module):
    """`read` takes in each pixel's observations, and a call turns that into an estimate."""

    def __init__(self, width: int, context_width: int, band_count: int) -> None:
        super().__init__()
        token = width // 4
        self.observation = mlp(band_count + OBSERVATION_FEATURES, 2 * token, token)
        self.pooling = nn.Linear(token, 2)
        self.summarise = nn.Linear(4 * token + 3 * band_count + SUMMARY_FEATURES, width)
        self.context = nn.Linear(context_width, width)
        self.trunk = nn.Sequential(
            nn.GELU(), nn.Dropout(DROPOUT), nn.Linear(width, width), nn.GELU()
        )
        self.query = nn.Linear(width, token)
        self.weights = nn.Linear(token, band_count + 1)
        self.change = nn.Linear(width, band_count)
        self.error = mlp(width, token, band_count)
        for layer in (self.weights, self.change, self.context):  # start from the anchor itself
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)

    def read(self, pixels: Pixels, day: Tensor, anchor: Tensor) -> History:
        """`day` is (batch,), and `anchor` its (pixel, band) reflectance."""
        series = pixels.series
        item = pixels.item
        index, offset, present = _nearest(pixels, day)
        has_band = series.has_band[item]

        def slots(values: Tensor) -> Tensor:
            return values.gather(1, index[..., None].expand(-1, -1, values.shape[-1]))

        observed = slots(pixels.reflectance)
        around = slots(_neighbour_mean(pixels))
        level = log_reflectance(anchor)
        logs = log_reflectance(observed)
        seasons = season_features(series.days, series.latitude[:, None])
        target_season = season_features(day, series.latitude)[item]
        lag = offset.float()
        timing = [
            torch.tanh(lag / SHORT_DAYS),
            torch.tanh(lag / LONG_DAYS),
            torch.exp(-lag.abs() / SHORT_FADE_DAYS),
            torch.exp(-lag.abs() / LONG_FADE_DAYS),
            (seasons[item[:, None], index, SUN] / target_season[:, SUN, None]).log(),
            NDVI_CHANGE_GAIN * (_ndvi(observed) - _ndvi(anchor)[:, None]) * has_band[:, RED, None],
            _clear_around(pixels).gather(1, index),
        ]
        mask = present[..., None]
        change = CHANGE_GAIN * (logs - level[:, None]) * mask
        tokens = self.observation(torch.cat([change, torch.stack(timing, -1)], -1)) * mask

        later = (offset > 0) & present
        sides = torch.stack([present & ~later, later], -1)
        attention = self.pooling(tokens).masked_fill(~sides, MASKED_LOGIT).softmax(1) * sides
        mean = tokens.sum(1) / present.sum(1, keepdim=True).clamp_min(1)
        distance = torch.where(sides, lag.abs()[..., None], NEVER).amin(1)
        about = [
            (attention.transpose(1, 2) @ tokens).flatten(1),
            mean,
            tokens[:, 0],
            level * has_band,
            has_band.float(),
            change.abs().sum(1) / present.sum(1, keepdim=True).clamp_min(1),
            NDVI_GAIN * _ndvi(anchor)[:, None] * has_band[:, RED, None],
            target_season,
            torch.exp(-distance / SHORT_DAYS),
            torch.exp(-distance / LONG_DAYS),
        ]
        return History(
            anchor,
            (observed - anchor[:, None]) * mask,
            (around - observed) * mask,
            tokens,
            self.summarise(torch.cat(about, 1)),
        )

    def forward(self, history: History, context: Tensor) -> tuple[Tensor, Tensor]:
        """Reflectance and its expected absolute error, both (pixel, band)."""
        state = self.trunk(history.summary + self.context(context))
        weights = self.weights(history.tokens * (1 + self.query(state))[:, None]) / OUTPUT_DAMPING
        moved = weights[..., :-1] * history.departures + weights[..., -1:] * history.blur
        size = history.anchor + SIZE_FLOOR
        estimate = history.anchor + moved.sum(1) + size * self.change(state) / OUTPUT_DAMPING
        log_error = (self.error(state) - LOG_ERROR_SHIFT).clamp(*LOG_ERROR_RANGE)
        return estimate, size.sqrt() * log_error.exp()


def _nearest(pixels: Pixels, day: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Index, offset in days and presence of the nearest observations on each side, (pixel, slot)."""
    offsets = pixels.series.days - day[:, None]
    offset = offsets[pixels.item]
    sides = [(offset <= 0, BEFORE)]
    if (offsets > 0).any():
        sides.append((offset > 0, AFTER))
    indices = []
    presence = []
    for side, count in sides:
        distance = torch.where(pixels.usable & side, offset.abs(), NEVER)
        distance, index = (part[:, :count] for part in distance.sort(dim=1, stable=True))
        indices.append(index)
        presence.append((distance < NEVER) & (distance <= distance[:, :1].clamp_min(REACH_DAYS)))
    index = torch.cat(indices, 1)
    return index, offset.gather(1, index), torch.cat(presence, 1)


def _neighbour_mean(pixels: Pixels) -> Tensor:
    own = pixels.reflectance
    values = [torch.where(p.usable[..., None], p.reflectance, own) for p in pixels.cross(1)]
    return (values[0] + values[1] + values[2] + values[3]) / 4


def _clear_around(pixels: Pixels) -> Tensor:
    """Observations close to a cloud deserve less trust."""
    around = [near.usable for distance in CLOUD_DISTANCES for near in pixels.cross(distance)]
    return torch.stack(around).float().mean(0)


def _ndvi(reflectance: Tensor) -> Tensor:
    return normalised_difference(reflectance[..., NIR], reflectance[..., RED], NDVI_FLOOR)
