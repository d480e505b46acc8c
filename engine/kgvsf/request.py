"""Requests, defined once for the command line, `batch`, Python and the plugin."""

import datetime as dt
import json
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from kgvsf.days import local_today, today
from kgvsf.errors import InputError

FIRST_IMAGE = dt.date(2015, 6, 27)
FIRST_WEATHER = dt.date(1850, 1, 1)
MAX_LEAD_DAYS = 180
MAX_SERIES_DATES, MAX_BANDS, MAX_SEASON_DAYS = 400, 2000, 730
SCENARIOS = ("drier", "wetter", "hotter", "colder")


def _date(value: object) -> object:
    """Only the unambiguous spelling; a bare number would be taken for a time stamp."""
    if isinstance(value, dt.date | str) and re.match(r"\d{4}-\d\d-\d\d($|[T ])", str(value)):
        return str(value)[:10]
    raise ValueError(f"'{value}' is not a date. Write it as YYYY-MM-DD")


def _text(value: object) -> object:
    return str(value) if isinstance(value, Path | int) else value


def model_path(given: Path | str) -> Path:
    """A repository, `owner/name`, stays relative."""
    path = Path(given)
    is_repository = re.fullmatch(r"\w[\w.-]*/[\w.-]+", path.as_posix()) and not path.parent.exists()
    return path if is_repository else path.expanduser().absolute()


def _paths(value: object) -> object:
    return value.split(os.pathsep) if isinstance(value, str) else value


def _dates(value: object) -> object:
    if isinstance(value, str):
        return [text for text in re.split(r"[,;\s]+", value) if text]
    return [value] if isinstance(value, dt.date) else value


def _area(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        value = json.loads(value)
    elif isinstance(value, str) and re.fullmatch(r"[-+\d.e\s]+(,[-+\d.e\s]+)+", value):
        value = [float(number) for number in value.split(",")]
    if isinstance(value, list | tuple) and len(value) != 4:
        raise ValueError("a box needs four numbers: west, south, east, north")
    return getattr(value, "__geo_interface__", value)


Date = Annotated[dt.date, BeforeValidator(_date)]
Text = Annotated[str, BeforeValidator(_text)]
File = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Layer = dict[str, Any] | File  # GeoJSON, or a file
AreaSpec = Annotated[
    tuple[float, float, float, float] | dict[str, Any] | File, BeforeValidator(_area)
]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    task: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = (".tif", ".tiff")

    aoi: AreaSpec | None = Field(None, description="W,S,E,N in degrees, GeoJSON, or a vector file")
    aoi_crs: str = Field("EPSG:4326", description="the CRS of a box or of GeoJSON in aoi")
    imagery: Text = Field(
        "auto", description="auto, a STAC API URL, a cube (.nc), a folder of scenes, or none"
    )
    files: Annotated[list[File], BeforeValidator(_paths)] | None = Field(
        None, description="image files, in place of imagery"
    )
    bands: str | None = Field(
        None, description="the bands of stacked GeoTIFFs, such as B02,B03,B04,B8A,SCL"
    )
    date_format: str | None = Field(
        None, description="how file names spell the date, such as %d-%m-%Y"
    )
    scale: float | None = Field(
        None, gt=0, description="reflectance for one unit of local GeoTIFFs"
    )
    offset: int | None = Field(
        None, ge=0, description="what to subtract from their values first: 0 or 1000"
    )
    parcels: Layer | None = Field(None, description="polygons that each get a row of results")
    weather: Text = Field("auto", description="auto, power (NASA POWER only), none, or a CSV file")
    as_of: Date = Field(
        default_factory=local_today, description="use nothing observed after this day"
    )
    exclude: Annotated[list[Date], BeforeValidator(_dates)] | None = Field(
        None, description="dates whose acquisitions are left out, such as 2024-06-03,2024-06-08"
    )
    model: Annotated[Path, AfterValidator(model_path)] | None = Field(
        None,
        description="a model folder or Hugging Face repository, in place of the shipped weights",
    )
    device: Literal["auto", "cpu", "cuda", "mps"] = Field("auto", description="where to compute")
    scheduler: str | None = Field(
        None, description="the address of a Dask scheduler, to share the work out"
    )
    dry_run: bool = Field(False, description="only estimate download, disk, time and weather calls")
    output: File = Field(description="the main file to write")

    @model_validator(mode="after")
    def _check_common(self) -> Self:
        if self.suffixes and self.output.suffix.lower() not in self.suffixes:
            raise ValueError(f"the output's name must end in {self.suffixes[0]}")
        if self.as_of > today() + dt.timedelta(1):  # east of Greenwich it may be tomorrow already
            raise ValueError(f"as_of {self.as_of} is in the future. Give today or an earlier day")
        return self

    @property
    def is_remote(self) -> bool:
        return not self.files and (
            self.imagery == "auto" or self.imagery.lower().startswith(("http://", "https://"))
        )

    def input_files(self, *, without: Collection[str] = ()) -> list[Path]:
        """The files and folders that the job reads, but for those of the fields in `without`."""
        paths = list(self.files or [])
        for name, value in self:
            if name == "output" or name in without:
                continue
            if isinstance(value, dict):  # a layer from QGIS names the file that it came from
                value = Path(value["source"]) if isinstance(value.get("source"), str) else None
            elif name in ("imagery", "weather", "scenario") and value and "://" not in value:
                value = Path(value).expanduser()
            if isinstance(value, Path):
                paths.append(value)
        return paths

    def _allow_for_utc(self, is_valid: Callable[[dt.date], bool]) -> None:
        """For some hours a day it is another date in UTC, and a request may go by either."""
        if "as_of" not in self.model_fields_set and not is_valid(self.as_of) and is_valid(today()):
            self.__dict__["as_of"] = today()


def _check_period(start: dt.date, end: dt.date) -> None:
    if end < start:
        raise ValueError(f"end {end} is before start {start}. Swap them")
    if end < FIRST_IMAGE:
        raise ValueError(f"{end} is before the Sentinel-2 archive. Choose a day from {FIRST_IMAGE}")


def _check_lead(day: dt.date, as_of: dt.date) -> None:
    if day > (latest := as_of + dt.timedelta(MAX_LEAD_DAYS)):
        raise ValueError(
            f"{day} is too far ahead: forecasts reach {MAX_LEAD_DAYS} days. "
            f"Choose a day up to {latest}"
        )


class PeriodRequest(Request):
    start: Date = Field(description="first day")
    end: Date = Field(description="last day")

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_period(self.start, self.end)
        self._allow_for_utc(lambda as_of: self.start <= as_of)
        if self.start > self.as_of:
            raise ValueError(f"nothing has been observed after {self.as_of}. Start earlier")
        return self


class Fetch(PeriodRequest):
    """Download imagery and weather into a cube."""

    task = "fetch"
    suffixes = (".nc",)


class Passes(PeriodRequest):
    """List an area's acquisitions with their cloud."""

    task = "passes"
    suffixes = (".csv",)


class ImageRequest(Request):
    method: Literal["auto", "anchor", "network", "prithvi"] = Field(
        "auto", description="auto lets the backtest blend the anchor and the network"
    )
    ndvi: bool = Field(False, description="also write an NDVI layer")

    @property
    def dates(self) -> list[dt.date]:
        raise NotImplementedError


class CloudFill(ImageRequest):
    """A cloud-free image of any day, or a gap-free series."""

    task = "cloud-fill"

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

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.start is None) != (self.end is None) or (self.date is None) == (self.end is None):
            raise ValueError("give either date, or start and end")
        if self.start and self.end:
            _check_period(self.start, self.end)
        dates = self.dates
        _check_period(dates[0], dates[0])
        self._allow_for_utc(lambda as_of: dates[-1] <= as_of)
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

    date: Date = Field(description="the day to predict")
    scenario: Text | None = Field(
        None, description=f"what-if weather: {', '.join(SCENARIOS)}, a past year, or a CSV file"
    )

    @property
    def dates(self) -> list[dt.date]:
        return [self.date]

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._allow_for_utc(lambda as_of: 1 <= (self.date - as_of).days <= MAX_LEAD_DAYS)
        _check_period(self.as_of, self.as_of)
        lead = (self.date - self.as_of).days
        if self.method == "prithvi":
            raise ValueError("Prithvi fills gaps and does not forecast. Choose another method")
        if lead < 1:
            raise ValueError(
                f"{self.date} is not after as_of ({self.as_of}). "
                "Use cloud-fill for a past day, or set an earlier as_of"
            )
        _check_lead(self.date, self.as_of)
        return self


class Adapt(Request):
    """Fine-tune the model on an area's own archive; later jobs there use the result."""

    task = "adapt"
    suffixes = ()

    output: File = Field(description="the folder for the report, and the model if it is better")
    method: Literal["auto", "prithvi"] = Field("auto", description="auto tunes KG-VSF")
    experiment: Literal["E1", "E2"] = Field(
        "E1", description="for Prithvi: E1 masks the middle date, E2 any of three"
    )
    minutes: float = Field(3, gt=0, le=24 * 60, description="time to spend on training")
    years: int = Field(2, ge=1, le=10, description="years of imagery before as_of to learn from")


class NextClearDate(Request):
    """The odds of a usable image for each coming pass."""

    task = "next-clear-date"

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

    @model_validator(mode="after")
    def _check(self) -> Self:
        first, last = self.period
        if last < first:
            raise ValueError(f"the passes to count would run from {first} to {last}. End later")
        _check_lead(last, self.as_of)
        return self


class Anomalies(PeriodRequest):
    """Rank acquisitions by how badly they fit the model's prediction."""

    task = "anomalies"


class SeasonRequest(PeriodRequest):
    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if (self.end - self.start).days > MAX_SEASON_DAYS:
            raise ValueError(f"a season lasts at most {MAX_SEASON_DAYS} days. Map one at a time")
        return self


class CropMap(SeasonRequest):
    """A crop map of one season, from a few labels."""

    task = "crop-map"

    labels: Layer | None = Field(
        None, description="labelled points or polygons, or a raster of classes"
    )
    label_field: Text | None = Field(None, description="the attribute that holds the class")
    classifier: File | None = Field(
        None, description="the .classifier file of an earlier map, in place of labels"
    )
    clusters: int = Field(8, ge=2, le=40, description="how many, if there are no labels")
    sample_size: int = Field(
        0, ge=0, le=10_000, description="draw a validation sample of about this many points"
    )
    validation: Layer | None = Field(
        None, description="that sample, with its attribute 'reference' filled in"
    )

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.labels and self.classifier:
            raise ValueError("give labels or a classifier, not both")
        return self


class Embeddings(SeasonRequest):
    """A network's embeddings of one season."""

    task = "embeddings"

    network: Literal["spear", "kgvsf"] = Field("spear", description="spear or kgvsf")


class FieldRegression(SeasonRequest):
    """Learn a number or a date by parcel, such as yield, from your records."""

    task = "field-regression"

    records: Layer = Field(description="parcels; those with no value get a prediction")
    value_field: Text = Field(description="the attribute that holds the number or the date")


class SoilMoisture(Request):
    """Daily surface soil moisture, past and forecast."""

    task = "soil-moisture"

    start: Date = Field(description="first day")
    end: Date = Field(description="last day; it may lie ahead")
    step: int = Field(1, ge=1, description="days between the map's bands")
    probes: Layer | None = Field(None, description="readings, as a CSV file or a point layer")
    smap: File | None = Field(None, description="a folder of SMAP files, as the reference")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.end < self.start:
            raise ValueError(f"end {self.end} is before start {self.start}. Swap them")
        if self.start < FIRST_WEATHER:
            raise ValueError(f"start {self.start} is before any weather record. Check its year")
        _check_lead(self.end, self.as_of)
        if (self.end - self.start).days // self.step >= MAX_BANDS:
            raise ValueError(f"a map holds at most {MAX_BANDS} dates. Lengthen the step")
        if self.weather == "none":
            raise ValueError("soil moisture comes from weather. Set weather to auto or a CSV file")
        return self


REQUESTS: dict[str, type[Request]] = {
    request.task: request
    for request in (
        CloudFill,
        FutureImage,
        CropMap,
        SoilMoisture,
        NextClearDate,
        Anomalies,
        Embeddings,
        FieldRegression,
        Fetch,
        Passes,
        Adapt,
    )
}


def parse_request(fields: object) -> Request:
    if not isinstance(fields, dict):
        raise InputError('A request is one JSON object, such as {"task": "cloud-fill", ...}.')
    given = {name: value for name, value in fields.items() if value is not None}
    task = given.pop("task", None)
    if not isinstance(task, str) or task not in REQUESTS:
        raise InputError(f"Unknown task '{task}'. Choose one of: {', '.join(REQUESTS)}.")
    try:
        return REQUESTS[task](**given)
    except ValidationError as error:
        problems = {tuple(e["loc"][:1]): _explain(e, task) for e in reversed(error.errors())}
        raise InputError(" ".join(reversed(problems.values()))) from None


def _explain(error: Any, task: str) -> str:
    name = error["loc"][0] if error["loc"] else None
    if error["type"] == "extra_forbidden":
        return f"{task} has no field '{name}'. It has: {', '.join(REQUESTS[task].model_fields)}."
    if error["type"] == "missing":
        return f"{task} needs '{name}': {REQUESTS[task].model_fields[str(name)].description}."
    message = str(error["msg"]).removeprefix("Value error, ")
    return f"Bad {name or 'request'}: {message}."
