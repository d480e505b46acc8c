"""Find what classifies a season: from labels, a saved classifier, the Cropland Data Layer, or none."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kgvsf.data.bands import BANDS, position_of
from kgvsf.days import YEAR, date_of, day_number, iso, off_season, years_before
from kgvsf.errors import InputError
from kgvsf.progress import Progress
from kgvsf.sources.ground import cropland
from kgvsf.sources.vectors.area import Area
from kgvsf.tasks.context import Job
from kgvsf.tasks.crops.classifier import Classifier, train
from kgvsf.tasks.crops.clusters import Clusters, find_clusters
from kgvsf.tasks.crops.labels import Labels, raster_labels, read_labels
from kgvsf.tasks.crops.report import Accuracy, cross_validated
from kgvsf.tasks.crops.request import CropMap
from kgvsf.tasks.crops.season import Season, open_season
from kgvsf.tasks.crops.stored import StoredClassifier, classifier_file, load_classifier

CROPLAND_CLASSES = 20
CROPLAND_FEWEST_PIXELS = 50
CROPLAND_DELAY_DAYS = 45  # a year's layer appears this early in the next
# How well a season must match a saved classifier's.
LEAST_SEASON_SHARE = 0.7
END_SLACK_DAYS = 15
START_SLACK_DAYS = 20
OTHER_HEMISPHERE = -100  # the product of two latitudes, as of 10 north and 10 south


@dataclass(frozen=True)
class Learnt:
    """What classifies, and what the report should say of it."""

    model: Classifier | Clusters
    accuracy: Accuracy
    file: bytes | None = None  # the `.classifier`, if this job trained it
    is_transferred: bool = False  # from another season or area


def learn(request: CropMap, job: Job) -> tuple[Season, Learnt]:
    """The season to map, and its classifier."""
    if request.classifier:
        return _from_stored(request, request.classifier, job)
    season = open_season(request, job)
    if request.labels:
        grid = season.cube.grid
        labels = read_labels(request.labels, request.label_field, grid, job.area, job.progress)
        return season, _trained(season, labels, job.progress)
    learnt = None
    if request.is_remote and job.area and cropland.may_cover(job.area):
        learnt = _from_cropland(request, job, job.area, season)
    return season, learnt or _clustered(season, request.clusters)


def _clustered(season: Season, count: int) -> Learnt:
    sample, _ = season.describe(season.sample_places(), ["spectral"])
    clusters = find_clusters(season, sample["spectral"], count)
    verdict = (
        f"With no labels these are {len(clusters.names)} clusters, not crops. Name them "
        "from their curves, or give a few labels."
    )
    return Learnt(clusters, Accuracy(verdict))


def _trained(season: Season, labels: Labels, progress: Progress) -> Learnt:
    labels.checked(Progress())  # before the imagery is read
    features, seen = season.describe(np.concatenate([labels.places, season.sample_places()]))
    kept = seen[: len(labels.places)]
    if not kept.all():
        progress.warn(f"{(~kept).sum()} labelled pixels were never seen clear, and are left out.")
    labels = labels[kept].checked(progress)
    labelled = {name: values[: kept.sum()] for name, values in features.items()}
    unlabelled = {name: values[kept.sum() :] for name, values in features.items()}
    classifier, validation = train(labels, labelled, unlabelled, progress)
    accuracy = cross_validated(validation, labels.names)
    return Learnt(classifier, accuracy, classifier_file(classifier, season))


def _from_cropland(request: CropMap, job: Job, area: Area, season: Season) -> Learnt | None:
    """Crops rotate, so the layer's labels are learnt on imagery of the layer's own year."""
    year = date_of((season.first + day_number(request.end)) // 2).year
    latest = date_of(job.as_of - CROPLAND_DELAY_DAYS).year - 1
    with cropland.cropland_layer(area, year, latest, job.session) as (raster, layer_year):
        if not raster.read(1).any():
            return None
        labels = raster_labels(raster, season.cube.grid, area, cropland.class_names())
    sizes = np.bincount(labels.classes)
    common = np.argsort(-sizes, kind="stable")[:CROPLAND_CLASSES]
    labels = labels[np.isin(labels.classes, common[sizes[common] >= CROPLAND_FEWEST_PIXELS])]
    if len(labels.names) < 2:
        job.progress.warn(
            "The Cropland Data Layer has under two classes here, so the map shows clusters. Draw "
            "a larger area."
        )
        return None
    then = season
    if layer_year != year:
        first = years_before(season.first, year - layer_year)
        networks = season.features.kgvsf, season.features.spear
        then = Season(job, first, first + season.last - season.first, networks)
    learnt = _trained(then, labels, job.progress)
    season.credits.append(cropland.CREDIT)
    accuracy = Accuracy(
        f"Learnt from the {layer_year} Cropland Data Layer on imagery of {layer_year}. "
        f"Against that layer: {learnt.accuracy.verdict}",
        learnt.accuracy.tables,
        learnt.accuracy.facts | {"labels_year": layer_year},
    )
    return replace(learnt, accuracy=accuracy, is_transferred=layer_year != year)


def _from_stored(request: CropMap, path: Path, job: Job) -> tuple[Season, Learnt]:
    stored = load_classifier(path, job.device)
    first = day_number(request.start)
    season = Season(job, first, first + stored.last - stored.first, stored.networks)
    for band in BANDS:  # those that the features are made of
        if (position_of(band, stored.bands) is None) != (
            position_of(band, season.cube.bands) is None
        ):
            raise InputError(
                f"The classifier needs the bands {' '.join(stored.bands)}. Give such imagery, or "
                "train on labels."
            )
    _check_season(stored, season, day_number(request.end), job.progress)
    accuracy = Accuracy("Made with a saved classifier, whose accuracy here is not measured.")
    return season, Learnt(stored.classifier, accuracy, is_transferred=True)


def _check_season(stored: StoredClassifier, season: Season, end: int, progress: Progress) -> None:
    length = stored.last - stored.first
    reached = min(int(season.days[-1]), end) - season.first
    if reached < LEAST_SEASON_SHARE * length or end < season.last - END_SLACK_DAYS:
        raise InputError(
            f"The classifier knows a season of {length} days, and this one has {reached}. "
            f"Let it run to {iso(season.last)}, or train again with an earlier end."
        )
    if end > season.last + END_SLACK_DAYS:
        progress.warn(
            f"The classifier knows a season of {length} days, so imagery after "
            f"{iso(season.last)} is not used."
        )
    apart: float = season.first - stored.first
    if stored.latitude * season.features.latitude < OTHER_HEMISPHERE:
        apart += YEAR / 2
    if off_season(apart) > START_SLACK_DAYS:
        progress.warn(
            f"This season starts {off_season(apart):.0f} days off the classifier's, which began "
            f"on {iso(stored.first)}."
        )
