"""From a request's fields to its published files, or to its values in memory."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kgvsf.atomic import replacing
from kgvsf.errors import InputError, KgvsfError
from kgvsf.jobs.resuming import clear_other_parts
from kgvsf.outputs.disk import cannot_write, is_disk_full
from kgvsf.outputs.files import OutputFiles
from kgvsf.outputs.naming import is_raster
from kgvsf.outputs.provenance import provenance_of
from kgvsf.request.base import Request
from kgvsf.sources.session import Session
from kgvsf.tasks.registry import TASKS, parse_request
from kgvsf.timing import timed

if TYPE_CHECKING:
    from kgvsf.jobs.work import Work
    from kgvsf.outputs.result import Result

MOST_MB_IN_MEMORY = 2000  # of estimated output, which takes several times that once unpacked


def run_request(fields: object, session: Session) -> dict[str, Any]:
    """Do the job and publish its files. Returns their paths by role, and the job's answers."""
    request = parse_request(fields)
    progress = session.progress
    with _job_frame(request, session) as (files, work, seconds):
        if request.dry_run:
            outcome = work.dry_run()
        else:
            files.reserve(work.planned_outputs().values())
            _check_free_space(files.name.folder, work.cost["disk_mb"])
            result, failure = work.run(files.scratch)
            files.write(result, progress.warnings)
            progress.check()
            outcome = files.publish(progress) | _answers(result)
            _store(result)
            if is_raster(files.name.main):
                clear_other_parts(request, outcome.get("parts", []), progress)
            if failure:
                raise KgvsfError(
                    f"{failure} The results are in {outcome['parcels']}; run again to retry the "
                    "rest."
                )
    return outcome | {"warnings": progress.warnings, "seconds": _rounded(seconds)}


def compute_request(fields: object, session: Session) -> dict[str, Any]:
    """Do the job and keep no file. Returns its values by role, and the job's answers."""
    from kgvsf.outputs.arrays import in_memory

    progress = session.progress
    with tempfile.TemporaryDirectory() as folder:
        request = parse_request(_with_output_in(Path(folder), fields))
        with _job_frame(request, session) as (files, work, seconds):
            if request.dry_run:
                outcome = work.dry_run()
            else:
                _check_fits_memory(work.cost["disk_mb"])
                result, failure = work.run(files.scratch)
                if failure:
                    progress.warn(failure)
                values = result.values_and_report(progress.warnings)
                outcome = {role: in_memory(value) for role, value in values.items()}
                outcome |= _answers(result)
                outcome.pop("parts", None)
                outcome["provenance"] = provenance_of(request, result, progress.warnings)
                del outcome["provenance"]["request"]["output"]
                _store(result)
    return outcome | {"warnings": progress.warnings, "seconds": _rounded(seconds)}


@contextmanager
def _job_frame(
    request: Request, session: Session
) -> Iterator[tuple[OutputFiles, "Work", dict[str, float]]]:
    """The job's files, its checked work, and its seconds by stage once it has ended."""
    session.progress.check()
    seconds: dict[str, float] = {}
    try:
        with timed("model", seconds), OutputFiles(request) as files:
            with timed("start-up"):  # the geodata libraries load only for a sound request
                from kgvsf.jobs.work import Work
            yield files, Work(request, session), seconds
    except OSError as error:
        if not is_disk_full(error):
            raise
        raise cannot_write(request.output, error.strerror) from error


def _with_output_in(folder: Path, fields: object) -> object:
    if not isinstance(fields, dict) or str(fields.get("task")) not in TASKS:
        return fields  # which is refused
    if fields.get("output"):
        raise InputError("compute writes no file. Leave output out, or call run.")
    suffixes = TASKS[fields["task"]].request.suffixes
    return fields | {"output": folder / f"result{suffixes[0] if suffixes else ''}"}


def _check_free_space(folder: Path, needed_mb: int) -> None:
    free_mb = shutil.disk_usage(folder).free / 1e6
    if free_mb < needed_mb / 2:  # the estimate is rough by that much
        raise InputError(
            f"The output needs about {needed_mb} MB, and its disk has {free_mb:.0f} MB free. "
            "Choose another."
        )


def _check_fits_memory(needed_mb: int) -> None:
    if needed_mb > MOST_MB_IN_MEMORY:
        raise InputError(
            f"The result would take about {needed_mb} MB even as files, and compute's limit is "
            f"{MOST_MB_IN_MEMORY} MB. Call run, or choose a smaller area."
        )


def _answers(result: "Result") -> dict[str, Any]:
    verdict = {"verdict": result.report.verdict} if result.report else {}
    return {**verdict, **result.answers}


def _store(result: "Result") -> None:
    for path, content in result.to_store.items():
        with replacing(path) as temporary:
            temporary.write_bytes(content)


def _rounded(seconds: dict[str, float]) -> dict[str, float]:
    return {stage: round(spent, 2) for stage, spent in seconds.items()}
