"""The requests of cloud fill, future image and adapt."""

import datetime as dt
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from kgvsf.data.indices import INDICES
from kgvsf.request import (
    MAX_LEAD_DAYS,
    PARCEL_OUTPUTS,
    REPORTS,
    SCENARIOS,
    Date,
    File,
    Output,
    Request,
    Text,
    check_lead,
    check_period,
    words,
)

MAX_SERIES_DATES = 400


def _known_index(name: str) -> str:
    if name.lower() not in INDICES:
        raise ValueError(f"'{name}' is no index. Choose from: {', '.join(INDICES)}")
    return name.lower()


IndexNames = Annotated[list[Annotated[str, AfterValidator(_known_index)]], BeforeValidator(words)]
IMAGE_OUTPUTS = {
    "quality": Output(".quality.tif", "raster", "observed or modelled"),
    **{name: Output(f".{name}.tif", "raster", name.upper()) for name in INDICES},
    "change": Output(".change.tif", "raster", "Change of NDVI"),
    **REPORTS,
    **PARCEL_OUTPUTS,
}


class ImageRequest(Request):
    """What the tasks that return an image share."""

    parcel_cell_km = 5

    method: Literal["auto", "anchor", "network", "prithvi"] = Field(
        "auto", description="auto lets the backtest blend the anchor and the network"
    )
    ndvi: bool = Field(False, description="also write an NDVI layer")
    indices: IndexNames | None = Field(
        None, description=f"index layers to write too, of: {', '.join(INDICES)}"
    )

    @property
    def wanted_indices(self) -> list[str]:
        """Those that the user asked for, by either field."""
        asked = {*(self.indices or []), *(["ndvi"] if self.ndvi else [])}
        return [name for name in INDICES if name in asked]

    @property
    def networks(self) -> tuple[str, ...]:
        return ("prithvi",) if self.method == "prithvi" else ("kgvsf",)

    def writes(self, role: str) -> bool:
        if role in ("ndvi", "change"):  # the rows of parcels need them
            return "ndvi" in self.wanted_indices or bool(self.parcels)
        if role in INDICES:
            return role in self.wanted_indices
        return super().writes(role)

    def _can_share_work(self) -> bool:
        return True  # the chips of one area, too


class CloudFill(ImageRequest):
    """A cloud-free image of any day, or a gap-free series."""

    task = "cloud-fill"
    outputs = {
        "output": Output(None, "raster", "Cloud fill"),
        "series": Output(".{date}.tif", "raster", "Series"),
        "series_quality": Output(".{date}.quality.tif", "raster", "Quality of the series"),
        "table": Output(".csv", "table", "The series as a table"),
        **IMAGE_OUTPUTS,
    }

    date: Date | None = Field(None, description="the day to show")
    start: Date | None = Field(None, description="first day of a series")
    end: Date | None = Field(None, description="last day of a series")
    step: int = Field(10, ge=1, description="days between the images of a series")

    @property
    def dates(self) -> list[dt.date]:
        if self.start and self.end:
            days = range(0, (self.end - self.start).days + 1, self.step)
            return [self.start + dt.timedelta(day) for day in days]
        return [self.date] if self.date else []

    def writes(self, role: str) -> bool:
        is_series = self.date is None
        if role in ("series", "series_quality", "table"):
            return is_series
        if role == "parcel_dates":
            return is_series and bool(self.parcels)
        return super().writes(role)

    def _idle_reasons(self) -> dict[str, str]:
        reasons = super()._idle_reasons()
        if self.date:
            reasons["step"] = "it spaces a series from start to end, and this job has one date"
        return reasons

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.start is None) != (self.end is None) or (self.date is None) == (self.end is None):
            raise ValueError("give either date, or start and end")
        if self.start and self.end:
            check_period(self.start, self.end)
        dates = self.dates
        check_period(dates[0], dates[0])
        self.allow_for_utc(lambda as_of: dates[-1] <= as_of)
        if dates[-1] > self.as_of:
            raise ValueError(
                f"{dates[-1]} is after {self.as_of}, the last day observed. "
                "Use future-image to look ahead"
            )
        if len(dates) > MAX_SERIES_DATES:
            raise ValueError(f"a series holds at most {MAX_SERIES_DATES} images. Lengthen the step")
        return self


class FutureImage(ImageRequest):
    """A forecast image, up to 180 days ahead."""

    task = "future-image"
    outputs = {
        "output": Output(None, "raster", "Future image"),
        "difference": Output(".difference.tif", "raster", "Scenario less normal forecast"),
        **IMAGE_OUTPUTS,
    }

    date: Date = Field(description="the day to predict")
    scenario: Text | None = Field(
        None, description=f"what-if weather: {', '.join(SCENARIOS)}, a past year, or a CSV file"
    )

    @property
    def dates(self) -> list[dt.date]:
        return [self.date]

    def writes(self, role: str) -> bool:
        return bool(self.scenario) if role == "difference" else super().writes(role)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.allow_for_utc(lambda as_of: 1 <= (self.date - as_of).days <= MAX_LEAD_DAYS)
        check_period(self.as_of, self.as_of)
        lead = (self.date - self.as_of).days
        if self.method == "prithvi":
            raise ValueError("Prithvi fills gaps and does not forecast. Choose another method")
        if lead < 1:
            raise ValueError(
                f"{self.date} is not after as_of ({self.as_of}). "
                "Use cloud-fill for a past day, or set an earlier as_of"
            )
        check_lead(self.date, self.as_of)
        return self


class Adapt(Request):
    """Fine-tune the model on an area's own archive; later jobs there use the result."""

    task = "adapt"
    suffixes = ()
    outputs = {
        "report": Output("adaptation.html", "report", "Report"),
        "provenance": Output("adaptation.json", "file", "Provenance"),
        "kgvsf_card": Output("kgvsf.json", "file", "Card of the adapted model"),
        "kgvsf_weights": Output("kgvsf.safetensors", "file", "Its weights"),
        "prithvi_card": Output("prithvi.json", "file", "Card of the adapted Prithvi"),
        "prithvi_weights": Output("prithvi.safetensors", "file", "Its weights"),
    }

    output: File = Field(description="the folder for the report, and the model if it is better")
    method: Literal["auto", "prithvi"] = Field("auto", description="auto tunes KG-VSF")
    experiment: Literal["E1", "E2"] = Field(
        "E1", description="for Prithvi: E1 masks the middle date, E2 any of three"
    )
    minutes: float = Field(3, gt=0, le=24 * 60, description="time to spend on training")
    years: int = Field(2, ge=1, le=10, description="years of imagery before as_of to learn from")

    @property
    def networks(self) -> tuple[str, ...]:
        return ("prithvi",) if self.method == "prithvi" else ("kgvsf",)

    def writes(self, role: str) -> bool:
        return role in REPORTS or role.startswith(self.networks)

    def _idle_reasons(self) -> dict[str, str]:
        reasons = super()._idle_reasons()
        if self.method != "prithvi":
            reasons["experiment"] = "it is for the method prithvi"
        return reasons
