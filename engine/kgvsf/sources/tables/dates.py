"""Read a column of dates, whose order of day, month and year is judged by all of its cells."""

import datetime as dt
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from kgvsf.days import date_of, day_number
from kgvsf.errors import InputError
from kgvsf.sources.tables.numbers import Cell

FIRST_YEAR = 1850  # of station records
LAST_YEAR = 2100  # of climate projections
HOUR = 3600  # seconds
DAY = 24 * HOUR
CLEARLY_SHORTER = 5  # times less travel from row to row, which settles where the year stands

_CLOCK = re.compile(
    r"(?:^|[T\s,_]+)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*([ap](?=\.?m))?(?:\.?m\.?)?"
    r"\s*(?:[a-z]{1,4})?(?:[-+]\d\d:?(?:\d\d)?)?$",
    re.IGNORECASE,
)
_LOOSE_CLOCK = re.compile(r"(\d+[./-]\d+[./-]\d+)[ T](\d\d?)[h.]?(\d\d)?( ?[APap][Mm])?")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+", re.IGNORECASE)
_SHORT_PARTS = re.compile(r"(\d{1,2})[./ -] ?(\d{1,2})[./ -] ?(\d{4}|\d\d)\.?")
_SPREADSHEET_EPOCH = day_number(dt.date(1899, 12, 30))
_CALENDAR = parser.parserinfo()


class Times(NamedTuple):
    """Each row's day, and its seconds since that day's midnight (0 if it has no time)."""

    days: NDArray[np.int64]
    seconds: NDArray[np.int64]


def read_times(cells: Sequence[Cell], places: Sequence[str]) -> Times:
    """Dates and times as they are written, whatever their time zone. `places` are for messages."""
    split = {cell: _date_and_seconds(as_text(cell)) for cell in dict.fromkeys(cells)}
    place_of: dict[str, str] = {}
    for row, cell in enumerate(cells):
        if split[cell][0] not in place_of:
            place_of[split[cell][0]] = places[row]
    dates = _short_dates({t: place for t, place in place_of.items() if _SHORT_PARTS.fullmatch(t)})
    day_of = {}
    for text, place in place_of.items():
        date = dates.get(text) or _plain_date(text)
        if date is None:
            raise _not_a_date(place, text)
        if not FIRST_YEAR <= date.year <= LAST_YEAR:
            raise InputError(
                f"{place}: the year in '{text}' is not between {FIRST_YEAR} and {LAST_YEAR}. "
                "Correct it."
            )
        day_of[text] = day_number(date)
    days = np.array([day_of[split[cell][0]] for cell in cells], np.int64)
    return Times(days, np.array([split[cell][1] for cell in cells], np.int64))


def as_text(cell: Cell) -> str:
    """A typed whole number loses its `.0`."""
    return cell if isinstance(cell, str) else str(cell).removesuffix(".0")


def clock_seconds(text: str) -> int | None:
    """Seconds since midnight of the time that ends `text`, such as 13:30 or 1:30 PM."""
    clock = _CLOCK.search(text)
    if not clock:
        return None
    hour = int(clock[1])
    if clock[4]:
        hour = hour % 12 + (12 if clock[4].lower() == "p" else 0)
    return hour * HOUR + int(clock[2]) * 60 + int(clock[3] or 0)


def full_year(two_digits: int) -> int:
    """The year within fifty of the present one."""
    return _CALENDAR.convertyear(two_digits)


def is_compact_date(text: str) -> bool:
    """Whether it is a date written as YYYYMMDD."""
    date = _plain_date(text) if re.fullmatch(r"\d{8}", text) else None
    return date is not None and FIRST_YEAR <= date.year <= LAST_YEAR


def _date_and_seconds(text: str) -> tuple[str, int]:
    text = _WEEKDAY.sub("", text)
    if loose := _LOOSE_CLOCK.fullmatch(text):
        text = f"{loose[1]} {loose[2]}:{loose[3] or '00'}{loose[4] or ''}"
    if (seconds := clock_seconds(text)) is not None:
        return _CLOCK.sub("", text), seconds
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):  # a spreadsheet's count of days
        days, seconds = divmod(round(float(text.replace(",", ".")) * DAY), DAY)
        return date_of(_SPREADSHEET_EPOCH + days).isoformat(), seconds
    if compact := re.fullmatch(r"(\d{8})[T ]?(\d\d)(\d\d)?(\d\d)?Z?", text):
        return compact[1], int(compact[2]) * HOUR + int(compact[3] or 0) * 60
    if re.fullmatch(r"\d{6}", text):
        return f"{text[:2]}-{text[2:4]}-{text[4:]}", 0
    return text, 0


def _plain_date(text: str) -> dt.date | None:
    """A date that starts with its year or names its month."""
    with suppress(ValueError, OverflowError):
        if ordinal := re.fullmatch(r"(\d{4})-?(\d{3})", text):
            date = dt.date(int(ordinal[1]), 1, 1) + dt.timedelta(int(ordinal[2]) - 1)
            return date if date.year == int(ordinal[1]) else None
        if re.fullmatch(r"\d{4}-\d\d-\d\d|\d{8}", text):
            return dt.date.fromisoformat(text)
        if not re.search(r"^\d{4}|\b(?![ap]m|utc|gmt)[a-z]{3}|\d[a-z]{3}", text.lower()):
            return None  # the library would guess the order of day and month
        # Two different defaults expose a date that lacks its year, month or day.
        first = parser.parse(text, default=dt.datetime(2000, 1, 1), ignoretz=True)
        second = parser.parse(text, default=dt.datetime(2004, 3, 3), ignoretz=True)
        if first == second:
            return first.date()
    return None


def _short_dates(place_of: dict[str, str]) -> dict[str, dt.date | None]:
    """Dates such as 01/02/21. All share one order of their parts, which the column must settle."""
    if not place_of:
        return {}
    texts = list(place_of)
    orders = ["dmy", "ymd"] if "." in texts[0] else ["dmy", "mdy", "ymd"]
    tried = {order: [_in_order(text, order) for text in texts] for order in orders}
    possible = {order: dates for order, dates in tried.items() if None not in dates}
    if not possible:
        dates = min(tried.values(), key=lambda dates: dates.count(None))
        text = texts[dates.index(None)]
        raise _not_a_date(place_of[text], text)
    if "ymd" in possible and len(possible) > 1:
        year_first = _travel(possible["ymd"])
        year_last = min(_travel(dates) for order, dates in possible.items() if order != "ymd")
        if CLEARLY_SHORTER * year_first < year_last:
            possible = {"ymd": possible["ymd"]}
        elif CLEARLY_SHORTER * year_last < year_first or "-" not in texts[0]:
            del possible["ymd"]
    for text, *readings in zip(texts, *possible.values(), strict=True):
        if len(set(readings)) > 1:
            rival = "the year" if "ymd" in possible else "the month"
            raise InputError(
                f"{place_of[text]}: in '{text}' either the day or {rival} could come first. "
                "Write dates as YYYY-MM-DD."
            )
    return dict(zip(texts, next(iter(possible.values())), strict=True))


def _in_order(text: str, order: str) -> dt.date | None:
    parts = dict(zip(order, re.findall(r"\d+", text), strict=True))
    year = int(parts["y"])
    if len(parts["y"]) <= len("YY"):
        year = full_year(year)
    with suppress(ValueError):
        return dt.date(year, int(parts["m"]), int(parts["d"]))
    return None


def _travel(dates: list[dt.date | None]) -> int:
    """Days from each date to the next, added up. The wrong order jumps a year at every row."""
    return int(abs(np.diff([date.toordinal() for date in dates if date])).sum())


def _not_a_date(place: str, text: str) -> InputError:
    return InputError(f"{place}: '{text}' is not a date. Write dates as YYYY-MM-DD.")
