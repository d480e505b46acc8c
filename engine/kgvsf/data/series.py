"""The input of the image models: screened image series, and single pixels picked from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from kgvsf.data.bands import BANDS, REFLECTANCE_SCALE
from kgvsf.data.sensors import SENTINEL_2
from kgvsf.days import YEAR
from kgvsf.device import pixels_a_batch

LOG_FLOOR = 0.03  # reflectance added before the logarithm, so that dark pixels are not all noise
LOG_SHIFT = 1.8
FULL_SEASONS_DEGREES = 25  # nearer the equator, the seasons fade
AXIAL_TILT_DEGREES = 23.44
SOLSTICE_PHASE = 0.17  # radians of the year from the December solstice to New Year
OVERPASS_DEGREES = 15 * (12 - SENTINEL_2.overpass_hour)  # the sun's hour angle
LOWEST_SUN = 0.05  # the sine of its height
SUN = 2  # the column of `season_features` that holds it


@dataclass(frozen=True)
class Series:
    """A batch of image series. Time and band come last, so a pixel's history is contiguous."""

    counts: Tensor  # (batch, y, x, time, band) int16, reflectance x 10000; 0 is not measured
    usable: Tensor  # (batch, y, x, time) bool
    days: Tensor  # (batch, time) int64, ascending
    has_band: Tensor  # (batch, band) bool
    latitude: Tensor  # (batch,) degrees
    bands: tuple[str, ...] = BANDS  # the names of the slots

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width, in pixels."""
        return self.usable.shape[1], self.usable.shape[2]

    def to(self, device: torch.device) -> Self:
        """The same with every tensor on that device."""
        return replace(
            self,
            counts=self.counts.to(device),
            usable=self.usable.to(device),
            days=self.days.to(device),
            has_band=self.has_band.to(device),
            latitude=self.latitude.to(device),
        )

    def only(self, bands: Sequence[str]) -> Self:
        """With these slots, in this order. One that this series lacks is marked as missing."""
        if tuple(bands) == self.bands:
            return self
        counts = self.counts.new_zeros(*self.usable.shape, len(bands))
        has_band = self.has_band.new_zeros(len(self.has_band), len(bands))
        for slot, name in enumerate(bands):
            if name in self.bands:
                counts[..., slot] = self.counts[..., self.bands.index(name)]
                has_band[:, slot] = self.has_band[:, self.bands.index(name)]
        return replace(self, counts=counts, has_band=has_band, bands=tuple(bands))


@dataclass(frozen=True)
class Pixels:
    """Chosen pixels of a `Series`; `item`, `row` and `column` are (pixel,) indices."""

    series: Series
    item: Tensor
    row: Tensor
    column: Tensor

    @classmethod
    def where(cls, series: Series, chosen: Tensor) -> "Pixels":
        """The true pixels of a (y, x) mask over a single series."""
        row, column = chosen.nonzero().T
        return cls(series, torch.zeros_like(row), row, column)

    def __len__(self) -> int:
        return len(self.item)

    def sample(self, most: int) -> "Pixels":
        """A seeded choice, the same on every device."""
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(0))
        return self[order[:most].sort().values.to(self.item.device)]

    def batches(self) -> list["Pixels"]:
        """In order, each as large as suits the device."""
        size = pixels_a_batch(self.item.device)
        return [self[start : start + size] for start in range(0, len(self), size)]

    def __getitem__(self, chosen: slice | Tensor) -> "Pixels":
        return Pixels(self.series, self.item[chosen], self.row[chosen], self.column[chosen])

    def shifted(self, down: int, right: int) -> "Pixels":
        """The pixels that many rows and columns away, or the nearest within the image."""
        height, width = self.series.shape
        row = (self.row + down).clamp(0, height - 1)
        column = (self.column + right).clamp(0, width - 1)
        return Pixels(self.series, self.item, row, column)

    def cross(self, distance: int) -> list["Pixels"]:
        """The pixels that far above, below, left and right."""
        steps = (distance, 0), (-distance, 0), (0, distance), (0, -distance)
        return [self.shifted(*step) for step in steps]

    def pick(self, image: Tensor) -> Tensor:
        """These pixels of a (batch, y, x, ...) tensor."""
        height, width = self.series.shape
        flat = (self.item * height + self.row) * width + self.column
        return image.flatten(0, 2).index_select(0, flat)

    def image(self, values: Tensor) -> Tensor:
        """(pixel, ...) values in their places in a (y, x, ...) image, zero elsewhere."""
        image = values.new_zeros(*self.series.shape, *values.shape[1:])
        image[self.row, self.column] = values
        return image

    @cached_property
    def reflectance(self) -> Tensor:
        """Each pixel's history as (pixel, time, band), from 0 to about 1."""
        return self.pick(self.series.counts) / REFLECTANCE_SCALE

    @cached_property
    def usable(self) -> Tensor:
        """Whether each pixel shows the ground, as (pixel, time)."""
        return self.pick(self.series.usable)


def log_reflectance(reflectance: Tensor) -> Tensor:
    """Makes change relative, and puts usual land surfaces near zero."""
    return reflectance.clamp_min(0).add_(LOG_FLOOR).log_().add_(LOG_SHIFT)


def season_features(days: Tensor, latitude: Tensor) -> Tensor:
    """Day of year as (..., 3): two phases that agree across hemispheres, and the sun's height."""
    angle = (days % YEAR) * (2 * math.pi / YEAR)
    strength = (latitude / FULL_SEASONS_DEGREES).clamp(-1, 1)
    declination = -math.radians(AXIAL_TILT_DEGREES) * torch.cos(angle + SOLSTICE_PHASE)
    radians = torch.deg2rad(latitude)
    overpass = math.cos(math.radians(OVERPASS_DEGREES))
    sun = radians.sin() * declination.sin() + radians.cos() * declination.cos() * overpass
    sun = sun.clamp_min(LOWEST_SUN)
    return torch.stack([strength * angle.sin(), strength * angle.cos(), sun], -1)
