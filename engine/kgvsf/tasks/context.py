"""Open the sources that a request names."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import fields, replace
from typing import Any
from weakref import WeakKeyDictionary

from kgvsf.data.weather import Weather
from kgvsf.days import Period, day_number
from kgvsf.home import weather_key
from kgvsf.progress import Progress
from kgvsf.request import Request
from kgvsf.sources.imagery.losses import Losses
from kgvsf.sources.imagery.settings import ImagerySettings
from kgvsf.sources.imagery.source import Imagery
from kgvsf.sources.session import Session
from kgvsf.sources.weather import as_of

_shared = WeakKeyDictionary[object, dict[object, Any]]()


def session_of(progress: Progress) -> Session:
    return Session(progress, weather_key(), _shared.setdefault(progress.cancelled, {}))


def losses_of(progress: Progress) -> Losses:
    return _shared.setdefault(progress, {}).setdefault(Losses, Losses())


def imagery_settings(request: Request) -> ImagerySettings:
    return ImagerySettings(**{f.name: getattr(request, f.name) for f in fields(ImagerySettings)})


def open_imagery(request: Request, progress: Progress, default_area: Any = None) -> Imagery:
    settings = imagery_settings(request)
    if default_area and not request.aoi:
        settings = replace(settings, aoi=default_area, aoi_crs="EPSG:4326")
    return Imagery(settings, session_of(progress), losses_of(progress))


def load_weather(
    request: Request,
    own: Weather | None,
    place: tuple[float, float],
    period: Period,
    progress: Progress,
    *,
    for_soil: bool = False,
) -> as_of.WeatherAsOf:
    day, session = day_number(request.as_of), session_of(progress)
    return as_of.load_weather(request.weather, day, own, place, period, session, for_soil=for_soil)


def prefetch_weather(request: Request, *rest: Any) -> Future[as_of.WeatherAsOf]:
    pool = ThreadPoolExecutor(1)
    ordered = pool.submit(load_weather, request, *rest)
    pool.shutdown(wait=False)
    if request.weather not in ("auto", "power"):
        ordered.result()
    return ordered
