"""Run scattered groups of parcels, each as a job of its own in `NAME.parts`: none done twice."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from kgvsf.errors import CancelledError, KgvsfError, ServiceError
from kgvsf.home import weather_key
from kgvsf.jobs.attempts import run_task
from kgvsf.jobs.groups import Group, request_for_group, spread_km
from kgvsf.jobs.parcel_results import failure, parcel_results
from kgvsf.jobs.resuming import Journal, parts_folder, short_key
from kgvsf.logs import reportable
from kgvsf.outputs.digests import read_provenance
from kgvsf.outputs.files import OutputFiles
from kgvsf.outputs.result import ParcelResult
from kgvsf.request.base import Request
from kgvsf.sources.session import Session
from kgvsf.sources.vectors.features import Features, read_features
from kgvsf.tasks import cluster

STAGE = "Groups of parcels"


@dataclass(frozen=True)
class Part:
    """A finished group. Its provenance holds its parcels' results, for a run that resumes."""

    provenance: dict[str, Any]
    paths: dict[str, Path]  # by their usual endings

    @property
    def results(self) -> list[ParcelResult]:
        """Of its parcels, each with the raster that shows it."""
        main = self.paths[".tif"]
        raster = {"raster": f"{main.parent.name}/{main.name}"}
        return [ParcelResult(p["row"] | raster, p["dates"]) for p in self.provenance["parcels"]]


def run_groups(
    journal: Journal, parcels: Features, groups: Sequence[Group], session: Session
) -> tuple[list[list[ParcelResult]], list[Part]]:
    """Each group's results, and the parts that were finished. Raises if there is none."""
    progress = session.progress
    requests = [_part_request(journal.request, parcels, group) for group in groups]
    centres = np.array([group.area.centre() for group in groups])
    spread = spread_km(centres)
    parts = {
        n: _earlier_part(r.output) for n, r in enumerate(requests) if journal.is_done(r.output)
    }
    if parts:
        progress.info(f"Resuming the run of {journal.request.as_of}: {len(parts)} groups are done.")
    waiting = [number for number in range(len(groups)) if number not in parts]
    failures: dict[int, ParcelResult] = {}
    error = KgvsfError("No group was tried.")
    outages = 0
    with ExitStack() as stack:
        futures = {}
        if journal.request.scheduler:
            client = stack.enter_context(cluster.connected(journal.request.scheduler))
            futures = {
                n: client.submit(_on_worker, requests[n], spread, pure=False) for n in waiting
            }
        while waiting and outages < 2:
            progress.check()
            progress.show(STAGE, len(parts) + len(failures), len(groups))
            number = waiting.pop(0)
            try:
                parts[number] = _finish(
                    requests[number], spread, futures.pop(number, None), session
                )
                journal.add(requests[number].output)
                outages = 0
            except CancelledError:
                raise
            except Exception as caught:
                error = reportable(caught)
                failures[number] = failure(str(error))
                outages = outages + 1 if isinstance(error, ServiceError) and error.is_outage else 0
            if outages == 1 and waiting:  # a place far away tells a dead service from one bad tile
                distances = np.hypot(*(centres[waiting] - centres[number]).T)
                waiting.insert(0, waiting.pop(int(distances.argmax())))
    progress.show(STAGE, len(groups), len(groups))
    if not parts:
        journal.close_if_empty()
        raise error
    failures |= dict.fromkeys(waiting, failure(str(error), "not tried"))
    results = [
        parts[number].results if number in parts else [failures[number]] * len(group.members)
        for number, group in enumerate(groups)
    ]
    return results, [parts[number] for number in sorted(parts)]


def _part_request(request: Request, parcels: Features, group: Group) -> Request:
    """It is named by its parcels' shapes, so a mended parcel's group alone is done again."""
    shapes = b"".join(shapely.to_wkb(parcels.geometries[group.members]))
    output = parts_folder(request) / f"{short_key(parcels.crs.to_wkt().encode() + shapes)}.tif"
    own = request_for_group(request, parcels, group)
    return own.model_copy(update={"output": output, "scheduler": None})


def _earlier_part(output: Path) -> Part:
    provenance = read_provenance(output.with_suffix(".json")) or {}
    return Part(provenance, {ending: output.with_suffix(ending) for ending in provenance["files"]})


def _finish(request: Request, spread: float, future: Any, session: Session) -> Part:
    """Publishes the group's files: those of a worker's `future`, or else made here."""
    with OutputFiles(request, is_part=True) as files:
        if future is None:
            _write_part(request, spread, files, session.for_part())
        else:
            files.take(*cluster.result_of(future, session.progress))
        files.publish(session.progress)
    paths = {ending: files.name.file(name) for ending, name in files.published.items()}
    return Part(files.provenance or {}, paths)


def _write_part(request: Request, spread: float, files: OutputFiles, session: Session) -> None:
    result = run_task(request, session, files.scratch, spread)
    results = parcel_results(result, read_features(request.parcels or {}), None)
    facts = {**result.facts, "parcels": [asdict(own) for own in results]}
    files.write(replace(result, facts=facts), session.progress.warnings)


def _on_worker(request: Request, spread: float) -> tuple[dict[str, bytes], dict[str, Any] | None]:
    with tempfile.TemporaryDirectory() as folder:
        request = request.model_copy(update={"output": Path(folder, request.output.name)})
        with OutputFiles(request, is_part=True) as files:
            _write_part(request, spread, files, Session(weather_key=weather_key()))
            return files.contents(), files.provenance
