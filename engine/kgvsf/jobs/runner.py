"""From a request's fields to its published files."""

import os
import shutil
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from kgvsf.batching import CPU_PIXELS, GPU_PIXELS
from kgvsf.errors import InputError, KgvsfError
from kgvsf.jobs.planned_files import planned_endings
from kgvsf.jobs.resuming import clear_other_parts
from kgvsf.outputs.disk import cannot_write, is_disk_full
from kgvsf.outputs.files import OutputFiles
from kgvsf.progress import Progress
from kgvsf.repeatable import repeatable
from kgvsf.request import Request
from kgvsf.tasks.registry import TASKS, parse_request
from kgvsf.timing import timed

OPEN_METEO_CALLS = 3000  # beyond this a job would run into the free tier's hourly limit


def run_request(fields: object, progress: Progress) -> dict[str, Any]:
    request = parse_request(fields)
    progress.check()
    try:
        with timed("model", seconds := dict[str, float]()), OutputFiles(request) as output_files:
            results = _run(request, output_files, progress)
        return results | {"seconds": {stage: round(spent, 2) for stage, spent in seconds.items()}}
    except OSError as error:
        if not is_disk_full(error):
            raise
        raise cannot_write(request.output, error.strerror) from error


def _run(request: Request, output_files: OutputFiles, progress: Progress) -> dict[str, Any]:
    with timed("start-up"):
        from kgvsf.jobs.estimate import BIG_SECONDS, estimate, in_words
        from kgvsf.jobs.groups import group_parcels, parcels_of

    parcels = parcels_of(request)
    groups = group_parcels(request, parcels) if parcels else []
    if not request.dry_run:
        output_files.reserve(planned_endings(request, len(groups)))
    cost = estimate(request, [group.area for group in groups] or _areas(request, progress))
    if cost["weather_calls"] > OPEN_METEO_CALLS and "KGVSF_OPEN_METEO_KEY" not in os.environ:
        progress.warn(
            "So many places would exceed Open-Meteo's free limits, so the weather is NASA "
            "POWER's, which has no forecast."
        )
        request, cost = request.model_copy(update={"weather": "power"}), cost | {"weather_calls": 0}
    if request.dry_run:
        return {"estimate": cost, "verdict": in_words(cost), "warnings": progress.warnings}
    if 60 * cost["minutes"] > BIG_SECONDS:
        progress.info(in_words(cost))
    if (free := shutil.disk_usage(output_files.folder).free / 1e6) < cost["disk_mb"] / 2:
        raise InputError(
            f"The output needs about {cost['disk_mb']} MB, and its disk has {free:.0f} MB free. "
            "Choose another."
        )

    failure = None
    if parcels:
        from kgvsf.jobs.parcels import run_parcels

        failure = run_parcels(request, parcels, groups, run_task, output_files, progress)
    else:
        run_task(request, output_files, progress)
    progress.check()
    results = output_files.publish(progress)
    if request.suffixes == Request.suffixes:
        clear_other_parts(request, results.get("parts", []), progress)
    if failure:
        raise KgvsfError(
            f"{failure} The results are in {results['parcels']}; run again to retry the rest."
        )
    return results | {"warnings": progress.warnings}


def _areas(request: Request, progress: Progress) -> Sequence[Any]:
    """What the estimate is of. Local imagery is opened for that only on a dry run."""
    from kgvsf.sources.vectors.area import Area, read_area
    from kgvsf.tasks.context import open_imagery

    if layer := request.aoi or getattr(request, "records", None):
        area = read_area(layer, request.aoi_crs if request.aoi else "EPSG:4326")
        area.check_size()
        return [area]
    if not request.dry_run:
        return []
    with open_imagery(request, progress) as imagery:
        grid = imagery.cube([]).grid
    return [Area(grid.extent.geom, grid.crs.proj, is_box=True)]  # type: ignore[union-attr]


def run_task(request: Request, output_files: OutputFiles, progress: Progress) -> None:
    """A GPU that runs out of memory gets smaller batches, and then gives way to the CPU."""
    with timed("start-up"):
        task = import_module(f"kgvsf.tasks.{TASKS[request.task].module}")
    steps = [
        (request.device, GPU_PIXELS.get(), "Trying smaller batches."),
        (request.device, CPU_PIXELS, "Going on with the CPU."),
        ("cpu", CPU_PIXELS, ""),
    ]
    for device, pixels, next_step in steps:
        token = GPU_PIXELS.set(pixels)
        try:
            with repeatable(request):
                return task.run(
                    request.model_copy(update={"device": device}), output_files, progress
                )
        except RuntimeError as error:
            if not next_step or "out of memory" not in str(error):
                raise
            progress.warn(f"The GPU ran out of memory. {next_step}")
        finally:
            GPU_PIXELS.reset(token)
    return None
