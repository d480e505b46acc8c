"""Write features as a GeoPackage."""

import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely

# Out of the way of the user's own columns.
_OWN_NAMES = {"FID": "kgvsf_fid", "GEOMETRY_NAME": "kgvsf_geometry"}
_DTYPES = {"boolean": "bool", "integer": "int64", "real": "float64"}
_GDAL_UTC = 100  # its code for an unknown zone is 0
_GDAL_ZONE_STEP = timedelta(minutes=15)


def write_features(
    path: Path, geometries: Any, crs: Any, columns: Mapping[str, Sequence[Any]]
) -> None:
    """None is a missing value. A column has the type of its values, or of its `kind` if it has one."""
    arrays = {name: _as_array(values) for name, values in columns.items()}
    masks = [np.array([value is None for value in values], bool) for values in columns.values()]
    zones = {
        name: np.array([_zone_code(value) for value in columns[name]])
        for name, array in arrays.items()
        if array.dtype == "datetime64[ms]"
    }
    has_area = bool(np.any(shapely.get_dimensions(geometries) == 2))
    content = io.BytesIO()  # GDAL can lose a write to a full disk without saying so
    pyogrio.raw.write(
        content, shapely.to_wkb(geometries), list(arrays.values()), list(columns), masks,
        driver="GPKG", layer=path.stem, crs=str(crs), layer_options=_OWN_NAMES, gdal_tz_offsets=zones,
        geometry_type="MultiPolygon" if has_area else "Point", promote_to_multi=has_area,
    )  # fmt: skip
    path.write_bytes(content.getbuffer())


def with_results(
    own: Mapping[str, Sequence[Any]], results: Mapping[str, Sequence[Any]]
) -> dict[str, Sequence[Any]]:
    """The user's columns, then ours, renamed where a name is taken: GeoPackages ignore case."""
    columns: dict[str, Sequence[Any]] = {}
    taken = set(_OWN_NAMES.values())
    theirs = {name.casefold() for name in own}
    for name, values in own.items():
        free = name
        number = 1
        while free.casefold() in taken or (free != name and free.casefold() in theirs):
            number += 1
            free = f"{name}_{number}"
        columns[free] = values
        taken.add(free.casefold())
    for name, values in results.items():
        while name in map(str.casefold, columns):
            name = f"kgvsf_{name}"
        columns[name] = values
    return columns


def _as_array(values: Sequence[Any]) -> np.ndarray:
    """What no other type can hold, such as a number of 20 digits or 30 February, is text."""
    kind = _kind_of(values)
    with suppress(ValueError, OverflowError):
        if kind in _DTYPES:
            return np.array([value or 0 for value in values], _DTYPES[kind])
        if kind in ("date", "datetime"):
            moments = [_wall_time(value) for value in values]
            return np.array(moments, "datetime64[D]" if kind == "date" else "datetime64[ms]")
    return np.array([None if value is None else str(value) for value in values], object)


def _kind_of(values: Sequence[Any]) -> str:
    declared = getattr(values, "kind", None)
    types = {type(value) for value in values if value is not None}
    if not types:
        return declared or "text"
    if types == {bool}:
        return "boolean"
    if types == {int} and declared != "real":
        return "integer"
    if types <= {int, float}:
        return "real"
    return declared if types == {str} and declared in ("date", "datetime") else "text"


def _wall_time(text: str | None) -> datetime | None:
    return None if text is None else datetime.fromisoformat(text).replace(tzinfo=None)


def _zone_code(text: str | None) -> int:
    offset = None if text is None else datetime.fromisoformat(text).utcoffset()
    return 0 if offset is None else _GDAL_UTC + offset // _GDAL_ZONE_STEP
