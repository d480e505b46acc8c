"""The three families of features that describe a pixel in a season."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kgvsf.batching import in_parallel
from kgvsf.data.bands import GREEN, NIR, RED, SWIR1, SWIR2, Sky
from kgvsf.data.indices import normalised_difference
from kgvsf.data.series import Pixels, log_reflectance
from kgvsf.data.weather import Weather
from kgvsf.data.windows import within
from kgvsf.models.networks import spear
from kgvsf.models.networks.image_model import ImageModel, context_at
from kgvsf.models.statistics.anchor import krige, quick_course
from kgvsf.screening.stack import Stack, surroundings
from kgvsf.sources.vectors.area import pixels_in
from kgvsf.tasks.chips import Chip

FAMILIES = ("spectral", "spear", "kgvsf")
# Stored classifiers were trained on these very features, so they must not change.
_CONTRASTS = ((NIR, RED), (NIR, SWIR1), (SWIR1, SWIR2), (GREEN, RED))  # the first is NDVI
CONTRAST_GAIN = 2  # which gives them about the spread of log reflectance
CONTRAST_FLOOR = 0.01
CURVE_NOISE = 0.15
Described = dict[str, Tensor]  # by family
Made = TypeVar("Made")


@dataclass(frozen=True)
class SeasonFeatures:
    """All that decides a pixel's features, but for the pixels."""

    first: int
    last: int
    time_indices: list[int]  # of the acquisitions that are used
    embedded: list[int]  # the positions among those that KG-VSF embeds
    steps: NDArray[np.int64]  # the days on which the spectral curves are sampled
    latitude: float
    weather: Weather
    kgvsf: ImageModel
    spear: spear.SpearNext
    device: torch.device
    _last_read: list["ChipFeatures"] = field(default_factory=list, init=False, repr=False)

    def on(self, chip: Chip) -> "ChipFeatures":
        """The last chip is kept: a small area is described and then classified from one read."""
        if not self._last_read or self._last_read[0].chip.window != chip.window:
            self._last_read.clear()  # frees its memory first
            self._last_read.append(ChipFeatures(self, chip))
        return self._last_read[0]


class ChipFeatures:
    """One chip's screened series, from which its pixels are described."""

    def __init__(self, season: SeasonFeatures, chip: Chip) -> None:
        self.chip = chip
        self._season = season
        self._context, read = surroundings(chip.window, season.kgvsf.config.view, chip.cube)
        delivered = Stack.read(chip.cube, season.time_indices, read, season.device)
        stack = delivered.screened().crop(within(self._context, read))
        stack.sky[stack.sky == Sky.SNOW] = Sky.CLOUD
        self._series = stack.series(season.last)

    def at(self, places: np.ndarray) -> Pixels:
        """Those at (pixel, 2) rows and columns of the whole grid."""
        corner = np.array([part.start for part in self._context])
        row, column = torch.tensor(places - corner, device=self._season.device).T
        return Pixels(self._series, torch.zeros_like(row), row, column)

    def all_pixels(self) -> tuple[NDArray[np.bool_], Pixels]:
        """The chip's pixels that are in the area and were seen clear: a (y, x) mask, and those."""
        window = self.chip.window
        seen = self._series.usable[0].any(-1)[within(window, self._context)].cpu().numpy()
        mask = seen & pixels_in(self.chip.area, self.chip.cube.grid[window])
        return mask, self.at(np.argwhere(mask) + np.array([part.start for part in window]))

    def each_batch(
        self, pixels: Pixels, families: Collection[str], use: Callable[[Described], Made]
    ) -> list[Made]:
        """`use` on the features of each batch, so that they are never all held at once.

        `spectral` is (pixel, step, channel), `spear` (pixel, width), `kgvsf` (pixel, date, width).
        """
        describers = {"spectral": self._spectral, "spear": self._spear, "kgvsf": self._kgvsf}
        if "kgvsf" in families:
            self._embeddings  # noqa: B018  (made once, before the threads start)

        def on_batch(batch: Pixels) -> Made:
            self.chip.progress.check()
            return use({name: describers[name](batch) for name in families})

        return in_parallel(on_batch, pixels.batches())

    def _spectral(self, pixels: Pixels) -> Tensor:
        steps = torch.tensor(self._season.steps[None], device=self._season.device)
        curves = krige(pixels, steps, quick_course, noise=CURVE_NOISE).clamp_min(0)
        has_band = self._series.has_band[0]
        contrasts = [
            CONTRAST_GAIN
            * normalised_difference(curves[..., first], curves[..., second], CONTRAST_FLOOR)
            * (has_band[first] & has_band[second])
            for first, second in _CONTRASTS
        ]
        return torch.cat([torch.stack(contrasts, -1), log_reflectance(curves) * has_band], -1)

    def _spear(self, pixels: Pixels) -> Tensor:
        season = self._season
        days = np.arange(season.first, season.last + 1)
        first_month = int(spear.month_of(days)[0])
        count = int(np.ptp(spear.month_of(days))) + 1

        def by_month(values: Tensor, known: Tensor, when: np.ndarray) -> Tensor:
            month = torch.tensor(spear.month_of(when) - first_month, device=season.device)
            return spear.monthly(values, known, month, count)

        measured = pixels.usable[..., None] & self._series.has_band[0]
        ground = by_month(pixels.reflectance, measured, self.chip.cube.days[season.time_indices])
        daily = torch.tensor(season.weather.on(spear.WEATHER, days), device=season.device)
        values = spear.channels(ground, by_month(daily, daily.isfinite(), days))
        months = first_month + torch.arange(count, device=season.device)
        return season.spear.embed(values, months, season.latitude < 0)

    def _kgvsf(self, pixels: Pixels) -> Tensor:
        return context_at(self._embeddings, pixels).unflatten(1, (len(self._season.embedded), -1))

    @cached_property
    def _embeddings(self) -> Tensor:
        season = self._season
        return season.kgvsf.embed(self._series, season.embedded, season.weather)


def ndvi_course(spectral: Tensor) -> np.ndarray:
    """(pixel, step) NDVI from the `spectral` features."""
    return spectral[..., 0].cpu().numpy() / CONTRAST_GAIN
