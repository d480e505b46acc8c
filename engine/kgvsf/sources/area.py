"""The area of a request: a box, GeoJSON or a vector file, and the pixels that cover it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from shapely.geometry import shape

from kgvsf.errors import InputError
from kgvsf.sources.cube import Window

WGS84 = pyproj.CRS("EPSG:4326")
PIXEL_METRES = 10
MAX_SIDE_KM = 250


@dataclass(frozen=True)
class Area:
    geometry: shapely.Geometry
    crs: pyproj.CRS
    is_box: bool  # a box fills its whole raster; outside a polygon there is no data

    def outline(self, crs: Any) -> shapely.Geometry:
        if self.crs == crs:
            return self.geometry
        west, south, east, north = self.geometry.bounds
        dense = shapely.segmentize(self.geometry, max(east - west, north - south) / 16)
        transformer = pyproj.Transformer.from_crs(self.crs, crs, always_xy=True)
        return shapely.transform(dense, transformer.transform, interleaved=False)

    def degrees(self) -> tuple[float, float, float, float]:
        """West, south, east, north. Across the antimeridian, east is over 180."""
        lon, lat = shapely.get_coordinates(self.outline(WGS84)).T
        if not (np.isfinite(lon).all() and abs(lat).max() <= 90 and abs(lon).max() <= 360):
            raise InputError(
                f"The area's coordinates do not fit its CRS ({self.crs.name}). "
                "Give degrees, longitude first, or name the right CRS."
            )
        lon = (lon + 180) % 360 - 180
        if np.ptp(lon % 360) < np.ptp(lon) - 1e-6:
            lon %= 360
        return lon.min(), lat.min(), lon.max(), lat.max()

    def centre(self) -> tuple[float, float]:
        west, south, east, north = self.degrees()
        return ((west + east) / 2 + 180) % 360 - 180, (south + north) / 2

    def check_size(self) -> None:
        west, south, east, north = self.degrees()
        side = 111.2 * max(
            north - south, (east - west) * math.cos(math.radians((south + north) / 2))
        )
        if side > MAX_SIDE_KM:
            raise InputError(
                f"The area spans {side:.0f} km, and the limit is {MAX_SIDE_KM} km. Split it."
            )

    def grid(self, epsg: int) -> GeoBox:
        """Sentinel-2's own 10 m pixels in that UTM zone."""
        lattice = Affine.scale(PIXEL_METRES, -PIXEL_METRES)
        rows, columns = self._span(lattice, pyproj.CRS.from_epsg(epsg))
        shape = rows.stop - rows.start, columns.stop - columns.start
        return GeoBox(shape, lattice @ Affine.translation(columns.start, rows.start), epsg)

    def window_in(self, grid: GeoBox) -> tuple[Window, bool]:
        """The part of `grid` under the area, and whether that is all of the area."""
        wanted = self._span(grid.affine, grid.crs.proj)  # type: ignore[union-attr]
        rows, columns = (
            slice(max(0, part.start), min(size, part.stop))
            for part, size in zip(wanted, grid.shape.yx, strict=True)
        )
        return (rows, columns), (rows, columns) == wanted

    def covers(self, grid: GeoBox) -> NDArray[np.bool_]:
        """Which pixels of `grid` the area touches."""
        if self.is_box:
            return np.ones(grid.shape.yx, bool)
        from rasterio.features import geometry_mask

        outline = self.outline(grid.crs.proj)  # type: ignore[union-attr]
        return geometry_mask([outline], grid.shape.yx, grid.affine, all_touched=True, invert=True)

    def _span(self, lattice: Affine, crs: pyproj.CRS) -> Window:
        x, y = shapely.get_coordinates(self.outline(crs)).T
        if not np.isfinite([x, y]).all():
            return slice(0, 0), slice(0, 0)
        columns, rows = ~lattice @ (x, y)
        slack = 1e-4  # of a pixel, so that rounding does not add a row
        down, across = (
            slice(
                first := math.floor(at.min() + slack), max(first + 1, math.ceil(at.max() - slack))
            )
            for at in (rows, columns)
        )
        return down, across


def read_area(aoi: tuple[float, ...] | dict[str, Any] | Path, crs_name: str) -> Area:
    if isinstance(aoi, tuple):
        area = _box(aoi, _crs(crs_name))
    else:
        geometries, crs = _read_file(aoi) if isinstance(aoi, Path) else _read_geojson(aoi, crs_name)
        valid = shapely.make_valid(
            shapely.force_2d(geometries), method="structure", keep_collapsed=False
        )
        parts = shapely.get_parts(shapely.get_parts(valid))
        polygons = [part for part in parts if part.area > 0]
        if not polygons:
            raise InputError("The area has no polygon. Draw one, or buffer points and lines.")
        area = Area(shapely.union_all(polygons), crs, is_box=False)
    area.degrees()
    return area


def _crs(name: str) -> pyproj.CRS:
    try:
        return pyproj.CRS.from_user_input(name)
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"The area's CRS '{name[:60]}' is unknown. Give an EPSG code.") from error


def _box(bounds: tuple[float, ...], crs: pyproj.CRS) -> Area:
    west, south, east, north = bounds
    if crs.is_geographic and west > 170 and east < -170:
        east += 360
    if not (west < east and south < north and np.isfinite(bounds).all()):
        raise InputError(
            f"The box {list(bounds)} is empty. Give west, south, east, north, in order."
        )
    return Area(shapely.box(west, south, east, north), crs, is_box=True)


def _read_geojson(data: dict[str, Any], crs_name: str) -> tuple[list[Any], pyproj.CRS]:
    try:
        features = [item.get("geometry", item) for item in data.get("features", [data])]
        named = (data.get("crs") or {}).get("properties", {}).get("name", crs_name)
        return [shape(feature) for feature in features if feature], _crs(named)
    except (AttributeError, KeyError, TypeError, ValueError, shapely.errors.ShapelyError) as error:
        raise InputError(f"The area is not valid GeoJSON ({error}). Export it again.") from error


def _read_file(path: Path) -> tuple[Any, pyproj.CRS]:
    import pyogrio

    if not path.exists():
        raise InputError(f"There is no file {path}. Give a vector file, GeoJSON or W,S,E,N.")
    try:
        layers = [name for name, kind in pyogrio.list_layers(path) if kind]
        if len(layers) != 1:
            raise InputError(
                f"{path} has {len(layers)} layers with shapes. Export the one you mean."
            )
        about, _, shapes, _ = pyogrio.raw.read(path, layer=layers[0], columns=[])
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise InputError(
            f"Cannot read {path} as a vector file. Export it as a GeoPackage."
        ) from error
    if not about["crs"]:
        raise InputError(f"{path} has no CRS. Assign one in QGIS and export it again.")
    return shapely.from_wkb(shapes), _crs(about["crs"])
