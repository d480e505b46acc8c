"""The input of the image models: screened image series, and single pixels picked from them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from kgvsf.data.bands import REFLECTANCE_SCALE
from kgvsf.days import YEAR
from kgvsf.device import pixels_a_batch


@dataclass(frozen=True)
class Series:
    """A batch of image series. Time and band come last, so a pixel's history is contiguous."""

    counts: Tensor  # (batch, y, x, time, 6) int16, reflectance x 10000, 0 in a missing band
    usable: Tensor  # (batch, y, x, time) bool
    days: Tensor  # (batch, time) int64, ascending
    has_band: Tensor  # (batch, 6) bool
    latitude: Tensor  # (batch,) degrees

    @property
    def shape(self) -> tuple[int, int]:
        return self.usable.shape[1], self.usable.shape[2]

    def to(self, device: torch.device) -> Self:
        return replace(self, **{name: value.to(device) for name, value in vars(self).items()})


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
        size = pixels_a_batch(self.item.device)
        return [self[start : start + size] for start in range(0, len(self), size)]

    def __getitem__(self, chosen: slice | Tensor) -> "Pixels":
        return Pixels(self.series, self.item[chosen], self.row[chosen], self.column[chosen])

    def shifted(self, down: int, right: int) -> "Pixels":
        height, width = self.series.shape
        row, column = self.row + down, self.column + right
        return Pixels(self.series, self.item, row.clamp(0, height - 1), column.clamp(0, width - 1))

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
        """(pixel, time, 6)"""
        return self.pick(self.series.counts) / REFLECTANCE_SCALE

    @cached_property
    def usable(self) -> Tensor:
        """(pixel, time)"""
        return self.pick(self.series.usable)


def log_reflectance(reflectance: Tensor) -> Tensor:
    """Makes change relative, and puts usual land surfaces near zero."""
    return reflectance.clamp_min(0).add_(0.03).log_().add_(1.8)


def season_features(days: Tensor, latitude: Tensor) -> Tensor:
    """Day of year as (..., 3): two phases that agree across hemispheres, and the sun's height."""
    angle = (days % YEAR) * (2 * math.pi / YEAR)
    strength = (latitude / 25).clamp(-1, 1)
    declination = -math.radians(23.44) * torch.cos(angle + 0.17)
    radians = torch.deg2rad(latitude)
    overpass = math.cos(math.radians(22.5))  # Sentinel-2 passes at 10:30 local solar time
    sun = radians.sin() * declination.sin() + radians.cos() * declination.cos() * overpass
    return torch.stack([strength * angle.sin(), strength * angle.cos(), sun.clamp_min(0.05)], -1)
