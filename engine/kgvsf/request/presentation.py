"""How a task is presented, and what it declares of its files and answers."""

from typing import Literal, NamedTuple

# Where QGIS puts a layer, counted from the main one.
UNDER_MAIN = -1
OVER_MAIN = 1
ON_TOP = 2


class About(NamedTuple):
    """How the Processing Toolbox and the reference page present a task."""

    title: str
    group: Literal["Images", "Crops and soil", "Acquisitions"]
    tags: tuple[str, ...]  # further words that the Toolbox's search finds it by
    page: str  # of the manual, within docs/
    help: str
    example: str


class Output(NamedTuple):
    """A file that a task can write."""

    ending: str | None  # after `NAME`; None for the main output. `{date}` is each day of a series
    kind: Literal["raster", "vector", "table", "report", "file"]
    label: str
    level: int | None = ON_TOP  # of a raster or vector on the map; None if QGIS does not load it


class Answer(NamedTuple):
    """A value in a job's result that is not a file."""

    kind: Literal["text", "number", "boolean"]
    label: str


REPORTS = {
    "report": Output(".html", "report", "Report"),
    "provenance": Output(".json", "file", "Provenance"),
}
PARCEL_OUTPUTS = {
    "parcels": Output(".parcels.gpkg", "vector", "Parcels", level=OVER_MAIN),
    "parcel_table": Output(".parcels.csv", "table", "Parcels as a table"),
    "parcel_report": Output(".parcels.html", "report", "Report on the parcels"),
    "parcel_dates": Output(".parcels.dates.csv", "table", "Parcels by date"),
}
