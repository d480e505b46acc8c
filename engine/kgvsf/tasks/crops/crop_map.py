"""Crop map: a class for each pixel of one season, with hectares and where to label next."""

from typing import Any

import numpy as np

from kgvsf.days import iso
from kgvsf.outputs.report import Report
from kgvsf.outputs.result import DataTable, Result, Value
from kgvsf.progress import Progress
from kgvsf.sources.vectors.features import read_features
from kgvsf.tasks.context import Job
from kgvsf.tasks.crops.audit import draw_sample, hectare_table
from kgvsf.tasks.crops.class_map import map_classes
from kgvsf.tasks.crops.classifier import Classifier
from kgvsf.tasks.crops.learning import learn
from kgvsf.tasks.crops.report import ndvi_charts, picture
from kgvsf.tasks.crops.request import CropMap
from kgvsf.tasks.crops.suggestions import places_to_label

NOTABLY_MORE_UNKNOWN = 0.1  # of the area, than where a classifier was trained


def run(request: CropMap, job: Job) -> Result:
    """Learn once, on labels and a sample of the area, and then classify each chip."""
    reference = None
    if request.validation:
        reference = read_features(request.validation, progress=job.progress)
    season, learnt = learn(request, job)
    model = learnt.model
    places = season.sample_places()
    sample, seen = season.describe(places, model.families)
    made = map_classes(job, season, model, request.sample_size)
    hectares = hectare_table(made, job.area, reference, job.progress)

    values: dict[str, Value] = {
        "output": made.classes,
        "confidence": made.confidence,
        "table": DataTable(hectares.header, hectares.rows),
    }
    facts: dict[str, Any] = {
        "legend": {str(code): name for code, name in zip(made.codes, made.names, strict=True)},
        **learnt.accuracy.facts,
        "hectares": [dict(zip(hectares.header, row, strict=True)) for row in hectares.rows],
        **season.facts(),
    }
    notes = [f"{len(season.days)} dates were used, the last on {iso(season.days[-1])}."]
    if learnt.file:
        values["classifier"] = learnt.file
    if request.sample_size:
        values["sample"] = draw_sample(made, job.area, request.sample_size)
    votes, unknown = (part.cpu().numpy() for part in model(sample))
    if isinstance(model, Classifier):
        values["label_next"] = places_to_label(model, season, places[seen], sample)
        facts["blend"] = model.shares
        if learnt.is_transferred:
            share = float(unknown.mean())
            notes.insert(0, _transfer_note(model, share, job.progress))
            facts["unlike_training"] = {"unknown_share": share, "in_training": model.usual_unknown}

    sample_classes = np.where(unknown, len(model.names), votes.argmax(1))
    report = Report(
        f"Crop map, {iso(season.first)} to {iso(season.last)}",
        learnt.accuracy.verdict,
        notes,
        pictures=[picture(made)],
        charts=ndvi_charts(made, season, sample, sample_classes),
        tables=[hectares, *learnt.accuracy.tables],
        credits=season.credits,
    )
    return Result(values, report, facts, of_parcels=made.of_parcels)


def _transfer_note(classifier: Classifier, unknown_share: float, progress: Progress) -> str:
    measured = (
        f"{unknown_share:.0%} of pixels resemble no label, against "
        f"{classifier.usual_unknown:.0%} where it was trained."
    )
    if unknown_share > classifier.usual_unknown + NOTABLY_MORE_UNKNOWN:
        progress.warn(
            f"This imagery is unlike the classifier's training: {measured} Label a few fields here."
        )
    return f"The classifier comes from another season or area: {measured}"
