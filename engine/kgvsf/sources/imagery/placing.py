"""Which of the scenes that a search returned really lie over the area."""

from collections.abc import Callable
from dataclasses import replace

import pyproj
import shapely
from rasterio.transform import array_bounds

from kgvsf.errors import AccessError, ServiceError
from kgvsf.sources.imagery.raster import Layout
from kgvsf.sources.imagery.scenes import Scene
from kgvsf.sources.vectors.area import Area

NEARBY_METRES = 20_000  # the searched box is at most 8 km wider than the area's


def placed(scene: Scene, area: Area, read_layout: Callable[[Scene], Layout]) -> Scene | None:
    """The scene with its true CRS and bounds, or None if it misses the area.

    Near the antimeridian, searches return tiles from the far side of the world; and some items
    declare the wrong zone or hemisphere. Only their files tell the two apart.
    """
    if scene.assets and _is_in_doubt(scene, area):
        try:
            layout = read_layout(scene)
        except ServiceError as error:
            if not (error.is_loss or isinstance(error, AccessError)):
                raise
            return replace(scene, epsg=None, bounds=None)  # it is dealt with when it is read
        bounds = array_bounds(*layout.shape, layout.transform)
        if not shapely.box(*bounds).intersects(area.outline(layout.crs)):
            return None
        return replace(scene, epsg=pyproj.CRS(layout.crs).to_epsg(), bounds=bounds)
    if scene.assets and scene.epsg and scene.bounds:
        outline = area.outline(f"EPSG:{scene.epsg}")
        return scene if shapely.box(*scene.bounds).intersects(outline) else None
    return scene


def _is_in_doubt(scene: Scene, area: Area) -> bool:
    if not scene.epsg:
        return False
    if not scene.bounds:
        return scene.epsg != area.zone()
    try:
        around = area.outline(f"EPSG:{scene.epsg}").bounds
    except pyproj.exceptions.ProjError:
        return True
    west, south, east, north = scene.bounds
    gaps = around[0] - east, around[1] - north, west - around[2], south - around[3]
    return not all(gap < NEARBY_METRES for gap in gaps)
