"""A raster as a value: filled window by window, and read the same way, whatever its size."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from rasterio.errors import RasterioIOError

from kgvsf.data.windows import CHIP, Window
from kgvsf.outputs.disk import cannot_write
from kgvsf.timing import timed
from kgvsf.version import __version__

THUMBNAIL_PIXELS = 400
CACHE_BYTES = 2**20  # whole blocks are written and read, so GDAL need keep none


@dataclass(frozen=True)
class RasterSpec:
    """All about a raster but its grid and its pixels."""

    names: Sequence[str]  # of its bands
    dtype: str
    nodata: float | None
    style: str  # as QML
    scales: Sequence[float] | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    categorical: bool = False  # overviews then pick pixels rather than average them
    quantity: str = "value"  # what the bands hold that are named by a date
    attribute_table: str | None = None  # as GDAL's XML


@dataclass(frozen=True)
class Raster:
    """A finished raster. Its pixels lie in the job's scratch space, which `address` is in."""

    grid: GeoBox
    spec: RasterSpec
    address: str
    checksum: int

    def described(self, **changes: str) -> "Raster":
        """The same pixels with another `style` or `attribute_table`."""
        return replace(self, spec=replace(self.spec, **changes))  # type: ignore[arg-type]

    def read(self) -> NDArray[np.generic]:
        """All of it, as (band, y, x)."""
        with self._opened() as dataset:
            return dataset.read()

    def at(self, places: NDArray[np.int64], names: Sequence[str] = ()) -> np.ndarray:
        """(band, point) values at (point, 2) rows and columns; of all bands if none is named."""
        bands = self._numbers(names)
        values = np.empty((len(bands), len(places)), self.spec.dtype)
        chips = places[:, 0] // CHIP * self.grid.width + places[:, 1] // CHIP
        with self._opened() as dataset:
            for chip in np.unique(chips):
                own = places[chips == chip]
                top, left = own.min(0)
                bottom, right = own.max(0) + 1
                block = dataset.read(bands, window=((top, bottom), (left, right)))
                values[:, chips == chip] = block[:, own[:, 0] - top, own[:, 1] - left]
        return values

    def thumbnail(self) -> np.ndarray:
        """(band, y, x), at most `THUMBNAIL_PIXELS` a side."""
        stride = thumbnail_stride(self.grid)
        shape = [-(-size // stride) for size in self.grid.shape.yx]
        with self._opened() as dataset:
            return dataset.read(out_shape=(len(self.spec.names), *shape))

    def _numbers(self, names: Sequence[str]) -> list[int]:
        if not names:
            return list(range(1, len(self.spec.names) + 1))
        return [list(self.spec.names).index(name) + 1 for name in names]

    @contextmanager
    def _opened(self) -> Iterator[rasterio.DatasetReader]:
        with gdal_at_work(self.address), rasterio.open(self.address, driver="GTiff") as dataset:
            yield dataset


class RasterDraft:
    """A raster that is being filled. What is never written has no data."""

    def __init__(self, address: str, grid: GeoBox, spec: RasterSpec) -> None:
        self._address = address
        self._grid = grid
        self._spec = spec
        self._checksum = 0
        with gdal_at_work(address):
            self._dataset = rasterio.open(
                address,
                "w",
                driver="GTiff",
                width=grid.width,
                height=grid.height,
                count=len(spec.names),
                dtype=spec.dtype,
                nodata=spec.nodata,
                crs=str(grid.crs),
                transform=grid.affine,
                tiled=True,
                interleave="band",
                photometric="minisblack",
                compress="zstd",
                zstd_level=1,
                bigtiff="if_safer",
            )
            self._dataset.descriptions = tuple(spec.names)
            self._dataset.scales = tuple(spec.scales or [1.0] * len(spec.names))
            self._dataset.update_tags(**{**spec.tags, "KGVSF": __version__})

    @timed("writing")
    def write(self, window: Window, values: np.ndarray, band: int | None = None) -> None:
        """(band, y, x) values, or (y, x) values of one `band`, counted from 0. Each pixel once."""
        values = values.astype(self._spec.dtype, copy=False)
        self._checksum += checksum_of(values)
        place = rasterio.windows.Window.from_slices(*window)
        with gdal_at_work(self._address):
            self._dataset.write(values, None if band is None else band + 1, window=place)

    @timed("writing")
    def finish(self) -> Raster:
        """The raster as written so far. The draft takes no more."""
        with gdal_at_work(self._address):
            self._dataset.close()
        return Raster(self._grid, self._spec, self._address, self._checksum)


def thumbnail_stride(grid: GeoBox) -> int:
    """Every how many pixels a report's picture takes one."""
    return -(-max(grid.shape.yx) // THUMBNAIL_PIXELS)


def checksum_of(values: np.ndarray) -> int:
    """The sum of the values' bit patterns. It adds up over windows, and no data counts as 0."""
    bits = values.view(f"u{values.itemsize}")
    return int(bits.sum(dtype=np.uint64, where=~np.isnan(values)))


@contextmanager
def gdal_at_work(path: str | Path, cache_bytes: int = CACHE_BYTES) -> Iterator[None]:
    """For files of our own, on which GDAL fails only when their disk does."""
    try:
        with rasterio.Env(GDAL_CACHEMAX=cache_bytes, GDAL_PAM_ENABLED="NO"):
            yield
    except (RasterioIOError, rasterio._err.CPLE_BaseError) as error:
        raise cannot_write(Path(path), error) from error
