"""What a job will cost, worked out from its size alone: no catalogue is asked."""

import math
from collections.abc import Sequence
from typing import Any

import shapely

from kgvsf.days import YEAR
from kgvsf.models.holdings import check_model
from kgvsf.request import PeriodRequest, Request
from kgvsf.sources.imagery.source import carries_weather
from kgvsf.sources.vectors.area import Area
from kgvsf.tasks.context import (
    imagery_settings,
)
from kgvsf.tasks.images.request import CloudFill
from kgvsf.tasks.soil.request import SoilMoisture

BIG_SECONDS = 120
BYTES_A_PIXEL, MASK_BYTES_A_PIXEL = 4.6, 0.03  # of six compressed bands on one date, and of SCL
BLOCK = 1024  # a read takes in about half a block beyond the area, each way
BYTES_A_SECOND, SECONDS_A_GROUP = 25e6, 2.0
# Dates whose bands are read; seconds and output bytes for a million pixels; years of weather.
_COSTS = {
    "cloud-fill": (16, 16, 14e6, 2),
    "future-image": (45, 35, 14e6, 7),
    "crop-map": (1, 45, 3e6, 2),
    "embeddings": (1, 60, 500e6, 2),
    "field-regression": (1, 15, 1e6, 2),
    "anomalies": (1, 60, 100e6, 2),
    "soil-moisture": (40, 6, 6e6, 31),
    "next-clear-date": (0, 1, 1e5, 4),
    "passes": (0, 0, 0, 0),
    "adapt": (90, 0, 0, 3),
    "fetch": (1, 10, 0, 2),
}


def estimate(request: Request, areas: Sequence[Area]) -> dict[str, Any]:
    """Rough by a factor of two or so, with an empty cache, two cores and 200 Mbit/s.

    A job whose model is of no use to it is refused here, before any imagery is fetched.
    """
    check_model(request)
    fixed_dates, seconds_each, bytes_each, weather_years = _COSTS[request.task]
    images = len(request.dates) if isinstance(request, CloudFill) else 1
    span = (request.end - request.start).days if isinstance(request, PeriodRequest) else 0
    span = (images - 1) * request.step if isinstance(request, CloudFill) else span
    dates = fixed_dates and fixed_dates + span / 7
    pixels = touched = 0.0
    for area in areas:
        outline = area.outline(f"EPSG:{area.zone()}")
        west, south, east, north = outline.bounds
        pixels += (
            (east - west) * (north - south) / 100
            if area.is_box
            else min(outline.envelope.area, shapely.buffer(outline, 2500, quad_segs=1).area) / 100
        )
        touched += ((east - west) / 10 + BLOCK) * ((north - south) / 10 + BLOCK / 2)
    download = (
        request.is_remote
        * touched
        * (dates * BYTES_A_PIXEL + (2 * dates or 400) * MASK_BYTES_A_PIXEL)
    )
    disk = pixels * (dates * 7 if request.task == "fetch" else images * bytes_each / 1e6)
    seconds = download / BYTES_A_SECOND + images * (
        pixels / 1e6 * seconds_each + len(areas) * SECONDS_A_GROUP
    )
    cells = {tuple(round(degrees, 1) for degrees in area.centre()) for area in areas}
    calls_a_year = YEAR / 14 * (0.5 if isinstance(request, SoilMoisture) else 0.9)
    asks_for_weather = request.weather == "auto" and not carries_weather(imagery_settings(request))
    return {
        "download_mb": math.ceil(download / 1e6),
        "disk_mb": math.ceil(disk / 1e6),
        "minutes": round(seconds / 60 + getattr(request, "minutes", 0), 1),
        "weather_calls": round(
            asks_for_weather * len(cells) * (weather_years + span // 365) * calls_a_year
        ),
    }


def in_words(cost: dict[str, Any]) -> str:
    return (
        f"About {cost['download_mb']} MB to download, {cost['disk_mb']} MB of output, "
        f"{cost['minutes']} minutes, and {cost['weather_calls']} of Open-Meteo's 10,000 daily "
        "calls. What is cached costs less."
    )
