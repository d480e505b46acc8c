"""Write a raster as a cloud-optimised GeoTIFF, and make sure that it reads back."""

from pathlib import Path

import rasterio
import rasterio.shutil

from kgvsf.outputs.disk import cannot_write
from kgvsf.outputs.raster import Raster, checksum_of, gdal_at_work
from kgvsf.timing import timed

COPY_CACHE_BYTES = 2**27  # the copy mixes the blocks of all bands
MANY_BANDS = 16  # each block holds all bands and each thread some blocks, so memory sets in


@timed("writing")
def write_geotiff(path: Path, raster: Raster) -> None:
    """Raises unless the file holds exactly the raster: GDAL does not report every failed write."""
    is_deep = len(raster.spec.names) > MANY_BANDS
    with gdal_at_work(path, COPY_CACHE_BYTES):
        rasterio.shutil.copy(
            raster.address,
            path,
            driver="COG",
            compress="deflate",
            level=1,
            predictor="yes",
            blocksize=256 if is_deep else 512,
            bigtiff="if_safer",
            num_threads=1 if is_deep else "all_cpus",
            overview_resampling="nearest" if raster.spec.categorical else "average",
        )
    with gdal_at_work(path):
        if _checksum_on_disk(path) != raster.checksum:
            raise cannot_write(path, "it does not read back as it was written")


def _checksum_on_disk(path: Path) -> int:
    """Reads every block, those of the overviews too."""
    with rasterio.open(path, driver="GTiff") as dataset:
        levels = len(dataset.overviews(1))
        blocks = (dataset.read(window=window) for _, window in dataset.block_windows(1))
        total = sum(map(checksum_of, blocks))
    for level in range(levels):
        with rasterio.open(path, driver="GTiff", overview_level=level) as overview:
            for _, window in overview.block_windows(1):
                overview.read(window=window)
    return total
