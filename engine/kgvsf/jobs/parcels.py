"""Run a task over parcels: every parcel gets a row, whatever becomes of the others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from kgvsf.jobs.attempts import run_task
from kgvsf.jobs.groups import Group, request_for_group
from kgvsf.jobs.parcel_outputs import parcel_report, parcel_values
from kgvsf.jobs.parcel_results import failure, parcel_results
from kgvsf.jobs.parts import Part, run_groups
from kgvsf.jobs.resuming import Journal, parts_folder
from kgvsf.outputs.overview import overview_of
from kgvsf.outputs.result import ParcelResult, Result, Value
from kgvsf.outputs.scratch import Scratch
from kgvsf.progress import Progress
from kgvsf.request.base import Request
from kgvsf.sources.session import Session
from kgvsf.sources.vectors.features import Features
from kgvsf.wording import listing

MOST_WARNINGS = 20  # of the groups, that are passed on
# The rasters that get an overview; the quality too, so that modelled pixels stay marked.
_OVERVIEWS = {"output": "", "quality": ".quality"}


def run_parcels(
    request: Request,
    parcels: Features,
    groups: Sequence[Group],
    session: Session,
    scratch: Scratch,
) -> tuple[Result, str | None]:
    """The result with the parcels' tables, and what to tell the user if some parcels failed."""
    if len(groups) == 1:
        result, results = _in_one_job(request, parcels, groups[0], session, scratch)
    else:
        result, results = _in_parts(request, parcels, groups, session, scratch)
    result = replace(result, values={**result.values, **parcel_values(parcels, results)})
    return result, _failures(parcels, results)


def _in_one_job(
    request: Request, parcels: Features, group: Group, session: Session, scratch: Scratch
) -> tuple[Result, list[ParcelResult]]:
    result = run_task(request_for_group(request, parcels, group), session, scratch)
    within = group.area if request.parcels and request.aoi else None
    found = parcel_results(result, parcels[group.members], within)
    results = _in_order(len(parcels), [group], [found])
    report = parcel_report(parcels, results, _verdict(results))
    if result.report:
        note = f"{result.report.verdict} See {request.output.stem}.html."
        report = replace(report, notes=[note], credits=result.report.credits)
    report = replace(report, warnings=session.progress.warnings)
    return replace(result, values={**result.values, "parcel_report": report}), results


def _in_parts(
    request: Request,
    parcels: Features,
    groups: Sequence[Group],
    session: Session,
    scratch: Scratch,
) -> tuple[Result, list[ParcelResult]]:
    journal = Journal(request)
    found, parts = run_groups(journal, parcels, groups, session)
    results = _in_order(len(parcels), groups, found)
    if _failures(parcels, results) is None:
        journal.close()
    _pass_on_warnings(parts, session.progress)
    note = (
        "Each group of neighbours has its own rasters, backtest and report in "
        f"{parts_folder(request).name}. The main raster is an overview of them."
    )
    credits = dict.fromkeys(credit for part in parts for credit in part.provenance["credits"])
    report = parcel_report(parcels, results, f"{_verdict(results)}{_cautions(parts)}")
    report = replace(report, notes=[note], credits=list(credits))
    mains = {"parts": [str(part.paths[".tif"]) for part in parts]}
    first = parts[0].provenance
    legend = {"legend": first["legend"]} if "legend" in first else {}
    return Result(_overviews(parts, scratch), report, legend | mains, mains), results


def _in_order(
    count: int, groups: Sequence[Group], found: Sequence[Sequence[ParcelResult]]
) -> list[ParcelResult]:
    results = [failure("it has no area, or does not fit its CRS")] * count
    for group, own in zip(groups, found, strict=True):
        for member, result in zip(group.members, own, strict=True):
            results[member] = result
    return results


def _overviews(parts: Sequence[Part], scratch: Scratch) -> dict[str, Value]:
    overviews: dict[str, Value] = {}
    for role, name in _OVERVIEWS.items():
        if f"{name}.tif" in parts[0].paths:
            style = parts[0].paths[f"{name}.qml"].read_text("utf-8")
            rasters = [part.paths[f"{name}.tif"] for part in parts]
            overviews[role] = overview_of(rasters, style, scratch)
    return overviews


def _verdict(results: Sequence[ParcelResult]) -> str:
    done = sum(result.row["status"] == "done" for result in results)
    return f"{done} of {len(results)} parcels have a result."


def _cautions(parts: Sequence[Part]) -> str:
    """What the groups' own verdicts begin with, such as the age of their images."""
    cautions = [part.provenance["caution"] for part in parts if "caution" in part.provenance]
    if not cautions:
        return ""
    return f" {len(cautions)} of {len(parts)} groups have a caution. The first: {cautions[0]}"


def _pass_on_warnings(parts: Sequence[Part], progress: Progress) -> None:
    """Those that most groups share come first."""
    shared = Counter(warning for part in parts for warning in part.provenance["warnings"])
    for warning, groups in shared.most_common(MOST_WARNINGS):
        progress.warn(f"In {groups} of {len(parts)} groups of parcels: {warning}")
    if len(shared) > MOST_WARNINGS:
        progress.warn(f"The groups' own reports hold {len(shared) - MOST_WARNINGS} more warnings.")


def _failures(parcels: Features, results: Sequence[ParcelResult]) -> str | None:
    failed = [number for number, own in enumerate(results) if own.row["status"] != "done"]
    if not failed:
        return None
    ids = listing([parcels.ids[number] for number in failed])
    reasons = dict.fromkeys(results[number].row["message"].rstrip(".") for number in failed)
    return f"{_verdict(results)} Features {ids} failed: {listing(list(reasons), 2)}."
