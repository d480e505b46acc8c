"""Run a task over scattered parcels: a job for each group, none lost, none done twice."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from shapely.geometry import mapping

from kgvsf.errors import CancelledError, InputError, ServiceError
from kgvsf.jobs import cluster
from kgvsf.jobs.groups import Group
from kgvsf.jobs.parcel_outputs import write_parcels
from kgvsf.jobs.parcel_results import Result, Results
from kgvsf.jobs.resuming import Journal, parts_folder, short_key
from kgvsf.logs import reportable
from kgvsf.outputs.files import OutputFiles
from kgvsf.outputs.overview import write_overview
from kgvsf.progress import Progress
from kgvsf.request import Request
from kgvsf.sources.vectors.features import Features
from kgvsf.wording import listing

MOST_WARNINGS = 20  # of the groups, that are passed on
RunTask = Callable[[Request, OutputFiles, Progress], None]


def run_parcels(
    request: Request,
    parcels: Features,
    groups: Sequence[Group],
    run_task: RunTask,
    output_files: OutputFiles,
    progress: Progress,
) -> str | None:
    """Writes every parcel's row. Returns what to tell the user if any failed."""
    results = [Result.failure("it has no area, or does not fit its CRS")] * len(parcels)
    journal = None
    if len(groups) == 1:
        run_task(_for_group(request, parcels, groups[0], request.output), output_files, progress)
        found = [Results(request, output_files.stage()).of(parcels[groups[0].members])]
        facts = [output_files.provenance or {}]
    else:
        with cluster.connected(request.scheduler) if request.scheduler else nullcontext() as client:
            if (folder := parts_folder(request)).is_file():
                raise InputError(
                    f"{folder} is in the way of this job's folder of that name. Move it."
                )
            journal = Journal(request)
            found, facts = _run_groups(
                journal, parcels, groups, run_task, client, output_files, progress
            )
    for group, own in zip(groups, found, strict=True):
        for member, result in zip(group.members, own, strict=True):
            results[member] = result

    rows = [result.row for result in results]
    failed = [index for index, row in enumerate(rows) if row["status"] != "done"]
    verdict = f"{len(rows) - len(failed)} of {len(rows)} parcels have a result."
    write_parcels(parcels, results, facts, verdict, output_files, progress)
    if not failed:
        if journal:
            journal.close()
        return None
    reasons = listing(
        list(dict.fromkeys(rows[index]["message"].rstrip(".") for index in failed)), 2
    )
    return (
        f"{verdict} Features {listing([parcels.ids[index] for index in failed])} failed: {reasons}."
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
    output_files: OutputFiles,
    progress: Progress,
) -> tuple[list[list[Result]], list[dict[str, Any]]]:
    """Each group's results, and the provenance of those that were finished."""
    request = journal.request
    folder, crs = parts_folder(request), parcels.crs.to_wkt().encode()
    outputs = [folder / f"{short_key(crs + group.area.geometry.wkb)}.tif" for group in groups]
    parts = [_for_group(request, parcels, *pair) for pair in zip(groups, outputs, strict=True)]
    due = {n for n, output in enumerate(outputs) if not journal.is_done(output)}
    if done := len(groups) - len(due):
        progress.info(f"Resuming the run of {request.as_of}: {done} groups are done.")
    finished: dict[int, Path] = {}
    facts: dict[int, dict[str, Any]] = {}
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
                with OutputFiles(parts[number], is_part=True) as own:
                    if client:
                        files, own.provenance = cluster.result_of(futures.pop(number), progress)
                        for name, content in files.items():
                            own.stage(name.removeprefix(output.stem)).write_bytes(content)
                    else:
                        run_task(parts[number], own, progress.for_part())
                    found[number] = Results(request, own.stage()).of(parcels[group.members])
                    facts[number] = own.provenance or {}
                    output = Path(own.publish(progress)["output"])
                journal.add(output)
                outages = 0
            else:
                found[number] = Results(request, output).of(parcels[group.members])
                facts[number] = json.loads(output.with_suffix(".json").read_bytes())
            finished[number] = output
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
    if not finished:
        journal.close_if_empty()
        raise error
    write_overview([finished[number] for number in sorted(finished)], output_files)
    output_files.results["parts"] = [str(finished[number]) for number in sorted(finished)]
    of_parts = [facts[number] for number in sorted(finished)]
    _pass_on_warnings(of_parts, progress)
    return [found[number] for number in range(len(groups))], of_parts


def _pass_on_warnings(facts: Sequence[dict[str, Any]], progress: Progress) -> None:
    """Those that most groups share come first."""
    shared = Counter(warning for part in facts for warning in part["warnings"])
    for warning, groups in shared.most_common(MOST_WARNINGS):
        progress.warn(f"In {groups} of {len(facts)} groups of parcels: {warning}")
    if len(shared) > MOST_WARNINGS:
        progress.warn(f"The groups' own reports hold {len(shared) - MOST_WARNINGS} more warnings.")
