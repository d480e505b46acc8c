"""Features with their attributes, from a vector file or from GeoJSON."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely
from shapely.geometry import shape

from kgvsf.errors import InputError
from kgvsf.sources.vectors.attributes import Column, file_column
from kgvsf.sources.vectors.projecting import mended, projected, unwrapped

MAX_FEATURES = 200_000
EXACT_AS_FLOAT = 2**53


@dataclass(frozen=True)
class Features:
    geometries: np.ndarray  # valid, two-dimensional, possibly empty
    crs: pyproj.CRS
    columns: dict[str, Column]
    ids: list[Any]  # as QGIS shows them
    name: str  # for messages

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, kept: list[int]) -> "Features":
        columns = {
            name: Column((values[index] for index in kept), values.kind)
            for name, values in self.columns.items()
        }
        return Features(
            self.geometries[kept], self.crs, columns, [self.ids[index] for index in kept], self.name
        )

    def to(self, crs: Any) -> np.ndarray:
        return projected(self.geometries, self.crs, crs)

    def column(self, name: str | None, field: str) -> list[Any]:
        """The attribute `name`, in any letter case, or the only one; `field` asked for it."""
        wanted = [c for c in self.columns if c == name] or [
            c for c in self.columns if name is None or c.casefold() == name.strip().casefold()
        ]
        if len(wanted) != 1:
            cause = f"has no attribute '{name}'" if name else "has no single attribute to take"
            raise InputError(
                f"{self.name} {cause}. Set {field} to one of: "
                f"{', '.join(self.columns) or '(it has none)'}."
            )
        return self.columns[wanted[0]]


def read_features(source: dict[str, Any] | Path, crs_name: str = "EPSG:4326") -> Features:
    found = _from_file(source) if isinstance(source, Path) else _from_geojson(source, crs_name)
    if len(found) > MAX_FEATURES:
        raise InputError(
            f"{found.name} has over {MAX_FEATURES} features, which is the limit. Split it."
        )
    shapes = np.where(shapely.is_missing(found.geometries), shapely.Polygon(), found.geometries)
    valid = mended(unwrapped(shapely.force_2d(shapes), found.crs))
    return Features(valid, found.crs, found.columns, found.ids, found.name)


def named_crs(name: str) -> pyproj.CRS:
    try:
        return pyproj.CRS.from_user_input(name)
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"The CRS '{name[:60]}' is unknown. Give an EPSG code.") from error


def _from_geojson(data: dict[str, Any], crs_name: str) -> Features:
    """The plugin adds the members `name`, and `field_types` with the kind of each column."""
    title = f"The layer '{data['name']}'" if data.get("name") else "The layer"
    try:
        items = data.get("features", [data])
        shapes = [(geometry := item.get("geometry", item)) and shape(geometry) for item in items]
        rows = [item.get("properties") or {} for item in items]
        kinds = data.get("field_types") or {}
        names = dict.fromkeys(name for row in rows for name in row)
        columns = {name: Column((row.get(name) for row in rows), kinds.get(name)) for name in names}
        ids = [item.get("id", number) for number, item in enumerate(items)]
        named = (data.get("crs") or {}).get("properties", {}).get("name", crs_name)
        return Features(np.array(shapes, object), named_crs(named), columns, ids, title)
    except (AttributeError, KeyError, TypeError, ValueError, shapely.errors.ShapelyError) as error:
        raise InputError(f"{title} is not valid GeoJSON ({error}). Export it again.") from error


def _from_file(path: Path) -> Features:
    import pyogrio

    if not path.exists():
        raise InputError(f"There is no file {path}. Check the path.")
    try:
        layers = [name for name, kind in pyogrio.list_layers(path) if kind]
        if len(layers) != 1:
            raise InputError(
                f"{path} has {len(layers)} layers with shapes. Export the one you mean."
            )
        about, ids, shapes, fields = pyogrio.raw.read(
            path,
            layers[0],
            return_fids=True,
            datetime_as_string=True,
            max_features=MAX_FEATURES + 1,
        )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise InputError(
            f"Cannot read {path} as a vector file. Export it as a GeoPackage."
        ) from error
    if not about["crs"]:
        raise InputError(f"{path} has no CRS. Assign one in QGIS and export it again.")
    columns = {
        name: file_column(values, str(dtype))
        for name, dtype, values in zip(about["fields"], about["dtypes"], fields, strict=True)
    }
    for name, column in columns.items():
        if column.kind == "integer" and None in column:
            _restore_digits(path, layers[0], name, ids, column)
    geometries = shapely.from_wkb(shapes, on_invalid="fix")
    return Features(geometries, named_crs(about["crs"]), columns, ids.tolist(), path.name)


def _restore_digits(path: Path, layer: str, name: str, ids: np.ndarray, column: Column) -> None:
    """Integers beside a missing one arrive as floats, so long ones are read again on their own."""
    import pyogrio

    rows = [row for row, value in enumerate(column) if abs(value or 0) >= EXACT_AS_FLOAT]
    if not rows:
        return
    *_, (exact,) = pyogrio.raw.read(
        path, layer, columns=[name], fids=ids[rows], read_geometry=False
    )
    for row, value in zip(rows, exact.tolist(), strict=True):
        column[row] = value
