"""The columns that an image gives each parcel."""

from collections.abc import Mapping, Sequence

import numpy as np

from kgvsf.data.indices import INDICES
from kgvsf.days import iso
from kgvsf.outputs.raster import Raster
from kgvsf.outputs.result import ParcelPixels, ParcelResult, Row
from kgvsf.tasks.images.predictor import PixelSource

# A parcel's change counts as observed, or as modelled, if it is so but for this share.
STRAY_SHARE = 0.1


def image_parcels(
    images: Mapping[int, Mapping[str, Raster]],
    indices: Sequence[str],
    parcels: ParcelPixels,
    *,
    is_series: bool,
) -> list[ParcelResult | None]:
    """`images` are each day's rasters; the last one is the main image."""
    by_image = [_rows(day, rasters, indices, parcels) for day, rasters in images.items()]
    change = images[max(images)].get("change")
    changes = parcels.of(change) if change else None
    results: list[ParcelResult | None] = []
    for number, rows in enumerate(zip(*by_image, strict=True)):
        row = rows[-1]
        if row and changes:
            row = row | _change(changes[number], row["modelled_share"])
        dated_rows = list(filter(None, rows)) if is_series else []
        results.append(ParcelResult(row, dated_rows) if row else None)
    return results


def _rows(
    day: int, rasters: Mapping[str, Raster], indices: Sequence[str], parcels: ParcelPixels
) -> list[Row | None]:
    bands = rasters["output"].spec.names
    qualities = parcels.of(rasters["quality"], "source", "age_days")
    rows: list[Row | None] = []
    for counts, (source, age) in zip(parcels.of(rasters["output"]), qualities, strict=True):
        seen = source != PixelSource.NONE
        if not seen.any():
            rows.append(None)
            continue
        row: Row = {
            "date": iso(day),
            "pixels": int(seen.sum()),
            "modelled_share": round(float((source[seen] == PixelSource.MODELLED).mean()), 3),
            "age_days": int(np.median(age[seen])),
        }
        for name in indices:
            values = INDICES[name].of(counts[:, seen], bands)
            known = values[np.isfinite(values)]
            row[name] = round(float(known.mean()), 3) if len(known) else None
        rows.append(row)
    return rows


def _change(values: np.ndarray, modelled_share: float) -> Row:
    change, days = values
    known = np.isfinite(change)
    if not known.any():
        return {}
    basis = "partly modelled"
    if modelled_share < STRAY_SHARE:
        basis = "observed"
    elif modelled_share > 1 - STRAY_SHARE:
        basis = "modelled"
    return {
        "ndvi_change": round(float(change[known].mean()), 3),
        "change_days": int(np.median(days[known])),
        "change_is": basis,
    }
