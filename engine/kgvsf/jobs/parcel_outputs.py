"""The layer, the tables and the report of a job's parcels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from kgvsf.days import day_number
from kgvsf.outputs.chart import Chart, Marks
from kgvsf.outputs.report import Report, Table
from kgvsf.outputs.result import DataTable, ParcelResult, Row, Value, VectorLayer
from kgvsf.outputs.styles import class_colours
from kgvsf.outputs.vector_file import with_results
from kgvsf.sources.vectors.features import Features

SHOWN_ROWS = 2000
SHOWN_ATTRIBUTES = 2
SHOWN_CURVES = 8
_DETAILS = ("raster", "status", "message", "date", "change_is")  # left to the layer and the table
_RANKINGS = {
    "failed": ("No result", ""),
    "observed": ("Observed change, steepest fall first", "Both dates were seen clear."),
    "partly modelled": ("Partly modelled change", "Cloud hid part of each of these parcels."),
    "modelled": ("Modelled change", "Estimates: no image of this day shows these parcels."),
    "other": ("Results", ""),
}
Columns = Mapping[str, Sequence[Any]]


def parcel_values(parcels: Features, results: Sequence[ParcelResult]) -> dict[str, Value]:
    """The user's layer with each parcel's result, the same as a table, and one by date."""
    columns = _columns(parcels, [result.row for result in results])
    values: dict[str, Value] = {
        "parcels": VectorLayer(parcels.geometries, parcels.crs.to_wkt(), columns),
        "parcel_table": _as_table(columns),
    }
    if owners := [number for number, result in enumerate(results) for _ in result.dates]:
        dated_rows = [row for result in results for row in result.dates]
        values["parcel_dates"] = _as_table(_columns(parcels[owners], dated_rows))
    return values


def parcel_report(parcels: Features, results: Sequence[ParcelResult], verdict: str) -> Report:
    """The parcels ranked by their fall in NDVI, their curves, and the passes that they share."""
    return Report(
        "Parcels",
        verdict,
        charts=_ndvi_curves(parcels, results),
        tables=[*_rankings(parcels, results), _passes_in_common(results)],
    )


def _columns(parcels: Features, rows: Sequence[Row]) -> Columns:
    names = dict.fromkeys(name for row in rows for name in row)
    ours = {name: [row.get(name) for row in rows] for name in names}
    return with_results(parcels.columns, {"feature": parcels.ids} | ours)


def _as_table(columns: Columns) -> DataTable:
    return DataTable(list(columns), list(zip(*columns.values(), strict=True)))


def _steepest_first(results: Sequence[ParcelResult]) -> list[int]:
    return sorted(range(len(results)), key=lambda number: results[number].row.get("ndvi_change", 0))


def _rankings(parcels: Features, results: Sequence[ParcelResult]) -> list[Table]:
    """Failures first; what was seen to fall is never ranked among what is only estimated to."""
    named = replace(parcels, columns=dict(list(parcels.columns.items())[:SHOWN_ATTRIBUTES]))
    members: dict[str, list[int]] = {kind: [] for kind in _RANKINGS}
    for number in _steepest_first(results):
        row = results[number].row
        kind = row.get("change_is", "other") if row["status"] == "done" else "failed"
        members[kind].append(number)
    tables = []
    for kind, (title, note) in _RANKINGS.items():
        shown = members[kind][:SHOWN_ROWS]
        omitted = ("raster",) if kind == "failed" else _DETAILS
        rows = [
            {name: cell for name, cell in results[number].row.items() if name not in omitted}
            for number in shown
        ]
        table = _as_table(_columns(named[shown], rows))
        tables.append(Table(title, table.header, table.rows, note))
    return tables


def _ndvi_curves(parcels: Features, results: Sequence[ParcelResult]) -> list[Chart]:
    curves = {
        number: [row for row in results[number].dates if "ndvi" in row]
        for number in _steepest_first(results)
    }
    shown = [number for number, rows in curves.items() if rows][:SHOWN_CURVES]
    if not shown:
        return []
    marks = [
        Marks(
            f"Feature {parcels.ids[number]}",
            colour,
            "line",
            [day_number(date.fromisoformat(row["date"])) for row in curves[number]],
            [row["ndvi"] for row in curves[number]],
        )
        for number, colour in zip(shown, class_colours(len(shown)), strict=True)
    ]
    return [Chart("NDVI of the parcels that fell most, modelled dates included", marks)]


def _passes_in_common(results: Sequence[ParcelResult]) -> Table:
    chances: dict[str, dict[int, float]] = {}
    for site, result in enumerate(results):
        for row in result.dates:
            if row.get("p_clear"):
                on_date = chances.setdefault(row["date"], {})
                on_date[site] = max(row["p_clear"], on_date.get(site, 0))
    rows = [
        [iso_date, len(sites), f"{min(sites.values()):.0%}", f"{sum(sites.values()):.1f}"]
        for iso_date, sites in sorted(chances.items())
    ]
    header = ["Date", "Sites with a pass", "Lowest chance among them", "Expected clear sites"]
    return Table("All sites together", header, rows)
