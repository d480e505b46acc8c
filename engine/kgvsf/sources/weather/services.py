"""Daily weather from Open-Meteo, or from NASA POWER where that fails."""

import json
import os
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kgvsf.data.weather import Weather
from kgvsf.days import Period, date_of, day_number, iso, today
from kgvsf.errors import ServiceError
from kgvsf.progress import Progress
from kgvsf.sources import web
from kgvsf.sources.cache import Cache
from kgvsf.sources.session import Session
from kgvsf.sources.weather.pace import Pace, call_weight
from kgvsf.sources.weather.replies import (
    OPEN_METEO_SOIL,
    OPEN_METEO_WEATHER,
    POWER_WEATHER,
    POWER_WIND_DIRECTION,
    listed_by_open_meteo,
    listed_by_power,
    parse_open_meteo,
    parse_power,
)

ARCHIVE = "https://archive-api.open-meteo.com/v1/archive"
FORECAST = "https://api.open-meteo.com/v1/forecast"
POWER = "https://power.larc.nasa.gov/api/temporal/daily/point"
FORECAST_DAYS = 16  # today included
SETTLED_DAYS = 10  # the reanalysis trails the present by five days
YEARS_A_CALL = 6
CACHE_BYTES = 500_000_000
POWER_CELL_DEGREES = {"latitude": 0.5, "longitude": 0.625}

_SOIL_NEEDS = ("tmin_c", "tmax_c", "precip_mm", "solar_mj_m2")
_pace = Pace()


class Answer(NamedTuple):
    """The weather, and the variables that the service listed: one that is all null is only there."""

    weather: Weather
    listed: list[str]


class WeatherService:
    """The weather of one place. `for_soil` asks only for what soil moisture needs."""

    def __init__(
        self,
        lon: float,
        lat: float,
        session: Session,
        *,
        for_soil: bool = False,
        power_first: bool = False,
    ) -> None:
        self._for_soil = for_soil
        self._power_first = power_first
        # The reanalysis has cells of 0.1 degree, so no service need learn the exact place.
        self._place = {"latitude": round(lat, 1), "longitude": round(lon, 1)}
        self._session = session
        self._progress = session.progress
        self._cache = Cache("weather", CACHE_BYTES)

    def weather(self, first: int, last: int) -> Weather:
        """Observed up to today, then forecast as far as the forecast goes."""
        if self._power_first:
            weather = self._by_year(self._power, first, last)
        else:
            weather = self._open_meteo_or_power(first, last)
        self._cache.trim()
        self._check_temperatures(weather, first, last)
        return weather.between(first, last)

    def _open_meteo_or_power(self, first: int, last: int) -> Weather:
        try:
            return self._open_meteo(first, last)
        except ServiceError as problem:
            try:
                weather = self._by_year(self._power, first, last)
            except ServiceError as second:
                raise ServiceError(f"{problem} {second}") from None
            self._progress.warn(f"Using NASA POWER, which has no forecast. {problem}")
            return weather

    def _check_temperatures(self, weather: Weather, first: int, last: int) -> None:
        """The latest days are not in yet; any other gap is the service's fault."""
        settled = min(last, day_number(today()) - SETTLED_DAYS)
        if not {"tmin_c", "tmax_c"} <= weather.columns.keys():
            settled = last
        days = np.arange(first, settled + 1)
        missing = days[np.isnan(weather.on(["tmin_c", "tmax_c"], days)).any(1)]
        if len(missing):
            self._progress.warn(
                f"The weather service has no temperature for {len(missing)} days from "
                f"{iso(missing[0])} to {iso(missing[-1])}, which makes the result less sure. "
                "Run again later, or give a weather file."
            )

    def _open_meteo(self, first: int, last: int) -> Weather:
        now = day_number(today())
        weather = self._by_year(self._archive, first, last)
        if last > now - SETTLED_DAYS:
            url = os.environ.get("KGVSF_OPEN_METEO_FORECAST_URL", FORECAST)
            try:
                recent = self._ask(url, now - SETTLED_DAYS, now + FORECAST_DAYS - 1)
                weather = weather.filled_from(recent.weather)
            except ServiceError as error:
                self._progress.warn(f"There is no weather forecast. {error}")
        if not weather:
            raise ServiceError("Open-Meteo has no values for this place and time.")
        return weather

    def _by_year(self, source: Callable[[int, int], Answer], first: int, last: int) -> Weather:
        """Whole calendar years, so that jobs share them. Only settled, complete ones are kept."""
        weather = Weather()
        now = day_number(today())
        wanted: list[list[Period]] = []  # the years of each request
        key = f"complete {source.__name__} {self._for_soil} {self._cell(source)}"
        for start, end in _years(first, min(last, now)):
            follows = wanted and wanted[-1][-1][1] == start - 1 and end < now - SETTLED_DAYS
            if stored := self._cache.get(f"{key} {start}"):
                weather = weather.filled_from(Weather.from_rows(**json.loads(stored)))
            elif follows and len(wanted[-1]) < YEARS_A_CALL:
                wanted[-1].append((start, end))
            else:
                wanted.append([(start, end)])
        for years in wanted:
            answer, names = source(years[0][0], min(years[-1][1], now))
            for start, end in years:
                if end < now - SETTLED_DAYS and _is_complete(answer, names, start, end):
                    self._cache.put(f"{key} {start}", _serialised(answer.between(start, end)))
            weather = weather.filled_from(answer)
        return weather

    def _once(self, url: str, params: dict[str, Any], ask: Callable[..., Any]) -> Any:
        """Within a job, a recent period is asked for once, and a dead service is not tried again."""
        answers = self._session.answers
        key = (url, *params.items())
        if url in answers:
            raise answers[url]
        try:
            answer = answers[key] if key in answers else ask(url, self._progress, params=params)
        except ServiceError as error:
            if error.is_outage:
                answers[url] = error
            raise
        last_date = date.fromisoformat(params.get("end_date") or params["end"])
        if last_date >= today() - timedelta(SETTLED_DAYS):
            answers[key] = answer
        return answer

    def _cell(self, source: object) -> dict[str, float]:
        if source != self._power:
            return self._place
        return {
            name: round(self._place[name] / step) * step
            for name, step in POWER_CELL_DEGREES.items()
        }

    def _archive(self, first: int, last: int) -> Answer:
        url = os.environ.get("KGVSF_OPEN_METEO_ARCHIVE_URL", ARCHIVE)
        return self._ask(url, first, last, models="era5_seamless")

    def _ask(self, url: str, first: int, last: int, **extra: str) -> Answer:
        if key := self._session.weather_key:
            url = url.replace("://", "://customer-") if url in (ARCHIVE, FORECAST) else url
            extra["apikey"] = key
        params = {
            **self._place,
            **extra,
            "start_date": iso(first),
            "end_date": iso(last),
            "daily": ",".join(OPEN_METEO_WEATHER),
            "hourly": "wind_speed_10m,wind_direction_10m",
            "wind_speed_unit": "ms",
            "timezone": "GMT",
        }
        # Thirty years of all variables would exceed the service's limit a minute.
        if self._for_soil:
            names = [
                theirs for theirs, ours in OPEN_METEO_WEATHER.items() if ours.name in _SOIL_NEEDS
            ]
            if "models" in extra:  # only the archive has it
                names += OPEN_METEO_SOIL
            params["daily"] = ",".join(names)
            del params["hourly"]
        ask = web.request_json if key else partial(_paced, days=last - first + 1)
        reply = self._once(url, params, ask)
        return Answer(_parsed(parse_open_meteo, reply, url), listed_by_open_meteo(reply))

    def _power(self, first: int, last: int) -> Answer:
        url = os.environ.get("KGVSF_NASA_POWER_URL", POWER)
        params = self._cell(self._power) | {
            "parameters": ",".join([*POWER_WEATHER, POWER_WIND_DIRECTION]),
            "start": iso(first).replace("-", ""),
            "end": iso(last).replace("-", ""),
            "community": "ag",
            "time-standard": "UTC",
            "format": "csv",
        }
        text = self._once(url, params, web.request).text
        return Answer(_parsed(parse_power, text, url), listed_by_power(text))


def _paced(url: str, progress: Progress, params: dict[str, Any], days: int) -> dict[str, Any]:
    variables = sum(len(params[kind].split(",")) for kind in ("daily", "hourly") if kind in params)
    with _pace.turn(call_weight(variables, days), progress):
        return web.request_json(url, progress, params=params)


def _parsed(parse: Callable[[Any], Weather], answer: object, url: str) -> Weather:
    try:
        return parse(answer)
    except (KeyError, IndexError, TypeError, ValueError):
        raise ServiceError(
            f"{web.host_of(url)} did not answer with weather. Try again later."
        ) from None


def _years(first: int, last: int) -> Iterator[tuple[int, int]]:
    for year in range(date_of(first).year, date_of(last).year + 1):
        yield day_number(date(year, 1, 1)), day_number(date(year, 12, 31))


def _is_complete(weather: Weather, listed: list[str], first: int, last: int) -> bool:
    names = list({*listed, "tmean_c", "precip_mm"})
    return bool(np.isfinite(weather.table(names, first, last - first + 1)).all())


def _serialised(weather: Weather) -> bytes:
    columns = {name: values.tolist() for name, values in weather.columns.items()}
    rows = {"days": weather.days.tolist(), "columns": columns, "credits": weather.credits}
    return json.dumps(rows).encode()
