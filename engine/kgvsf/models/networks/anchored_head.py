"""The image head: attention over a pixel's own observations, correcting its anchor.

A decoder that draws pixels from patch tokens blurs fields. This head only reweights what the pixel
has shown and scales the result, guided by KG-VSF's embedding of the day to predict.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from kgvsf.data.bands import BANDS, NIR, RED
from kgvsf.data.series import Pixels, log_reflectance, season_features
from kgvsf.models.networks.layers import mlp
from kgvsf.models.statistics.anchor import NEVER

BEFORE, AFTER = 8, 4  # observations attended to
REACH_DAYS = 200  # older ones are used only if they are the nearest
_BANDS = len(BANDS)


@dataclass(frozen=True)
class History:
    """What the head has read from each pixel's observations; it does not depend on weather."""

    anchor: Tensor  # (pixel, 6)
    departures: Tensor  # (pixel, slot, 6): each observation less the anchor
    blur: Tensor  # (pixel, slot, 6): its four neighbours' mean less the observation
    tokens: Tensor  # (pixel, slot, width)
    summary: Tensor  # (pixel, width)


class AnchoredHead(nn.Module):
    def __init__(self, width: int, context_width: int) -> None:
        super().__init__()
        token = width // 4
        self.observation = mlp(_BANDS + 7, 2 * token, token)
        self.pooling = nn.Linear(token, 2)
        self.summarise = nn.Linear(4 * token + 3 * _BANDS + 8, width)
        self.context = nn.Linear(context_width, width)
        self.trunk = nn.Sequential(nn.GELU(), nn.Dropout(0.1), nn.Linear(width, width), nn.GELU())
        self.query = nn.Linear(width, token)
        self.weights = nn.Linear(token, _BANDS + 1)
        self.change = nn.Linear(width, _BANDS)
        self.error = mlp(width, token, _BANDS)
        for layer in (self.weights, self.change, self.context):  # start from the anchor itself
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)

    def read(self, pixels: Pixels, day: Tensor, anchor: Tensor) -> History:
        series, item = pixels.series, pixels.item
        index, offset, present = _nearest(pixels, day)
        has_band = series.has_band[item]

        def slots(values: Tensor) -> Tensor:
            return values.gather(1, index[..., None].expand(-1, -1, values.shape[-1]))

        observed = slots(pixels.reflectance)
        around = slots(_neighbour_mean(pixels))
        level, logs = log_reflectance(anchor), log_reflectance(observed)
        seasons = season_features(series.days, series.latitude[:, None])
        target_season = season_features(day, series.latitude)[item]
        lag = offset.float()
        timing = [
            torch.tanh(lag / 15),
            torch.tanh(lag / 90),
            torch.exp(-lag.abs() / 10),
            torch.exp(-lag.abs() / 45),
            (seasons[item[:, None], index, 2] / target_season[:, 2:]).log(),
            3 * (_ndvi(observed) - _ndvi(anchor)[:, None]) * has_band[:, RED, None],
            _clear_around(pixels).gather(1, index),
        ]
        mask = present[..., None]
        change = 4 * (logs - level[:, None]) * mask
        tokens = self.observation(torch.cat([change, torch.stack(timing, -1)], -1)) * mask

        later = (offset > 0) & present
        sides = torch.stack([present & ~later, later], -1)
        attention = self.pooling(tokens).masked_fill(~sides, -1e4).softmax(1) * sides
        mean = tokens.sum(1) / present.sum(1, keepdim=True).clamp_min(1)
        distance = torch.where(sides, lag.abs()[..., None], NEVER).amin(1)
        about = [
            (attention.transpose(1, 2) @ tokens).flatten(1),
            mean,
            tokens[:, 0],
            level * has_band,
            has_band.float(),
            change.abs().sum(1) / present.sum(1, keepdim=True).clamp_min(1),
            2 * _ndvi(anchor)[:, None] * has_band[:, RED, None],
            target_season,
            torch.exp(-distance / 15),
            torch.exp(-distance / 90),
        ]
        return History(
            anchor,
            (observed - anchor[:, None]) * mask,
            (around - observed) * mask,
            tokens,
            self.summarise(torch.cat(about, 1)),
        )

    def forward(self, history: History, context: Tensor) -> tuple[Tensor, Tensor]:
        """Reflectance and its expected absolute error, both (pixel, 6)."""
        state = self.trunk(history.summary + self.context(context))
        weights = self.weights(history.tokens * (1 + self.query(state))[:, None]) / 4
        moved = weights[..., :_BANDS] * history.departures + weights[..., _BANDS:] * history.blur
        size = history.anchor + 0.05
        estimate = history.anchor + moved.sum(1) + size * self.change(state) / 4
        return estimate, size.sqrt() * (self.error(state) - 3.3).clamp(-7, 1).exp()


def _nearest(pixels: Pixels, day: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Index, offset in days and presence of the nearest observations on each side, (pixel, slot)."""
    offsets = pixels.series.days - day[:, None]
    offset = offsets[pixels.item]
    sides = [(offset <= 0, BEFORE)] + ([(offset > 0, AFTER)] if (offsets > 0).any() else [])
    indices, presence = [], []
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
    return torch.stack([p.usable for p in pixels.cross(3) + pixels.cross(8)]).float().mean(0)


def _ndvi(reflectance: Tensor) -> Tensor:
    nir, red = reflectance[..., NIR], reflectance[..., RED]
    return (nir - red) / (nir + red + 0.01)
