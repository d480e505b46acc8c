"""Read features from a vector file, a table of points or GeoJSON."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely
from shapely.geometry import shape

from kgvsf.errors import InputError
from kgvsf.progress import Progress
from kgvsf.sources.tables.files import is_table, split_layer
from kgvsf.sources.vectors.attributes import Column, file_column
from kgvsf.sources.vectors.feature_set import Features
from kgvsf.sources.vectors.layers import Layer, chosen_layers
from kgvsf.sources.vectors.point_table import read_point_table
from kgvsf.sources.vectors.projecting import mended, unwrapped
from kgvsf.wording import listing

__all__ = ["Features", "named_crs", "read_features"]

MAX_FEATURES = 200_000
EXACT_AS_FLOAT = 2**53


def read_features(
    source: dict[str, Any] | Path, crs_name: str = "EPSG:4326", progress: Progress | None = None
) -> Features:
    """A path may end in `|layername=NAME`. `crs_name` is for GeoJSON and tables that name none."""
    if isinstance(source, Path):
        found = _from_file(source, crs_name, progress or Progress())
    else:
        found = _from_geojson(source, crs_name)
    if len(found) > MAX_FEATURES:
        raise InputError(
            f"{found.name} has over {MAX_FEATURES} features, which is the limit. Split it."
        )
    shapes = np.where(shapely.is_missing(found.geometries), shapely.Polygon(), found.geometries)
    return replace(found, geometries=mended(unwrapped(shapely.force_2d(shapes), found.crs)))


def named_crs(name: str) -> pyproj.CRS:
    """From an EPSG code, WKT or a PROJ string."""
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


def _from_file(source: Path, crs_name: str, progress: Progress) -> Features:
    import pyogrio

    path, layer_name = split_layer(source)
    if not path.exists():
        raise InputError(f"There is no file {path}. Check the path.")
    try:
        if is_table(path) and not _has_shapes(path):
            return read_point_table(source, named_crs(crs_name), progress)
        layers = chosen_layers(path, layer_name)
        parts = [_from_layer(layer, path) for layer in layers]
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise InputError(
            f"Cannot read {path} as a vector file. Export it as a GeoPackage."
        ) from error
    found = parts[0] if len(parts) == 1 else _joined(parts, layers)
    progress.info(
        f"{path.name}: {len(found)} features of {listing([layer.name for layer in layers])}, "
        f"in {found.crs.name}."
    )
    return found


def _has_shapes(table: Path) -> bool:
    """Whether it is a CSV file as GDAL exports a layer: with shapes, and its CRS beside it."""
    import pyogrio

    if table.suffix.lower() != ".csv" or not table.with_suffix(".prj").exists():
        return False
    return any(shapes for _, shapes in pyogrio.list_layers(table))


def _from_layer(layer: Layer, path: Path) -> Features:
    import pyogrio

    about, ids, shapes, fields = pyogrio.raw.read(
        layer.dataset,
        layer.index,
        return_fids=True,
        datetime_as_string=True,
        max_features=MAX_FEATURES + 1,
    )
    if not about["crs"]:
        raise InputError(f"{path} has no CRS. Assign one in QGIS and export it again.")
    columns = {
        name: file_column(values, str(dtype))
        for name, dtype, values in zip(about["fields"], about["dtypes"], fields, strict=True)
    }
    for name, column in columns.items():
        if column.kind == "integer" and None in column:
            _restore_digits(layer, name, ids, column)
    geometries = shapely.from_wkb(shapes, on_invalid="fix")
    return Features(geometries, named_crs(about["crs"]), columns, ids.tolist(), path.name)


def _restore_digits(layer: Layer, name: str, ids: np.ndarray, column: Column) -> None:
    """Integers beside a missing one arrive as floats, so long ones are read again on their own."""
    import pyogrio

    rows = [row for row, value in enumerate(column) if abs(value or 0) >= EXACT_AS_FLOAT]
    if not rows:
        return
    *_, (exact,) = pyogrio.raw.read(
        layer.dataset, layer.index, columns=[name], fids=ids[rows], read_geometry=False
    )
    for row, value in zip(rows, exact.tolist(), strict=True):
        column[row] = value


def _joined(parts: list[Features], layers: list[Layer]) -> Features:
    """The folders of a KML file as one layer, numbered from 1, with an attribute `folder`."""
    columns = {}
    for name in dict.fromkeys(name for part in parts for name in part.columns):
        kinds = {part.columns[name].kind for part in parts if name in part.columns}
        values = [value for part in parts for value in part.columns.get(name, [None] * len(part))]
        columns[name] = Column(values, kinds.pop() if len(kinds) == 1 else None)
    folders = np.repeat([layer.name for layer in layers], list(map(len, parts)))
    columns.setdefault("folder", Column(folders, "text"))
    geometries = np.concatenate([part.geometries for part in parts])
    ids = list(range(1, len(geometries) + 1))
    return Features(geometries, parts[0].crs, columns, ids, parts[0].name)
