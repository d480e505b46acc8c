"""How much of each pixel lies inside the area, for figures that must not count its surroundings."""

import numpy as np
import shapely
from odc.geo.geobox import GeoBox
from rasterio.features import geometry_mask

from kgvsf.sources.vectors.area import Area

SLIVER = 1e-3  # of a pixel: less is the rounding of an edge that runs along the grid


def cover_of(area: Area | None, grid: GeoBox) -> np.ndarray:
    """(y, x) shares from 0 to 1. A box fills its whole raster."""
    if area is None or area.is_box:
        return np.ones(grid.shape.yx)
    outline = area.outline(grid.crs.proj)  # type: ignore[union-attr]
    nearby = _polygons(outline.intersection(grid.pad(1).extent.geom))
    if nearby.is_empty:
        return np.zeros(grid.shape.yx)
    cover = geometry_mask([nearby], grid.shape.yx, grid.affine, invert=True).astype(float)
    on_edge = geometry_mask(
        [nearby.boundary], grid.shape.yx, grid.affine, all_touched=True, invert=True
    )
    parts = shapely.STRtree(shapely.get_parts(nearby))
    # Row by row, so that each pixel is cut with a few vertices and not with the whole outline.
    for row in np.flatnonzero(on_edge.any(1)).tolist():
        strip = grid[row : row + 1, :].extent.geom
        cut = shapely.intersection(parts.geometries[parts.query(strip)], strip)
        pieces = shapely.get_parts(cut)
        columns = np.flatnonzero(on_edge[row])
        squares = _squares(grid, np.full(len(columns), row), columns)
        square, piece = shapely.STRtree(pieces).query(squares)
        inside = shapely.area(shapely.intersection(squares[square], pieces[piece]))
        cover[row, columns] = np.bincount(square, inside, len(squares)) / shapely.area(squares)
    cover[cover < SLIVER] = 0
    return cover


def centres_of(grid: GeoBox, places: np.ndarray) -> np.ndarray:
    """Points in the CRS of `grid`, for (pixel, 2) rows and columns."""
    return shapely.points(*grid.affine @ tuple(places[:, ::-1].T + 0.5))


def are_inside(area: Area | None, grid: GeoBox, points: np.ndarray) -> np.ndarray:
    """For points in the CRS of `grid`."""
    if area is None or area.is_box:
        return np.ones(len(points), bool)
    return shapely.contains(area.outline(grid.crs.proj), points)  # type: ignore[union-attr]


def points_inside(area: Area | None, grid: GeoBox, places: np.ndarray) -> np.ndarray:
    """A point for each of the (pixel, 2) rows and columns, amid its part that is in the area."""
    points = centres_of(grid, places)
    if area is None or area.is_box:
        return points
    outline = area.outline(grid.crs.proj)  # type: ignore[union-attr]
    squares = _squares(grid, *places.T)
    on_edge = ~shapely.contains(outline, squares)
    points[on_edge] = shapely.point_on_surface(shapely.intersection(squares[on_edge], outline))
    return points


def _squares(grid: GeoBox, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    squares = shapely.box(columns, rows, columns + 1, rows + 1)
    return shapely.transform(squares, lambda x, y: grid.affine @ (x, y), interleaved=False)


def _polygons(shape: shapely.Geometry) -> shapely.MultiPolygon:
    """Without the lines and points that a cut leaves where shapes only touch."""
    parts = shapely.get_parts(shape)
    return shapely.MultiPolygon(parts[shapely.area(parts) > 0].tolist())
