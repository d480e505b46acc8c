"""Find the columns that date a table's rows."""

from collections.abc import Sequence

import numpy as np

from kgvsf.errors import InputError
from kgvsf.sources.tables.dates import HOUR, Times, as_text, clock_seconds, full_year, read_times
from kgvsf.sources.tables.table import Column, Table
from kgvsf.sources.tables.titles import Title

_AROUND = r"(local|utc|gmt|lst|obs|observation|measurement|reading|sampl(e|ing)|valid|start|of|\d)*"
_YEAR = "year|yr|yyyy|jahr|annee|ano"
_MONTH = "month|mo|mon|mm|monat|mois|mes"
_DAY = "day|dy|dd|tag|jour|dia"
# Each way to date a row, as the names of its columns. The first that a table has is taken.
_LAYOUTS = (
    ("date",),
    (f"{_AROUND}(date|date(and)?time|timestamps?){_AROUND}",),
    ("datum|messdatum|fecha|fechahora|yyyymmdd|aaaammjj|systemtimestart",),
    (_YEAR, _MONTH, _DAY),
    (_YEAR, "doy|yday|jday|dayofyear|julianday|day"),
    (f"{_AROUND}time{_AROUND}",),
    (f"{_DAY}|data|zeit",),
)
_TIME_OF_DAY = f"{_AROUND}(time|hour|hr|hh|hhmm|uhrzeit|zeit|heure|hora){_AROUND}"


def is_dated(titles: Sequence[Title]) -> bool:
    """Whether these titles have a date, or the parts of one."""
    return bool(_layout(titles))


def times_of(table: Table) -> Times:
    """Of each row of a table that `is_dated`."""
    columns = []
    for pattern in _layout(table.titles):
        column, *others = table.named(pattern)
        if any(o.title.name == column.title.name and o.cells != column.cells for o in others):
            raise InputError(
                f"{table.name} has two columns named {column.title.text}. Remove or rename one."
            )
        column.meaning = "the date"
        columns.append(column)
    times = read_times(_date_texts(columns), table.places)
    clocks = [column for column in table.named(_TIME_OF_DAY) if not column.meaning]
    if times.seconds.any() or not clocks:
        return times
    return Times(times.days, _seconds(table, clocks[0]))


def _layout(titles: Sequence[Title]) -> tuple[str, ...]:
    for layout in _LAYOUTS:
        if all(any(title.is_named(pattern) for title in titles) for pattern in layout):
            return layout
    return ()


def _date_texts(columns: list[Column]) -> list[str]:
    parts = [list(map(as_text, column.cells)) for column in columns]
    if columns[0].title.text.upper() == "@DATE":  # DSSAT's year and day of the year
        return [_with_century(text) for text in parts[0]]
    if len(parts) == 2:  # the year, and the day of the year
        return [f"{year}-{day:0>3}" for year, day in zip(*parts, strict=True)]
    return ["-".join(row) for row in zip(*parts, strict=True)]


def _with_century(text: str) -> str:
    """YYDDD as YYYYDDD."""
    if len(text) != len("YYDDD"):
        return text
    return f"{full_year(int(text[:2]))}{text[2:]}"


def _seconds(table: Table, clock: Column) -> np.ndarray:
    """From 13:30, from 1330, or from 13 and a column of minutes. Anything else is no time."""
    texts = list(map(as_text, clock.cells))
    if all(map(str.isdecimal, texts)):
        hours = table.numbers(clock).values
        minutes = np.zeros(len(hours))
        if hours.max() > 24:
            hours, minutes = np.divmod(hours, 100)
        for column in table.named("minutes?" if table.named("max") else "minutes?|min"):
            column.meaning = "the time"
            minutes = np.nan_to_num(table.numbers(column).values)
        seconds = hours * HOUR + minutes * 60
    else:
        seconds = np.array([clock_seconds(text) or 0 for text in texts])
    if seconds.any():
        clock.meaning = "the time"
    return seconds.astype(np.int64)
