"""One band of one scene, wherever it is kept."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import NDArray

from kgvsf.data.windows import Window, window_shape

GDAL_BLOCK = 512


@dataclass(frozen=True)
class Layout:
    crs: str
    transform: Affine
    shape: tuple[int, int]
    dtype: str
    block: tuple[int, int] = (GDAL_BLOCK, GDAL_BLOCK)
    differenced: bool = False
    packed_bits: int | None = None  # of a value, if they are fewer than those of `dtype`
    # Offset and length of each DEFLATE block by (row, column); None if GDAL must read the file.
    extents: dict[tuple[int, int], tuple[int, int]] | None = None


def plain_layout(raster: Any, dtype: str | None = None) -> Layout:
    return Layout(raster.crs.to_wkt(), raster.transform, raster.shape, dtype or raster.dtypes[0])


class Raster(ABC):
    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def read(self, window: Window) -> NDArray[Any]:
        """`window` lies within the raster. A failure raises; it never yields blank pixels."""

    def forget(self) -> None:  # noqa: B027
        """Drop what is known of the file, which may have been replaced."""

    def sample(self, x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[Any]:
        """The nearest pixel to each place in the raster's CRS, and 0 beyond the raster."""
        layout = self.layout
        rows = np.floor((y - layout.transform.f) / layout.transform.e).astype(np.int32)
        columns = np.floor((x - layout.transform.c) / layout.transform.a).astype(np.int32)
        down, across = (
            slice(max(0, int(index.min())), min(size, int(index.max()) + 1))
            for index, size in zip((rows, columns), layout.shape, strict=True)
        )
        if min(window_shape((down, across))) <= 0:
            return np.zeros(np.broadcast_shapes(x.shape, y.shape), layout.dtype)
        framed = np.pad(self.read((down, across)), 1)
        rows = (rows - down.start + 1).clip(0, framed.shape[0] - 1)
        columns = (columns - across.start + 1).clip(0, framed.shape[1] - 1)
        if rows.shape[1] == 1 and columns.shape[0] == 1:
            return framed.take(rows[:, 0], 0).take(columns[0], 1)
        return framed[rows, columns]
