"""Points from a text table or a workbook with columns of coordinates."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyproj
import shapely

from kgvsf.errors import InputError
from kgvsf.progress import Progress
from kgvsf.sources.tables.coordinates import coordinates_of, has_coordinates
from kgvsf.sources.tables.dates import as_text
from kgvsf.sources.tables.files import find_tables
from kgvsf.sources.tables.numbers import Cell
from kgvsf.sources.vectors.attributes import Column
from kgvsf.sources.vectors.feature_set import Features


def read_point_table(source: Path, crs: pyproj.CRS, progress: Progress) -> Features:
    """The other columns are attributes, and a point's id is its line or row."""
    tables = find_tables(source, has_coordinates, exact_text=True)
    if len(tables) != 1:
        raise InputError(
            f"{source} has no single header with columns lon and lat. Name the coordinates so, "
            "and save it as CSV in UTF-8; or give a GeoPackage."
        )
    (table,) = tables
    places = coordinates_of(table, in_degrees=crs.is_geographic)
    points = np.where(np.isfinite(places).all(1), shapely.points(places), shapely.Point())
    attributes = {}
    for column in table.columns:
        if column.title.text and not column.meaning:
            if column.title.text in attributes:
                raise InputError(
                    f"{table.name} has two columns named {column.title.text}. Rename one."
                )
            column.meaning = "an attribute"
            attributes[column.title.text] = _attribute(column.cells)
    table.log(progress)
    return Features(points, crs, attributes, list(table.places.numbers), table.name)


def _attribute(cells: Sequence[Cell]) -> Column:
    """Text stays as it is written, so that the code 007 is not 7."""
    numbers = [cell for cell in cells if not isinstance(cell, str)]
    if len(numbers) + cells.count("") < len(cells):
        return Column((as_text(cell) or None for cell in cells), "text")
    if all(number == int(number) for number in numbers):
        return Column((None if cell == "" else int(cell) for cell in cells), "integer")
    return Column((None if cell == "" else cell for cell in cells), "real")
