"""Each parcel's row, from the values that the task returned."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from kgvsf.data.windows import CHIP
from kgvsf.outputs.raster import Raster
from kgvsf.outputs.result import ParcelPixels, ParcelResult, Result
from kgvsf.sources.vectors.area import Area
from kgvsf.sources.vectors.features import Features
from kgvsf.sources.vectors.parcel_pixels import core_pixels, in_pixel_units, to_pixel_units

NEARLY_ALL = 0.9  # of a parcel; a result that rests on less says so
PIXELS_A_BATCH = 500_000


@dataclass(frozen=True)
class _Placed:
    number: int
    places: np.ndarray  # (pixel, 2) rows and columns
    is_core: bool  # whether edge pixels are left out
    share: float  # of the parcel that is within the area and the imagery


def failure(message: str, status: str = "failed") -> ParcelResult:
    """The row of a parcel with no result."""
    return ParcelResult({"status": status, "message": message})


def parcel_results(result: Result, parcels: Features, within: Area | None) -> list[ParcelResult]:
    """`within` is the job's area, if that is something other than the parcels themselves."""
    if result.of_parcels is None:
        raise TypeError("a task with a parcel_cell_km must return of_parcels")
    grid = cast(Raster, result.values["output"]).grid
    outside = failure("outside the area or the imagery" if within else "outside the imagery")
    results = [outside] * len(parcels)
    for batch in _batches(_place(parcels, grid, within)):
        found = result.of_parcels(ParcelPixels([parcel.places for parcel in batch]))
        for parcel, own in zip(batch, found, strict=True):
            results[parcel.number] = _done(parcel, own) if own else failure("never seen clear")
    return results


def _place(parcels: Features, grid: GeoBox, within: Area | None) -> Iterator[_Placed]:
    """Those that are on the grid, chip by chip."""
    shapes = in_pixel_units(parcels, grid)
    parts = shapes
    if within and not within.is_box:
        outline = to_pixel_units(within.outline(grid.crs.proj), grid)  # type: ignore[union-attr]
        parts = shapely.intersection(shapes, outline)
    on_grid = shapely.intersection(parts, shapely.box(0, 0, *grid.shape.xy))
    chip_columns, chip_rows = shapely.bounds(on_grid)[:, :2].T // CHIP
    for number in np.lexsort((chip_columns, chip_rows)).tolist():
        if on_grid[number].area:
            places, is_core = core_pixels(parts[number], grid.shape.yx)
            if not len(places):
                places, is_core = core_pixels(on_grid[number], grid.shape.yx)
            yield _Placed(number, places, is_core, on_grid[number].area / shapes[number].area)


def _batches(parcels: Iterator[_Placed]) -> Iterator[Sequence[_Placed]]:
    batch: list[_Placed] = []
    pixels = 0
    for parcel in parcels:
        batch.append(parcel)
        pixels += len(parcel.places)
        if pixels >= PIXELS_A_BATCH:
            yield batch
            batch = []
            pixels = 0
    if batch:
        yield batch


def _done(parcel: _Placed, found: ParcelResult) -> ParcelResult:
    seen_share = found.row.get("pixels", len(parcel.places)) / len(parcel.places)
    share = parcel.share * seen_share
    caveats = []
    if share < NEARLY_ALL:
        caveats.append(
            f"the result is of {max(share, 0.01):.0%} of it: the rest is outside the area or has "
            "no clear imagery"
        )
    if not parcel.is_core:
        caveats.append("too small to leave edge pixels out")
    row = {"status": "done", "message": "; ".join(caveats) or None, **found.row}
    return ParcelResult(row, found.dates)
