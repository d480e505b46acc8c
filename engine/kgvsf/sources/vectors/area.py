"""The area of a request: a box, GeoJSON or a vector file, and the pixels that cover it."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from kgvsf.data.sensors import SENTINEL_2
from kgvsf.data.windows import Window, window_shape
from kgvsf.errors import InputError
from kgvsf.sources.vectors.features import named_crs, read_features
from kgvsf.sources.vectors.projecting import projected

WGS84 = pyproj.CRS("EPSG:4326")
PIXEL_METRES = SENTINEL_2.pixel_metres
MAX_SIDE_KM = 250
KM_A_DEGREE = 111.2
PIECES_A_SIDE = 16  # so that a straight edge can bend in another CRS
ROUNDING_DEGREES = 1e-6
ROUNDING_PIXELS = 1e-4
NEAR_ANTIMERIDIAN = 170  # degrees; a box from beyond this to beyond its negative crosses it
UTM_NORTH = 32600  # plus the zone, an EPSG code
UTM_SOUTH = 32700
ZONE_DEGREES = 6


@dataclass(frozen=True)
class Area:
    """A box, or the union of some polygons, in the CRS that it was given in."""

    geometry: shapely.Geometry
    crs: pyproj.CRS
    is_box: bool  # a box fills its whole raster; outside a polygon there is no data

    _outlines: dict[str, shapely.Geometry] = field(default_factory=dict, compare=False)

    def outline(self, crs: Any) -> shapely.Geometry:
        """Its geometry in another CRS, given in any way that pyproj takes."""
        if (name := str(crs)) not in self._outlines:
            self._outlines[name] = self._projected(crs)
            shapely.prepare(self._outlines[name])
        return self._outlines[name]

    def _projected(self, crs: Any) -> shapely.Geometry:
        if self.crs == crs:
            return self.geometry
        west, south, east, north = self.geometry.bounds
        dense = shapely.segmentize(self.geometry, max(east - west, north - south) / PIECES_A_SIDE)
        return projected(np.array([dense]), self.crs, crs)[0]

    def degrees(self) -> tuple[float, float, float, float]:
        """West, south, east, north. Across the antimeridian, east is over 180."""
        lon, lat = shapely.get_coordinates(self.outline(WGS84)).T
        if not (np.isfinite(lon).all() and abs(lat).max() <= 90 and abs(lon).max() <= 360):
            raise InputError(
                f"The area's coordinates do not fit its CRS ({self.crs.name}). "
                "Give degrees, longitude first, or name the right CRS."
            )
        lon = (lon + 180) % 360 - 180
        if np.ptp(lon % 360) < np.ptp(lon) - ROUNDING_DEGREES:
            lon %= 360
        return lon.min(), lat.min(), lon.max(), lat.max()

    def centre(self) -> tuple[float, float]:
        """Longitude from -180 to 180, and latitude."""
        west, south, east, north = self.degrees()
        return ((west + east) / 2 + 180) % 360 - 180, (south + north) / 2

    def zone(self) -> int:
        """The EPSG code of the UTM zone at its centre."""
        lon, lat = self.centre()
        return (UTM_NORTH if lat >= 0 else UTM_SOUTH) + int((lon + 180) // ZONE_DEGREES) + 1

    def check_size(self) -> None:
        """Refuse an area that is too wide or too long for one job."""
        west, south, east, north = self.degrees()
        side = KM_A_DEGREE * max(
            north - south, (east - west) * math.cos(math.radians((south + north) / 2))
        )
        if side > MAX_SIDE_KM:
            raise InputError(
                f"The area spans {side:.0f} km, and the limit is {MAX_SIDE_KM} km. Split it."
            )

    def grid(self, epsg: int) -> GeoBox:
        """Sentinel-2's own 10 m pixels in that UTM zone."""
        return self.on_lattice(GeoBox((1, 1), Affine.scale(PIXEL_METRES, -PIXEL_METRES), epsg))

    def on_lattice(self, grid: GeoBox) -> GeoBox:
        """The pixels that cover the area, in line with those of `grid`."""
        rows, columns = self._span(grid.affine, grid.crs.proj)  # type: ignore[union-attr]
        corner = grid.affine @ Affine.translation(columns.start, rows.start)
        return GeoBox(window_shape((rows, columns)), corner, grid.crs)

    def window_in(self, grid: GeoBox) -> tuple[Window, bool]:
        """The part of `grid` under the area, and whether that is all of the area."""
        wanted = self._span(grid.affine, grid.crs.proj)  # type: ignore[union-attr]
        rows, columns = (
            slice(max(0, part.start), min(size, part.stop))
            for part, size in zip(wanted, grid.shape.yx, strict=True)
        )
        return (rows, columns), (rows, columns) == wanted

    def _span(self, lattice: Affine, crs: pyproj.CRS) -> Window:
        x, y = shapely.get_coordinates(self.outline(crs)).T
        if not np.isfinite([x, y]).all():
            return slice(0, 0), slice(0, 0)
        columns, rows = ~lattice @ (x, y)
        return _covering(rows), _covering(columns)


def _covering(positions: NDArray[np.float64]) -> slice:
    """The rows or columns, one at least, that these positions reach into."""
    first = math.floor(positions.min() + ROUNDING_PIXELS)
    return slice(first, max(first + 1, math.ceil(positions.max() - ROUNDING_PIXELS)))


def pixels_in(area: Area | None, grid: GeoBox) -> NDArray[np.bool_]:
    """Which pixels of `grid` the area touches. To sum over the area, see `cover.cover_of`."""
    if area is None or area.is_box:
        return np.ones(grid.shape.yx, bool)
    from rasterio.features import geometry_mask

    outline = area.outline(grid.crs.proj)  # type: ignore[union-attr]
    if not outline.intersects(box := shapely.box(*grid.boundingbox)):
        return np.zeros(grid.shape.yx, bool)
    return geometry_mask(
        [outline.intersection(box.buffer(abs(grid.resolution.x)))],
        grid.shape.yx,
        grid.affine,
        all_touched=True,
        invert=True,
    )


def read_area(aoi: tuple[float, ...] | dict[str, Any] | Path, crs_name: str) -> Area:
    """From west, south, east and north in the CRS `crs_name`; or from a layer's polygons."""
    if isinstance(aoi, tuple):
        area = _box(aoi, named_crs(crs_name))
    else:
        features = read_features(aoi, crs_name)
        parts = shapely.get_parts(shapely.get_parts(features.geometries))
        polygons = [part for part in parts if part.area > 0]
        if not polygons:
            raise InputError("The area has no polygon. Draw one, or buffer points and lines.")
        area = Area(shapely.union_all(polygons), features.crs, is_box=False)
    area.degrees()
    return area


def _box(bounds: tuple[float, ...], crs: pyproj.CRS) -> Area:
    west, south, east, north = bounds
    if crs.is_geographic and west > NEAR_ANTIMERIDIAN and east < -NEAR_ANTIMERIDIAN:
        east += 360
    if not (west < east and south < north and np.isfinite(bounds).all()):
        raise InputError(
            f"The box {list(bounds)} is empty. Give west, south, east, north, in order."
        )
    return Area(shapely.box(west, south, east, north), crs, is_box=True)
