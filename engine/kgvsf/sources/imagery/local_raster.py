"""One band of a file on disk, read as Sentinel-2 counts or scene classes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pyproj
import rasterio
from numpy.typing import NDArray
from rasterio.errors import RasterioError

from kgvsf.data.windows import Window
from kgvsf.errors import InputError
from kgvsf.sources.imagery.raster import Layout, Raster, plain_layout


@contextmanager
def opened(address: str) -> Iterator[Any]:
    driver = "JP2OpenJPEG" if address.lower().endswith(".jp2") else "GTiff"
    try:
        with rasterio.open(address, driver=driver) as raster:
            if not raster.crs or not raster.transform.is_rectilinear:
                raise InputError(
                    f"{address} has no CRS, or is rotated. Warp it to a north-up grid."
                )
            yield raster
    except RasterioError as error:
        raise InputError(
            f"Cannot read {address}: it is damaged or incomplete. Copy it again, or remove it."
        ) from error


class LocalRaster(Raster):
    def __init__(
        self, address: str, index: int = 1, factor: float = 1, *, is_fmask: bool = False
    ) -> None:
        self.address, self.index, self._factor, self._is_fmask = address, index, factor, is_fmask

    @cached_property
    def layout(self) -> Layout:
        with opened(self.address) as raster:
            return plain_layout(raster, "uint16")

    @property
    def epsg(self) -> int | None:
        return pyproj.CRS(self.layout.crs).to_epsg()

    def read(self, window: Window) -> NDArray[Any]:
        return self._read(window=rasterio.windows.Window.from_slices(*window))

    def has_dark_pixels(self) -> bool:
        values = self._read(out_shape=tuple(min(256, side) for side in self.layout.shape))
        return bool(((values > 0) & (values < 900)).sum() > 0.02 * (values > 0).sum())

    def _read(self, **part: Any) -> NDArray[np.uint16]:
        with opened(self.address) as raster:
            stored = raster.read(self.index, masked=True, **part)
        if self._is_fmask:  # HLS: bit 1 cloud, 2 beside cloud, 3 shadow, 4 snow
            bits = stored.filled(255)
            return np.select(
                [bits == 255, bits & 0b1110 > 0, bits & 0b10000 > 0], [0, 9, 11], 7
            ).astype(np.uint16)
        values = np.nan_to_num(stored.filled(0))
        return np.where(
            values == 0, 0, np.rint(values * float(self._factor)).clip(1, 65_535)
        ).astype(np.uint16)
