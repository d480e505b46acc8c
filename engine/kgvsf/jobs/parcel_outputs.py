"""The layer, the tables and the report of a job's parcels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from kgvsf.days import day_number
from kgvsf.jobs.parcel_results import Result, Row
from kgvsf.outputs.chart import Chart, Marks
from kgvsf.outputs.files import OutputFiles
from kgvsf.outputs.report import Report, Table
from kgvsf.outputs.styles import class_colours
from kgvsf.outputs.vector_file import with_results, write_features
from kgvsf.progress import Progress
from kgvsf.sources.vectors.features import Features

SHOWN_ROWS, SHOWN_ATTRIBUTES, SHOWN_CURVES = 2000, 2, 8
_DETAILS = ("status", "message", "date", "change_is")  # left to the layer and the table
_RANKINGS = {
    "failed": ("No result", ""),
    "observed": ("Observed change, steepest fall first", "Both dates were seen clear."),
    "partly modelled": ("Partly modelled change", "Cloud hid part of each of these parcels."),
    "modelled": ("Modelled change", "Estimates: no image of this day shows these parcels."),
    "other": ("Results", ""),
}
Columns = Mapping[str, Sequence[Any]]


def write_parcels(
    parcels: Features,
    results: Sequence[Result],
    facts: Sequence[Mapping[str, Any]],
    verdict: str,
    output_files: OutputFiles,
    progress: Progress,
) -> None:
    columns = _columns(parcels, [result.row for result in results])
    layer = output_files.stage(".parcels.gpkg", "parcels")
    write_features(layer, parcels.geometries, parcels.crs.to_wkt(), columns)
    _write_table(columns, ".parcels.csv", "parcel_table", output_files)
    if owners := [index for index, result in enumerate(results) for _ in result.dates]:
        dated = _columns(parcels[owners], [row for result in results for row in result.dates])
        _write_table(dated, ".parcels.dates.csv", "parcel_dates", output_files)

    parts = output_files.results.get("parts", [])
    note = (
        "Each group of neighbours has its own rasters, backtest and report in "
        f"{output_files.final('.parts').name}. The main raster is an overview of them."
        if parts
        else f"{facts[0]['verdict']} See {output_files.final('.html').name}."
    )
    report = Report(
        "Parcels",
        verdict,
        [note],
        progress.warnings,
        charts=_ndvi_curves(parcels, results),
        tables=[*_rankings(parcels, results), _passes_in_common(results)],
        credits=list(dict.fromkeys(credit for part in facts for credit in part["credits"])),
    )
    if parts:
        legend = {"legend": facts[0]["legend"]} if "legend" in facts[0] else {}
        output_files.write_report(report, legend | {"parts": parts})
    else:
        output_files.stage(".parcels.html", "parcel_report").write_text(report.html(), "utf-8")


def _columns(parcels: Features, rows: Sequence[Row]) -> Columns:
    names = {name: None for row in rows for name in row}
    ours = {name: [row.get(name) for row in rows] for name in names}
    return with_results(parcels.columns, {"feature": parcels.ids} | ours)


def _write_table(columns: Columns, ending: str, role: str, output_files: OutputFiles) -> None:
    output_files.write_table(list(columns), zip(*columns.values(), strict=True), ending, role)


def _steepest_first(results: Sequence[Result]) -> list[int]:
    return sorted(range(len(results)), key=lambda index: results[index].row.get("ndvi_change", 0))


def _rankings(parcels: Features, results: Sequence[Result]) -> list[Table]:
    """Failures first; what was seen to fall is never ranked among what is only estimated to."""
    named = replace(parcels, columns=dict(list(parcels.columns.items())[:SHOWN_ATTRIBUTES]))
    members: dict[str, list[int]] = {kind: [] for kind in _RANKINGS}
    for index in _steepest_first(results):
        row = results[index].row
        members[row.get("change_is", "other") if row["status"] == "done" else "failed"].append(
            index
        )
    tables = []
    for kind, (title, note) in _RANKINGS.items():
        shown, omitted = members[kind][:SHOWN_ROWS], ("raster", *_DETAILS * (kind != "failed"))
        columns = _columns(
            named[shown],
            [{n: v for n, v in results[i].row.items() if n not in omitted} for i in shown],
        )
        cells = [["" if cell is None else cell for cell in column] for column in columns.values()]
        tables.append(Table(title, list(columns), list(zip(*cells, strict=True)), note))
    return tables


def _ndvi_curves(parcels: Features, results: Sequence[Result]) -> list[Chart]:
    curves = {
        index: [row for row in results[index].dates if "ndvi" in row]
        for index in _steepest_first(results)
    }
    shown = [index for index, rows in curves.items() if rows][:SHOWN_CURVES]
    marks = [
        Marks(
            f"Feature {parcels.ids[index]}",
            colour,
            "line",
            [day_number(date.fromisoformat(row["date"])) for row in curves[index]],
            [row["ndvi"] for row in curves[index]],
        )
        for index, colour in zip(shown, class_colours(len(shown)), strict=True)
    ]
    return [Chart("NDVI of the parcels that fell most, modelled dates included", marks)] * bool(
        marks
    )


def _passes_in_common(results: Sequence[Result]) -> Table:
    chances: dict[str, dict[int, float]] = {}
    for site, result in enumerate(results):
        for row in result.dates:
            if row.get("p_clear"):
                on_day = chances.setdefault(row["date"], {})
                on_day[site] = max(row["p_clear"], on_day.get(site, 0))
    rows = [
        [day, len(sites), f"{min(sites.values()):.0%}", f"{sum(sites.values()):.1f}"]
        for day, sites in sorted(chances.items())
    ]
    header = ["Date", "Sites with a pass", "Lowest chance among them", "Expected clear sites"]
    return Table("All sites together", header, rows)
