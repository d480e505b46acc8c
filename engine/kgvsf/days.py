"""A `day` is a whole number of days since 1970-01-01, and a `date` is a `datetime.date`."""

from datetime import UTC, date, datetime, timedelta
from typing import Any

Period = tuple[int, int]  # first and last day
YEAR = 365.25
_EPOCH = date(1970, 1, 1)


def day_number(calendar_date: date) -> int:
    return calendar_date.toordinal() - _EPOCH.toordinal()


def date_of(day: int) -> date:
    return _EPOCH + timedelta(int(day))


def iso(day: int) -> str:
    """As YYYY-MM-DD."""
    return date_of(day).isoformat()


def today() -> date:
    """In UTC, which is how the services count."""
    return datetime.now(UTC).date()


def local_today() -> date:
    """On this computer's calendar: what its user and the panel call today."""
    return date.today()


def years_before(day: int, years: int) -> int:
    return day - round(years * YEAR)


def off_season(days_apart: Any, year: float = YEAR) -> Any:
    """How far apart in the year two days are, from 0 to half a year. Also of arrays and tensors."""
    return abs((days_apart + year / 2) % year - year / 2)


def merged(periods: list[Period]) -> list[Period]:
    """In order, with those that touch or overlap joined, and empty ones left out."""
    joined: list[Period] = []
    for first, last in sorted(p for p in periods if p[0] <= p[1]):
        if joined and first <= joined[-1][1] + 1:
            joined[-1] = joined[-1][0], max(last, joined[-1][1])
        else:
            joined.append((first, last))
    return joined
