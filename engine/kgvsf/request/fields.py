"""The types of a request's fields: how each is read, and how a dialog asks for it."""

import datetime as dt
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

Device = Literal["auto", "cpu", "cuda", "mps"]
DEVICE_HELP = "where to compute; auto is an NVIDIA card if there is one, else the CPU"
WidgetKind = Literal[
    "attribute",
    "boolean",
    "choice",
    "choices",
    "date",
    "extent",
    "features",
    "file",
    "folder",
    "integer",
    "none",
    "number",
    "polygons",
    "raster",
    "rasters",
    "text",
]


@dataclass(frozen=True)
class Widget:
    """How Processing asks for a field, where its type does not say. A field may have several.

    Name, label and help are the field's own unless they are given here.
    """

    kind: WidgetKind
    name: str = ""
    label: str = ""
    help: str = ""
    is_advanced: bool = False  # even if the field is up front
    layer: str = ""  # of an attribute: the field that holds its layer


@dataclass(frozen=True)
class Choices:
    """The names that a list may hold. They are read in any letter case."""

    names: tuple[str, ...]

    def __get_pydantic_core_schema__(self, kind: Any, schema: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._known, schema(kind))

    def _known(self, name: str) -> str:
        if name.lower() not in self.names:
            raise ValueError(f"'{name}' is unknown. Choose from: {', '.join(self.names)}")
        return name.lower()


@dataclass(frozen=True)
class PathUnless:
    """Marks a text as a path, unless it is a URL or one of the `keywords` (a regular expression).

    The path is made absolute, so that it means the same to a process in another folder. One that
    does not exist stays as typed, for the message that refuses it: it may be a mistyped keyword.
    """

    keywords: str

    def path_in(self, text: str | None) -> Path | None:
        """None for a keyword or a URL."""
        if not text or "://" in text or re.fullmatch(self.keywords, text):
            return None
        return absolute(text)

    def __get_pydantic_core_schema__(self, kind: Any, schema: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._made_absolute, schema(kind))

    def _made_absolute(self, text: str) -> str:
        path = self.path_in(text)
        # Unlike Path.exists, this accepts a text that is too long for a file name.
        is_there = path and os.path.exists(without_layer_name(path))  # noqa: PTH110
        return str(path) if is_there else text


def absolute(path: Path | str) -> Path:
    """With `~` expanded. A name that merely starts with `~` stays, which `Path` would refuse."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


def without_layer_name(path: Path) -> Path:
    """The file of a path, which may end in `|layername=NAME` as it does in QGIS."""
    return Path(str(path).partition("|layername=")[0])


def model_path(given: Path | str) -> Path:
    """A model's folder made absolute. A repository, `owner/name`, stays relative."""
    path = Path(given)
    is_repository = re.fullmatch(r"\w[\w.-]*/[\w.-]+", path.as_posix()) and not path.parent.exists()
    return path if is_repository else absolute(path)


def words(value: object) -> object:
    """A list may be given as text with commas, or as its only item."""
    if isinstance(value, str):
        return [text for text in re.split(r"[,;\s]+", value) if text]
    return [value] if isinstance(value, dt.date) else value


def _date(value: object) -> object:
    """Only the unambiguous spelling; a bare number would be taken for a time stamp."""
    if isinstance(value, dt.date | str) and re.match(r"\d{4}-\d\d-\d\d($|[T ])", str(value)):
        return str(value)[: len("YYYY-MM-DD")]
    raise ValueError(f"'{value}' is not a date. Write it as YYYY-MM-DD")


def _text(value: object) -> object:
    return str(value) if isinstance(value, Path | int) else value


def _paths(value: object) -> object:
    return value.split(os.pathsep) if isinstance(value, str) else value


def _area(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        value = json.loads(value)
    elif isinstance(value, str) and re.fullmatch(r"[-+\d.e\s]+(,[-+\d.e\s]+)+", value):
        value = [float(number) for number in value.split(",")]
    if isinstance(value, list | tuple) and len(value) != 4:
        raise ValueError("a box needs four numbers: west, south, east, north")
    return getattr(value, "__geo_interface__", value)


Date = Annotated[dt.date, BeforeValidator(_date)]
Dates = Annotated[list[Date], BeforeValidator(words)]
Text = Annotated[str, BeforeValidator(_text)]
File = Annotated[Path, AfterValidator(absolute)]
Folder = Annotated[File, Widget("folder")]
ImageFiles = Annotated[list[File], BeforeValidator(_paths), Widget("rasters")]
Model = Annotated[Path, AfterValidator(model_path), Widget("text")]
Layer = dict[str, Any] | File  # GeoJSON, or a vector file
AreaSpec = Annotated[
    tuple[float, float, float, float] | Layer,
    BeforeValidator(_area),
    Widget(
        "extent",
        name="EXTENT",
        label="Area as a rectangle",
        help="draw it on the map, or take a layer's. With local imagery the default is all of it",
    ),
    Widget(
        "polygons",
        label="Or area as polygons",
        help="a layer of polygons, in place of the rectangle",
    ),
]
