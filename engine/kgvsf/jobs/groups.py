"""Split a layer of parcels into groups of neighbours, each of which is one job."""

from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry import mapping

from kgvsf.errors import InputError
from kgvsf.progress import Progress
from kgvsf.request.base import Request
from kgvsf.sources.vectors.area import KM_A_DEGREE, WGS84, Area, read_area
from kgvsf.sources.vectors.features import Features, read_features

MAX_GROUPS = 5000


@dataclass(frozen=True)
class Group:
    """Parcels that share one job, and the area of that job."""

    members: list[int]  # indices into the parcels
    area: Area


def parcels_of(request: Request, progress: Progress) -> Features | None:
    """`parcels`, or an `aoi` of several features, for the tasks that have a result by parcel."""
    if request.parcel_cell_km is None:
        if request.parcels:
            raise InputError(f"{request.task} has no results by parcel. Give the layer as aoi.")
        return None
    if request.parcels:
        return read_features(request.parcels, progress=progress)
    if request.aoi is None or isinstance(request.aoi, tuple):
        return None
    layer = read_features(request.aoi, request.aoi_crs, progress)
    return layer if len(layer) > 1 else None


def group_parcels(request: Request, parcels: Features) -> list[Group]:
    """Parcels with no area, or none on Earth, are in no group."""
    degrees = shapely.bounds(parcels.to(WGS84))
    is_on_earth = (abs(degrees) <= [360, 90, 360, 90]).all(1)
    placed = np.flatnonzero((shapely.area(parcels.geometries) > 0) & is_on_earth)
    if not len(placed):
        raise InputError(
            "No parcel has an area that fits the layer's CRS. Give polygons, and check the CRS."
        )
    if request.parcels and request.aoi:
        return [Group(placed.tolist(), read_area(request.aoi, request.aoi_crs))]
    corners = degrees[placed, :2]
    cell_km = request.parcel_cell_km or 0
    is_one = not request.can_split or spread_km(corners) < 2 * cell_km
    cells = np.zeros(len(placed), int) if is_one else _cells(corners, cell_km)
    if cells.max() >= MAX_GROUPS:
        raise InputError(
            f"The parcels lie in {cells.max() + 1} separate places, and the limit is "
            f"{MAX_GROUPS}. Split the layer."
        )
    members = [placed[cells == number] for number in range(cells.max() + 1)]
    return [
        Group(own.tolist(), Area(shapely.union_all(parcels.geometries[own]), parcels.crs, False))
        for own in members
    ]


def spread_km(places: np.ndarray) -> float:
    """The longer side of the box around (place, 2) longitudes and latitudes."""
    lon, lat = places.T
    return float(KM_A_DEGREE * max(np.ptp(lat), np.ptp(lon) * np.cos(np.radians(lat[0]))))


def request_for_group(request: Request, parcels: Features, group: Group) -> Request:
    """The group's own job. Its `parcels` are the members' shapes, with no attributes."""
    crs = parcels.crs.to_wkt()
    shapes = [
        {"type": "Feature", "geometry": mapping(shape)}
        for shape in parcels.geometries[group.members]
    ]
    layer = {"type": "FeatureCollection", "features": shapes, "crs": {"properties": {"name": crs}}}
    if request.parcels and request.aoi:
        return request.model_copy(update={"parcels": layer})
    area = mapping(group.area.geometry)
    return request.model_copy(update={"parcels": layer, "aoi": area, "aoi_crs": crs})


def _cells(corners: np.ndarray, cell_km: float) -> np.ndarray:
    """Numbers from 0 for the square cells that (parcel, 2) longitudes and latitudes lie in."""
    lon, lat = corners.T
    side = cell_km / KM_A_DEGREE
    row = np.floor(lat / side)
    column = np.floor(lon * np.cos(np.radians(row * side)) / side)
    return np.unique(np.stack([row, column], 1), axis=0, return_inverse=True)[1]
