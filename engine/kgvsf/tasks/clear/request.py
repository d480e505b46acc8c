"""The request of the next clear date."""

import datetime as dt
from typing import Self

from pydantic import Field, model_validator

from kgvsf.request.base import Request
from kgvsf.request.fields import Date
from kgvsf.request.period import MAX_LEAD_DAYS, check_lead
from kgvsf.request.presentation import PARCEL_OUTPUTS, REPORTS, About, Answer, Output


class NextClearDate(Request):
    """The odds of a usable image for each coming pass."""

    task = "next-clear-date"
    about = About(
        title="Next clear date",
        group="Acquisitions",
        tags=("overpass", "passes", "cloud", "forecast", "field work", "calendar"),
        page="next-clear-date.md",
        help="The coming Sentinel-2 passes over an area, each with its chance of being clear "
        "there.",
        example="draw a rectangle around a field site and run. Book the pass with the best odds, keep "
        "a reserve, and import the calendar file.",
    )
    up_front = ("horizon",)
    parcel_cell_km = 1  # cloud is judged over a whole group
    outputs = {
        "output": Output(None, "raster", "Next clear date"),
        "table": Output(".csv", "table", "Passes"),
        "calendar": Output(".ics", "file", "Calendar file"),
        **REPORTS,
        **PARCEL_OUTPUTS,
    }
    answers = {
        **Request.answers,
        "likeliest_date": Answer("text", "Likeliest next clear date"),
        "best_date": Answer("text", "Pass with the best odds"),
        "sure_by_date": Answer("text", "Date by which it is 90% sure"),
        "p_any_clear": Answer("number", "Chance of a clear pass within the horizon"),
    }

    horizon: int = Field(
        30,
        ge=1,
        le=MAX_LEAD_DAYS,
        title="Days to look ahead",
        description="days to look ahead from as_of",
    )
    min_clear: float = Field(
        0.8,
        gt=0,
        le=1,
        title="Share of the area that must be clear",
        description="the share of the area that must be free of cloud and shadow",
    )
    start: Date | None = Field(
        None, title="Or a trip from", description="count only passes from this day, as for a trip"
    )
    end: Date | None = Field(
        None, title="Trip until", description="the last day to count, in place of horizon"
    )

    @property
    def period(self) -> tuple[dt.date, dt.date]:
        """The first and the last date whose passes count."""
        tomorrow = self.as_of + dt.timedelta(1)
        last = self.end or self.as_of + dt.timedelta(self.horizon)
        return max(self.start or tomorrow, tomorrow), last

    @property
    def networks(self) -> tuple[str, ...]:
        return ("odds", "lewm")

    def writes(self, role: str) -> bool:
        return bool(self.parcels) if role == "parcel_dates" else super().writes(role)

    def _idle_reasons(self) -> dict[str, str]:
        reasons = super()._idle_reasons()
        if self.end:
            reasons["horizon"] = "end takes its place"
        return reasons

    @model_validator(mode="after")
    def _check(self) -> Self:
        first, last = self.period
        if last < first:
            raise ValueError(f"the passes to count would run from {first} to {last}. End later")
        check_lead(last, self.as_of)
        return self
