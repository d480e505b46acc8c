"""Error-adjusted areas from a stratified random sample (Olofsson et al. 2014, equations 9 and 10)."""

from dataclasses import dataclass

import numpy as np
import pyproj
from odc.geo.geobox import GeoBox

Z_95 = 1.96
SQUARE_METRES_A_HECTARE = 1e4
FEWEST_POINTS = 2  # of a class, to give its variance


@dataclass(frozen=True)
class Adjusted:
    """The area of each reference class, and the map's overall accuracy from 0 to 1."""

    hectares: np.ndarray
    half_width: np.ndarray  # of the 95% interval
    accuracy: float


def adjusted_areas(mapped_hectares: np.ndarray, counts: np.ndarray) -> Adjusted:
    """`counts` is (map class, reference class); reference classes may go on beyond the map's.

    Every map class with any area needs two sample points.
    """
    sampled = counts.sum(1, keepdims=True)
    share = counts / np.maximum(sampled, 1)
    mapped = mapped_hectares[:, None]
    hectares = mapped * share
    variance = (mapped**2 * share * (1 - share) / np.maximum(sampled - 1, 1)).sum(0)
    return Adjusted(
        hectares=hectares.sum(0),
        half_width=Z_95 * np.sqrt(variance),
        accuracy=float(np.trace(hectares) / mapped.sum()),
    )


def pixel_hectares(grid: GeoBox) -> float:
    """On the ellipsoid, whatever the grid's projection does to areas."""
    outline = grid.extent.to_crs("EPSG:4326").geom
    square_metres, _ = pyproj.Geod(ellps="WGS84").geometry_area_perimeter(outline)
    return abs(square_metres) / (grid.width * grid.height) / SQUARE_METRES_A_HECTARE


def allocate(pixels: np.ndarray, hectares: np.ndarray, size: int) -> np.ndarray:
    """Sample points for each class: half shared equally, half by area."""
    present = pixels > 0
    if not present.any():
        return pixels
    wanted = size / 2 * (present / present.sum() + hectares / hectares.sum())
    return np.minimum(pixels, np.maximum(FEWEST_POINTS, wanted.round())).astype(np.int64)
