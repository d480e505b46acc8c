"""Crop map: from the user's labels, a saved classifier, the Cropland Data Layer, or as clusters."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from kgvsf.data.bands import slot_of
from kgvsf.data.windows import Window
from kgvsf.days import YEAR, date_of, day_number, iso, years_before
from kgvsf.device import choose_device
from kgvsf.errors import InputError
from kgvsf.jobs.cluster import over_windows
from kgvsf.models.holdings import tell_origins
from kgvsf.outputs.files import OutputFiles
from kgvsf.outputs.report import Report, Table
from kgvsf.progress import Progress
from kgvsf.sources.ground import cropland
from kgvsf.sources.imagery.source import Imagery
from kgvsf.sources.vectors.features import read_features
from kgvsf.tasks.context import (
    open_imagery,
    session_of,
)
from kgvsf.tasks.crops import report as account
from kgvsf.tasks.crops.class_map import Classes, classify, write_class_map
from kgvsf.tasks.crops.classifier import Classifier, train
from kgvsf.tasks.crops.clusters import Clusters, find_clusters
from kgvsf.tasks.crops.labels import Labels, raster_labels, read_labels
from kgvsf.tasks.crops.request import CropMap
from kgvsf.tasks.crops.season import Season, open_season
from kgvsf.tasks.crops.stored import StoredClassifier, load_classifier, save_classifier

SAMPLE_PIXELS = 2500
CROPLAND_CLASSES, CROPLAND_FEWEST_PIXELS = 20, 50


@dataclass
class Mapper:
    """What classifies, and what the report should say of it."""

    model: Classifier | Clusters
    verdict: str
    tables: list[Table] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_transferred: bool = False


def run(request: CropMap, output_files: OutputFiles, progress: Progress) -> None:
    reference = read_features(request.validation) if request.validation else None
    tell_origins(request, progress)
    with open_imagery(request, progress) as imagery:
        season, mapper = _prepare(request, imagery, output_files, progress)
        model, places = mapper.model, season.sample_places(SAMPLE_PIXELS)
        sample, seen = season.describe(places, model.families)
        work = partial(classify, season, model)
        classified = over_windows(
            request, season.windows(), work, _refitted, stage="Classifying", progress=progress
        )
        made = write_class_map(season, model, classified, request.sample_size, output_files)

    votes, unknown = (part.cpu().numpy() for part in model(sample))
    if isinstance(model, Classifier):
        account.write_suggestions(model, season, places[seen], sample, output_files)
        mapper.facts["blend"] = model.shares
        if mapper.is_transferred:
            _measure_transfer(model, float(unknown.mean()), mapper, progress)
    if request.sample_size:
        account.write_sample(made, season, request.sample_size, output_files)
    hectares, area_facts = account.areas(made, season, reference, output_files, progress)
    report = Report(
        f"Crop map, {iso(season.first)} to {iso(season.last)}",
        mapper.verdict,
        [
            *mapper.notes,
            f"{len(season.dates)} dates were used, the last on {iso(season.days[-1])}.",
        ],
        progress.warnings,
        [account.picture(made, output_files)],
        account.ndvi_chart(
            made, season, sample, np.where(unknown, len(model.names), votes.argmax(1))
        ),
        [hectares, *mapper.tables],
        season.credits,
    )
    legend = {str(code): name for code, name in zip(made.codes, made.names, strict=True)}
    output_files.write_report(
        report, {"legend": legend, **mapper.facts, **area_facts, **season.facts()}
    )


def _prepare(
    request: CropMap, imagery: Imagery, output_files: OutputFiles | None, progress: Progress
) -> tuple[Season, Mapper]:
    device = choose_device(request.device, progress)
    if not request.classifier:
        season = open_season(request, imagery, device, progress)
        return season, _learn(request, imagery, season, output_files, progress)
    stored, first = load_classifier(request.classifier, device), day_number(request.start)
    season = Season(
        request, imagery, first, first + stored.last - stored.first, stored.networks, progress
    )
    return season, _from_stored(request, stored, season, progress)


@contextmanager
def _refitted(request: CropMap, progress: Progress) -> Iterator[Callable[[Window], Classes]]:
    with open_imagery(request, progress) as imagery:
        season, mapper = _prepare(request, imagery, None, progress)
        yield partial(classify, season, mapper.model)


def _learn(
    request: CropMap,
    imagery: Imagery,
    season: Season,
    output_files: OutputFiles | None,
    progress: Progress,
) -> Mapper:
    if request.labels:
        labels = read_labels(
            request.labels, request.label_field, season.cube.grid, imagery.area, progress
        )
        return _trained(season, labels, output_files, progress)
    in_the_us = request.is_remote and imagery.area and cropland.may_cover(imagery.area)
    if in_the_us and (mapper := _from_cropland(request, imagery, season, output_files, progress)):
        return mapper
    sample, _ = season.describe(season.sample_places(SAMPLE_PIXELS), ["spectral"])
    clusters = find_clusters(season, sample["spectral"], request.clusters)
    verdict = (
        f"With no labels these are {len(clusters.names)} clusters, not crops. Name them "
        "from their curves, or give a few labels."
    )
    return Mapper(clusters, verdict)


def _trained(
    season: Season, labels: Labels, output_files: OutputFiles | None, progress: Progress
) -> Mapper:
    labels.checked(Progress())  # before the imagery is read
    sample = season.sample_places(SAMPLE_PIXELS)
    features, seen = season.describe(np.concatenate([labels.places, sample]))
    kept = seen[: len(labels.places)]
    if not kept.all():
        progress.warn(f"{(~kept).sum()} labelled pixels were never seen clear, and are left out.")
    labels = labels[kept].checked(progress)
    labelled, unlabelled = (
        {name: values[part] for name, values in features.items()}
        for part in (slice(kept.sum()), slice(kept.sum(), None))
    )
    classifier, validation = train(labels, labelled, unlabelled, progress)
    if output_files:
        save_classifier(output_files.stage(".classifier", "classifier"), classifier, season)
    return Mapper(classifier, *account.cross_validation(validation, labels.names))


def _from_cropland(
    request: CropMap,
    imagery: Imagery,
    season: Season,
    output_files: OutputFiles | None,
    progress: Progress,
) -> Mapper | None:
    """Crops rotate, so the layer's labels are learnt on imagery of the layer's own year."""
    if imagery.area is None:
        return None
    year = date_of((season.first + day_number(request.end)) // 2).year
    # A year's layer appears early in the next.
    latest = date_of(day_number(request.as_of) - 45).year - 1
    with cropland.cropland_layer(imagery.area, year, latest, session_of(progress)) as (
        raster,
        found,
    ):
        if not raster.read(1).any():
            return None
        labels = raster_labels(raster, season.cube.grid, imagery.area, cropland.class_names())
    sizes = np.bincount(labels.classes)
    common = np.argsort(-sizes, kind="stable")[:CROPLAND_CLASSES]
    labels = labels[np.isin(labels.classes, common[sizes[common] >= CROPLAND_FEWEST_PIXELS])]
    if len(labels.names) < 2:
        progress.warn(
            "The Cropland Data Layer has under two classes here, so the map shows clusters. Draw "
            "a larger area."
        )
        return None
    first = years_before(season.first, year - found)
    networks = season.kgvsf, season.spear
    then = (
        season
        if found == year
        else Season(request, imagery, first, first + season.last - season.first, networks, progress)
    )
    mapper = _trained(then, labels, output_files, progress)
    mapper.verdict = (
        f"Learnt from the {found} Cropland Data Layer on imagery of {found}. "
        f"Against that layer: {mapper.verdict}"
    )
    mapper.facts["labels_year"], mapper.is_transferred = found, found != year
    season.credits.append(cropland.CREDIT)
    return mapper


def _from_stored(
    request: CropMap, stored: StoredClassifier, season: Season, progress: Progress
) -> Mapper:
    if list(map(slot_of, stored.bands)) != list(map(slot_of, season.cube.bands)):
        raise InputError(
            f"The classifier needs the bands {' '.join(stored.bands)}. Give such imagery, or "
            "train on labels."
        )
    length, reached = stored.last - stored.first, min(int(season.days[-1]), day_number(request.end))
    if reached - season.first < 0.7 * length or day_number(request.end) < season.last - 15:
        raise InputError(
            f"The classifier knows a season of {length} days, and this one has "
            f"{reached - season.first}. "
            f"Let it run to {iso(season.last)}, or train again with an earlier end."
        )
    if day_number(request.end) > season.last + 15:
        progress.warn(
            f"The classifier knows a season of {length} days, so imagery after "
            f"{iso(season.last)} is not used."
        )
    turned = YEAR / 2 * (stored.latitude * season.latitude < -100)
    if (shift := abs((season.first - stored.first + turned + YEAR / 2) % YEAR - YEAR / 2)) > 20:
        progress.warn(
            f"This season starts {shift:.0f} days off the classifier's, which began on "
            f"{iso(stored.first)}."
        )
    return Mapper(
        stored.classifier,
        "Made with a saved classifier, whose accuracy here is not measured.",
        is_transferred=True,
    )


def _measure_transfer(
    classifier: Classifier, unknown: float, mapper: Mapper, progress: Progress
) -> None:
    measured = (
        f"{unknown:.0%} of pixels resemble no label, against {classifier.usual_unknown:.0%} where "
        "it was trained."
    )
    mapper.facts["unlike_training"] = {
        "unknown_share": unknown,
        "in_training": classifier.usual_unknown,
    }
    if unknown > classifier.usual_unknown + 0.1:
        progress.warn(
            f"This imagery is unlike the classifier's training: {measured} Label a few fields here."
        )
    mapper.notes.append(f"The classifier comes from another season or area: {measured}")
