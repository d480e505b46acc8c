"""The requests of cloud fill, future image and adapt."""

import datetime as dt
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from kgvsf.data.indices import INDICES
from kgvsf.request.base import SCENARIOS, Request
from kgvsf.request.fields import Choices, Date, Folder, PathUnless, Text, words
from kgvsf.request.period import MAX_LEAD_DAYS, check_lead, check_period
from kgvsf.request.presentation import PARCEL_OUTPUTS, REPORTS, UNDER_MAIN, About, Answer, Output

MAX_SERIES_DATES = 400
MAX_TRAINING_MINUTES = 24 * 60
# These two spend their time in single operations that are worth sharing among threads.
ADAPT_THREADS = 2
PRITHVI_THREADS = 8
METHOD_HELP = (
    "auto lets the backtest blend the anchor (each pixel's own observations) and the network"
)
IndexNames = Annotated[list[Annotated[str, Choices(tuple(INDICES))]], BeforeValidator(words)]
Scenario = Annotated[Text, PathUnless(rf"(?i){'|'.join(SCENARIOS)}|\d+")]
IMAGE_OUTPUTS = {
    "quality": Output(".quality.tif", "raster", "observed or modelled", level=UNDER_MAIN),
    **{name: Output(f".{name}.tif", "raster", name.upper()) for name in INDICES},
    "change": Output(".change.tif", "raster", "Change of NDVI", level=None),
    **REPORTS,
    **PARCEL_OUTPUTS,
}


class ImageRequest(Request):
    """What the tasks that return an image share."""

    parcel_cell_km = 5

    method: Literal["auto", "anchor", "network", "prithvi"] = Field(
        "auto", title="Method", description=f"{METHOD_HELP}; prithvi needs its weights as model"
    )
    ndvi: bool = Field(
        False, title="Also make an NDVI layer", description="also write NDVI and its change"
    )
    indices: IndexNames | None = Field(
        None,
        title="Further index layers",
        description="spectral indices to write as layers, and as columns for parcels",
    )

    @property
    def wanted_indices(self) -> list[str]:
        """Those that the user asked for, by either field."""
        asked = set(self.indices or ())
        if self.ndvi:
            asked.add("ndvi")
        return [name for name in INDICES if name in asked]

    @property
    def networks(self) -> tuple[str, ...]:
        return ("prithvi",) if self.method == "prithvi" else ("kgvsf",)

    @property
    def threads(self) -> int:
        return PRITHVI_THREADS if self.method == "prithvi" else 1

    @property
    def uses_extra_bands(self) -> bool:
        return self.method != "prithvi"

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
    about = About(
        title="Cloud fill",
        group="Images",
        tags=("cloud removal", "gap filling", "time series", "ndvi", "index"),
        page="cloud-fill.md",
        help="A cloud-free Sentinel-2 image of any past day. Clear pixels stay as observed; the "
        "rest are modelled and marked in the quality layer. The report says how far to trust "
        "them.",
        example="draw a rectangle over your fields, pick 3 June and run. For a series that plays in "
        "the temporal controller, leave the date empty and set a start and an end.",
    )
    up_front = ("date", "ndvi", "indices")
    outputs = {
        "output": Output(None, "raster", "Cloud fill"),
        "series": Output(".{date}.tif", "raster", "Series"),
        "series_quality": Output(
            ".{date}.quality.tif", "raster", "Quality of the series", level=None
        ),
        "table": Output(".csv", "table", "The series as a table"),
        **IMAGE_OUTPUTS,
    }

    date: Date | None = Field(
        None, title="Date", description="the day to show; give either this, or start and end"
    )
    start: Date | None = Field(
        None, title="Or a series from", description="the first day of a series"
    )
    end: Date | None = Field(None, title="Series until", description="the last day of a series")
    step: int = Field(
        10,
        ge=1,
        title="Days between its images",
        description=f"days between the images of a series, which holds at most {MAX_SERIES_DATES}",
    )

    @property
    def dates(self) -> list[dt.date]:
        if self.start and self.end:
            offsets = range(0, (self.end - self.start).days + 1, self.step)
            return [self.start + dt.timedelta(offset) for offset in offsets]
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
        is_one_day = self.date and not self.start and not self.end
        is_series = self.start and self.end and not self.date
        if not (is_one_day or is_series):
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
    about = About(
        title="Future image",
        group="Images",
        tags=("forecast", "prediction", "scenario", "what if", "ndvi", "index"),
        page="future-image.md",
        help="A forecast of the Sentinel-2 image up to 180 days ahead, with a 90% interval for "
        "each pixel. It cannot foresee a harvest or a storm.",
        example="draw a rectangle, pick a day next month and run. Set a scenario such as 'drier' to "
        "see the difference that other weather would make.",
    )
    up_front = ("ndvi", "indices")
    outputs = {
        "output": Output(None, "raster", "Future image"),
        **IMAGE_OUTPUTS,
        "difference": Output(".difference.tif", "raster", "Scenario less normal forecast"),
    }

    date: Date = Field(
        title="Day to predict",
        description=f"the day to predict, 1 to {MAX_LEAD_DAYS} days after as_of",
    )
    scenario: Scenario | None = Field(
        None,
        title=f"Scenario: {', '.join(SCENARIOS)}, a past year or a CSV file",
        description=f"what-if weather: {', '.join(SCENARIOS)}, a past year, or a CSV file",
    )
    method: Literal["auto", "anchor", "network"] = Field(
        "auto", title="Method", description=METHOD_HELP
    )

    @property
    def dates(self) -> list[dt.date]:
        return [self.date]

    def writes(self, role: str) -> bool:
        return bool(self.scenario) if role == "difference" else super().writes(role)

    @field_validator("method", mode="before")
    @classmethod
    def _explain_prithvi(cls, method: object) -> object:
        if method == "prithvi":
            raise ValueError("Prithvi fills gaps and does not forecast. Choose another method")
        return method

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.allow_for_utc(lambda as_of: 1 <= (self.date - as_of).days <= MAX_LEAD_DAYS)
        check_period(self.as_of, self.as_of)
        lead = (self.date - self.as_of).days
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
    about = About(
        title="Adapt model to area",
        group="Images",
        tags=("fine-tune", "train", "prithvi"),
        page="adapt.md",
        help="Fine-tunes the model on the area's own past images and tests it on later ones. It is "
        "kept only if it does better; later runs on the same area then use it by themselves.",
        example="run it once on the rectangle that you forecast every week.",
    )
    up_front = ("minutes",)
    suffixes = ()
    outputs = {
        "report": Output("adaptation.html", "report", "Report"),
        "provenance": Output("adaptation.json", "file", "Provenance"),
        "kgvsf_card": Output("kgvsf.json", "file", "Card of the adapted model"),
        "kgvsf_weights": Output("kgvsf.safetensors", "file", "Weights of the adapted model"),
        "prithvi_card": Output("prithvi.json", "file", "Card of the adapted Prithvi"),
        "prithvi_weights": Output("prithvi.safetensors", "file", "Weights of the adapted Prithvi"),
    }
    answers = {**Request.answers, "kept": Answer("boolean", "Whether it was kept")}

    output: Folder = Field(
        title="Model folder", description="the folder for the report, and the model if it is better"
    )
    minutes: float = Field(
        3,
        gt=0,
        le=MAX_TRAINING_MINUTES,
        title="Most minutes to train",
        description="the most minutes to spend on training; download and testing come on top",
    )
    years: int = Field(
        2,
        ge=1,
        le=10,
        title="Years of imagery",
        description="years of imagery before as_of to learn from",
    )
    method: Literal["auto", "prithvi"] = Field(
        "auto",
        title="What to tune",
        description="auto tunes KG-VSF, and prithvi the checkpoint named in model",
    )
    experiment: Literal["E1", "E2"] = Field(
        "E1",
        title="Masks for Prithvi",
        description="for Prithvi: E1 masks the middle of three dates, E2 any of them",
    )

    @property
    def networks(self) -> tuple[str, ...]:
        return ("prithvi",) if self.method == "prithvi" else ("kgvsf",)

    @property
    def threads(self) -> int:
        return PRITHVI_THREADS if self.method == "prithvi" else ADAPT_THREADS

    @property
    def training_minutes(self) -> float:
        return self.minutes

    def writes(self, role: str) -> bool:
        return role in REPORTS or role.startswith(self.networks)

    def _idle_reasons(self) -> dict[str, str]:
        reasons = super()._idle_reasons()
        if self.method != "prithvi":
            reasons["experiment"] = "it is for the method prithvi"
        return reasons
