"""One small raster that shows the results of many scattered parts."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import rasterio
from odc.geo.geobox import GeoBox
from rasterio.warp import reproject, transform_bounds

from kgvsf.outputs.raster import Raster, RasterSpec
from kgvsf.outputs.scratch import Scratch

MAX_SIDE = 4096
MAX_VALUES = 50_000_000
USUAL_BANDS = 8  # rasters with up to this many get one grid, as an image and its quality must
Bounds = tuple[float, float, float, float]


def overview_of(parts: Sequence[Path], style: str, scratch: Scratch) -> Raster:
    """Of the bands that all these GeoTIFFs have, in the first one's CRS."""
    with rasterio.open(parts[0]) as first:
        names = list(first.descriptions)
        boxes: dict[Path, Bounds] = {}
        for path in parts:
            with rasterio.open(path) as part:
                names = [name for name in names if name in part.descriptions]
                box = transform_bounds(part.crs, first.crs, *part.bounds)
            if np.isfinite(box).all():  # or it lies too far away for that CRS
                boxes[path] = box
        spec = RasterSpec(
            names,
            first.dtypes[0],
            first.nodata,
            style,
            [first.scales[first.descriptions.index(name)] for name in names],
            first.tags() | {"NOTE": "an overview; the parts hold the full results"},
            categorical=True,
        )
        grid = _grid_around(list(boxes.values()), first.crs.to_wkt(), abs(first.res[0]), len(names))
    values = np.full((len(names), *grid.shape.yx), spec.nodata or 0, spec.dtype)
    for path, box in boxes.items():
        _paste(path, box, spec, grid, values)
    draft = scratch.raster(grid, spec)
    draft.write((slice(0, grid.height), slice(0, grid.width)), values)
    return draft.finish()


def _grid_around(boxes: Sequence[Bounds], crs: str, pixel: float, bands: int) -> GeoBox:
    west, south = np.min(boxes, 0)[:2]
    east, north = np.max(boxes, 0)[2:]
    side = min(MAX_SIDE, math.isqrt(MAX_VALUES // max(USUAL_BANDS, bands)))
    coarsening = math.ceil(max(east - west, north - south) / pixel / side)
    return GeoBox.from_bbox((west, south, east, north), crs, resolution=pixel * coarsening)


def _paste(path: Path, box: Bounds, spec: RasterSpec, grid: GeoBox, values: np.ndarray) -> None:
    """Only where the part has data, for the boxes of neighbouring parts overlap."""
    blank = spec.nodata or 0
    overlap = grid.overlap_roi(GeoBox.from_bbox(box, grid.crs, resolution=grid.resolution))
    rows, columns = (slice(span.start, span.stop) for span in overlap)
    piece = np.full_like(values[:, rows, columns], blank)
    with rasterio.open(path) as part:
        reproject(
            part.read([part.descriptions.index(name) + 1 for name in spec.names]),
            piece,
            part.transform,
            src_crs=part.crs,
            dst_transform=grid[rows, columns].affine,
            dst_crs=str(grid.crs),
            init_dest_nodata=False,
        )
    has_data = np.isfinite(piece).any(0) & (piece[0] != blank)
    np.copyto(values[:, rows, columns], piece, where=has_data)
