"""Check that numbers can be weather, whether a table or a cube gave them."""

import numpy as np
from numpy.typing import NDArray

from kgvsf.data.weather import VARIABLES, Weather
from kgvsf.errors import InputError
from kgvsf.progress import Progress
from kgvsf.sources.tables.numbers import NEGATIVE_FILL_VALUES
from kgvsf.sources.weather.units import QUANTITIES
from kgvsf.wording import date_listing

MOST_SLIPS = 0.2  # share of the days; with more, the whole column is wrong
# A value this far from both neighbouring days is a slip of the keyboard or the sensor.
SPIKES = {"tmin_c": 25.0, "tmax_c": 25.0, "tmean_c": 25.0, "pressure_hpa": 60.0}
# No place is this hot on more than a few days, but a mild one is in Fahrenheit.
HOTTEST = {"tmin_c": 40.0, "tmean_c": 46.0, "tmax_c": 54.0}
MOST_HOTTEST_DAYS = 0.05  # share
# So many values above zero that never reach this level are in a larger unit: metres, or kWh.
FAINTEST = {"precip_mm": (20, 0.2), "solar_mj_m2": (300, 10.0)}
ROUNDING_DEGREES = 0.1

_LARGE_FILL_VALUES = (9999.0, 9999.9, 99999.0)
_SMALL_FILL_VALUES = (99.99, 999.0, 999.9)  # which are real pressures


def is_fill_value(variable: str, values: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Which values are a station's way to say that there is none."""
    fill_values = [*NEGATIVE_FILL_VALUES, *_LARGE_FILL_VALUES]
    if variable != "pressure_hpa":
        fill_values += _SMALL_FILL_VALUES
    return np.isin(values.astype(np.float32), np.array(fill_values, np.float32))


def checked(weather: Weather, source: str, progress: Progress, remedy: str = "") -> Weather:
    """Without lone slips, each named in a warning. A variable in another unit is refused.

    `source` names the weather in messages, and `remedy` is a further way to mend a unit.
    """
    columns = dict(weather.columns)
    for variable in [name for name in columns if name in VARIABLES]:
        values = columns[variable]
        is_fill = is_fill_value(variable, values)
        values = np.where(is_fill, np.float32(np.nan), values)
        if _is_in_another_unit(variable, values[~np.isnan(values)]):
            raise InputError(
                f"{source}: {variable} runs from {np.nanmin(values):g} to {np.nanmax(values):g}, "
                f"which suggests another unit. Convert it to {QUANTITIES[variable].ours}{remedy}."
            )
        wrong = is_fill | _is_impossible(variable, values) | _is_spike(variable, values)
        if wrong.any():
            dates = date_listing(weather.days[wrong])
            progress.warn(f"{source}: ignored an implausible {variable} on {dates}.")
        columns[variable] = np.where(wrong, np.float32(np.nan), values)

    if {"tmin_c", "tmax_c"} <= columns.keys():
        crossed = _is_crossed(columns["tmax_c"] - columns["tmin_c"], source)
        if crossed.any():
            dates = date_listing(weather.days[crossed])
            progress.warn(f"{source}: ignored a tmin_c above tmax_c on {dates}.")
        for variable in ("tmin_c", "tmax_c"):
            columns[variable] = np.where(crossed, np.float32(np.nan), columns[variable])
    return Weather.from_rows(weather.days, columns, weather.credits)


def _is_impossible(variable: str, values: NDArray[np.float32]) -> NDArray[np.bool_]:
    low, high = VARIABLES[variable]
    return (values < low) | (values > high)


def _is_in_another_unit(variable: str, known: NDArray[np.float32]) -> bool:
    if not len(known):
        return False
    impossible = _is_impossible(variable, known)
    if impossible.all() or impossible.sum() > max(1, MOST_SLIPS * len(known)):
        return True
    if variable in HOTTEST:
        # Distinct values, since a station may have a fill value of its own.
        hot = known[known > HOTTEST[variable]]
        return len(np.unique(hot)) > 2 and len(hot) > MOST_HOTTEST_DAYS * len(known)
    if variable in FAINTEST:
        days, level = FAINTEST[variable]
        return bool((known > 0).sum() >= days and known.max() < level)
    return False


def _is_spike(variable: str, values: NDArray[np.float32]) -> NDArray[np.bool_]:
    steps = np.diff(values)
    is_far = np.minimum(abs(steps[:-1]), abs(steps[1:])) > SPIKES.get(variable, np.inf)
    is_spike = np.zeros(len(values), bool)
    is_spike[1:-1] = is_far & (steps[:-1] * steps[1:] < 0)
    return is_spike


def _is_crossed(daily_range: NDArray[np.float32], source: str) -> NDArray[np.bool_]:
    crossed = daily_range < -ROUNDING_DEGREES
    if crossed.sum() > max(1, MOST_SLIPS * np.isfinite(daily_range).sum()):
        raise InputError(
            f"{source}: tmin_c is above tmax_c on {crossed.sum()} days. Swap their names, or "
            "check their units."
        )
    return crossed
