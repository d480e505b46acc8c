"""What all requests share. Each task's own request is in `tasks/*/request.py`.

A field's title is its label in Processing, and its description is its help everywhere.
"""

import datetime as dt
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from kgvsf.data.sensors import ESA_OFFSET
from kgvsf.days import local_today, today
from kgvsf.request.fields import (
    DEVICE_HELP,
    AreaSpec,
    Date,
    Dates,
    Device,
    File,
    ImageFiles,
    Layer,
    Model,
    PathUnless,
    Text,
    Widget,
    without_layer_name,
)
from kgvsf.request.presentation import PARCEL_OUTPUTS, About, Answer, Output

IN_MEMORY = "<xarray.Dataset>"  # what `imagery` reads when a Python caller gives a dataset
SCENARIOS = ("drier", "wetter", "hotter", "colder")
_SCENE_FILE_FIELDS = ("bands", "date_format")
_REFUSED_IF_UNUSED = ("model", "parcels")  # the job stops, so a warning would say it twice


class Request(BaseModel):
    """The fields that all tasks share, and what can be known of a job before it runs."""

    # A command uses one task, so the others' validators need not be built.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    task: ClassVar[str]
    about: ClassVar[About]
    suffixes: ClassVar[tuple[str, ...]] = (".tif", ".tiff")  # none if the output is a folder
    outputs: ClassVar[dict[str, Output]]  # by their keys in the result
    answers: ClassVar[dict[str, Answer]] = {
        "verdict": Answer("text", "Verdict, or the estimate of a dry run")
    }
    # Side of the cells that parcels are grouped by; None if there are no results by parcel.
    parcel_cell_km: ClassVar[float | None] = None
    # Shared fields that the task never reads. They are accepted, and left out of help and dialogs.
    unused: ClassVar[tuple[str, ...]] = ()
    # The dialog shows these, the area and the required fields. The others are "advanced".
    up_front: ClassVar[tuple[str, ...]] = ()

    _dataset: Any = None

    aoi: AreaSpec | None = Field(
        None,
        description="the area: W,S,E,N in degrees, GeoJSON, or a vector file, whose path may end "
        "in |layername=NAME. With local imagery the default is all of it",
    )
    # In Processing, the extent or the layer brings its CRS.
    aoi_crs: Annotated[str, Widget("none")] = Field(
        "EPSG:4326", description="the CRS of a box or of GeoJSON in aoi"
    )
    parcels: Layer | None = Field(
        None,
        title="Parcels to summarise within the area",
        description="polygons that each get a row of results",
    )
    imagery: Annotated[Text, PathUnless(f"auto|none|{IN_MEMORY}")] = Field(
        "auto",
        title="Imagery: auto, a STAC API URL, a cube (.nc) or a folder of scenes",
        description="auto (the public catalogues), a STAC API URL that may end in "
        "/collections/NAME, a cube (.nc), a folder of scenes, or none (soil moisture only)",
    )
    files: ImageFiles | None = Field(
        None,
        title="Or imagery as raster layers",
        description="image files, in place of imagery. A command line joins them with a colon, "
        "or a semicolon on Windows",
    )
    bands: str | None = Field(
        None,
        title="Bands of stacked files, such as B02,B03,B04,B8A,SCL",
        description="every band of your stacked files, with - to skip one, as in B02,B03,B04,-,SCL",
    )
    date_format: str | None = Field(
        None,
        title="Date in file names, such as %d-%m-%Y",
        description="how the names of your files or folders spell the date, such as %d-%m-%Y",
    )
    scale: float | None = Field(
        None,
        gt=0,
        title="Reflectance for one unit of the files",
        description="reflectance for one stored unit of your own imagery, such as 0.0001",
    )
    offset: int | None = Field(
        None,
        ge=0,
        title="Offset in the files: 0 or 1000",
        description="what to subtract from your own imagery's values before scaling: 0 or 1000",
    )
    weather: Annotated[Text, PathUnless("auto|power|none")] = Field(
        "auto",
        title="Weather: auto, power, none or a CSV file",
        description="auto (the cube's own, else the public services), power (NASA POWER only), "
        "none, or a CSV file",
    )
    as_of: Date = Field(
        default_factory=local_today,
        title="Use nothing observed after (default: today)",
        description="use nothing observed after this day, except rows of your own weather file. "
        "The default is today's date on your computer",
    )
    exclude: Dates | None = Field(
        None,
        title="Dates to leave out, such as 2024-06-03,2024-06-08",
        description="dates (UTC) whose acquisitions are left out and not downloaded, such as "
        "2024-06-03,2024-06-08. A date with no acquisition gives a warning",
    )
    model: Model | None = Field(
        None,
        title="Model folder or Hugging Face repository (default: the shipped model)",
        description="a model folder or Hugging Face repository, in place of the shipped weights",
    )
    device: Device = Field("auto", title="Device", description=DEVICE_HELP)
    scheduler: str | None = Field(
        None,
        title="Address of a Dask scheduler",
        description="the address of a Dask scheduler, to share the work out",
    )
    dry_run: bool = Field(
        False,
        title="Only estimate download, disk and time",
        description="only estimate download, disk, time and weather calls",
    )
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
        """Whether the imagery comes from a catalogue."""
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
        imagery: Any = fields.get("imagery") if isinstance(fields, dict) else None
        if hasattr(
            imagery, "to_dataset"
        ):  # a DataArray with a dimension of bands, as from stackstac
            imagery = imagery.to_dataset(name="imagery", promote_attrs=True)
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
    def uses_extra_bands(self) -> bool:
        """Whether the job reads the imagery's bands beyond those that the networks take."""
        return False

    @property
    def dates(self) -> list[dt.date]:
        """The days that each get an image of their own."""
        return []

    @property
    def threads(self) -> int:
        """How many share each of torch's operations. Results depend on it, so it is fixed."""
        return 1

    @property
    def default_area(self) -> Layer | None:
        """A layer in another field that gives the area, if there is no `aoi`."""
        return None

    @property
    def training_minutes(self) -> float:
        """What the user allows for training, whatever the area."""
        return 0

    @property
    def can_split(self) -> bool:
        """Whether each group of parcels can be a job of its own."""
        return True

    def writes(self, role: str) -> bool:
        """Whether this job may write that one of the task's `outputs`."""
        if role == "parcel_dates":
            return False  # the tasks that have a value for each date say otherwise
        if role in PARCEL_OUTPUTS:
            return bool(self.parcels)
        return True

    def planned_outputs(self) -> dict[str, Output]:
        """All that this job may write."""
        return {role: output for role, output in self.outputs.items() if self.writes(role)}

    def input_files(self, *, without: Collection[str] = ()) -> list[Path]:
        """The files and folders that the job reads, but for those of the fields in `without`."""
        names = [name for name in type(self).model_fields if name not in ("output", *without)]
        return [path for name in names for path in self._paths_in(name)]

    def _paths_in(self, name: str) -> list[Path]:
        value = getattr(self, name)
        if isinstance(value, Path):
            return [without_layer_name(value)]
        if isinstance(value, list):
            return [item for item in value if isinstance(item, Path)]
        if isinstance(value, dict) and isinstance(value.get("source"), str):
            return [Path(value["source"])]  # a layer from QGIS names the file that it came from
        for part in self.type_parts(name):
            if isinstance(part, PathUnless) and (path := part.path_in(value)):
                return [without_layer_name(path)]
        return []

    @classmethod
    def type_parts(cls, name: str) -> list[Any]:
        """All that a field's type is made of, outermost first: types, limits and other marks."""
        field = cls.model_fields[name]
        return [*field.metadata, *_parts_of(field.annotation)]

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
            reasons |= dict.fromkeys(("files", "scale", "offset", "exclude"), "imagery is none")
        elif self.files:
            reasons["imagery"] = "files takes its place"
        elif self.imagery == "auto":
            reasons["scale"] = "the public catalogues state their own"
            if self.offset != ESA_OFFSET:
                reasons["offset"] = reasons["scale"]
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
        """Take UTC's date for a default `as_of` if only that one makes the request valid.

        For some hours a day the two differ, and a script may call either of them today.
        """
        if "as_of" not in self.model_fields_set and not is_valid(self.as_of) and is_valid(today()):
            self.__dict__["as_of"] = today()


def _parts_of(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts_of(argument)
