"""What stations, services and people call each weather variable."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from kgvsf.data.weather import VARIABLES
from kgvsf.sources.tables.titles import Title, squeezed
from kgvsf.sources.weather.units import QUANTITIES


@dataclass(frozen=True)
class Meaning:
    """What a column holds."""

    variable: str
    unit: str = ""  # as its name or its producer has it
    rank: int = 0  # of several columns for a variable, the lowest is taken


# Regular expressions for a title's name, which has only letters and digits, in lower case.
_FILLERS = "air|daily|day|hourly|outside|outdoor|out|ambient|at|of|hc|smp|2m|10m|15m|24h"
_ANY = f"(?:{_FILLERS})*"
_MIN = "(?:min|minim(?:um|a|ale)|low|lowest|lo)"
_MAX = "(?:max|maxim(?:um|a|ale)|high|highest|hi)"
_MEAN = "(?:mean|avg|ave|average|med|media|moy|moyenne|mittel)"
_TOTAL = f"(?:sum|tot|total|amount|{_FILLERS})*"
_LEVEL = f"(?:{_MEAN}|{_FILLERS})*"
_HEAT = "(?:t|ta|tas|temp|tmp|temperatur[ea]?|lufttemperatur)"


def _temperature(statistic: str) -> str:
    return f"{_ANY}(?:{statistic}{_ANY}{_HEAT}|{_HEAT}{_ANY}{statistic}){_ANY}"


# For each variable, the best names come first.
_NAMES = {
    "tmin_c": (_temperature(_MIN), "tn|tmn|tmmn", _MIN),
    "tmax_c": (_temperature(_MAX), "tx|tmx|tmmx", _MAX),
    "tmean_c": (_temperature(_MEAN), "tg|tm|tav", f"{_ANY}{_HEAT}{_ANY}"),
    "precip_mm": (
        f"{_TOTAL}(?:precipita(?:tions?|cion|cao|zione)|precip|prec|prcp|pcpn?|ppt){_TOTAL}",
        f"{_TOTAL}(?:rain|rainfall|niederschlag|neerslag|pluie|lluvia|chuva|pioggia){_TOTAL}",
        "prectotcorr|prectot|pr|rr|tp|pdailycalc|pcalc",
    ),
    "wind_u": ("windu|uwind|u10",),
    "wind_v": ("windv|vwind|v10",),
    "wind_speed_ms": (f"{_LEVEL}(?:wind|windspeed|windspd|wspd|ws|awnd|u2){_LEVEL}",),
    "pressure_hpa": (
        f"{_LEVEL}(?:(?:sealevel|msl)pressure|pressure(?:msl|sealevel)|m?slp|msl){_LEVEL}",
        f"{_LEVEL}(?:barometric|atmospheric|atm)?(?:pressure|press?|barometer|baro|bp){_LEVEL}",
    ),
    "cloud_cover": (f"{_TOTAL}{_LEVEL}(?:clouds?|cloudcover|cloudiness|cloudamt|tcc){_LEVEL}",),
    "solar_mj_m2": (
        f"{_TOTAL}{_LEVEL}(?:global|incoming)?(?:solar|shortwave|global|sol|slr)"
        f"(?:radiation|rad|irradiance|irradiation|energy|exposure)?{_TOTAL}{_LEVEL}",
        f"{_TOTAL}(?:allskysfcswdwn|radiation|radn?|srad|ssrd|rsds|rs|ghi|swin|solarad){_TOTAL}{_LEVEL}",
    ),
}
# Names that imply a unit.
_IMPLIED = {
    "windu": Meaning("wind_u", "m/s"),
    "windv": Meaning("wind_v", "m/s"),
    "windspeed10mmean": Meaning("wind_speed_ms", "m/s"),  # Open-Meteo
    "cloudcovermean": Meaning("cloud_cover", "%"),
    "ws10m": Meaning("wind_speed_ms", "m/s"),  # NASA POWER
    "ws2m": Meaning("wind_speed_ms", "m/s", rank=1),
    "totalprecipitationsum": Meaning("precip_mm", "m"),  # ERA5-Land from Earth Engine
    "surfacesolarradiationdownwardssum": Meaning("solar_mj_m2", "J/m2"),
}
KNMI = "stn"
# Exports that write no units, each known by a column that only it has. Only these are read of them.
_PRODUCERS = {
    "txk": {  # Deutscher Wetterdienst
        "tnk": Meaning("tmin_c", "C"),
        "txk": Meaning("tmax_c", "C"),
        "tmk": Meaning("tmean_c", "C"),
        "rsk": Meaning("precip_mm", "mm"),
        "fm": Meaning("wind_speed_ms", "m/s"),
        "nm": Meaning("cloud_cover", "oktas"),
    },
    KNMI: {
        "tn": Meaning("tmin_c", "0.1 C"),
        "tx": Meaning("tmax_c", "0.1 C"),
        "tg": Meaning("tmean_c", "0.1 C"),
        "rh": Meaning("precip_mm", "0.1 mm"),
        "fg": Meaning("wind_speed_ms", "0.1 m/s"),
        "pg": Meaning("pressure_hpa", "0.1 hPa"),
        "q": Meaning("solar_mj_m2", "J/cm2"),
    },
    "frshtt": {  # NOAA's Global Summary of the Day
        "min": Meaning("tmin_c", "F"),
        "max": Meaning("tmax_c", "F"),
        "temp": Meaning("tmean_c", "F"),
        "prcp": Meaning("precip_mm", "in"),
        "wdsp": Meaning("wind_speed_ms", "kn"),
        "slp": Meaning("pressure_hpa", "hPa"),
    },
}
_OURS = {squeezed(variable) for variable in VARIABLES}


def producer_of(titles: Sequence[Title]) -> str | None:
    """The column by which the table is known as one producer's export."""
    names = {title.name for title in titles}
    if "yyyymmdd" not in names:
        names.discard(KNMI)  # others have a station number too
    return next((name for name in _PRODUCERS if name in names), None)


def meanings(titles: Sequence[Title]) -> list[Meaning | None]:
    """Of each title, or None if it is not that of a weather variable."""
    if producer := producer_of(titles):
        return [_PRODUCERS[producer].get(title.name) for title in titles]
    names = {title.name for title in titles}
    found = list(map(_meaning, titles))
    for index, title in enumerate(titles):
        if title.name == "wspd" and "wpgt" in names:  # Meteostat
            found[index] = Meaning("wind_speed_ms", "km/h")
        if title.name == "solarradiation" and "solarenergy" in names:  # Visual Crossing
            found[index] = None
        if title.name == "min" and "max" not in names:  # minutes
            found[index] = None
    return found


@lru_cache(maxsize=1024)
def _meaning(title: Title) -> Meaning | None:
    if title.name in _IMPLIED:
        return _IMPLIED[title.name]
    for name, unit in title.splits():
        for variable, patterns in _NAMES.items():
            for rank, pattern in enumerate(patterns, 1):
                if re.fullmatch(pattern, name) and (not unit or QUANTITIES[variable].unit(unit)):
                    return Meaning(variable, unit, 0 if title.name in _OURS else rank)
    return None
