"""Daily weather from Open-Meteo, or from NASA POWER where that fails."""

import csv
import json
import os
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import partial
from typing import Any

import numpy as np

from kgvsf.data.weather import Weather
from kgvsf.days import Period, date_of, day_number, iso, today
from kgvsf.errors import ServiceError
from kgvsf.progress import Progress
from kgvsf.sources import web
from kgvsf.sources.cache import Cache
from kgvsf.sources.session import Session
from kgvsf.sources.weather.pace import Pace, call_weight

ARCHIVE = "https://archive-api.open-meteo.com/v1/archive"
FORECAST = "https://api.open-meteo.com/v1/forecast"
POWER = "https://power.larc.nasa.gov/api/temporal/daily/point"
OPEN_METEO_CREDIT = "Weather data by Open-Meteo.com (CC BY 4.0)"
POWER_CREDIT = "Weather data from the NASA POWER project"
FORECAST_DAYS = 16  # today included
SETTLED_DAYS = 10  # the reanalysis trails the present by five days
YEARS_A_CALL = 6
CACHE_BYTES = 500_000_000
# Our name and the factor to our unit.
OPEN_METEO_NAMES = {
    "temperature_2m_min": ("tmin_c", 1.0),
    "temperature_2m_max": ("tmax_c", 1.0),
    "temperature_2m_mean": ("tmean_c", 1.0),
    "precipitation_sum": ("precip_mm", 1.0),
    "pressure_msl_mean": ("pressure_hpa", 1.0),
    "cloud_cover_mean": ("cloud_cover", 0.01),
    "shortwave_radiation_sum": ("solar_mj_m2", 1.0),
}
_REFERENCE = {"soil_moisture_0_to_7cm_mean": ("soil_moisture", 1.0)}
_SOIL_NEEDS = ("tmin_c", "tmax_c", "precip_mm", "solar_mj_m2")
POWER_NAMES = {
    "T2M_MIN": ("tmin_c", 1.0),
    "T2M_MAX": ("tmax_c", 1.0),
    "T2M": ("tmean_c", 1.0),
    "PRECTOTCORR": ("precip_mm", 1.0),
    "WS10M": ("wind_speed_ms", 1.0),
    "ALLSKY_SFC_SW_DWN": ("solar_mj_m2", 1.0),
}
SPEED_UNITS = {"m/s": 1.0, "km/h": 1 / 3.6, "kn": 0.514444, "mp/h": 0.44704}
_pace = Pace()


# The weather, and the variables that the service listed: one that is all null is only in these.
Answer = tuple[Weather, list[str]]


class WeatherService:
    def __init__(
        self,
        lon: float,
        lat: float,
        session: Session,
        *,
        for_soil: bool = False,
        power_first: bool = False,
    ) -> None:
        self._for_soil, self._power_first = for_soil, power_first
        # The reanalysis has cells of 0.1 degree, so no service need learn the exact place.
        self._place = {"latitude": round(lat, 1), "longitude": round(lon, 1)}
        self._session = session
        self._progress = session.progress
        self._cache = Cache("weather", CACHE_BYTES)

    def weather(self, first: int, last: int) -> Weather:
        """Observed up to today, then forecast as far as the forecast goes."""
        try:
            weather = (
                self._by_year(self._power, first, last)
                if self._power_first
                else self._open_meteo(first, last)
            )
        except ServiceError as problem:
            if self._power_first:
                raise
            try:
                weather = self._by_year(self._power, first, last)
            except ServiceError as second:
                raise ServiceError(f"{problem} {second}") from None
            self._progress.warn(f"Using NASA POWER, which has no forecast. {problem}")
        self._cache.trim()
        self._check_temperatures(weather, first, last)
        return weather.between(first, last)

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
                recent, _ = self._ask(url, now - SETTLED_DAYS, now + FORECAST_DAYS - 1)
                weather = weather.filled_from(recent)
            except ServiceError as error:
                self._progress.warn(f"There is no weather forecast. {error}")
        if not weather:
            raise ServiceError("Open-Meteo has no values for this place and time.")
        return weather

    def _by_year(self, source: Callable[[int, int], Answer], first: int, last: int) -> Weather:
        """Whole calendar years, so that jobs share them. Only settled, complete ones are kept."""
        weather, now, wanted = Weather(), day_number(today()), list[list[Period]]()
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
        answers, key = self._session.answers, (url, *params.items())
        if url in answers:
            raise answers[url]
        try:
            answer = answers[key] if key in answers else ask(url, self._progress, params=params)
        except ServiceError as error:
            answers.update({url: error} if error.is_outage else {})
            raise
        if (
            str(params.get("end_date", params.get("end"))).replace("-", "")
            >= f"{today() - timedelta(SETTLED_DAYS):%Y%m%d}"
        ):
            answers[key] = answer
        return answer

    def _cell(self, source: object) -> dict[str, float]:
        if source != self._power:
            return self._place
        steps = {"latitude": 0.5, "longitude": 0.625}
        return {name: round(self._place[name] / step) * step for name, step in steps.items()}

    def _archive(self, first: int, last: int) -> Answer:
        url = os.environ.get("KGVSF_OPEN_METEO_ARCHIVE_URL", ARCHIVE)
        return self._ask(url, first, last, models="era5_seamless")

    def _ask(self, url: str, first: int, last: int, **extra: str) -> Answer:
        if key := self._session.weather_key:
            url = url.replace("://", "://customer-") if url in (ARCHIVE, FORECAST) else url
            extra["apikey"] = key
        params = self._place | extra | {
            "start_date": iso(first),
            "end_date": iso(last),
            "daily": ",".join(OPEN_METEO_NAMES),
            "hourly": "wind_speed_10m,wind_direction_10m",
            "wind_speed_unit": "ms",
            "timezone": "GMT",
        }  # fmt: skip
        # Thirty years of all variables would exceed the service's limit a minute.
        if self._for_soil:
            soil = [*_REFERENCE] * ("models" in extra)
            params["daily"] = ",".join(
                [*(n for n in OPEN_METEO_NAMES if OPEN_METEO_NAMES[n][0] in _SOIL_NEEDS), *soil]
            )
            del params["hourly"]
        ask = web.request_json if key else partial(_paced, days=last - first + 1)
        answer = self._once(url, params, ask)
        weather = _parsed(parse_open_meteo, answer, url)
        known = OPEN_METEO_NAMES | _REFERENCE
        names = [known[theirs][0] for theirs in answer.get("daily", ()) if theirs in known]
        if "hourly" in answer:
            names.append("wind_u")
        return weather, names

    def _power(self, first: int, last: int) -> Answer:
        url = os.environ.get("KGVSF_NASA_POWER_URL", POWER)
        params = self._cell(self._power) | {
            "parameters": ",".join([*POWER_NAMES, "WD10M"]),
            "start": iso(first).replace("-", ""),
            "end": iso(last).replace("-", ""),
            "community": "ag",
            "time-standard": "UTC",
            "format": "csv",
        }
        text = self._once(url, params, web.request).text
        weather = _parsed(parse_power, text, url)
        known = POWER_NAMES | {"WD10M": ("wind_u", 1.0)}
        return weather, [known[theirs][0] for theirs in _power_rows(text)[0] if theirs in known]


def _paced(url: str, progress: Progress, params: dict[str, Any], days: int) -> dict[str, Any]:
    variables = sum(len(params[kind].split(",")) for kind in ("daily", "hourly") if kind in params)
    with _pace.turn(call_weight(variables, days), progress):
        return web.request_json(url, progress, params=params)


def parse_open_meteo(answer: dict[str, Any]) -> Weather:
    daily, hourly = answer.get("daily", {"time": []}), answer.get("hourly", {})
    columns = {
        name: np.array(daily[theirs], float) * factor
        for theirs, (name, factor) in (OPEN_METEO_NAMES | _REFERENCE).items()
        if theirs in daily
    }
    weather = Weather.from_rows(np.array(daily["time"], "M8[D]"), columns, (OPEN_METEO_CREDIT,))
    if "wind_direction_10m" not in hourly:
        return weather
    # Daily means of the hourly vectors: the daily speed and direction would overstate them.
    factor = SPEED_UNITS[answer["hourly_units"]["wind_speed_10m"]]
    wind = _wind(np.array(hourly["wind_speed_10m"], float) * factor, hourly["wind_direction_10m"])
    days, day_of_hour = np.unique(np.array(hourly["time"], "M8[D]"), return_inverse=True)
    means = {n: np.bincount(day_of_hour, v) / np.bincount(day_of_hour) for n, v in wind.items()}
    return weather.filled_from(Weather.from_rows(days, means, (OPEN_METEO_CREDIT,)))


def _power_rows(text: str) -> list[dict[str, str]]:
    return list(csv.DictReader(text.partition("-END HEADER-")[2].strip().splitlines()))


def parse_power(text: str) -> Weather:
    rows = _power_rows(text)
    days = [day_number(date(int(row["YEAR"]), 1, 1)) + int(row["DOY"]) - 1 for row in rows]
    values = {name: np.array([row[name] for row in rows], float) for name in rows[0]}
    values = {name: np.where(column == -999, np.nan, column) for name, column in values.items()}
    columns = {
        n: values[theirs] * factor
        for theirs, (n, factor) in POWER_NAMES.items()
        if theirs in values
    }
    if "WD10M" in values:
        columns |= _wind(values["WS10M"], values["WD10M"])
    return Weather.from_rows(days, columns, (POWER_CREDIT,))


def _wind(speed: Any, direction: Any) -> dict[str, Any]:
    source = np.radians(np.array(direction, float))
    return {
        "wind_u": -speed * np.sin(source),
        "wind_v": -speed * np.cos(source),
        "wind_speed_ms": speed,
    }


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
