"""Write a cloud-optimised GeoTIFF window by window."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from rasterio.errors import RasterioIOError

from kgvsf.data.windows import Window
from kgvsf.outputs.disk import cannot_write
from kgvsf.outputs.files import OutputFiles
from kgvsf.timing import timed
from kgvsf.version import __version__

# The draft is written in whole blocks; the copy mixes the blocks of all bands.
DRAFT_CACHE_BYTES, COPY_CACHE_BYTES = 2**20, 2**27


@dataclass(frozen=True)
class RasterSpec:
    names: Sequence[str]
    dtype: str
    nodata: float | None
    scales: Sequence[float] | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    categorical: bool = False  # overviews then pick pixels rather than average them


class RasterWriter:
    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.checksum = 0

    @timed("writing")
    def write(self, window: Window, values: NDArray[Any], band: int | None = None) -> None:
        """(band, y, x) values, or (y, x) values of one `band`, counted from 0. Each once."""
        values = values.astype(self._dataset.dtypes[0], copy=False)
        self.checksum += _checksum(values)
        place = rasterio.windows.Window.from_slices(*window)
        self._dataset.write(values, None if band is None else band + 1, window=place)


@contextmanager
def geotiff(path: Path, grid: GeoBox, spec: RasterSpec) -> Iterator[RasterWriter]:
    draft = path.with_name(f"{path.name}.draft")
    try:
        with rasterio.Env(GDAL_CACHEMAX=DRAFT_CACHE_BYTES, GDAL_PAM_ENABLED="NO"), rasterio.open(
            draft, "w", driver="GTiff", width=grid.width, height=grid.height,
            count=len(spec.names), dtype=spec.dtype, nodata=spec.nodata, crs=str(grid.crs),
            transform=grid.affine, tiled=True, interleave="band", photometric="minisblack",
            compress="zstd", zstd_level=1, bigtiff="if_safer",
        ) as dataset:  # fmt: skip
            dataset.descriptions = tuple(spec.names)
            dataset.scales = tuple(spec.scales or [1.0] * len(spec.names))
            dataset.update_tags(**{**spec.tags, "KGVSF": __version__})
            yield (writer := RasterWriter(dataset))
        _optimise(draft, path, spec)
        if _checksum_on_disk(path) != writer.checksum:  # GDAL does not report every failed write
            raise cannot_write(path, "it does not read back as it was written")
    except (RasterioIOError, rasterio._err.CPLE_BaseError) as error:
        raise cannot_write(path, error) from error
    finally:
        draft.unlink(missing_ok=True)


@timed("writing")
def _optimise(draft: Path, path: Path, spec: RasterSpec) -> None:
    is_deep = len(spec.names) > 16  # each block holds all bands, and each thread some blocks
    with rasterio.Env(GDAL_CACHEMAX=COPY_CACHE_BYTES, GDAL_PAM_ENABLED="NO"):
        rasterio.shutil.copy(
            draft, path, driver="COG", compress="deflate", level=1, predictor="yes",
            blocksize=256 if is_deep else 512, bigtiff="if_safer",
            num_threads=1 if is_deep else "all_cpus",
            overview_resampling="nearest" if spec.categorical else "average",
        )  # fmt: skip


def _checksum(values: NDArray[Any]) -> int:
    """The sum of the values' bit patterns. It adds up over windows, and no data counts as 0."""
    bits = values.view(f"u{values.itemsize}")
    return int(bits.sum(dtype=np.uint64, where=~np.isnan(values)))


@timed("writing")
def _checksum_on_disk(path: Path) -> int:
    """Reads every block, those of the overviews too."""
    with rasterio.Env(GDAL_CACHEMAX=DRAFT_CACHE_BYTES, GDAL_PAM_ENABLED="NO"):
        with rasterio.open(path, driver="GTiff") as raster:
            levels = len(raster.overviews(1))
            total = sum(_checksum(raster.read(window=w)) for _, w in raster.block_windows(1))
        for level in range(levels):
            with rasterio.open(path, driver="GTiff", overview_level=level) as overview:
                for _, window in overview.block_windows(1):
                    overview.read(window=window)
    return total


@contextmanager
def styled(
    output_files: OutputFiles,
    ending: str | None,
    role: str | None,
    grid: GeoBox,
    spec: RasterSpec,
    style: str,
) -> Iterator[RasterWriter]:
    """A GeoTIFF, `NAME` plus `ending` plus `.tif`, with its QGIS style beside it."""
    output_files.stage(f"{ending or ''}.qml").write_text(style, "utf-8")
    with geotiff(output_files.stage(ending and f"{ending}.tif", role), grid, spec) as writer:
        yield writer
