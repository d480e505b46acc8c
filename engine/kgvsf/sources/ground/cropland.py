"""The USDA Cropland Data Layer: from CroplandCROS, or from Planetary Computer up to 2021."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from importlib.resources import files
from typing import Any

import numpy as np
from affine import Affine
from rasterio.errors import RasterioError
from rasterio.io import MemoryFile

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
FIRST_YEAR, LAST_PLANETARY_YEAR = 2017, 2021  # Level-2A imagery is scarce before the first
ALBERS, PIXEL, MAX_SIDE = 5070, 30, 2000
BLUR = 300  # pixels; the service sees a box on this lattice, never the area itself


def may_cover(area: Area) -> bool:
    lon, lat = area.centre()
    return -125 <= lon <= -66.9 and 24.4 <= lat <= 49.4


def class_names() -> dict[int, str]:
    names = json.loads(
        files("kgvsf.sources.ground").joinpath("cropland_classes.json").read_text("utf-8")
    )
    return {int(code): name for code, name in names.items()}


@contextmanager
def cropland_layer(
    area: Area, year: int, latest: int, session: Session
) -> Iterator[tuple[Any, int]]:
    """The layer of the year nearest to `year`, up to `latest`, as an open raster; and its year."""
    west, south, east, north = area.outline(f"EPSG:{ALBERS}").bounds
    width, height = (
        min(MAX_SIDE, math.ceil(side / PIXEL) + 2) for side in (east - west, north - south)
    )
    # The layer's own pixels, around the centre of an area that is too large.
    left = ((west + east - width * PIXEL) / 2 - 15) // PIXEL * PIXEL + 15
    top = ((south + north + height * PIXEL) / 2 - 15) // PIXEL * PIXEL + 15 + PIXEL
    corner, wanted = Affine(PIXEL, 0, left, 0, -PIXEL, top), max(FIRST_YEAR, min(year, latest))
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
        row, column = int(-corner.f // PIXEL) % BLUR, int(corner.c // PIXEL) % BLUR
        window = slice(row, row + shape[0]), slice(column, column + shape[1])
        height, width = (math.ceil(part.stop / BLUR) * BLUR for part in window)
        left, top = corner @ (-column, -row)
        right, bottom = left + width * PIXEL, top - height * PIXEL
        export = {
            "bbox": f"{left},{bottom},{right},{top}", "bboxSR": ALBERS, "imageSR": ALBERS,
            "size": f"{width},{height}", "format": "tiff", "pixelType": "U8", "f": "image",
            "interpolation": "RSP_NearestNeighbor",
            "mosaicRule": json.dumps({"mosaicMethod": "esriMosaicLockRaster", "lockRasterIds": layers}),
            "renderingRule": json.dumps({"rasterFunction": "None"}),  # classes, not colours
        }  # fmt: skip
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
