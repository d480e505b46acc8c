"""One small raster that shows the results of many scattered parts."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from odc.geo.geobox import GeoBox
from rasterio.warp import reproject, transform_bounds

from kgvsf.outputs.files import OutputFiles
from kgvsf.outputs.geotiff import RasterSpec, styled

MAX_SIDE, MAX_VALUES = 4096, 50_000_000


def write_overview(parts: Sequence[Path], output_files: OutputFiles) -> None:
    """Of their main rasters and, so that modelled pixels stay marked, their quality rasters."""
    _mosaic(parts, None, None, output_files)
    if parts[0].with_suffix(".quality.tif").exists():
        _mosaic(
            [part.with_suffix(".quality.tif") for part in parts],
            ".quality",
            "quality",
            output_files,
        )


def _mosaic(
    parts: Sequence[Path], ending: str | None, role: str | None, output_files: OutputFiles
) -> None:
    boxes, names = [], None
    with rasterio.open(parts[0]) as first:
        for path in parts:
            with rasterio.open(path) as part:
                boxes.append(transform_bounds(part.crs, first.crs, *part.bounds))
                names = [name for name in names or part.descriptions if name in part.descriptions]
        kept = [first.descriptions.index(name) for name in names or []]
        tags = first.tags() | {"NOTE": "an overview; the parts hold the full results"}
        spec = RasterSpec(
            names or [],
            first.dtypes[0],
            first.nodata,
            [first.scales[i] for i in kept],
            tags,
            categorical=True,
        )
        crs, pixel = first.crs, abs(first.res[0])
    finite = np.array([box for box in boxes if np.isfinite(box).all()])
    bounds = (*finite[:, :2].min(0), *finite[:, 2:].max(0))
    side = min(MAX_SIDE, math.isqrt(MAX_VALUES // max(8, len(spec.names))))
    pixel *= math.ceil(max(bounds[2] - bounds[0], bounds[3] - bounds[1]) / pixel / side)
    grid = GeoBox.from_bbox(bounds, crs.to_wkt(), resolution=pixel)
    values = np.full((len(spec.names), *grid.shape.yx), spec.nodata or 0, spec.dtype)
    for path, box in zip(parts, boxes, strict=True):
        if np.isfinite(box).all():
            window: Any = grid.overlap_roi(GeoBox.from_bbox(box, grid.crs, resolution=pixel))
            with rasterio.open(path) as part:
                source = part.read([part.descriptions.index(name) + 1 for name in spec.names])
                piece = np.full_like(values[:, *window], spec.nodata or 0)
                reproject(
                    source,
                    piece,
                    part.transform,
                    src_crs=part.crs,
                    dst_transform=grid[window].affine,
                    dst_crs=crs,
                    init_dest_nodata=False,
                )
            np.copyto(
                values[:, *window],
                piece,
                where=np.isfinite(piece).any(0) & (piece[0] != (spec.nodata or 0)),
            )
    with styled(
        output_files, ending, role, grid, spec, parts[0].with_suffix(".qml").read_text("utf-8")
    ) as raster:
        raster.write((slice(0, grid.height), slice(0, grid.width)), values)
