"""With no labels: groups of pixels with like seasons, for the user to name."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from kgvsf.data.indices import NDVI
from kgvsf.days import date_of
from kgvsf.models.statistics.few_labels import Space
from kgvsf.tasks.crops.features import Described, ndvi_course
from kgvsf.tasks.crops.season import Season

SHARPNESS = 8  # of the fall in a cluster's probability with the distance from its centre
RESTARTS = 3
DISTINCT_DECIMALS = 3


@dataclass(frozen=True)
class Clusters:
    """Centres in the spectral space. It is called like a `Classifier`."""

    names: list[str]
    space: Space
    centres: Tensor  # (cluster, dimension)
    families: ClassVar[list[str]] = ["spectral"]

    def __call__(self, features: Described) -> tuple[Tensor, Tensor]:
        """Probabilities as (pixel, cluster), and which pixels are unknown: none are."""
        distance = torch.cdist(self.space(features["spectral"]), self.centres)
        unknown = torch.zeros_like(distance[:, 0], dtype=torch.bool)
        return (-SHARPNESS * distance).softmax(1), unknown


def find_clusters(season: Season, sample: Tensor, count: int) -> Clusters:
    """Numbered from the largest, and described by their NDVI alone: never by a guessed crop."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    space = Space.fit(sample)
    points = space(sample).cpu().numpy()
    distinct = len(np.unique(points.round(DISTINCT_DECIMALS), axis=0))
    with threadpool_limits(1):  # threads would add up the centres in the order that they finish
        means = KMeans(min(count, distinct), n_init=RESTARTS, random_state=0).fit(points)
    order = np.argsort(-np.bincount(means.labels_), kind="stable")
    names = []
    for number, cluster in enumerate(order, 1):
        name = f"Cluster {number}"
        if NDVI.fits(season.cube.bands):
            ndvi = ndvi_course(sample)[means.labels_ == cluster].mean(0)
            peak_date = date_of(season.steps[ndvi.argmax()])
            name += f" (NDVI peaks at {ndvi.max():.2f} in {peak_date:%B})"
        names.append(name)
    return Clusters(names, space, sample.new_tensor(means.cluster_centers_[order]))
