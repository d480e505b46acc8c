"""Kernel ridge regression on parcels, with its error on groups of neighbours that it held out."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kgvsf.backtest import choice
from kgvsf.models.statistics.few_labels import KernelLearner

FOLDS = 10
PENALTIES = (0.003, 0.03, 0.3, 3.0)


@dataclass(frozen=True)
class Predictions:
    """In the unit of the records."""

    fitted: np.ndarray  # for every parcel
    held_out: np.ndarray  # for those with a record, from the other folds
    baseline: np.ndarray  # for those, the other folds' mean


def regress(
    features: Tensor, known: np.ndarray, truth: np.ndarray, centres: np.ndarray
) -> Predictions:
    """`features` are (parcel, feature); the `known` parcels have `truth` and (x, y) `centres`."""
    learner = KernelLearner(features[known], features[:0])
    fold = _folds(centres)

    def fit(rows: np.ndarray, penalty: float) -> Tensor:
        targets = torch.tensor(truth[rows] - truth[rows].mean(), dtype=torch.float32)
        return learner.ridge(learner.labelled[rows], targets, torch.ones_like(targets), penalty)

    guesses = np.zeros((len(PENALTIES), len(truth)))
    baseline = np.zeros(len(truth))
    for held in (fold == number for number in range(FOLDS)):
        baseline[held] = truth[~held].mean()
        departures = [learner.labelled[held] @ fit(~held, penalty) for penalty in PENALTIES]
        guesses[:, held] = torch.stack(departures).numpy() + baseline[held]
    errors = np.array([abs(guesses - truth)[:, fold == number].sum(1) for number in range(FOLDS)])
    no_preference = np.zeros(len(PENALTIES))
    chosen = np.take(choice.best_without_each(errors, no_preference), fold)
    best = PENALTIES[choice.best(errors, no_preference)]
    model = learner.model(fit(np.ones(len(truth), bool), best))
    fitted = model(features).numpy().astype(float) + truth.mean()
    return Predictions(fitted, guesses[chosen, np.arange(len(truth))], baseline)


def _folds(centres: np.ndarray) -> np.ndarray:
    """Equal groups of neighbours: two strips, each cut across."""
    strip = centres[:, 1].argsort().argsort() * 2 // len(centres)
    return np.lexsort((centres[:, 0], strip)).argsort() * FOLDS // len(centres)
