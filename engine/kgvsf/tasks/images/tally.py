"""What is kept of an image as its chips pass: sums over the area, and a reduced copy."""

import numpy as np
import shapely
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from rasterio.features import geometry_mask

from kgvsf.data.cube import Cube
from kgvsf.data.indices import NDVI
from kgvsf.data.windows import Window
from kgvsf.outputs.raster import thumbnail_stride
from kgvsf.sources.vectors.area import Area
from kgvsf.tasks.images.predictor import MAX_VALUE, ChipLayers, PixelSource

EDGE_WEIGHT = 1e-6  # of a pixel whose centre is outside: it decides only if the area has no other


class Tally:
    """`image`, `source` and `error` hold every `stride`-th pixel, for the report's pictures."""

    def __init__(self, cube: Cube, area: Area | None) -> None:
        self._cube = cube
        self._area = area
        self.stride = thumbnail_stride(cube.grid)
        small = [-(-size // self.stride) for size in cube.grid.shape.yx]
        self.image = np.zeros((len(cube.bands), *small), np.uint16)
        self.source = np.zeros(small, np.uint16)
        self.error = np.zeros(small, np.uint16)
        self.unseen_pixels = 0
        self.ages = np.zeros(MAX_VALUE + 1, np.int64)  # how many pixels with data have each age
        self._by_source = np.zeros(len(PixelSource))
        self._screened_out = 0.0
        self._ndvi_sum = 0.0

    def add(self, window: Window, layers: ChipLayers, inside: NDArray[np.bool_]) -> None:
        """`inside` are the (y, x) pixels that the area touches."""
        source = layers.source[inside]
        weight = np.where(_centres_in(self._area, self._cube.grid[window]), 1, EDGE_WEIGHT)[inside]
        ndvi = NDVI.of(layers.image, self._cube.bands)[inside]
        self._by_source += np.bincount(source, weight, len(PixelSource))
        self._screened_out += weight[layers.screened_out[inside]].sum()
        self._ndvi_sum += float(np.nansum(weight * ndvi))
        self.unseen_pixels += int((source == PixelSource.NONE).sum())
        self.ages += np.bincount(layers.age[layers.source > 0], minlength=len(self.ages))

        kept = [slice(-part.start % self.stride, None, self.stride) for part in window]
        small = self.reduced(window)
        self.image[:, *small] = layers.image[:, *kept]
        self.source[small] = layers.source[*kept]
        self.error[small] = layers.error[:, *kept].mean(0)

    def reduced(self, window: Window) -> Window:
        """Where a window of the grid lies in the reduced copy."""
        rows, columns = (
            slice(-(-part.start // self.stride), -(-part.stop // self.stride)) for part in window
        )
        return rows, columns

    def share(self, source: PixelSource) -> float:
        """Of the area."""
        return float(self._by_source[source] / self._by_source.sum())

    @property
    def screened_out_share(self) -> float:
        """Of the area: clear by the delivered mask, but not by screening."""
        return float(self._screened_out / self._by_source.sum())

    @property
    def mean_ndvi(self) -> float | None:
        """Over the pixels with data; None if the imagery lacks a band for it."""
        if not NDVI.fits(self._cube.bands):
            return None
        return float(self._ndvi_sum / self._by_source[PixelSource.OBSERVED :].sum())


def _centres_in(area: Area | None, grid: GeoBox) -> NDArray[np.bool_]:
    """Pixels that the area only touches show more of its neighbours than of itself."""
    if area is None or area.is_box:
        return np.ones(grid.shape.yx, bool)
    outline = area.outline(grid.crs.proj)  # type: ignore[union-attr]
    nearby = shapely.clip_by_rect(outline, *grid.pad(1).boundingbox)
    return geometry_mask([nearby], grid.shape.yx, grid.affine, invert=True)
