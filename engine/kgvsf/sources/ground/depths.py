"""A sensor's depth in centimetres, from a column of depths or from its own column's title."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kgvsf.errors import InputError
from kgvsf.sources.tables.dates import as_text
from kgvsf.sources.tables.numbers import is_missing
from kgvsf.sources.tables.table import Column, Table
from kgvsf.sources.tables.titles import Title

DEEPEST_METRES = 2  # depths of no stated unit are metres up to this, if they have decimals
DEEPEST_CM = 300

_CENTIMETRES = {"mm": 0.1, "cm": 1.0, "m": 100.0, "in": 2.54, "inch": 2.54, "inches": 2.54}
_UNIT = "|".join(sorted(_CENTIMETRES, key=len, reverse=True))
_NUMBER = r"\d*[.,]?\d+"
_RANGE = rf"(?P<top>{_NUMBER})(?:[ _]?(?:-|\u2013|to)[ _]?(?P<bottom>{_NUMBER}))?"
_IN_CELL = re.compile(rf"-?{_RANGE} ?(?P<unit>{_UNIT})?")
_IN_TITLE = re.compile(rf"{_RANGE}[ _]?(?P<unit>{_UNIT})(?![a-z\d^]|[-\u2212]\d)")
_DEPTH = re.compile("depth|tiefe|profondeur|profundidad|diepte")
# FLUXNET's SWC_F_MDS_2; and AmeriFlux's SWC_1_2_1, which counts place, layer and replicate.
_TOWER_SENSOR = re.compile(r"SWC_(F_MDS_|(PI_)?(F_)?\d+_(?=\d+_))(?P<layer>\d+)(_\d+|_A)?", re.I)
_OTHER_DEPTH = re.compile(r"snow|table|root|rain|irrigation|\d")


def is_depth_column(title: Title) -> bool:
    """Whether its cells are depths."""
    return bool(_DEPTH.search(title.name)) and not _OTHER_DEPTH.search(title.name)


def depths_of_rows(table: Table) -> NDArray[np.float64]:
    """NaN where none is given. A range, in one column or two, counts as its middle."""
    found = [_column(table, column) for column in table.columns if is_depth_column(column.title)]
    return np.mean(found, 0) if found else np.full(len(table.places), np.nan)


def depth_in(title: Title) -> float:
    """Of `VWC 5cm` or `soil_moisture_0_to_7cm`; NaN if it has none."""
    text = unicodedata.normalize("NFKC", title.text).lower().replace('"', "in")
    match = _IN_TITLE.search(text)
    return _middle(match) * _CENTIMETRES[match["unit"]] if match else np.nan


def depths_of_columns(titles: Sequence[Title]) -> list[float]:
    """Also of `SM_5, SM_20, SM_50`, whose numbers are too far apart to count sensors."""
    stated = list(map(depth_in, titles))
    digits = [re.findall(r"\d+", re.sub(r"[(\[].*|m\^?3", "", title.text)) for title in titles]
    bracketed = [re.findall(r"\((\d+)\)", title.text) for title in titles]  # Sentek's A2(15)
    digits = bracketed if all(bracketed) else digits
    if not np.isnan(stated).all() or not all(digits):
        return stated
    numbers = [float(found[-1]) for found in digits]
    is_spread = min(numbers) > 1 and max(numbers) >= 2 * min(numbers)
    is_serial = max(numbers) - min(numbers) < 2 * len(set(numbers)) or max(numbers) > DEEPEST_CM
    return numbers if is_spread and not is_serial else stated


def in_top_layer(sensors: Sequence[Column]) -> list[Column]:
    """Without the deeper ones of a flux tower, whose titles give an order and no depth."""
    matches = [_TOWER_SENSOR.fullmatch(sensor.title.text) for sensor in sensors]
    layers = [int(match["layer"]) for match in matches if match]
    if len(layers) < len(sensors):
        return list(sensors)
    return [sensor for sensor, layer in zip(sensors, layers, strict=True) if layer == min(layers)]


def _column(table: Table, column: Column) -> NDArray[np.float64]:
    named = re.findall(rf"(?:[^a-z]|depth)({_UNIT})(?![a-z])", column.title.text.lower())
    unit = named[-1] if named else column.title.unit
    matches = {}
    for cell in dict.fromkeys(column.cells):
        if is_missing(cell):
            continue
        match = _IN_CELL.fullmatch(as_text(cell).lower().replace('"', "in"))
        if not match or (match["unit"] or unit or "cm") not in _CENTIMETRES:
            raise InputError(
                f"{table.places[column.cells.index(cell)]}: '{cell}' in {column.title.text} is not "
                "a depth in cm, mm, m or inches. Write it as a number of centimetres."
            )
        matches[cell] = match
    if not unit:
        numbers = [_middle(match) for match in matches.values()]
        in_metres = max(numbers, default=0) <= DEEPEST_METRES and any(0 < n < 1 for n in numbers)
        unit = "m" if in_metres else "cm"
    column.meaning = f"depth in {unit}"
    depth_of = {c: _middle(m) * _CENTIMETRES[m["unit"] or unit] for c, m in matches.items()}
    return np.array([depth_of.get(cell, np.nan) for cell in column.cells])


def _middle(match: re.Match[str]) -> float:
    ends = [match["top"], match["bottom"] or match["top"]]
    return sum(float(end.replace(",", ".")) for end in ends) / 2
