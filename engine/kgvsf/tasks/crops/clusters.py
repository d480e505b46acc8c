"""With no labels: groups of pixels with like seasons, for the user to name."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from kgvsf.data.indices import NDVI
from kgvsf.days import date_of
from kgvsf.models.statistics.few_labels import Space
from kgvsf.tasks.crops.season import Described, Season, ndvi_course


@dataclass(frozen=True)
class Clusters:
    names: list[str]
    space: Space
    centres: Tensor
    families: ClassVar[list[str]] = ["spectral"]

    def __call__(self, features: Described) -> tuple[Tensor, Tensor]:
        distance = torch.cdist(self.space(features["spectral"]), self.centres)
        return (-8 * distance).softmax(1), torch.zeros_like(distance[:, 0], dtype=torch.bool)


def find_clusters(season: Season, sample: Tensor, count: int) -> Clusters:
    """Numbered from the largest, and described by their NDVI alone: never by a guessed crop."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    space = Space.fit(sample)
    points = space(sample).cpu().numpy()
    distinct = len(np.unique(points.round(3), axis=0))
    with threadpool_limits(1):  # threads would add up the centres in the order that they finish
        means = KMeans(min(count, distinct), n_init=3, random_state=0).fit(points)
    order, names = np.argsort(-np.bincount(means.labels_), kind="stable"), []
    for number, cluster in enumerate(order, 1):
        ndvi = ndvi_course(sample)[means.labels_ == cluster].mean(0)
        peak = f" (NDVI peaks at {ndvi.max():.2f} in {date_of(season.steps[ndvi.argmax()]):%B})"
        names.append(f"Cluster {number}" + peak * NDVI.fits(season.cube.bands))
    return Clusters(names, space, sample.new_tensor(means.cluster_centers_[order]))
