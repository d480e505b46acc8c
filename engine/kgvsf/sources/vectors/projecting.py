"""Move shapes between CRSs, and keep those that cross the antimeridian in one piece."""

import math
from typing import Any

import numpy as np
import pyproj
import shapely

WIDEST_CROSSING = 20 / 360  # of a full turn; a wider shape is taken as it is written


def projected(shapes: np.ndarray, source: pyproj.CRS, target: Any) -> np.ndarray:
    """Valid shapes in `target`, but for those it cannot reach, whose coordinates are infinite."""
    transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
    moved = shapely.transform(shapes, transformer.transform, interleaved=False)
    moved = unwrapped(moved, pyproj.CRS.from_user_input(target))
    # Parts that met at the antimeridian share an edge now.
    broken = np.isfinite(shapely.bounds(moved)).all(1) & ~shapely.is_valid(moved)
    moved[broken] = mended(moved[broken])
    return moved


def mended(shapes: np.ndarray) -> np.ndarray:
    """Valid shapes. One that has collapsed to a line or a point becomes empty."""
    return shapely.make_valid(shapes, method="structure", keep_collapsed=False)


def unwrapped(shapes: np.ndarray, crs: pyproj.CRS) -> np.ndarray:
    """A ring from 179.9 to -179.9 degrees goes the short way: it runs on to 180.1."""
    if not crs.is_geographic:
        return shapes
    turn = round(2 * math.pi / crs.axis_info[0].unit_conversion_factor)
    result = shapes.copy()
    for index in np.flatnonzero(_widths(shapes) > turn / 2):
        if (_widths(shapely.get_parts(shapes[index])) > turn / 2).any():
            result[index] = _the_short_way(shapes[index], turn)
    return result


def _widths(shapes: np.ndarray) -> np.ndarray:
    """0 for a shape that is empty or nowhere."""
    west, _, east, _ = np.nan_to_num(shapely.bounds(shapes), posinf=0, neginf=0).T
    return east - west


def _the_short_way(shape: shapely.Geometry, turn: int) -> shapely.Geometry:
    west, _, east, _ = shape.bounds
    side = east if west < 0 else west  # longitudes from 0 to 360 jump at Greenwich instead
    points = shapely.get_coordinates(shape)
    points[:, 0] += turn * np.round((side - points[:, 0]) / turn)
    if not 0 < np.ptp(points[:, 0]) < WIDEST_CROSSING * turn:
        return shape
    return shapely.set_coordinates(shape, points)
