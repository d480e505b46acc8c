"""The days that a request may ask about."""

import datetime as dt
from typing import Self

from pydantic import Field, model_validator

from kgvsf.data.sensors import SENTINEL_2
from kgvsf.request.base import Request
from kgvsf.request.fields import Date

FIRST_IMAGE = SENTINEL_2.first_date
MAX_LEAD_DAYS = 180


def check_period(start: dt.date, end: dt.date) -> None:
    """Refuse a period that runs backwards, or ends before the first image."""
    if end < start:
        raise ValueError(f"end {end} is before start {start}. Swap them")
    if end < FIRST_IMAGE:
        raise ValueError(f"{end} is before the Sentinel-2 archive. Choose a day from {FIRST_IMAGE}")


def check_lead(date: dt.date, as_of: dt.date) -> None:
    """Refuse a date beyond the reach of a forecast made on `as_of`."""
    latest = as_of + dt.timedelta(MAX_LEAD_DAYS)
    if date > latest:
        raise ValueError(
            f"{date} is too far ahead: forecasts reach {MAX_LEAD_DAYS} days. "
            f"Choose a day up to {latest}"
        )


class PeriodRequest(Request):
    """What the tasks that work on a past period share."""

    start: Date = Field(title="From", description="the first day")
    end: Date = Field(title="Until", description="the last day")

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_period(self.start, self.end)
        self.allow_for_utc(lambda as_of: self.start <= as_of)
        if self.start > self.as_of:
            raise ValueError(f"nothing has been observed after {self.as_of}. Start earlier")
        return self
