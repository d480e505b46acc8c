"""One band of one scene, wherever it is kept."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio import DatasetReader

from kgvsf.data.windows import Window, window_shape

GDAL_BLOCK = 512


@dataclass(frozen=True)
class Layout:
    """Where a raster lies, and how its file stores it."""

    crs: str
    transform: Affine
    shape: tuple[int, int]
    dtype: str
    block: tuple[int, int] = (GDAL_BLOCK, GDAL_BLOCK)
    differenced: bool = False
    packed_bits: int | None = None  # of a value, if they are fewer than those of `dtype`
    # Offset and length of each DEFLATE block by (row, column); None if GDAL must read the file.
    extents: dict[tuple[int, int], tuple[int, int]] | None = None


def plain_layout(raster: DatasetReader) -> Layout:
    """That of an open file, for reading it through GDAL."""
    return Layout(raster.crs.to_wkt(), raster.transform, raster.shape, raster.dtypes[0])


class Raster(ABC):
    """Its values come as they are stored."""

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """It may have to be read first."""

    @abstractmethod
    def read(self, window: Window) -> NDArray[Any]:
        """`window` lies within the raster. A failure raises; it never yields blank pixels."""

    def forget(self) -> None:  # noqa: B027
        """Drop what is known of the file, which may have been replaced."""

    def sample(self, x: NDArray[np.float64], y: NDArray[np.float64], fill: int = 0) -> NDArray[Any]:
        """The nearest pixel to each place in the raster's CRS, and `fill` beyond the raster."""
        layout = self.layout
        dtype = np.result_type(layout.dtype, np.min_scalar_type(fill)) if fill else layout.dtype
        rows = np.floor((y - layout.transform.f) / layout.transform.e).astype(np.int32)
        columns = np.floor((x - layout.transform.c) / layout.transform.a).astype(np.int32)
        down, across = (
            slice(max(0, int(index.min())), min(size, int(index.max()) + 1))
            for index, size in zip((rows, columns), layout.shape, strict=True)
        )
        if min(window_shape((down, across))) <= 0:
            return np.full(np.broadcast_shapes(x.shape, y.shape), fill, dtype)
        framed = np.pad(
            self.read((down, across)).astype(dtype, copy=False), 1, constant_values=fill
        )
        rows = (rows - down.start + 1).clip(0, framed.shape[0] - 1)
        columns = (columns - across.start + 1).clip(0, framed.shape[1] - 1)
        if rows.shape[1] == 1 and columns.shape[0] == 1:
            return framed.take(rows[:, 0], 0).take(columns[0], 1)
        return framed[rows, columns]
