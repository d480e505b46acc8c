"""What a task returns: values, which become files, xarray objects or rows for parcels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kgvsf.outputs.raster import Raster
from kgvsf.outputs.report import Report

Row = dict[str, Any]


@dataclass(frozen=True)
class DataTable:
    """What becomes a CSV file. None is an empty cell."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class VectorLayer:
    """What becomes a GeoPackage."""

    geometries: np.ndarray  # of shapely
    crs: str
    columns: Mapping[str, Sequence[Any]]


RasterSeries = dict[str, Raster]  # by date, as YYYY-MM-DD
# A path is that of a file in the job's scratch space.
Value = Raster | RasterSeries | DataTable | VectorLayer | Report | bytes | Path


@dataclass(frozen=True)
class ParcelPixels:
    """The pixels of some neighbouring parcels, so that a raster is read once for all of them."""

    places: Sequence[NDArray[np.int64]]  # for each parcel, (pixel, 2) rows and columns

    def __len__(self) -> int:
        return len(self.places)

    def of(self, raster: Raster, *names: str) -> list[np.ndarray]:
        """For each parcel, the (band, pixel) values of the named bands, or of all."""
        ends = np.cumsum([len(own) for own in self.places])
        return np.split(raster.at(np.concatenate(self.places), names), ends[:-1], axis=1)


@dataclass(frozen=True)
class ParcelResult:
    """One parcel's columns."""

    row: Row
    dates: list[Row] = field(default_factory=list)  # of a series, or the coming passes


@dataclass(frozen=True)
class Result:
    """Everything that a task found."""

    values: Mapping[str, Value]  # by the keys of its request's `outputs`
    report: Report | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)  # for the provenance
    answers: Mapping[str, Any] = field(default_factory=dict)  # small values for the caller
    # For each parcel its result, or None if it was never seen clear.
    of_parcels: Callable[[ParcelPixels], Sequence[ParcelResult | None]] | None = None
    to_store: Mapping[Path, bytes] = field(default_factory=dict)  # for later jobs to find

    def values_and_report(self, warnings: Sequence[str]) -> dict[str, Value]:
        """By the keys of its request's `outputs`. The report shows the job's `warnings`."""
        values = dict(self.values)
        if self.report:
            values["report"] = replace(self.report, warnings=warnings)
        return values
