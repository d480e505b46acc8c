"""Requests, defined once for the command line, `batch`, Python and the plugin."""

import datetime as dt
import json
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from kgvsf.days import local_today, today

FIRST_IMAGE = dt.date(2015, 6, 27)
MAX_LEAD_DAYS = 180
IN_MEMORY = "<xarray.Dataset>"  # what `imagery` reads then
SCENARIOS = ("drier", "wetter", "hotter", "colder")
_SCENE_FILE_FIELDS = ("bands", "date_format", "scale", "offset")
_REFUSED_IF_UNUSED = ("model", "parcels")  # the job stops, so a warning would say it twice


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


def words(value: object) -> object:
    """A list may be given as text with commas, or as its only item."""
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


class Output(NamedTuple):
    """A file that a task can write."""

    ending: str | None  # after `NAME`; None for the main output. `{date}` is each day of a series
    kind: Literal["raster", "vector", "table", "report", "file"]
    label: str


REPORTS = {
    "report": Output(".html", "report", "Report"),
    "provenance": Output(".json", "file", "Provenance"),
}
PARCEL_OUTPUTS = {
    "parcels": Output(".parcels.gpkg", "vector", "Parcels"),
    "parcel_table": Output(".parcels.csv", "table", "Parcels as a table"),
    "parcel_report": Output(".parcels.html", "report", "Report on the parcels"),
    "parcel_dates": Output(".parcels.dates.csv", "table", "Parcels by date"),
}


class Request(BaseModel):
    """The fields that all tasks share, and what can be known of a job before it runs."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    task: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = (".tif", ".tiff")  # none if the output is a folder
    outputs: ClassVar[dict[str, Output]]  # by their keys in the result
    # Side of the cells that parcels are grouped by; None if there are no results by parcel.
    parcel_cell_km: ClassVar[float | None] = None
    # Shared fields that the task never reads. They are accepted, and left out of help and dialogs.
    unused: ClassVar[tuple[str, ...]] = ()

    _dataset: Any = None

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
    exclude: Annotated[list[Date], BeforeValidator(words)] | None = Field(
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

    @property
    def dataset(self) -> Any:
        """The `xarray.Dataset` that a Python caller gave as `imagery`, or None."""
        return self._dataset

    @model_validator(mode="wrap")
    @classmethod
    def _set_dataset_aside(cls, fields: Any, validate: Callable[[Any], Self]) -> Self:
        imagery = fields.get("imagery") if isinstance(fields, dict) else None
        if not hasattr(imagery, "data_vars"):
            return validate(fields)
        request = validate(fields | {"imagery": IN_MEMORY})
        request._dataset = imagery
        return request

    @property
    def networks(self) -> tuple[str, ...]:
        """Those that the job would take from `model`."""
        return ()

    @property
    def dates(self) -> list[dt.date]:
        """The days that each get an image of their own."""
        return []

    @property
    def can_split(self) -> bool:
        """Whether each group of parcels can be a job of its own."""
        return True

    def writes(self, role: str) -> bool:
        """Whether this job may write that one of the task's `outputs`."""
        return role not in PARCEL_OUTPUTS or (bool(self.parcels) and role != "parcel_dates")

    def planned_outputs(self) -> dict[str, Output]:
        """All that this job may write."""
        return {role: output for role, output in self.outputs.items() if self.writes(role)}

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

    @classmethod
    def unused_fields(cls) -> tuple[str, ...]:
        """The shared fields that no job of this task reads."""
        if cls.parcel_cell_km is None:
            return (*cls.unused, "parcels", "scheduler")
        return cls.unused

    def idle_fields(self) -> list[str]:
        """A warning for each field that differs from its default and has no effect on this job."""
        reasons = self._idle_reasons()
        reasons |= dict.fromkeys(self.unused_fields(), f"{self.task} does not use it")
        return [
            f"{name} has no effect: {reasons[name]}."
            for name, field in type(self).model_fields.items()
            if name in reasons
            and name not in _REFUSED_IF_UNUSED
            and getattr(self, name) not in (field.default, "", [])
        ]

    def _idle_reasons(self) -> dict[str, str]:
        """The fields that this job would not read, whether or not they are set, each with why."""
        reasons = {}
        if source := self._source_without_scene_files():
            reason = f"it describes your own scene files, and the imagery is {source}"
            reasons = dict.fromkeys(_SCENE_FILE_FIELDS, reason)
        if self.imagery == "none":
            reasons |= dict.fromkeys(("files", "exclude"), "imagery is none")
        elif self.files:
            reasons["imagery"] = "files takes its place"
        if self.aoi is None:
            reasons["aoi_crs"] = "there is no aoi"
        elif isinstance(self.aoi, Path):
            reasons["aoi_crs"] = "it is for a box or GeoJSON, and aoi is a file"
        if not self._can_share_work():
            reasons["scheduler"] = f"{self.task} shares out only separate groups of parcels"
        return reasons

    def _source_without_scene_files(self) -> str | None:
        """What the imagery is, in words, unless it is scene files."""
        if self.is_remote:
            return "from a catalogue"
        if self.imagery == "none" and not self.files:
            return "none"
        first = self.files[0] if self.files else Path(self.imagery)
        if self.imagery == IN_MEMORY or first.suffix.lower() == ".nc":
            return "a cube"
        return None

    def _can_share_work(self) -> bool:
        """Whether Dask workers could get anything to do. A file may hold several parcels."""
        if self.parcels:
            return self.aoi is None  # within an aoi they are one group
        if isinstance(self.aoi, dict):
            return len(self.aoi.get("features") or ()) > 1
        return isinstance(self.aoi, Path)

    def allow_for_utc(self, is_valid: Callable[[dt.date], bool]) -> None:
        """For some hours a day it is another date in UTC, and a request may go by either."""
        if "as_of" not in self.model_fields_set and not is_valid(self.as_of) and is_valid(today()):
            self.__dict__["as_of"] = today()


def check_period(start: dt.date, end: dt.date) -> None:
    if end < start:
        raise ValueError(f"end {end} is before start {start}. Swap them")
    if end < FIRST_IMAGE:
        raise ValueError(f"{end} is before the Sentinel-2 archive. Choose a day from {FIRST_IMAGE}")


def check_lead(day: dt.date, as_of: dt.date) -> None:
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
        check_period(self.start, self.end)
        self.allow_for_utc(lambda as_of: self.start <= as_of)
        if self.start > self.as_of:
            raise ValueError(f"nothing has been observed after {self.as_of}. Start earlier")
        return self
