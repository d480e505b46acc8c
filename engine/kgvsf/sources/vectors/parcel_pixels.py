"""The pixels that stand for a point or a parcel."""

from typing import Any

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from kgvsf.sources.vectors.features import Features
from kgvsf.sources.vectors.projecting import mended

MAX_TESTED = 250_000  # pixel centres; a larger parcel is sampled on a coarser lattice
EDGE_PIXELS = 1.0


def in_pixel_units(features: Features, grid: GeoBox) -> np.ndarray:
    """The shapes in columns and rows of `grid`; those that cannot be projected there are empty."""
    placed = features.to(grid.crs.proj)  # type: ignore[union-attr]
    placed = np.where(np.isinf(shapely.bounds(placed)).any(1), shapely.Polygon(), placed)
    return to_pixel_units(placed, grid)


def to_pixel_units(shapes: Any, grid: GeoBox) -> Any:
    """For shapes in the CRS of `grid`."""
    # Rounding can make a valid shape cross itself.
    return mended(shapely.transform(shapes, lambda x, y: ~grid.affine @ (x, y), interleaved=False))


def core_pixels(shape: shapely.Geometry, size: tuple[int, int]) -> tuple[np.ndarray, bool]:
    """(pixel, 2) rows and columns within `size`, and whether they are clear of the edge.

    Edge pixels mix in the neighbours, so they count only for a parcel too small to have others.
    """
    if shape.area == 0:
        centres = shapely.get_coordinates(
            shape if "Point" in shape.geom_type else shape.point_on_surface()
        )
        return _on_grid(centres, size), True
    for inset in (EDGE_PIXELS, 0.0):
        part = shape.buffer(-inset).intersection(shapely.box(0, 0, size[1], size[0]))
        if part.area > 0:
            left, top, right, bottom = part.bounds
            step = max(1, int(np.sqrt((right - left) * (bottom - top) / MAX_TESTED)))
            x, y = np.meshgrid(
                np.arange(int(left) + 0.5, right, step), np.arange(int(top) + 0.5, bottom, step)
            )
            if (inside := shapely.contains_xy(part, x, y)).any():
                return _on_grid(np.stack([x[inside], y[inside]], 1), size), inset > 0
    return _on_grid(shapely.get_coordinates(shape.point_on_surface()), size), False


def _on_grid(centres: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    places = np.floor(centres[:, ::-1]).astype(np.int64)
    return places[((places >= 0) & (places < size)).all(1)]
