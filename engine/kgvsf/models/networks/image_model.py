"""KG-VSF joined to the anchored head: from an image series and weather to any day's image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgvsf.batching import CPU_PIXELS, in_parallel
from kgvsf.data.bands import BANDS, REFLECTANCE_SCALE
from kgvsf.data.series import Pixels, Series
from kgvsf.data.weather import WEATHER_BEFORE, WEATHER_DAYS, Weather
from kgvsf.models.networks.anchored_head import AnchoredHead
from kgvsf.models.networks.kgvsf import PATCH, Kgvsf, KgvsfConfig, in_patches, patch_values
from kgvsf.models.networks.layers import Network
from kgvsf.models.statistics.anchor import NEVER

CONTEXT_WIDTH = 16
LATER_IMAGES = 2  # of the input series, when filling between observations
GOOD_VIEW_SHARE = 0.3  # a date joins a view's series if it shows this much of what the best does
ENCODED_PIXELS = 4 * CPU_PIXELS  # at once, on a processor


@dataclass(frozen=True)
class Views:
    """The ViT's reading of a series, cut into square views that each pick their own dates."""

    tokens: Tensor  # (view, time, patch, width)
    days: Tensor  # (view, time)
    item: Tensor  # (view,) the series that the view belongs to
    layout: tuple[int, int]  # views down and across one series


class ImageModel(Network):
    """The network of cloud fill and future image; other tasks use its embeddings."""

    name = "kgvsf"
    config_type = KgvsfConfig
    config: KgvsfConfig
    bands: tuple[str, ...] = BANDS

    def __init__(self, config: KgvsfConfig, bands: tuple[str, ...] = BANDS) -> None:
        super().__init__(config)
        self.bands = bands
        self.kgvsf = Kgvsf(config, len(bands))
        self.narrow = nn.Sequential(nn.Linear(2 * config.width, CONTEXT_WIDTH), nn.Tanh())
        self.head = AnchoredHead(config.head_width, CONTEXT_WIDTH, len(bands))

    @classmethod
    def for_bands(cls, config: KgvsfConfig, bands: tuple[str, ...]) -> Self:
        """It can take any further bands after `BANDS`."""
        if bands[: len(BANDS)] != BANDS:
            raise ValueError(f"its bands do not start with {' '.join(BANDS)}")
        return cls(config, bands)

    def look(self, series: Series, day: Tensor, times: Sequence[int] = ()) -> Views:
        """Encode the images nearest to `day` (batch,), or those at the positions `times`.

        This part does not depend on weather.
        """
        series = series.only(self.bands)
        side = self.config.view
        height, width = series.shape
        layout = (-(-height // side), -(-width // side))

        def cut(image: Tensor) -> Tensor:
            padding = (0, 0) * (image.ndim - 3) + (0, -width % side, 0, -height % side)
            blocks = F.pad(image, padding).unflatten(2, (-1, side)).unflatten(1, (-1, side))
            return blocks.transpose(2, 3).flatten(0, 2)

        item = torch.arange(len(day), device=day.device).repeat_interleave(layout[0] * layout[1])
        usable = cut(series.usable)
        if times:
            index = item.new_tensor(times).expand(len(item), -1)
        else:
            index = self._input_dates(usable.sum((1, 2)), (series.days - day[:, None])[item])
        places = torch.arange(series.usable[..., 0].numel(), device=day.device)
        places = in_patches(cut(places.view(series.usable.shape[:3]))[..., None])

        def encode(views: slice) -> Tensor:
            rows = places[views] * series.days.shape[1] + index[views, :, None, None]
            counts = series.counts.flatten(0, 3).index_select(0, rows.flatten())
            counts = counts.view(*rows.shape, len(self.bands))
            shown = usable[views].gather(3, index[views, None, None].expand(-1, side, side, -1))
            return self.kgvsf.encode_images(
                *patch_values(
                    counts / REFLECTANCE_SCALE, in_patches(shown), series.has_band[item[views]]
                )
            )

        if self.training or not day.is_cpu:
            tokens = encode(slice(None))
        else:
            step = max(1, ENCODED_PIXELS // side**2)
            tokens = torch.cat(
                in_parallel(encode, [slice(at, at + step) for at in range(0, len(item), step)])
            )
        return Views(tokens, series.days[item].gather(1, index), item, layout)

    def context(self, views: Views, series: Series, day: Tensor, weather: Tensor) -> Tensor:
        """KG-VSF's embedding of `day` for every patch, as (batch, channel, y, x).

        `weather` is (batch, day, variable), starting `WEATHER_BEFORE` days before `day`.
        """
        model = self.kgvsf
        item = views.item
        target = day[item, None]
        weather_states = model.weather_encoder(weather)[item]
        start = day[item] - WEATHER_BEFORE
        conditions = partial(
            model.conditions, weather_states, start, latitude=series.latitude[item]
        )
        embeddings = model.encode_series(views.tokens, conditions(views.days))
        every = torch.arange(len(item), device=item.device)
        last = ((views.days <= target).sum(1) - 1).clamp_min(0)
        delta = (target - views.days[every, last, None]).float()
        forecast = model.forecast(
            embeddings[every, last, None], conditions(target, ahead=True), delta
        )[:, 0]
        hindsight = embeddings[:, -1] * (views.days[:, -1:] > target)[..., None]

        return self._stitch(self.narrow(torch.cat([forecast, hindsight], -1)), views)

    def embed(self, series: Series, times: Sequence[int], weather: Weather) -> Tensor:
        """The frozen embeddings of one series at the positions `times`: (1, time x width, y, x)."""
        model = self.kgvsf
        days = series.days[:, list(times)]
        views = self.look(series, days[:, -1], times)
        start = days[:, 0] - WEATHER_BEFORE
        daily = weather.table(self.config.weather, int(start), int(days[0, -1] - start) + 1)
        states = model.weather_encoder(torch.tensor(daily[None], device=days.device))
        embeddings = model.encode_series(
            views.tokens, model.conditions(states, start, days, series.latitude)
        )
        return self._stitch(embeddings.transpose(1, 2).flatten(2), views)

    def _stitch(self, tokens: Tensor, views: Views) -> Tensor:
        across = self.config.view // PATCH
        grid = tokens.reshape(-1, *views.layout, across, across, tokens.shape[-1])
        return grid.permute(0, 5, 1, 3, 2, 4).flatten(4).flatten(2, 3)

    def _input_dates(self, usable_count: Tensor, offset: Tensor) -> Tensor:
        """Each view's input series in date order; with too few good dates, the nearest repeats."""
        good = usable_count >= (GOOD_VIEW_SHARE * usable_count.amax(1, keepdim=True)).clamp_min(1)
        later = good & (offset > 0)
        wanted = (good & ~later) | (later & (later.cumsum(1) <= LATER_IMAGES))
        # The first later image always joins, however many earlier ones are nearer.
        distance = torch.where(later & (later.cumsum(1) == 1), 0, offset.abs())
        distance, index = torch.where(wanted, distance, NEVER).sort(dim=1, stable=True)
        index = torch.where(distance < NEVER, index, index[:, :1])[:, : self.config.context]
        repeats = index[:, :1].expand(-1, self.config.context - index.shape[1])
        return torch.cat([index, repeats], 1).sort(1).values


def context_at(context: Tensor, pixels: Pixels) -> Tensor:
    """Patch embeddings interpolated to (pixel, channel), so that patch borders leave no trace."""
    top, bottom, down = _enclosing_patches(pixels.row, context.shape[2])
    left, right, across = _enclosing_patches(pixels.column, context.shape[3])
    grid = context.float().permute(0, 2, 3, 1)

    def along(row: Tensor) -> Tensor:
        return torch.lerp(grid[pixels.item, row, left], grid[pixels.item, row, right], across)

    return torch.lerp(along(top), along(bottom), down)


def _enclosing_patches(position: Tensor, patches: int) -> tuple[Tensor, Tensor, Tensor]:
    """Along one axis: the patch centre before each pixel, the one after, and the way between."""
    place = ((position + 0.5) / PATCH - 0.5).clamp(0, patches - 1)
    low = place.long()
    return low, (low + 1).clamp(max=patches - 1), (place - low)[:, None]


def weather_input(weather: Weather, config: KgvsfConfig, day: int, device: torch.device) -> Tensor:
    """The (day, variable) weather that `ImageModel.context` takes for `day`; NaN is unknown."""
    table = weather.table(config.weather, day - WEATHER_BEFORE, WEATHER_DAYS)
    return torch.from_numpy(table).to(device)
