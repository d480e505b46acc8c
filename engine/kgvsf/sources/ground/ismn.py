"""A station file of the International Soil Moisture Network, as a table."""

import re
from pathlib import Path

from kgvsf.errors import InputError
from kgvsf.sources.tables.files import read_text
from kgvsf.sources.tables.numbers import Cell
from kgvsf.sources.tables.table import Column, Places, Table
from kgvsf.sources.tables.titles import Title

_TITLES = ("date", "soil_moisture", "station", "lat", "lon", "depth_from (m)", "depth_to (m)")
_TIME = r"\d{4}/\d\d/\d\d \d\d:\d\d"
_NUMBER = r"-?\d+\.\d+"
# Two names of its network, its own, latitude, longitude, elevation, and the depths from and to.
_STATION = rf"\S+ \S+ (.+?) ({_NUMBER}) ({_NUMBER}) \S+ ({_NUMBER}) ({_NUMBER})"
# The CEOP layout has no header: each line repeats the time and the station.
_RECORD = re.compile(rf"(?P<time>{_TIME})( {_TIME} {_STATION})? (?P<value>\S+) ?(?P<flag>\S*)")
_OTHER_VARIABLE = re.compile(r"_(ts|ta|tsf|p|sd|su|sweq|Soil-Temperature)_-?\d")
_BAD_FLAGS = ("C", "D", "M")  # out of range, dubious, missing


def read_ismn(path: Path) -> Table:
    """Readings that the network flags as wrong or dubious are empty cells."""
    if _OTHER_VARIABLE.search(path.name):
        raise InputError(
            f"{path.name} is not of soil moisture. Give the file with _sm_ in its name."
        )
    lines = {n: " ".join(line.split()) for n, line in enumerate(read_text(path).split("\n"), 1)}
    lines = {number: line for number, line in lines.items() if line}
    station = re.search(_STATION, re.sub(f"{_TIME} ", "", next(iter(lines.values()), "")))
    rows: dict[int, list[Cell]] = {}
    for number, line in lines.items():
        if station and (record := _RECORD.match(line)):
            value = "" if record["flag"].startswith(_BAD_FLAGS) else record["value"]
            rows[number] = [record["time"], value, *station.groups()]
    if len(rows) < max(1, len(lines) - 1):
        raise InputError(
            f"{path.name} is not a whole ISMN station file. Download it again, or give a CSV file "
            "with date and soil_moisture."
        )
    columns = [
        Column(Title(title), [row[index] for row in rows.values()])
        for index, title in enumerate(_TITLES)
    ]
    return Table(columns, Places(path.name, "line", list(rows)))
