"""Read back a raster that a job has just written."""

from pathlib import Path

import numpy as np
import rasterio

THUMBNAIL = 400


def values_at(path: Path, places: np.ndarray, bands: list[int] | None = None) -> np.ndarray:
    """(band, point) at (point, 2) rows and columns that lie close together."""
    (top, left), (bottom, right) = places.min(0), places.max(0) + 1
    with rasterio.open(path) as raster:
        block = raster.read(bands, window=((top, bottom), (left, right)))
    return block[:, places[:, 0] - top, places[:, 1] - left]


def thumbnail(path: Path, bands: list[int]) -> np.ndarray:
    with rasterio.open(path) as raster:
        stride = -(-max(raster.shape) // THUMBNAIL)
        return raster.read(
            bands, out_shape=(len(bands), *(-(-size // stride) for size in raster.shape))
        )
