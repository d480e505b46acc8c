"""Read a user's weather table, and check that its numbers can be weather."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kgvsf.data.weather import VARIABLES, Weather
from kgvsf.days import iso
from kgvsf.errors import InputError
from kgvsf.progress import Progress
from kgvsf.sources.tables import DatedTable, read_dated_table
from kgvsf.sources.weather.services import OPEN_METEO_NAMES, POWER_NAMES, SPEED_UNITS
from kgvsf.wording import listing

_THEIRS = {name.lower(): ours for name, ours in (OPEN_METEO_NAMES | POWER_NAMES).items()}
_THEIRS["wind_speed_10m_mean"] = "wind_speed_ms", 1.0
_UNITS = {
    "_c": "degrees Celsius",
    "_mm": "millimetres a day",
    "_hpa": "hectopascals",
    "_cover": "a fraction from 0 to 1",
    "_m2": "megajoules a square metre and day",
}
# A value this far from both neighbouring days is a slip of the keyboard or the sensor.
_SPIKES = {"tmin_c": 25.0, "tmax_c": 25.0, "tmean_c": 25.0, "pressure_hpa": 60.0}


def read_weather_csv(path: Path, progress: Progress) -> Weather:
    table = _in_our_terms(read_dated_table(path, [*VARIABLES, *_THEIRS]))
    _refuse_conflicts(path, table)
    raw = Weather.from_rows(table.days, table.columns)
    if not raw:
        raise InputError(f"{path} has no numbers. Fill its columns, or set weather to 'none'.")
    listed = np.isin(raw.days, table.days)
    if not listed.all():
        progress.warn(f"{path.name} has no row for {_dates(raw.days[~listed])}.")
    lacking: dict[str, list[str]] = {}
    for name in table.columns:
        if (empty := listed & np.isnan(raw.columns.get(name, np.nan))).any():
            lacking.setdefault(_dates(raw.days[empty]), []).append(name)
    for dates, names in lacking.items():
        progress.warn(f"{path.name} has no {', '.join(names)} for {dates}.")
    columns = {name: _plausible(path, name, raw, progress) for name in raw.columns}
    return Weather.from_rows(raw.days, columns, (f"Weather from {path.name}",))


def _in_our_terms(table: DatedTable) -> DatedTable:
    """Open-Meteo's and NASA POWER's names and units become ours."""
    columns = {}
    for title, values in table.columns.items():
        name, factor = _THEIRS.get(title, (title, 1.0))
        unit, numbers = table.units[title], np.array(values) * factor
        numbers = (numbers - 32) / 1.8 if name.endswith("_c") and unit.endswith("f") else numbers
        if name == "pressure_hpa":  # 1,018 or 1.018 can only have a thousands mark
            numbers = np.where(abs(numbers - 1) < 0.1, 1000 * numbers, numbers)
        numbers = numbers / 100 if title == "cloud_cover" and unit == "%" else numbers
        columns[name] = (numbers * (SPEED_UNITS | {"inch": 25.4, "in": 25.4}).get(unit, 1)).tolist()
    return DatedTable(table.lines, table.days, columns)


def _dates(days: NDArray[np.int64]) -> str:
    return listing([iso(day) for day in days])


def _refuse_conflicts(path: Path, table: DatedTable) -> None:
    values, first_row = np.array(list(table.columns.values())).T, dict[int, int]()
    for row, day in enumerate(table.days):
        earlier = first_row.setdefault(day, row)
        if earlier != row and not np.array_equal(values[earlier], values[row], equal_nan=True):
            raise InputError(
                f"{path}, lines {table.lines[earlier]} and {table.lines[row]}: different weather "
                f"for {iso(day)}. Give one row a day, for one place."
            )


def _plausible(path: Path, name: str, weather: Weather, progress: Progress) -> NDArray[np.float32]:
    values, (low, high) = weather.columns[name], VARIABLES[name]
    wrong, known = (values < low) | (values > high), np.isfinite(values).sum()
    in_metres = name == "precip_mm" and (values > 0).sum() >= 20 and np.nanmax(values) < 0.2
    if wrong.sum() > max(1, 0.2 * known) or wrong.sum() == known or in_metres:
        unit = next((u for end, u in _UNITS.items() if name.endswith(end)), "metres a second")
        raise InputError(
            f"{path}: {name} runs from {np.nanmin(values):g} to {np.nanmax(values):g}, "
            f"which suggests another unit. Convert it to {unit}."
        )
    steps = np.diff(values)
    jump = np.minimum(abs(steps[:-1]), abs(steps[1:])) > _SPIKES.get(name, np.inf)
    wrong[1:-1] |= jump & (steps[:-1] * steps[1:] < 0)
    if wrong.any():
        progress.warn(
            f"{path.name}: ignored an implausible {name} on {_dates(weather.days[wrong])}."
        )
    return np.where(wrong, np.float32(np.nan), values)
