"""Read each parcel's results off the files that its group's job wrote."""

import csv
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from odc.geo.geobox import GeoBox

from kgvsf.data.indices import NDVI
from kgvsf.outputs.reading import values_at
from kgvsf.request import Request
from kgvsf.sources.vectors.area import read_area
from kgvsf.sources.vectors.features import Features
from kgvsf.sources.vectors.parcel_pixels import core_pixels, in_pixel_units, to_pixel_units

Row = dict[str, Any]
NEARLY_ALL = 0.9  # of a parcel; a result that rests on less says so


@dataclass(frozen=True)
class Result:
    row: Row
    dates: list[Row] = field(default_factory=list)  # of a series, or the coming passes

    @classmethod
    def failure(cls, message: str, status: str = "failed") -> "Result":
        return cls({"status": status, "message": message})


class Results:
    """`main` is the job's main GeoTIFF; its other files lie beside it."""

    def __init__(self, request: Request, main: Path) -> None:
        self._request, self._main = request, main
        self._facts = json.loads(main.with_suffix(".json").read_text("utf-8"))
        with rasterio.open(main) as raster:
            self._grid = GeoBox(raster.shape, raster.transform, raster.crs.to_wkt())
            self._bands = raster.descriptions

    def of(self, parcels: Features) -> list[Result]:
        return [self._result(shape) for shape in in_pixel_units(parcels, self._grid)]

    def _result(self, shape: Any) -> Result:
        part = shape if self._outline is None else shape.intersection(self._outline)
        on_grid = part.intersection(shapely.box(0, 0, *self._grid.shape.xy))
        if not on_grid.area:
            has_aoi = self._request.parcels and self._request.aoi
            return Result.failure(f"outside the {'area or the ' if has_aoi else ''}imagery")
        places, is_core = core_pixels(part, self._grid.shape.yx)
        if not len(places):
            places, is_core = core_pixels(on_grid, self._grid.shape.yx)
        readers: dict[str, Callable[[np.ndarray], Row | None]] = {
            "crop-map": self._crop,
            "soil-moisture": self._moisture,
            "next-clear-date": self._clear_date,
        }
        found = readers.get(self._request.task, self._image)(places)
        if found is None:
            return Result.failure("never seen clear")
        share = on_grid.area / shape.area * found.get("pixels", len(places)) / len(places)
        message = _caveats(share, is_core)
        return Result({"status": "done", "message": message, **found}, self._dates(places))

    @cached_property
    def _outline(self) -> shapely.Geometry | None:
        """In pixel units, if the parcels are summarised within polygons other than themselves."""
        request = self._request
        if not (request.parcels and request.aoi):
            return None
        area = read_area(request.aoi, request.aoi_crs)
        if area.is_box:
            return None
        return to_pixel_units(area.outline(self._grid.crs.proj), self._grid)  # type: ignore[union-attr]

    def _dates(self, places: np.ndarray) -> list[Row]:
        if self._request.task == "next-clear-date":
            return [
                {"date": row["date"], "time_utc": row["time_utc"]}
                | {name: float(row[name]) for name in ("p_clear", "p_clear_by_then")}
                for row in self._table
            ]
        days = [image["date"] for image in self._facts.get("series", [])]
        rows = (self._pixels(self._main.with_suffix(f".{day}.tif"), day, places) for day in days)
        return [row for row in rows if row]

    @cached_property
    def _table(self) -> list[dict[str, str]]:
        return list(csv.DictReader(self._main.with_suffix(".csv").read_text("utf-8").splitlines()))

    def _pixels(self, image: Path, day: str, places: np.ndarray) -> Row | None:
        source, age = values_at(image.with_suffix(".quality.tif"), places, [1, 2])
        if not (seen := source > 0).any():
            return None
        row: Row = {
            "date": day,
            "pixels": int(seen.sum()),
            "modelled_share": round(float((source[seen] == 2).mean()), 3),
            "age_days": int(np.median(age[seen])),
        }
        if NDVI.fits(self._bands):
            row["ndvi"] = round(
                float(NDVI.of(values_at(image, places[seen]), self._bands).mean()), 3
            )
        return row

    def _image(self, places: np.ndarray) -> Row | None:
        row = self._pixels(self._main, self._facts["date"], places)
        if row and "ndvi" in row:
            change, days = values_at(self._main.with_suffix(".change.tif"), places)
            if (known := np.isfinite(change)).any():
                row["ndvi_change"] = round(float(change[known].mean()), 3)
                row["change_days"] = int(np.median(days[known]))
                row["change_is"] = _basis(row["modelled_share"])
        return row

    def _crop(self, places: np.ndarray) -> Row | None:
        classes = values_at(self._main, places)[0]
        if not classes.any():
            return None
        codes, counts = np.unique(classes[classes > 0], return_counts=True)
        code = codes[counts.argmax()]
        confidence = values_at(self._main.with_suffix(".confidence.tif"), places)[0]
        return {
            "pixels": int(counts.sum()),
            "crop": self._facts["legend"][str(code)],
            "crop_share": round(float(counts.max() / counts.sum()), 3),
            "confidence": round(float(confidence[classes == code].mean()), 3),
        }

    def _moisture(self, places: np.ndarray) -> Row:
        """On `as_of`, or the nearest day of the period; and on its last day."""
        days = self._table
        now = next((day for day in days if day["date"] >= str(self._request.as_of)), days[-1])
        row: Row = {"date": now["date"]} | {
            n: float(now[n]) if now[n] else None
            for n in ("soil_moisture", "low", "high", "percentile")
        }
        row["soil_moisture_at_end"] = float(days[-1]["soil_moisture"])
        if "wetness" in self._facts:
            wetness, flag = values_at(self._main.with_suffix(".wetness.tif"), places, [1, 2])
            row["relative_wetness"] = (
                round(float(wetness[flag == 0].mean()), 3) if (flag == 0).mean() > 0.5 else None
            )
        return row

    def _clear_date(self, places: np.ndarray) -> Row:
        return {
            name: self._facts[name]
            for name in ("likeliest_date", "best_date", "sure_by_date", "p_any_clear")
        }


def _caveats(share: float, is_core: bool) -> str | None:
    """`share` of the parcel has a result."""
    caveats = []
    if share < NEARLY_ALL:
        caveats.append(
            f"the result is of {max(share, 0.01):.0%} of it: the rest is outside the area or has "
            "no clear imagery"
        )
    if not is_core:
        caveats.append("too small to leave edge pixels out")
    return "; ".join(caveats) or None


def _basis(modelled_share: float) -> str:
    if modelled_share < 0.1:
        return "observed"
    return "modelled" if modelled_share > 0.9 else "partly modelled"
