"""Every reading of a probe table or layer, with its probe's name, place and depth."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from kgvsf.errors import InputError
from kgvsf.progress import Progress
from kgvsf.sources.ground import depths
from kgvsf.sources.ground.ismn import read_ismn
from kgvsf.sources.ground.readings import Readings
from kgvsf.sources.tables.coordinates import coordinates_of
from kgvsf.sources.tables.dates import as_text
from kgvsf.sources.tables.files import find_tables, is_table
from kgvsf.sources.tables.numbers import NEGATIVE_FILL_VALUES, is_missing, is_number
from kgvsf.sources.tables.row_times import is_dated, times_of
from kgvsf.sources.tables.table import Column, Places, Table, as_cell
from kgvsf.sources.tables.titles import Title, squeezed
from kgvsf.sources.vectors.features import read_features
from kgvsf.sources.weather.names import meanings
from kgvsf.wording import listing

VERY_DRY_PERCENT = 3
FRACTION_SHARE = 0.95  # of a column's values lie under 1, if it is in m3/m3
MOST_PROBES = 500
WETTEST_MINERAL_PERCENT = 65

_MOISTURE = re.compile(
    r"moist|watercontent|soilwater|vs?wc|swc|theta|bodenfeuchte|humedad(del)?suelo|humiditedusol"
)
_MOISTURE_WORDS = {"sm", "sms", "vw", "wc"}
_OUR_NAME = r"soilmoisture(\d|[a-z]$|to|cm|mm|in)*"  # beside it, soil_moisture_smap is no probe
_SENSOR = r"(probe|sensor|port|sonde|node)\w{1,3}|value|reading"
# Words of columns that tell about the moisture, and are not it.
_ABOUT_IT = {
    *("flag", "flags", "qc", "quality", "status", "id", "unit", "units", "type", "count"),
    *("min", "max", "std", "sd", "stdev", "error", "uncertainty"),
    *("temp", "temperature", "ec", "raw", "period", "battery", "deficit", "leaf", "air"),
    *("gravimetric", "available", "saturation", "root", "rootzone", "profile"),
}
_VOLUMETRIC = re.compile(
    r"(c?m3?(per)?c?m3?(?<!^mm)|vv|volvol|fraction|1|(vol|volumetric|vwc)?(percent|pct)(vol|vv|vwc)?|vwc)?"
)
_OTHER_UNITS = {"kpa", "hpa", "mpa", "cb", "cbar", "centibar", "bar", "pf", "mv", "tension"}
_LABEL = "(id|name|no|nr|number|code|label|serial|sn)"
_NAME = (
    "(probe|sensor|station|site|logger|device|node|port|plot|field|block|parcel|location|point)"
    f"{_LABEL}?|{_LABEL}|serialnumber"
)


class ProbeRows(NamedTuple):
    """Readings in order of time, and for each its row among the `places` of its table."""

    readings: Readings
    rows: NDArray[np.intp]
    places: Places


def read_probe_rows(source: dict[str, Any] | Path, progress: Progress) -> ProbeRows:
    """From a row a reading, or from a column a sensor. Values are in m3/m3, but not checked."""
    if isinstance(source, Path) and source.suffix.lower() == ".stm":
        table = read_ismn(source)
        places = coordinates_of(table)
    elif isinstance(source, Path) and is_table(source):
        table = _only_table(source)
        places = coordinates_of(table)
    else:
        table, places = _layer_as_table(source)
    times = times_of(table)
    names = _names(table)
    row_depths = depths.depths_of_rows(table)
    sensors = _sensors(table)
    known = np.column_stack([times.days, times.seconds, places, row_depths])
    names = _told_apart(table, names, known, sensors, progress)
    # As in a probe named "North 20 cm".
    distinct, name_of_row = np.unique(names, return_inverse=True)
    named_depths = np.array([depths.depth_in(Title(name)) for name in distinct])[name_of_row]
    row_depths = np.where(np.isnan(row_depths), named_depths, row_depths)
    column_depths = depths.depths_of_columns([sensor.title for sensor in sensors])
    if np.isnan(column_depths).sum() > 1 and np.isnan(row_depths).all():
        progress.warn(
            f"{table.name}: {listing([sensor.title.text for sensor in sensors])} are all taken to "
            "be near the surface. If some are deeper, write the depth in each title, as in "
            "'VWC 20 cm'."
        )

    # Each of these is (row, sensor).
    values = np.stack([_moisture(table, sensor) for sensor in sensors], 1)
    all_depths = np.where(np.isnan(column_depths), row_depths[:, None], column_depths)
    all_names = np.strings.strip(np.strings.add(names[:, None], _sensor_names(sensors)))
    table.log(progress)

    rows, columns = np.nonzero(np.isfinite(values))
    order = np.lexsort((times.seconds[rows], times.days[rows]))
    at = rows[order], columns[order]
    rows = rows[order]
    readings = Readings(times.days[rows], values[at], places[rows], all_names[at], all_depths[at])
    return ProbeRows(readings, rows, table.places)


def _only_table(path: Path) -> Table:
    tables = find_tables(path, _is_header) or find_tables(path, is_dated)
    if not tables:
        raise InputError(
            f"{path} has no header with a column 'date'. Save it as CSV in UTF-8, with the "
            "columns date and soil_moisture."
        )
    if len(tables) > 1:
        raise InputError(
            f"{tables[1].places[0]}: the columns change here. Give one table, under one header."
        )
    return tables[0]


def _is_header(titles: Sequence[Title]) -> bool:
    return is_dated(titles) and any(map(_is_moisture, titles))


def _layer_as_table(source: dict[str, Any] | Path) -> tuple[Table, NDArray[np.float64]]:
    """Its attributes, and each feature's longitude and latitude."""
    features = read_features(source)
    columns = [Column(Title(n), list(map(as_cell, c))) for n, c in features.columns.items()]
    table = Table(columns, Places(features.name, "feature", features.ids))
    if not is_dated(table.titles):
        raise InputError(
            f"{features.name} has no attribute 'date' among {listing(table.unused(), 10)}. Name "
            "the day of each reading so."
        )
    return table, shapely.bounds(shapely.centroid(features.to("EPSG:4326")))[:, :2]


def _names(table: Table) -> NDArray[np.str_]:
    """Of each row's probe. A column that is different in every row only counts the rows."""
    parts = []
    for column in table.named(_NAME):
        if len(set(column.cells)) < len(column.cells) or not all(map(is_number, column.cells)):
            column.meaning = "the probe's name"
            parts.append(map(as_text, column.cells))
    if not parts:
        return np.full(len(table.places), "")
    return np.array([" ".join(" ".join(row).split()) for row in zip(*parts, strict=True)])


def _told_apart(
    table: Table,
    names: NDArray[np.str_],
    known: np.ndarray,
    sensors: list[Column],
    progress: Progress,
) -> NDArray[np.str_]:
    """If rows share a name and all that is `known` of them, another column may name their probes."""
    keys = list(zip(names, map(bytes, known), strict=True))
    distinct = len(set(keys))
    for column in table.columns:
        is_free = not column.meaning and column not in sensors
        if not is_free or len(set(column.cells)) > min(MOST_PROBES, len(keys) / 2):
            continue
        is_label = all(not is_number(c) or as_text(c).isdigit() for c in set(column.cells))
        told = len(set(zip(keys, column.cells, strict=True)))
        if is_label and told - distinct > (len(keys) - distinct) / 2:
            column.meaning = "the probe's name"
            progress.warn(
                f"{table.name}: '{column.title.text}' is taken for the probes' names. If it is "
                "their depth, title it depth_cm."
            )
            labels = [f"{n} {as_text(c)}".strip() for n, c in zip(names, column.cells, strict=True)]
            return np.array(labels)
    return names


def _is_moisture(title: Title) -> bool:
    is_named = _MOISTURE.search(title.name) or _MOISTURE_WORDS & set(title.words)
    return bool(is_named) and not _ABOUT_IT & set(title.words) and not depths.is_depth_column(title)


def _sensors(table: Table) -> list[Column]:
    """The columns of readings."""
    free = [column for column in table.columns if column.title.text and not column.meaning]
    found = [column for column in free if _is_moisture(column.title)]
    if any(column.title.name == "soilmoisture" for column in found):
        found = [column for column in found if column.title.is_named(_OUR_NAME)]
    found = found or [column for column in free if _may_be_sensor(table, column)]
    if not found and len(free) > 1 and all(_may_be_percent(table, column) for column in free):
        found = free
    if not found:
        raise InputError(
            f"{table.name} has no column soil_moisture among {listing(table.unused(), 10)}. Name "
            "the readings so; for a column a sensor, start each title with it."
        )
    volumetric = [column for column in found if _is_volumetric(table, column)]
    if not volumetric:
        raise InputError(
            f"{table.name}: '{found[0].title.text}' is not in a unit of water content. Tension in "
            "kPa and raw counts depend on the soil: convert them to m3/m3 or percent by volume."
        )
    return depths.in_top_layer(volumetric)


def _may_be_sensor(table: Table, column: Column) -> bool:
    """For a table that titles its columns `5 cm`, `Probe 1` or `North`."""
    title = column.title
    if not _may_be_readings(column):
        return False
    is_only_depth = title.is_named(r"(\d|to)+[a-z]{1,6}") and np.isfinite(depths.depth_in(title))
    if is_only_depth or title.is_named(_SENSOR):
        return True
    values, unit = table.numbers(column, is_small=True)
    values = values[values > 0]
    is_fraction = len(values) > 0 and bool(np.quantile(values, FRACTION_SHARE) < 1)
    return is_fraction and bool(_VOLUMETRIC.fullmatch(squeezed(unit)))


def _may_be_percent(table: Table, column: Column) -> bool:
    if not _may_be_readings(column) or any(meanings([column.title])):
        return False
    values = table.numbers(column, is_small=True).values
    return not ((values < 0) | (values > WETTEST_MINERAL_PERCENT)).any()


def _may_be_readings(column: Column) -> bool:
    are_numbers = all(is_missing(cell) or is_number(cell) for cell in set(column.cells))
    return are_numbers and not _ABOUT_IT & set(column.title.words)


def _is_volumetric(table: Table, column: Column) -> bool:
    if _OTHER_UNITS & set(re.findall("[a-z]+", column.title.text.lower())):
        return False
    if "(pct)" in column.title.text:  # SCAN adds the soil's texture in brackets
        return True
    if column.title.name.endswith("mm") and np.isnan(depths.depth_in(column.title)):
        return False
    return bool(_VOLUMETRIC.fullmatch(squeezed(table.numbers(column, is_small=True).unit)))


def _sensor_names(sensors: list[Column]) -> NDArray[np.str_]:
    """What each column adds to its rows' names."""
    if len(sensors) == 1:
        return np.array([""])
    titles = [sensor.title.text for sensor in sensors]
    if len(set(titles)) < len(titles):
        titles = [f"{title} {number}" for number, title in enumerate(titles, 1)]
    return np.array([f" {title}" for title in titles])


def _moisture(table: Table, column: Column) -> NDArray[np.float64]:
    """In m3/m3. The values tell percent from fractions: a spreadsheet stores 25% as 0.25."""
    values = table.numbers(column, is_small=True).values
    values[np.isin(values, NEGATIVE_FILL_VALUES)] = np.nan
    fraction = (values > 0) & (values <= 1)
    percent = (values > 1) & (values <= 100)
    is_percent = percent.sum() > fraction.sum()
    # Among percents, values under 1 may be very dry soil, but only if the series comes down to them.
    mixed = fraction & (values[percent].min() > VERY_DRY_PERCENT) if is_percent else percent
    if mixed.any():
        raise InputError(
            f"{table.places.of(np.flatnonzero(mixed))}: these are in "
            f"{'m3/m3' if is_percent else 'percent'} or out of range, unlike the rest of "
            f"'{column.title.text}'. Use one unit."
        )
    if (values > 100).sum() > fraction.sum() + percent.sum():
        raise InputError(
            f"{table.name}: '{column.title.text}' runs up to {np.nanmax(values):g}, which suggests "
            "another unit. Convert it to m3/m3 or percent by volume."
        )
    column.meaning = f"soil moisture in {'percent' if is_percent else 'm3/m3'}"
    return values / 100 if is_percent else values
