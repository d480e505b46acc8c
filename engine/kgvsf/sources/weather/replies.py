"""Read the replies of Open-Meteo and NASA POWER."""

import csv
import datetime as dt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kgvsf.data.weather import Weather
from kgvsf.days import day_number
from kgvsf.sources.weather.units import SPEED

OPEN_METEO_CREDIT = "Weather data by Open-Meteo.com (CC BY 4.0)"
POWER_CREDIT = "Weather data from the NASA POWER project"
POWER_FILL_VALUE = -999


class Variable(NamedTuple):
    """Our name for one of a service's variables, and the factor to our unit."""

    name: str
    factor: float = 1.0


OPEN_METEO_WEATHER = {
    "temperature_2m_min": Variable("tmin_c"),
    "temperature_2m_max": Variable("tmax_c"),
    "temperature_2m_mean": Variable("tmean_c"),
    "precipitation_sum": Variable("precip_mm"),
    "pressure_msl_mean": Variable("pressure_hpa"),
    "cloud_cover_mean": Variable("cloud_cover", 0.01),
    "shortwave_radiation_sum": Variable("solar_mj_m2"),
}
OPEN_METEO_SOIL = {"soil_moisture_0_to_7cm_mean": Variable("soil_moisture")}
POWER_WEATHER = {
    "T2M_MIN": Variable("tmin_c"),
    "T2M_MAX": Variable("tmax_c"),
    "T2M": Variable("tmean_c"),
    "PRECTOTCORR": Variable("precip_mm"),
    "WS10M": Variable("wind_speed_ms"),
    "ALLSKY_SFC_SW_DWN": Variable("solar_mj_m2"),
}
POWER_WIND_DIRECTION = "WD10M"

_OPEN_METEO = OPEN_METEO_WEATHER | OPEN_METEO_SOIL


def parse_open_meteo(reply: dict[str, Any]) -> Weather:
    """From its JSON, with daily variables and perhaps the hourly wind."""
    daily = reply.get("daily", {"time": []})
    hourly = reply.get("hourly", {})
    days = np.array(daily["time"], "M8[D]")
    weather = Weather.from_rows(days, _ours(daily, _OPEN_METEO), (OPEN_METEO_CREDIT,))
    if "wind_direction_10m" not in hourly:
        return weather
    unit = SPEED.unit(reply["hourly_units"]["wind_speed_10m"])
    if unit is None:
        raise ValueError("the wind has an unknown unit")
    # Daily means of the hourly vectors: the daily speed and direction would overstate them.
    speed = np.array(hourly["wind_speed_10m"], float) * unit.factor
    days, day_of_hour = np.unique(np.array(hourly["time"], "M8[D]"), return_inverse=True)
    means = {
        name: np.bincount(day_of_hour, values) / np.bincount(day_of_hour)
        for name, values in _wind(speed, hourly["wind_direction_10m"]).items()
    }
    return weather.filled_from(Weather.from_rows(days, means, (OPEN_METEO_CREDIT,)))


def listed_by_open_meteo(reply: dict[str, Any]) -> list[str]:
    """Our names for the variables of the reply, with those that are null throughout."""
    names = [_OPEN_METEO[theirs].name for theirs in reply.get("daily", ()) if theirs in _OPEN_METEO]
    if "hourly" in reply:
        names.append("wind_u")
    return names


def parse_power(text: str) -> Weather:
    """From its CSV, dated by year and day of the year."""
    rows = _power_rows(text)
    days = [day_number(dt.date(int(row["YEAR"]), 1, 1)) + int(row["DOY"]) - 1 for row in rows]
    values = {name: np.array([row[name] for row in rows], float) for name in rows[0]}
    for column in values.values():
        column[column == POWER_FILL_VALUE] = np.nan
    columns = _ours(values, POWER_WEATHER)
    if POWER_WIND_DIRECTION in values:
        columns |= _wind(values["WS10M"], values[POWER_WIND_DIRECTION])
    return Weather.from_rows(days, columns, (POWER_CREDIT,))


def listed_by_power(text: str) -> list[str]:
    """Our names for the variables of the reply, with those that are missing throughout."""
    known = POWER_WEATHER | {POWER_WIND_DIRECTION: Variable("wind_u")}
    return [known[theirs].name for theirs in _power_rows(text)[0] if theirs in known]


def _power_rows(text: str) -> list[dict[str, str]]:
    return list(csv.DictReader(text.partition("-END HEADER-")[2].strip().splitlines()))


def _ours(columns: dict[str, Any], known: dict[str, Variable]) -> dict[str, NDArray[np.float64]]:
    return {
        variable.name: np.array(columns[theirs], float) * variable.factor
        for theirs, variable in known.items()
        if theirs in columns
    }


def _wind(speed: NDArray[np.float64], direction: ArrayLike) -> dict[str, NDArray[np.float64]]:
    """`direction` is where it blows from, in degrees."""
    source = np.radians(np.array(direction, float))
    return {
        "wind_u": -speed * np.sin(source),
        "wind_v": -speed * np.cos(source),
        "wind_speed_ms": speed,
    }
