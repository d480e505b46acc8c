"""Run a task over scattered parcels: a job for each group, none lost, none done twice."""

import hashlib
import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from shapely.geometry import mapping

import kgvsf
from kgvsf.atomic import replacing
from kgvsf.errors import CancelledError, ServiceError
from kgvsf.jobs import cluster
from kgvsf.jobs.groups import Group
from kgvsf.jobs.parcel_results import Results, Row
from kgvsf.logs import reportable
from kgvsf.outputs.delivery import Delivery
from kgvsf.outputs.overview import write_overview
from kgvsf.outputs.report import Report, Table
from kgvsf.outputs.vector_file import with_results, write_features
from kgvsf.progress import Progress
from kgvsf.request import Request
from kgvsf.sources.tables import listing
from kgvsf.sources.vectors import Features

RunTask = Callable[[Request, Delivery, Progress], None]
RESUMES_DAYS = 3
SHOWN_ROWS = 2000


def run_parcels(
    request: Request,
    parcels: Features,
    groups: Sequence[Group],
    run_task: RunTask,
    delivery: Delivery,
    progress: Progress,
) -> str | None:
    """Writes every parcel's row. Returns what to tell the user if any failed."""
    rows: list[Row] = [
        {"status": "failed", "message": "it has no area, or does not fit its CRS"}
    ] * len(parcels)
    if len(groups) == 1:
        run_task(_for_group(request, parcels, groups[0], request.output), delivery, progress)
        found = [Results(request, delivery.stage()).rows(parcels[groups[0].members])]
    else:
        with cluster.connected(request.scheduler) if request.scheduler else nullcontext() as client:
            found = _run_groups(request, parcels, groups, run_task, client, delivery, progress)
    for group, own in zip(groups, found, strict=True):
        for member, row in zip(group.members, own, strict=True):
            rows[member] = row

    names = list({name: None for row in rows for name in row})
    columns = with_results(
        parcels.columns, {"feature": parcels.ids} | {n: [row.get(n) for row in rows] for n in names}
    )
    write_features(
        delivery.stage(".parcels.gpkg", "parcels"),
        parcels.geometries,
        parcels.crs.to_wkt(),
        columns,
    )
    delivery.write_table(
        list(columns), zip(*columns.values(), strict=True), ".parcels.csv", "parcel_table"
    )
    failed = [index for index, row in enumerate(rows) if row["status"] != "done"]
    verdict = f"{len(rows) - len(failed)} of {len(rows)} parcels have a result."
    if len(groups) > 1:
        _write_summary(verdict, columns, rows, delivery, progress)
    if not failed:
        return None
    reasons = listing(
        list(dict.fromkeys(rows[index]["message"].rstrip(".") for index in failed)), 2
    )
    return (
        f"{verdict} Features {listing([parcels.ids[index] for index in failed])} failed: "
        f"{reasons}. "
        f"The results are in {delivery.results['parcels']}; run again to retry the rest."
    )


def _for_group(request: Request, parcels: Features, group: Group, output: Path) -> Request:
    shape = {"aoi": mapping(group.area.geometry), "aoi_crs": parcels.crs.to_wkt()}
    if output != request.output:
        return request.model_copy(update=shape | {"output": output, "parcels": shape["aoi"]})
    return request.model_copy(
        update=({} if request.aoi else shape) | {"parcels": request.parcels or request.aoi}
    )


def _run_groups(
    request: Request,
    parcels: Features,
    groups: Sequence[Group],
    run_task: RunTask,
    client: Any,
    delivery: Delivery,
    progress: Progress,
) -> list[list[Row]]:
    folder = delivery.final(".parts")
    request, done = _resume(request, folder, progress)
    outputs = [folder / f"{_key(group.area.geometry.wkb)}.tif" for group in groups]
    parts = [_for_group(request, parcels, *pair) for pair in zip(groups, outputs, strict=True)]
    due = {n for n, output in enumerate(outputs) if output.name not in done or not output.exists()}
    futures = {
        number: cluster.submit_job(client, parts[number]) for number in sorted(due) if client
    }
    found: dict[int, list[Row]] = {}
    waiting = list(range(len(groups)))
    outages = 0
    centres = np.array([group.area.centre() for group in groups])
    while waiting:
        progress.check()
        progress.show("Groups of parcels", len(found), len(groups))
        number = waiting.pop(0)
        group, output = groups[number], outputs[number]
        try:
            if number in due:
                with Delivery(parts[number]) as own:
                    if client:
                        for name, content in cluster.result_of(
                            futures.pop(number), progress
                        ).items():
                            own.stage(name.removeprefix(output.stem)).write_bytes(content)
                    else:
                        run_task(parts[number], own, progress.for_part())
                    own.publish()
                with (folder / "unfinished.txt").open("a") as log:
                    log.write(f"{output.name}\n")
                outages = 0
            found[number] = [
                row | {"raster": f"{folder.name}/{output.name}"}
                for row in Results(request, output).rows(parcels[group.members])
            ]
        except CancelledError:
            raise
        except Exception as caught:
            error = reportable(caught)
            found[number] = [{"status": "failed", "message": str(error)}] * len(group.members)
            outages = outages + 1 if isinstance(error, ServiceError) and error.is_outage else 0
            # A place far away tells a dead service from one bad tile.
            if outages == 1 and waiting:
                waiting.insert(
                    0, waiting.pop(int(np.hypot(*(centres[waiting] - centres[number]).T).argmax()))
                )
            elif outages > 1:
                found |= {
                    n: [{"status": "not tried", "message": str(error)}] * len(groups[n].members)
                    for n in waiting
                }
                break
    progress.show("Groups of parcels", len(groups), len(groups))
    finished = [output for number, output in enumerate(outputs) if "raster" in found[number][0]]
    if not finished:
        if not list(folder.glob("*.tif")):
            shutil.rmtree(folder, ignore_errors=True)
        raise error
    if len(finished) == len(groups):
        (folder / "unfinished.txt").unlink()
    write_overview(finished, delivery)
    delivery.results["parts"] = [str(output) for output in finished]
    return [found[number] for number in range(len(groups))]


def _resume(request: Request, folder: Path, progress: Progress) -> tuple[Request, set[str]]:
    """The groups that an unfinished run of this very job has done. It keeps that run's `as_of`."""
    fields = request.model_dump(
        mode="json",
        exclude={"output", "device", "scheduler", "aoi", "parcels"}
        | ({"as_of"} - request.model_fields_set),
    )
    files = [
        file
        for path in request.input_files()
        if path not in (request.aoi, request.parcels)
        for file in ([path] if path.is_file() else sorted(path.rglob("*")))
    ]
    stamps = [
        (file.name, file.stat().st_size, file.stat().st_mtime_ns)
        for file in files
        if file.is_file()
        and not file.is_relative_to(folder)
        and not file.name.startswith((".", request.output.stem + "."))
    ]
    key = _key(json.dumps([kgvsf.__version__, fields, stamps]).encode())
    log = folder / "unfinished.txt"
    lines = log.read_text().split() if log.exists() else []
    if lines[:1] == [key] and request.as_of - date.fromisoformat(lines[1]) <= timedelta(
        RESUMES_DAYS
    ):
        progress.info(f"Resuming the run of {lines[1]}: {len(lines) - 2} groups are done.")
        return request.model_copy(update={"as_of": date.fromisoformat(lines[1])}), set(lines[2:])
    with replacing(log) as path:
        path.write_text(f"{key}\n{request.as_of}\n")
    return request, set()


def _key(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _write_summary(
    verdict: str, columns: dict[str, Any], rows: list[Row], delivery: Delivery, progress: Progress
) -> None:
    """Failures first, then the steepest fall of NDVI."""
    table = [
        ["" if cell is None else cell for cell in row]
        for row in zip(*columns.values(), strict=True)
    ]
    order = sorted(
        range(len(rows)), key=lambda i: (rows[i]["status"] == "done", rows[i].get("ndvi_change", 0))
    )
    parts = [
        json.loads(Path(path).with_suffix(".json").read_text("utf-8"))
        for path in delivery.results["parts"]
    ]
    notes = [
        "Each group of neighbours has its own rasters, backtest and report in "
        f"{delivery.final('.parts').name}. The main raster is an overview of them."
    ]
    credits = list(dict.fromkeys(credit for part in parts for credit in part["credits"]))
    warnings = list(
        dict.fromkeys(
            [*progress.warnings, *(warning for part in parts for warning in part["warnings"])]
        )
    )[:20]
    report = Report(
        "Parcels",
        verdict,
        notes,
        warnings,
        tables=[Table("Results", list(columns), [table[i] for i in order[:SHOWN_ROWS]])],
        credits=credits,
    )
    delivery.write_report(
        report,
        {name: parts[0][name] for name in ("legend",) if name in parts[0]}
        | {"parts": delivery.results["parts"]},
    )
