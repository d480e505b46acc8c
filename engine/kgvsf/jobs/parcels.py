"""Run a task over scattered parcels: a job for each group, none lost, none done twice."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from shapely.geometry import mapping

from kgvsf.errors import CancelledError, ServiceError
from kgvsf.jobs import cluster
from kgvsf.jobs.groups import Group
from kgvsf.jobs.parcel_outputs import write_parcels
from kgvsf.jobs.parcel_results import Result, Results
from kgvsf.jobs.resuming import Journal, short_key
from kgvsf.logs import reportable
from kgvsf.outputs.delivery import Delivery
from kgvsf.outputs.overview import write_overview
from kgvsf.progress import Progress
from kgvsf.request import Request
from kgvsf.sources.tables import listing
from kgvsf.sources.vectors import Features

RunTask = Callable[[Request, Delivery, Progress], None]


def run_parcels(
    request: Request,
    parcels: Features,
    groups: Sequence[Group],
    run_task: RunTask,
    delivery: Delivery,
    progress: Progress,
) -> str | None:
    """Writes every parcel's row. Returns what to tell the user if any failed."""
    results = [Result.failure("it has no area, or does not fit its CRS")] * len(parcels)
    journal = None
    if len(groups) == 1:
        run_task(_for_group(request, parcels, groups[0], request.output), delivery, progress)
        found = [Results(request, delivery.stage()).of(parcels[groups[0].members])]
    else:
        with cluster.connected(request.scheduler) if request.scheduler else nullcontext() as client:
            journal = Journal(request, delivery.final(".parts"))
            found = _run_groups(journal, parcels, groups, run_task, client, delivery, progress)
    for group, own in zip(groups, found, strict=True):
        for member, result in zip(group.members, own, strict=True):
            results[member] = result

    rows = [result.row for result in results]
    failed = [index for index, row in enumerate(rows) if row["status"] != "done"]
    verdict = f"{len(rows) - len(failed)} of {len(rows)} parcels have a result."
    write_parcels(parcels, results, verdict, delivery, progress)
    if not failed:
        if journal:
            journal.close()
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
    journal: Journal,
    parcels: Features,
    groups: Sequence[Group],
    run_task: RunTask,
    client: Any,
    delivery: Delivery,
    progress: Progress,
) -> list[list[Result]]:
    folder, request, done = delivery.final(".parts"), journal.request, journal.done
    if done:
        progress.info(f"Resuming the run of {request.as_of}: {len(done)} groups are done.")
    outputs = [folder / f"{short_key(group.area.geometry.wkb)}.tif" for group in groups]
    parts = [_for_group(request, parcels, *pair) for pair in zip(groups, outputs, strict=True)]
    due = {n for n, output in enumerate(outputs) if output.name not in done or not output.exists()}
    futures = {
        number: cluster.submit_job(client, parts[number]) for number in sorted(due) if client
    }
    found: dict[int, list[Result]] = {}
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
                        files = cluster.result_of(futures.pop(number), progress)
                        for name, content in files.items():
                            own.stage(name.removeprefix(output.stem)).write_bytes(content)
                    else:
                        run_task(parts[number], own, progress.for_part())
                    own.publish()
                journal.add(output)
                outages = 0
            found[number] = Results(request, output).of(parcels[group.members])
            for result in found[number]:
                result.row["raster"] = f"{folder.name}/{output.name}"
        except CancelledError:
            raise
        except Exception as caught:
            error = reportable(caught)
            found[number] = [Result.failure(str(error))] * len(group.members)
            outages = outages + 1 if isinstance(error, ServiceError) and error.is_outage else 0
            # A place far away tells a dead service from one bad tile.
            if outages == 1 and waiting:
                waiting.insert(
                    0, waiting.pop(int(np.hypot(*(centres[waiting] - centres[number]).T).argmax()))
                )
            elif outages > 1:
                found |= {
                    n: [Result.failure(str(error), "not tried")] * len(groups[n].members)
                    for n in waiting
                }
                break
    progress.show("Groups of parcels", len(groups), len(groups))
    finished = [output for number, output in enumerate(outputs) if "raster" in found[number][0].row]
    if not finished:
        if not list(folder.glob("*.tif")):
            shutil.rmtree(folder, ignore_errors=True)
        raise error
    write_overview(finished, delivery)
    delivery.results["parts"] = [str(output) for output in finished]
    return [found[number] for number in range(len(groups))]
