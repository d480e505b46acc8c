"""What a job will cost, worked out from its size alone: no catalogue is asked."""

import math
from collections.abc import Sequence
from typing import Any

import shapely

from kgvsf.days import YEAR
from kgvsf.request.base import Request
from kgvsf.request.period import PeriodRequest
from kgvsf.sources.imagery.source import Imagery, carries_weather
from kgvsf.sources.session import Session
from kgvsf.sources.vectors.area import PIXEL_METRES, Area, read_area
from kgvsf.sources.weather.pace import call_weight
from kgvsf.tasks.context import imagery_settings
from kgvsf.tasks.registry import TASKS

BYTES_A_PIXEL = 4.6  # of six compressed bands on one date
MASK_BYTES_A_PIXEL = 0.03
MASKS_A_DATE = 2  # half the passes are overcast, and only their masks are read
MASKS_ALONE = 400  # for a task that reads no bands: three years of them
DAYS_A_USABLE_DATE = 7
BLOCK_PIXELS = 1024  # a read takes in about half a block beyond the area, each way
CHIP_REACH_METRES = 2500  # chips cover about this much around scattered polygons
BYTES_A_SECOND = 25e6
SECONDS_A_GROUP = 2.0


def areas_of(request: Request, session: Session) -> list[Area]:
    """What the estimate of a job with no parcels is of. Only a dry run opens local imagery."""
    settings = imagery_settings(request)
    if settings.aoi:
        area = read_area(settings.aoi, settings.aoi_crs)
        area.check_size()
        return [area]
    if not request.dry_run:
        return []
    with Imagery(settings, session) as imagery:
        grid = imagery.cube([]).grid
    return [Area(grid.extent.geom, grid.crs.proj, is_box=True)]  # type: ignore[union-attr]


def estimate(request: Request, areas: Sequence[Area]) -> dict[str, Any]:
    """Rough by a factor of two or so, with an empty cache, two cores and 200 Mbit/s."""
    cost = TASKS[request.task].cost
    images = max(1, len(request.dates))
    span = _span_days(request)
    dates = cost.dates + span / DAYS_A_USABLE_DATE if cost.dates else 0
    megapixels = sum(map(_pixels_computed, areas)) / 1e6

    download = 0.0
    if request.is_remote:
        masks = MASKS_A_DATE * dates or MASKS_ALONE
        bytes_a_pixel = dates * BYTES_A_PIXEL + masks * MASK_BYTES_A_PIXEL
        download = sum(map(_pixels_read, areas)) * bytes_a_pixel
    seconds_an_image = megapixels * cost.seconds + len(areas) * SECONDS_A_GROUP
    seconds = download / BYTES_A_SECOND + images * seconds_an_image

    calls = 0.0
    if request.weather == "auto" and not carries_weather(imagery_settings(request)):
        cells = {tuple(round(degrees, 1) for degrees in area.centre()) for area in areas}
        years = cost.weather_years + span // YEAR
        calls = len(cells) * years * call_weight(cost.weather_variables, round(YEAR))
    megabytes_each = images * cost.megabytes + dates * cost.megabytes_a_date
    return {
        "download_mb": math.ceil(download / 1e6),
        "disk_mb": math.ceil(megapixels * megabytes_each),
        "minutes": round(seconds / 60 + request.training_minutes, 1),
        "weather_calls": round(calls),
    }


def in_words(cost: dict[str, Any]) -> str:
    """An `estimate` as a sentence."""
    return (
        f"About {cost['download_mb']} MB to download, {cost['disk_mb']} MB of output, "
        f"{cost['minutes']} minutes, and {cost['weather_calls']} of Open-Meteo's 10,000 daily "
        "calls. What is cached costs less."
    )


def _span_days(request: Request) -> int:
    if isinstance(request, PeriodRequest):
        return (request.end - request.start).days
    return (request.dates[-1] - request.dates[0]).days if request.dates else 0


def _pixels_computed(area: Area) -> float:
    outline = area.outline(f"EPSG:{area.zone()}")
    square_metres = outline.envelope.area
    if not area.is_box:
        surroundings = shapely.buffer(outline, CHIP_REACH_METRES, quad_segs=1)
        square_metres = min(square_metres, surroundings.area)
    return square_metres / PIXEL_METRES**2


def _pixels_read(area: Area) -> float:
    west, south, east, north = area.outline(f"EPSG:{area.zone()}").bounds
    columns = (east - west) / PIXEL_METRES + BLOCK_PIXELS
    # A block is read only as far down as needed.
    rows = (north - south) / PIXEL_METRES + BLOCK_PIXELS / 2
    return columns * rows
