"""Write features as a GeoPackage."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely
from odc.geo.geobox import GeoBox


def write_features(
    path: Path, geometries: Any, crs: Any, columns: Mapping[str, Sequence[Any]]
) -> None:
    """None is a missing value; a column keeps its type if all its values share one."""
    arrays, masks = [], []
    for values in columns.values():
        kinds = {type(value) for value in values if value is not None}
        if kinds and (kinds <= {int, float} or kinds == {bool}):
            arrays.append(np.array([value or next(iter(kinds))(0) for value in values]))
        else:
            arrays.append(
                np.array([None if value is None else str(value) for value in values], object)
            )
        masks.append(np.array([value is None for value in values], bool))
    has_area = bool(np.any(shapely.get_dimensions(geometries) == 2))
    pyogrio.raw.write(
        path, shapely.to_wkb(geometries), arrays, list(columns), masks, driver="GPKG", crs=str(crs),
        geometry_type="MultiPolygon" if has_area else "Point", promote_to_multi=has_area,
        # Out of the way of the user's own columns.
        layer_options={"FID": "kgvsf_fid", "GEOMETRY_NAME": "kgvsf_geometry"},
    )  # fmt: skip


def with_results(
    own: Mapping[str, Sequence[Any]], results: Mapping[str, Sequence[Any]]
) -> dict[str, Sequence[Any]]:
    """The user's columns, then ours, renamed where a name is taken."""
    columns = dict(own)
    for name, values in results.items():
        while name in map(str.casefold, columns):
            name = f"kgvsf_{name}"
        columns[name] = values
    return columns


def write_points(
    path: Path, grid: GeoBox, places: np.ndarray, columns: Mapping[str, Sequence[Any]]
) -> None:
    """`places` are (point, 2) rows and columns."""
    x, y = grid.affine @ tuple(places[:, ::-1].T + 0.5)
    write_features(path, shapely.points(x, y), grid.crs, columns)
