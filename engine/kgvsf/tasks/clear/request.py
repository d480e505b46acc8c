"""The request of the next clear date."""

import datetime as dt
from typing import Self

from pydantic import Field, model_validator

from kgvsf.request import MAX_LEAD_DAYS, PARCEL_OUTPUTS, REPORTS, Date, Output, Request, check_lead


class NextClearDate(Request):
    """The odds of a usable image for each coming pass."""

    task = "next-clear-date"
    parcel_cell_km = 1  # cloud is judged over a whole group
    outputs = {
        "output": Output(None, "raster", "Next clear date"),
        "table": Output(".csv", "table", "Passes"),
        "calendar": Output(".ics", "file", "Calendar file"),
        **REPORTS,
        **PARCEL_OUTPUTS,
    }

    horizon: int = Field(30, ge=1, le=MAX_LEAD_DAYS, description="days to look ahead")
    min_clear: float = Field(
        0.8, gt=0, le=1, description="the share of the area that must be clear"
    )
    start: Date | None = Field(None, description="count only passes from this day, as for a trip")
    end: Date | None = Field(None, description="the last day to count, in place of horizon")

    @property
    def period(self) -> tuple[dt.date, dt.date]:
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
