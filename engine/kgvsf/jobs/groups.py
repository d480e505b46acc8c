"""Split a layer of parcels into groups of neighbours, each of which is one job."""

from dataclasses import dataclass

import numpy as np
import shapely

from kgvsf.errors import InputError
from kgvsf.request import Request
from kgvsf.sources.vectors.area import WGS84, Area, read_area
from kgvsf.sources.vectors.features import Features, read_features
from kgvsf.tasks.crops.request import CropMap

# Side in kilometres of the cells that parcels are grouped by. Cloud is judged over a whole group.
CELL_KM = {
    "cloud-fill": 5,
    "future-image": 5,
    "crop-map": 5,
    "soil-moisture": 5,
    "next-clear-date": 1,
}
MAX_GROUPS = 5000


@dataclass(frozen=True)
class Group:
    members: list[int]  # indices into the parcels
    area: Area


def parcels_of(request: Request) -> Features | None:
    """`parcels`, or an `aoi` of several features, for the tasks that have a result by parcel."""
    if request.task not in CELL_KM:
        if request.parcels:
            raise InputError(f"{request.task} has no results by parcel. Give the layer as aoi.")
        return None
    if request.parcels:
        return read_features(request.parcels)
    layer = (
        None
        if request.aoi is None or isinstance(request.aoi, tuple)
        else read_features(request.aoi, request.aoi_crs)
    )
    return layer if layer and len(layer) > 1 else None


def group_parcels(request: Request, parcels: Features) -> list[Group]:
    """Parcels with no area, or none on Earth, are in no group."""
    degrees = shapely.bounds(parcels.to(WGS84))
    placed = np.flatnonzero(
        (shapely.area(parcels.geometries) > 0) & (abs(degrees) <= [360, 90, 360, 90]).all(1)
    )
    if not len(placed):
        raise InputError(
            "No parcel has an area that fits the layer's CRS. Give polygons, and check the CRS."
        )
    if request.parcels and request.aoi:
        return [Group(placed.tolist(), read_area(request.aoi, request.aoi_crs))]
    lon, lat = degrees[placed, :2].T
    size = CELL_KM[request.task] / 111.2
    row = np.floor(lat / size)
    cells = np.stack([row, np.floor(lon * np.cos(np.radians(row * size)) / size)], 1)
    # One classifier must serve all parcels, so a map that is still to learn is one job.
    is_one = (isinstance(request, CropMap) and not request.classifier) or max(
        np.ptp(lat), np.ptp(lon) * np.cos(np.radians(lat[0]))
    ) < 2 * size
    cell = np.unique(cells * (not is_one), axis=0, return_inverse=True)[1]
    if cell.max() >= MAX_GROUPS:
        raise InputError(
            f"The parcels lie in {cell.max() + 1} separate places, and the limit is "
            f"{MAX_GROUPS}. Split the layer."
        )
    members = [placed[cell == number] for number in range(cell.max() + 1)]
    return [
        Group(own.tolist(), Area(shapely.union_all(parcels.geometries[own]), parcels.crs, False))
        for own in members
    ]
