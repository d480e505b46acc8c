"""One band of a file on disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import rasterio
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.errors import RasterioError

from kgvsf.data.windows import Window
from kgvsf.errors import InputError
from kgvsf.sources.imagery.raster import Layout, Raster, plain_layout
from kgvsf.sources.vectors.area import UTM_NORTH, UTM_SOUTH

_UTM_TERMS = {"proj", "zone", "south", "ellps", "units", "no_defs"}


@contextmanager
def opened(address: str) -> Iterator[rasterio.DatasetReader]:
    """The file, if it is a north-up GeoTIFF or JPEG 2000 image."""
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


def local_layout(raster: rasterio.DatasetReader) -> Layout:
    """HLS S30 leaves the datum of its UTM zone unnamed, so that zone is given its EPSG code."""
    terms = raster.crs.to_dict()
    if terms.get("proj") == "utm" and terms.get("ellps") == "WGS84" and terms.keys() <= _UTM_TERMS:
        code = (UTM_SOUTH if terms.get("south") else UTM_NORTH) + terms["zone"]
        return replace(plain_layout(raster), crs=CRS.from_epsg(code).to_wkt())
    return plain_layout(raster)


class LocalRaster(Raster):
    """`index` counts a file's bands from 1."""

    def __init__(self, address: str, index: int = 1, layout: Layout | None = None) -> None:
        self.address = address
        self.index = index
        self._layout = layout

    @cached_property
    def layout(self) -> Layout:
        if self._layout:
            return self._layout
        with opened(self.address) as raster:
            return local_layout(raster)

    def read(self, window: Window) -> NDArray[Any]:
        with opened(self.address) as raster:
            part = rasterio.windows.Window.from_slices(*window)
            stored = raster.read(self.index, window=part, masked=True)
            if stored.mask.any() and raster.nodata is None:  # hidden by an alpha or mask band
                return stored.filled(0)
            return stored.data
