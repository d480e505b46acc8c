"""Where a few more labels would help a classifier most."""

import numpy as np
import torch

from kgvsf.outputs.result import VectorLayer
from kgvsf.sources.vectors.cover import are_inside, centres_of, points_inside
from kgvsf.tasks.crops.classifier import Classifier
from kgvsf.tasks.crops.features import Described
from kgvsf.tasks.crops.season import Season

SUGGESTIONS = 20


def places_to_label(
    classifier: Classifier, season: Season, places: np.ndarray, sample: Described
) -> VectorLayer:
    """Doubtful pixels of the `sample` that many others resemble, and that are unlike each other."""
    grid = season.cube.grid
    # A pixel whose centre is outside shows more of the neighbour than of the field.
    if (inside := are_inside(season.area, grid, centres_of(grid, places))).any():
        places = places[inside]
        sample = {name: values[np.flatnonzero(inside)] for name, values in sample.items()}
    votes, unknown = classifier(sample)
    best = votes.topk(2, 1)
    doubt = torch.where(unknown, 1, 1 - best.values[:, 0] + best.values[:, 1])
    points = classifier.spaces["spectral"](sample["spectral"])
    nearness = torch.exp(-((torch.cdist(points, points) / classifier.reach * 2) ** 2))
    chosen = []
    for _ in range(min(SUGGESTIONS, len(points))):
        chosen.append(int((doubt * (nearness @ doubt)).argmax()))
        doubt = doubt * (1 - nearness[chosen[-1]])

    def reason(row: int) -> str:
        rivals = (classifier.names[code] for code in best.indices[row])
        return "like no label" if unknown[row] else " or ".join(rivals)

    return VectorLayer(
        points_inside(season.area, grid, places[chosen]),
        str(grid.crs),
        {"rank": range(1, len(chosen) + 1), "doubt": [reason(row) for row in chosen]},
    )
