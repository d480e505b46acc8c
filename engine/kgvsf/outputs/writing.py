"""Write each kind of value in its format."""

import csv
from collections.abc import Callable
from pathlib import Path

from kgvsf.outputs.geotiff import write_geotiff
from kgvsf.outputs.naming import ATTRIBUTE_TABLE, with_suffix
from kgvsf.outputs.raster import Raster
from kgvsf.outputs.report import Report
from kgvsf.outputs.result import DataTable, Value, VectorLayer

_FORMULA_STARTS = tuple("=+-@\t\r")


def write_value(value: Value, ending: str, path_for: Callable[[str], Path]) -> None:
    """Into the file with that `ending`, and a raster's style and attribute table beside it."""
    if isinstance(value, dict):
        for iso_date, raster in value.items():
            write_value(raster, ending.format(date=iso_date), path_for)
    elif isinstance(value, Raster):
        write_geotiff(path_for(ending), value)
        path_for(with_suffix(ending, ".qml")).write_text(value.spec.style, "utf-8")
        if value.spec.attribute_table:
            path_for(ending + ATTRIBUTE_TABLE).write_text(value.spec.attribute_table, "utf-8")
    elif isinstance(value, DataTable):
        _write_table(path_for(ending), value)
    elif isinstance(value, VectorLayer):
        from kgvsf.outputs.vector_file import write_features  # it loads a second GDAL

        write_features(path_for(ending), value.geometries, value.crs, value.columns)
    elif isinstance(value, Report):
        path_for(ending).write_text(value.html(), "utf-8")
    elif isinstance(value, Path):
        value.replace(path_for(ending))
    else:
        path_for(ending).write_bytes(value)


def _write_table(path: Path, table: DataTable) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(_inert, row) for row in [table.header, *table.rows])


def _inert(cell: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
