"""Read each parcel's results off the files that its group's job wrote."""

import csv
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from odc.geo.geobox import GeoBox

from kgvsf.bands import has_ndvi, ndvi_of
from kgvsf.outputs.reading import values_at
from kgvsf.request import Request
from kgvsf.sources.footprints import core_pixels, in_pixel_units
from kgvsf.sources.vectors import Features

Row = dict[str, Any]


class Results:
    """`main` is the job's main GeoTIFF; its other files lie beside it."""

    def __init__(self, request: Request, main: Path) -> None:
        self._request, self._main = request, main
        self._facts = json.loads(main.with_suffix(".json").read_text("utf-8"))
        with rasterio.open(main) as raster:
            self._grid = GeoBox(raster.shape, raster.transform, raster.crs.to_wkt())
            self._bands = raster.descriptions

    def rows(self, parcels: Features) -> list[Row]:
        readers: dict[str, Callable[[np.ndarray], Row | None]] = {
            "crop-map": self._crop, "soil-moisture": self._moisture, "next-clear-date": self._clear_date,
        }  # fmt: skip
        rows: list[Row] = []
        for shape in in_pixel_units(parcels, self._grid):
            places, is_core = core_pixels(shape, self._grid.shape.yx)
            found = readers.get(self._request.task, self._image)(places) if len(places) else None
            if found is None:
                rows.append(
                    {
                        "status": "failed",
                        "message": "never seen clear" if len(places) else "outside the imagery",
                    }
                )
            else:
                rows.append(
                    {
                        "status": "done",
                        "message": None if is_core else "too small to leave edge pixels out",
                        **found,
                    }
                )
        return rows

    def _image(self, places: np.ndarray) -> Row | None:
        source, age = values_at(self._main.with_suffix(".quality.tif"), places, [1, 2])
        if not source.any():
            return None
        places, modelled = places[source > 0], float((source[source > 0] == 2).mean())
        row: Row = {
            "date": self._facts["date"],
            "pixels": len(places),
            "modelled_share": round(modelled, 3),
            "age_days": int(np.median(age[source > 0])),
        }
        if has_ndvi(self._bands):
            row["ndvi"] = round(
                float(ndvi_of(values_at(self._main, places), self._bands).mean()), 3
            )
            change, days = values_at(self._main.with_suffix(".change.tif"), places)
            if (known := np.isfinite(change)).any():
                kind = (
                    "observed"
                    if modelled < 0.1
                    else "modelled"
                    if modelled > 0.9
                    else "partly modelled"
                )
                row |= {
                    "ndvi_change": round(float(change[known].mean()), 3),
                    "change_days": int(np.median(days[known])),
                    "change_is": kind,
                }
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
        days = list(csv.DictReader(self._main.with_suffix(".csv").read_text("utf-8").splitlines()))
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
