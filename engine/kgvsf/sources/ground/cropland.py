"""The USDA Cropland Data Layer: from CroplandCROS, or from Planetary Computer up to 2021."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from importlib.resources import files

import numpy as np
from affine import Affine
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader, MemoryFile

from kgvsf.days import day_number
from kgvsf.errors import ServiceError
from kgvsf.progress import Progress
from kgvsf.sources import web
from kgvsf.sources.cache import Cache
from kgvsf.sources.imagery.catalogue import Catalogue
from kgvsf.sources.imagery.remote_raster import RemoteRaster
from kgvsf.sources.imagery.search import planetary_computer_url
from kgvsf.sources.session import Session
from kgvsf.sources.vectors.area import Area

CROPLAND_CROS = "https://pdi.scinet.usda.gov/image/rest/services/CDL_WM/ImageServer"
CREDIT = "Labels from the USDA NASS Cropland Data Layer"
FIRST_YEAR = 2017  # Level-2A imagery is scarce before it
LAST_PLANETARY_YEAR = 2021
MAINLAND_LONGITUDES = (-125, -66.9)
MAINLAND_LATITUDES = (24.4, 49.4)
ALBERS = 5070  # the layer's EPSG code
PIXEL = 30  # metres
LATTICE_OFFSET = 15  # metres from a multiple of the pixel size to a pixel's edge
MAX_SIDE = 2000  # pixels
BLUR = 300  # pixels; the service sees a box on this lattice, never the area itself


def may_cover(area: Area) -> bool:
    """Whether the area's centre lies in the box around the contiguous United States."""
    lon, lat = area.centre()
    west, east = MAINLAND_LONGITUDES
    south, north = MAINLAND_LATITUDES
    return west <= lon <= east and south <= lat <= north


def class_names() -> dict[int, str]:
    """The crop or cover that each of the layer's codes stands for."""
    names = json.loads(
        files("kgvsf.sources.ground").joinpath("cropland_classes.json").read_text("utf-8")
    )
    return {int(code): name for code, name in names.items()}


@contextmanager
def cropland_layer(
    area: Area, year: int, latest: int, session: Session
) -> Iterator[tuple[DatasetReader, int]]:
    """The layer of the year nearest to `year`, up to `latest`, as an open raster; and its year."""
    west, south, east, north = area.outline(f"EPSG:{ALBERS}").bounds
    width = min(MAX_SIDE, math.ceil((east - west) / PIXEL) + 2)
    height = min(MAX_SIDE, math.ceil((north - south) / PIXEL) + 2)
    # The layer's own pixels, around the centre of an area that is too large.
    left = _edge_below((west + east - width * PIXEL) / 2)
    top = _edge_below((south + north + height * PIXEL) / 2) + PIXEL
    corner = Affine(PIXEL, 0, left, 0, -PIXEL, top)
    wanted = max(FIRST_YEAR, min(year, latest))
    values = None
    if wanted > LAST_PLANETARY_YEAR:
        try:
            values, wanted = _from_cros(corner, (height, width), wanted, session.progress)
        except ServiceError as error:
            session.progress.warn(
                f"Using the Cropland Data Layer of {LAST_PLANETARY_YEAR}. {error}"
            )
            wanted = LAST_PLANETARY_YEAR
    if values is None:
        values = _from_planetary(area, corner, (height, width), wanted, session)
    profile = {
        "driver": "GTiff",
        "count": 1,
        "dtype": "uint8",
        "crs": f"EPSG:{ALBERS}",
        "nodata": 0,
    }
    with MemoryFile() as file:
        with file.open(width=width, height=height, transform=corner, **profile) as raster:
            raster.write(values, 1)
        with file.open() as raster:
            yield raster, wanted


def _edge_below(metres: float) -> float:
    return (metres - LATTICE_OFFSET) // PIXEL * PIXEL + LATTICE_OFFSET


def _from_cros(
    corner: Affine, shape: tuple[int, int], year: int, progress: Progress
) -> tuple[np.ndarray, int]:
    url = os.environ.get("KGVSF_CROPLAND_CROS_URL", CROPLAND_CROS)
    query = {
        "where": "Category=1",  # the layers themselves, not their overviews
        "outFields": "OBJECTID,Year",
        "returnGeometry": "false",
        "f": "json",
    }
    try:
        listed = [
            item["attributes"]
            for item in web.request_json(f"{url}/query", progress, params=query)["features"]
        ]
        found = max(int(item["Year"]) for item in listed if int(item["Year"]) <= year)
        layers = [item["OBJECTID"] for item in listed if int(item["Year"]) == found]
        row = int(-corner.f // PIXEL) % BLUR
        column = int(corner.c // PIXEL) % BLUR
        window = slice(row, row + shape[0]), slice(column, column + shape[1])
        height, width = (math.ceil(part.stop / BLUR) * BLUR for part in window)
        left, top = corner @ (-column, -row)
        right = left + width * PIXEL
        bottom = top - height * PIXEL
        export = {
            "bbox": f"{left},{bottom},{right},{top}",
            "bboxSR": ALBERS,
            "imageSR": ALBERS,
            "size": f"{width},{height}",
            "format": "tiff",
            "pixelType": "U8",
            "f": "image",
            "interpolation": "RSP_NearestNeighbor",
            "mosaicRule": json.dumps(
                {"mosaicMethod": "esriMosaicLockRaster", "lockRasterIds": layers}
            ),
            "renderingRule": json.dumps({"rasterFunction": "None"}),  # classes, not colours
        }
        content = web.request(f"{url}/exportImage", progress, params=export).content
        with MemoryFile(content) as file, file.open(driver="GTiff") as raster:
            if raster.count != 1:
                raise ServiceError(f"{web.host_of(url)} answered with a picture of the layer.")
            return raster.read(1, out_shape=(height, width))[window], found
    except (KeyError, TypeError, ValueError, RasterioError):
        raise ServiceError(f"{web.host_of(url)} did not answer with the layer.") from None


def _from_planetary(
    area: Area, corner: Affine, shape: tuple[int, int], year: int, session: Session
) -> np.ndarray:
    catalogue = Catalogue(planetary_computer_url(), ["usda-cdl"], session)
    values = np.zeros(shape, np.uint8)
    period = day_number(date(year, 1, 1)), day_number(date(year, 12, 31))
    for item in catalogue.items(area, period):
        href = item["assets"].get("cropland", {}).get("href", "")
        if item["properties"].get("usda_cdl:type") == "cropland" and web.is_web_address(href):
            raster = RemoteRaster(href, catalogue.sign, Cache("imagery"), session.progress)
            x = corner.c + PIXEL * (np.arange(shape[1])[None] + 0.5)
            y = corner.f - PIXEL * (np.arange(shape[0])[:, None] + 0.5)
            values = np.where(values == 0, raster.sample(x, y), values)
    return values
