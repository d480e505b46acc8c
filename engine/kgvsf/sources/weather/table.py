"""Read a user's weather table."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kgvsf.data.weather import VARIABLES, Weather
from kgvsf.errors import InputError
from kgvsf.progress import Progress
from kgvsf.sources.tables.dates import DAY, Times, as_text
from kgvsf.sources.tables.files import find_tables
from kgvsf.sources.tables.row_times import is_dated, times_of
from kgvsf.sources.tables.table import Column, Table
from kgvsf.sources.tables.titles import Title
from kgvsf.sources.weather.checks import checked, is_fill_value
from kgvsf.sources.weather.daily import Columns, by_day, step_of
from kgvsf.sources.weather.names import KNMI, Meaning, meanings, producer_of
from kgvsf.sources.weather.units import (
    COVER,
    PRESSURE,
    QUANTITIES,
    RAIN,
    SPEED,
    SUNSHINE,
    TEMPERATURE,
    Unit,
)
from kgvsf.wording import date_listing, listing

# Rain of no stated unit is taken for inches if so many days have some, and none has this much.
WET_DAYS = 30
MOST_INCHES = 5.0
MOST_OKTAS = 9
MOST_BARS = 1.1
TYPICAL_QUANTILE = 0.9
AGREEMENT = 0.3  # in our units, between two columns that give one variable in different ones

_FAHRENHEIT = re.compile(r"fahrenheit|imperial|(°|deg\w* ?|\()f\b", re.IGNORECASE)
_INCHES = re.compile(r"\binch|[,;\t(=]in\b(?! \w)", re.IGNORECASE)
_TRACE = ("t", "tr", "trace")
_STATE_IT = ", or write each column's unit in its title, as in 'tmax (F)' and 'rain (in)'"


class _Converted(NamedTuple):
    values: NDArray[np.float64]  # in our unit
    unit: Unit  # that they came in
    is_stated: bool


def read_weather_csv(path: Path, progress: Progress) -> Weather:
    """Daily weather from a text table or a workbook, in our units and checked."""
    tables = find_tables(path, _is_header)
    if not tables:
        raise _no_table(path)
    # A download from Open-Meteo may hold an hourly table and a daily one. The daily one leads.
    timed = [(times_of(table), table) for table in tables]
    timed.sort(key=lambda pair: -step_of(pair[0]))
    weather = Weather()
    daily = Weather()
    for times, table in timed:
        is_daily = step_of(times) == DAY
        part = _read(table, times, set() if is_daily else set(daily.columns), progress)
        weather = weather.filled_from(part)
        if is_daily:
            daily = weather
    if not weather:
        raise InputError(f"{path} has no numbers. Fill its columns, or set weather to 'none'.")
    _warn_of_missing_columns(weather, tables, progress)
    weather = replace(weather, credits=(f"Weather from {tables[0].name}",))
    return checked(weather, tables[0].name, progress, _STATE_IT)


def _is_header(titles: Sequence[Title]) -> bool:
    return is_dated(titles) and any(meanings(titles))


def _no_table(path: Path) -> InputError:
    if dated := find_tables(path, is_dated):
        return InputError(
            f"{path} has no known column among {listing(dated[0].unused(), 10)}. Name at least "
            f"one of: {', '.join(VARIABLES)}."
        )
    return InputError(
        f"{path} has no header with a column 'date'. Save it as CSV in UTF-8, with such a column."
    )


def _read(table: Table, times: Times, known: set[str], progress: Progress) -> Weather:
    """The variables of one table, but for those that are `known` already."""
    columns: Columns = {}
    amounts = set()
    assumed = {}
    for variable, candidates in _best_columns(table).items():
        if variable not in known and (found := _variable(table, candidates, progress)):
            columns[variable], unit, is_stated = found
            if not is_stated:
                assumed[variable] = candidates[0][0]
            if unit.adds_up:
                amounts.add(variable)
    table.log(progress)
    if not columns:
        return Weather()
    if (step := step_of(times)) < DAY:
        progress.info(f"{table.name} has a row every {step / 60:g} minutes. They are made daily.")
    days, daily = by_day(times, columns, amounts, table.places)
    for variable, column in assumed.items():
        _refuse_doubtful(table, column, variable, daily[variable])
    _warn_of_gaps(table.name, days, daily, progress)
    return Weather.from_rows(days, daily)


def _best_columns(table: Table) -> dict[str, list[tuple[Column, Meaning]]]:
    """For each variable, the columns with the best name for it."""
    found: dict[str, list[tuple[Column, Meaning]]] = {}
    for column, meaning in zip(table.columns, meanings(table.titles), strict=True):
        if meaning:
            found.setdefault(meaning.variable, []).append((column, meaning))
    for variable, pairs in found.items():
        best = min(meaning.rank for _, meaning in pairs)
        found[variable] = [(column, meaning) for column, meaning in pairs if meaning.rank == best]
    return found


def _variable(
    table: Table, candidates: list[tuple[Column, Meaning]], progress: Progress
) -> _Converted | None:
    """From the first of the columns, which must agree. None if its unit cannot be known."""
    (column, meaning), *rivals = candidates
    values, stated = _as_written(table, column, meaning)
    if not stated and QUANTITIES[meaning.variable] is SPEED:
        progress.warn(
            f"{table.name}: '{column.title.text}' has no unit, so it is not used. Write one in its "
            "title, such as (m/s), (km/h) or (mph)."
        )
        return None
    unit = stated or _likely_unit(meaning.variable, values)
    values = unit.converted(values)
    for rival, its_meaning in rivals:
        others, its_unit = _as_written(table, rival, its_meaning)
        if (abs((its_unit or unit).converted(others) - values) > AGREEMENT).any():
            raise InputError(
                f"{table.name} has two columns for {meaning.variable}, '{column.title.text}' and "
                f"'{rival.title.text}'. Remove or rename one."
            )
    if meaning.variable == "solar_mj_m2" and not unit.adds_up:
        for day_length in table.named("dayl"):  # Daymet's sunshine is the mean of daylight only
            day_length.meaning = "seconds of daylight"
            values = values * table.numbers(day_length).values / DAY
    column.meaning = f"{meaning.variable} in {unit.name}" + ("" if stated else " (assumed)")
    return _Converted(values, unit, is_stated=bool(stated))


def _as_written(
    table: Table, column: Column, meaning: Meaning
) -> tuple[NDArray[np.float64], Unit | None]:
    """Values with NaN for fill values, and their unit if the file states it."""
    quantity = QUANTITIES[meaning.variable]
    producer = producer_of(table.titles)
    if quantity is RAIN:
        traces = (*_TRACE, "-1") if producer == KNMI else _TRACE
        cells = [0.0 if as_text(cell).lower() in traces else cell for cell in column.cells]
        column = replace(column, cells=cells)
    values, written = table.numbers(column, is_small=quantity is not SUNSHINE)
    values[is_fill_value(meaning.variable, values)] = np.nan
    if quantity is PRESSURE:  # but here, 1,018 or 1.018 can only have a thousands mark
        values = np.where((values >= 1) & (values < MOST_BARS), 1000 * values, values)
    if producer or not written:
        written = meaning.unit
    unit = quantity.unit(written)
    if written and not unit:
        raise InputError(
            f"{table.name}: the unit '{written}' of '{column.title.text}' is not known for "
            f"{meaning.variable}. Convert it to one of: "
            f"{', '.join(known.name for known in quantity.units.values())}; or remove the column."
        )
    return values, unit


def _likely_unit(variable: str, values: NDArray[np.float64]) -> Unit:
    """Ours, unless the size of the values leaves just one other."""
    quantity = QUANTITIES[variable]
    known = values[np.isfinite(values)]
    if quantity in (PRESSURE, COVER) and len(known):
        low, high = VARIABLES[variable]
        typical = np.quantile(known, TYPICAL_QUANTILE)
        for unit in quantity.units.values():
            could_be_oktas = unit.name == "%" and known.max() <= MOST_OKTAS
            if low <= typical * unit.factor <= high and not could_be_oktas:
                return unit
    return quantity.our_unit


def _refuse_doubtful(
    table: Table, column: Column, variable: str, values: NDArray[np.float64]
) -> None:
    """For a column of no stated unit: ours is assumed, unless something speaks for American ones."""
    said = " ".join([table.heading, *(title.text for title in table.titles)])
    if QUANTITIES[variable] is TEMPERATURE and _FAHRENHEIT.search(said):
        units = ("F", "C")
    elif QUANTITIES[variable] is RAIN and (
        _FAHRENHEIT.search(said)
        or _INCHES.search(table.heading)
        or any("°F" in other.meaning for other in table.columns)
        or _is_faint(values)
    ):
        units = ("in", "mm")
    else:
        return
    title = column.title.text
    raise InputError(
        f"{table.name}: '{title}' has no unit, and may not be in {QUANTITIES[variable].ours}. "
        f"Write the unit in its title, as in '{title} ({units[0]})' or '{title} ({units[1]})'."
    )


def _is_faint(rain: NDArray[np.float64]) -> bool:
    return bool((rain > 0).sum() >= WET_DAYS and np.nanmax(rain) < MOST_INCHES)


def _warn_of_gaps(name: str, days: NDArray[np.int64], daily: Columns, progress: Progress) -> None:
    absent = np.setdiff1d(np.arange(days.min(), days.max()), days)
    if len(absent):
        progress.warn(f"{name} has no row for {date_listing(absent)}.")
    lacking: dict[str, list[str]] = {}
    for variable, values in daily.items():
        if np.isnan(values).any():
            lacking.setdefault(date_listing(days[np.isnan(values)]), []).append(variable)
    for dates, variables in lacking.items():
        progress.warn(f"{name} has no {', '.join(variables)} for {dates}.")


def _warn_of_missing_columns(weather: Weather, tables: list[Table], progress: Progress) -> None:
    """The two that every model leans on."""
    given = [QUANTITIES[variable] for variable in weather.columns]
    unused = [title for table in tables for title in table.unused()]
    for quantity, names in ((TEMPERATURE, "tmin_c, tmax_c or tmean_c"), (RAIN, "precip_mm")):
        if quantity not in given:
            hint = f" Its other columns are {listing(unused, 10)}." if unused else ""
            progress.warn(f"{tables[0].name} has no column for {names}.{hint}")
