"""Find the columns that place a table's rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kgvsf.errors import InputError
from kgvsf.sources.tables.numbers import Numbers
from kgvsf.sources.tables.table import Table
from kgvsf.sources.tables.titles import Title, squeezed

_AROUND = "(gps|site|station|decimal|dec|deg|degrees?|dd|wgs84|east|north|e|n)*"
# The first pair that a table has is taken.
_PAIRS = (
    (
        f"{_AROUND}(lon|long|lng|longitude?|longitudine|laenge){_AROUND}",
        f"{_AROUND}(lat|latitude?|latitudine|breite){_AROUND}",
    ),
    ("(point|coord)?x(coord|coordinate)?|easting", "(point|coord)?y(coord|coordinate)?|northing"),
)


def has_coordinates(titles: Sequence[Title]) -> bool:
    """Whether these titles have a longitude and a latitude, or an x and a y."""
    return _pair(titles) is not None


def coordinates_of(table: Table, *, in_degrees: bool = True) -> NDArray[np.float64]:
    """(row, 2) longitude and latitude, or x and y. NaN where a row or the table has none."""
    pair = _pair(table.titles)
    if pair is None:
        return np.full((len(table.places), 2), np.nan)
    east, north = (table.named(pattern)[0] for pattern in pair)
    east.meaning = "longitude" if in_degrees else "x"
    north.meaning = "latitude" if in_degrees else "y"
    x = _signed(table.numbers(east, is_small=in_degrees))
    y = _signed(table.numbers(north, is_small=in_degrees))
    beyond = np.flatnonzero((abs(x) > 360) | (abs(y) > 90))
    if in_degrees and len(beyond):
        raise InputError(
            f"{table.places[beyond[0]]}: {x[beyond[0]]:g}, {y[beyond[0]]:g} is not a longitude and "
            "a latitude. Give degrees, or load the table in QGIS with its CRS and give that layer."
        )
    return np.stack([x, y], 1)


def _pair(titles: Sequence[Title]) -> tuple[str, str] | None:
    for pair in _PAIRS:
        if all(any(title.is_named(pattern) for title in titles) for pattern in pair):
            return pair
    return None


def _signed(numbers: Numbers) -> NDArray[np.float64]:
    values, unit = numbers
    if squeezed(unit).removeprefix("deg") in ("w", "west", "s", "south"):
        return -abs(values)
    return values
