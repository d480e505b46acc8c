"""The parts of a crop map's report: its accuracy, its picture and its curves."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kgvsf.data.indices import NDVI
from kgvsf.outputs import styles
from kgvsf.outputs.chart import Chart, Marks
from kgvsf.outputs.report import Picture, Table
from kgvsf.tasks.crops.class_map import UNKNOWN_CODE, ClassMap
from kgvsf.tasks.crops.classifier import Validation
from kgvsf.tasks.crops.features import Described, ndvi_course
from kgvsf.tasks.crops.season import Season

NO_DATA_COLOUR = (255, 255, 255)
_METHODS = {
    "result": "Result",
    "forest": "Random forest",
    "spectral": "Spectral alone",
    "spear": "SPEAR-NeXT alone",
    "kgvsf": "KG-VSF alone",
}


@dataclass(frozen=True)
class Accuracy:
    """What the report can say of how right a map is."""

    verdict: str
    tables: list[Table] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)


def cross_validated(validation: Validation, names: list[str]) -> Accuracy:
    """F1 by class for the result, the baseline and each family, and the result's confusion."""
    tested = np.unique(validation.truth)
    if len(tested) < 2:
        return Accuracy(
            "There are too few labels to measure the accuracy: label two places for each class."
        )
    matrices = {method: _confusion(validation, method, len(names)) for method in _METHODS}
    f1 = {method: _f1(matrix)[tested] for method, matrix in matrices.items()}
    macro = {method: float(scores.mean()) for method, scores in f1.items()}
    f1_rows = [
        [names[code], *(f"{f1[method][row]:.2f}" for method in _METHODS)]
        for row, code in enumerate(tested)
    ]
    f1_rows.append(["Mean", *(f"{score:.2f}" for score in macro.values())])
    confusion_rows = [
        [names[code], *(f"{value:.3g}" for value in matrices["result"][code].round(1))]
        for code in tested
    ]
    note = (
        "Each field or block is held out whole and counts once. Labels are no random sample "
        "of the map."
    )
    places = round(validation.weight.sum())
    return Accuracy(
        f"Mean F1 {macro['result']:.2f} on {places} held-out fields or blocks here; "
        f"a random forest on the same labels gets {macro['forest']:.2f}.",
        [
            Table("F1 by class", ["Class", *_METHODS.values()], f1_rows, note),
            Table("Confusion matrix", ["Label (down), map (across)", *names], confusion_rows),
        ],
        {"backtest": {"places": places, "macro_f1": macro}},
    )


def picture(made: ClassMap) -> Picture:
    """The map, reduced."""
    palette = np.full((UNKNOWN_CODE + 1, 3), NO_DATA_COLOUR, np.uint8)
    palette[made.codes] = [styles.rgb(colour) for colour in made.colours]
    caption = "Classes, in the colours of the curves below; grey is unknown"
    return Picture(caption, palette[made.classes.thumbnail()[0]])


def ndvi_charts(
    made: ClassMap, season: Season, sample: Described, classes: np.ndarray
) -> list[Chart]:
    """`classes` are those of the sample's pixels, as indices into the map's names."""
    if not NDVI.fits(season.cube.bands):
        return []
    ndvi = ndvi_course(sample["spectral"])
    marks = [
        Marks(
            made.names[index],
            made.colours[index],
            "line",
            season.steps.tolist(),
            ndvi[classes == index].mean(0).tolist(),
        )
        for index in np.unique(classes)
    ]
    return [Chart("Mean NDVI of each class", marks)]


def _confusion(validation: Validation, method: str, classes: int) -> np.ndarray:
    matrix = np.zeros((classes, classes))
    np.add.at(matrix, (validation.truth, validation.guesses[method]), validation.weight)
    return matrix


def _f1(confusion: np.ndarray) -> np.ndarray:
    claims = confusion.sum(0) + confusion.sum(1)
    return np.divide(2 * confusion.diagonal(), claims, out=np.zeros(len(claims)), where=claims > 0)
