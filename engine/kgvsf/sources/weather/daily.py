"""Turn a weather table's rows into days."""

import numpy as np
from numpy.typing import NDArray

from kgvsf.days import iso
from kgvsf.errors import InputError
from kgvsf.sources.tables.dates import DAY, HOUR, Times
from kgvsf.sources.tables.table import Places

Columns = dict[str, NDArray[np.float64]]

LONGEST_STEP = 12 * HOUR  # between rows that are parts of a day
LONGEST_STEP_FOR_EXTREMES = 3 * HOUR
WHOLE_DAY = 0.9  # share of its hours that a day needs
MOST_REPEATED_TIMES = 0.025  # share of the rows; an hour comes twice when the clocks go back
# A running total rises at least this often within days, and this many times as often as it falls.
RUNNING_RISES = 10
RUNNING_RATIO = 5
MONTH_DAYS = (28, 29, 30, 31)


def step_of(times: Times) -> int:
    """The usual seconds from row to row; a whole day unless rows are parts of days."""
    steps = np.diff(np.unique(times.days * DAY + times.seconds))
    if len(steps) and np.median(steps) <= LONGEST_STEP:
        return int(np.median(steps))
    return DAY


def by_day(
    times: Times, columns: Columns, amounts: set[str], places: Places
) -> tuple[NDArray[np.int64], Columns]:
    """The days that have rows, and their values: NaN where a part of the day is missing.

    The columns named in `amounts` are added up. Others give their mean, or their extreme.
    """
    step = step_of(times)
    if step == DAY:
        rows = _distinct_rows(times.days, columns, times, places, most_repeats=0)
        _refuse_months(times.days[rows], places)
        return times.days[rows], {name: values[rows] for name, values in columns.items()}

    moments = times.days * DAY + times.seconds
    repeats = MOST_REPEATED_TIMES * len(moments)
    rows = _distinct_rows(moments, columns, times, places, repeats)
    days, day_of_row = np.unique(times.days[rows], return_inverse=True)
    if "tmean_c" in columns and step <= LONGEST_STEP_FOR_EXTREMES:
        columns = {"tmin_c": columns["tmean_c"], "tmax_c": columns["tmean_c"]} | columns
    daily = {}
    for name, column in columns.items():
        known = np.isfinite(column[rows])
        values = column[rows][known]
        day = day_of_row[known]
        if name in amounts:
            _refuse_running_total(name, values, day, places)
        result = _summary(name, values, day, len(days), is_amount=name in amounts)
        is_whole = _share_of_day(day, times.seconds[rows][known], len(days), step) >= WHOLE_DAY
        daily[name] = np.where(is_whole, result, np.nan)
    if not np.isfinite(list(daily.values())).any():
        raise InputError(
            f"{places.source} has several rows a day, but no day is covered from midnight to "
            "midnight. Give whole days, or one row a day."
        )
    return days, daily


def _distinct_rows(
    keys: NDArray[np.int64], columns: Columns, times: Times, places: Places, most_repeats: float
) -> NDArray[np.intp]:
    """Row indices in order of time, without rows that only repeat another."""
    table = np.column_stack([keys, *(np.nan_to_num(v, nan=np.inf) for v in columns.values())])
    rows = np.unique(table, axis=0, return_index=True)[1]
    repeats = np.flatnonzero(np.diff(keys[rows]) == 0)
    if len(repeats) > most_repeats:
        first, second = sorted(rows[repeats[0] :][:2])
        raise InputError(
            f"{places.source}, {places.kind}s {places.numbers[first]} and "
            f"{places.numbers[second]}: different weather for {iso(times.days[first])}. Give one "
            "place, with one row a day or a time in each row."
        )
    return rows


def _refuse_months(days: NDArray[np.int64], places: Places) -> None:
    if len(days) > 2 and np.isin(np.diff(days), MONTH_DAYS).all():
        raise InputError(f"{places.source} has a row a month. Give a row a day.")


def _refuse_running_total(
    name: str, values: NDArray[np.float64], day: NDArray[np.intp], places: Places
) -> None:
    changes = np.diff(values)[np.diff(day) == 0]
    if (changes > 0).sum() >= max(RUNNING_RISES, RUNNING_RATIO * (changes < 0).sum()):
        raise InputError(
            f"{places.source}: {name} only rises through the day, like a running total. Give the "
            "amount of each row, or one row a day."
        )


def _summary(
    name: str, values: NDArray[np.float64], day: NDArray[np.intp], count: int, *, is_amount: bool
) -> NDArray[np.float64]:
    if name in ("tmin_c", "tmax_c"):
        extremes = np.full(count, np.nan)
        (np.fmin if name == "tmin_c" else np.fmax).at(extremes, day, values)
        return extremes
    sums = np.bincount(day, values, count).astype(float)
    return sums if is_amount else sums / np.bincount(day, minlength=count).clip(min=1)


def _share_of_day(
    day: NDArray[np.intp], seconds: NDArray[np.int64], count: int, step: int
) -> NDArray[np.float64]:
    """For each of `count` days, the share of its hours, or of its longer steps, with a value."""
    slot = max(step, HOUR)
    filled = np.unique(np.stack([day, seconds // slot], 1), axis=0)
    return np.bincount(filled[:, 0], minlength=count) * slot / DAY
