"""Train the three families on labels, weigh them by cross-validation, and classify pixels."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kgvsf.backtest import choice
from kgvsf.models.statistics.few_labels import (
    AttentionHead,
    KernelLearner,
    KernelModel,
    Space,
    chances,
)
from kgvsf.progress import Progress
from kgvsf.tasks.crops.labels import Labels
from kgvsf.tasks.crops.season import FAMILIES, Described

FOLDS = 5
SHIPPED_SHARES = (0.9, 0.1, 0.0)
# A pixel is unknown when this many times further from every label than labels are from each other.
UNKNOWN_FACTOR = 1.6
OTHER_COVER_SHARE = 0.25


@dataclass(frozen=True)
class Classifier:
    names: list[str]
    shares: dict[str, float]  # of each family in the vote
    spaces: dict[str, Space]
    kernels: dict[str, KernelModel]
    head: AttentionHead
    known: Tensor  # the labelled pixels in the spectral space
    reach: float
    usual_unknown: float  # the share of its own area that was unknown

    @property
    def families(self) -> list[str]:
        return [name for name in FAMILIES if name == "spectral" or self.shares[name]]

    def __call__(self, features: Described) -> tuple[Tensor, Tensor]:
        """Each pixel's class probabilities, and whether it resembles no label."""
        points = {
            name: space(features[name]) for name, space in self.spaces.items() if name in features
        }
        votes = {name: chances(self.kernels[name](values)) for name, values in points.items()}
        if self.shares["kgvsf"]:
            votes["kgvsf"] = self.head.logits(features["kgvsf"]).softmax(1)
        blended = torch.stack([self.shares[name] * vote for name, vote in votes.items()]).sum(0)
        return blended, torch.cdist(points["spectral"], self.known).amin(1) > self.reach


@dataclass(frozen=True)
class Validation:
    """Each labelled pixel as predicted with its field or block held out."""

    truth: np.ndarray
    weight: np.ndarray  # every field or block counts once
    guesses: dict[str, np.ndarray]  # by `result`, family or `forest`


def train(
    labels: Labels, labelled: Described, unlabelled: Described, progress: Progress
) -> tuple[Classifier, Validation]:
    device, count = labelled["spectral"].device, len(labels.names)
    _, unit, size = np.unique(
        [labels.groups, labels.classes], axis=1, return_inverse=True, return_counts=True
    )
    classes = torch.tensor(labels.classes, device=device)
    weight = torch.tensor(1 / size[unit], dtype=torch.float32, device=device)
    spaces = {
        name: Space.fit(torch.cat([labelled[name], unlabelled[name]])) for name in FAMILIES[:2]
    }
    known = spaces["spectral"](labelled["spectral"])
    remoteness = torch.cdist(spaces["spectral"](unlabelled["spectral"]), known).amin(1)
    reach = _reach(known, labels, remoteness)
    familiar = remoteness <= reach
    learners = {
        name: KernelLearner(space(labelled[name]), space(unlabelled[name][familiar]))
        for name, space in spaces.items()
    }

    def fit(rows: Tensor) -> tuple[dict[str, Tensor], AttentionHead]:
        solutions = {
            name: learner.classify(rows, classes, weight, count)
            for name, learner in learners.items()
        }
        return solutions, AttentionHead.fit(
            labelled["kgvsf"][rows], classes[rows], weight[rows], count
        )

    fold, votes = _folds(labels), torch.zeros(len(FAMILIES), len(classes), count, device=device)
    for number in progress.track(
        "Cross-validating", np.unique(fold).tolist() if np.ptp(fold) else []
    ):
        held = torch.tensor(fold == number, device=device)
        solutions, head = fit(~held)
        parts = [
            chances(learners[name].labelled[held] @ solution)
            for name, solution in solutions.items()
        ]
        votes[:, held] = torch.stack([*parts, head.logits(labelled["kgvsf"][held]).softmax(1)])
    shares, result = _weigh(votes, classes, weight, fold)
    guesses = {
        name: vote.argmax(1).cpu().numpy() for name, vote in zip(FAMILIES, votes, strict=True)
    }
    guesses |= {
        "result": result,
        "forest": _forest(labelled["spectral"].flatten(1).cpu().numpy(), labels.classes, fold),
    }

    solutions, head = fit(torch.ones_like(classes, dtype=torch.bool))
    kernels = {name: learners[name].model(solution) for name, solution in solutions.items()}
    unknown = 1 - familiar.float().mean().item()
    classifier = Classifier(labels.names, shares, spaces, kernels, head, known, reach, unknown)
    testable = np.array([len(set(fold[labels.classes == code])) > 1 for code in range(count)])[
        labels.classes
    ]
    return classifier, Validation(
        labels.classes[testable],
        (1 / size[unit])[testable],
        {n: g[testable] for n, g in guesses.items()},
    )


def _folds(labels: Labels) -> np.ndarray:
    """Whole fields or blocks, dealt out class by class."""
    groups, first, inverse = np.unique(labels.groups, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(0).random(len(groups)), labels.classes[first]))
    return (np.argsort(order) % FOLDS)[inverse]


def _reach(known: Tensor, labels: Labels, remoteness: Tensor) -> float:
    """How far from every label a pixel must be to be unknown, in units of the area's spread."""
    distance = torch.cdist(known, known).cpu().numpy()
    elsewhere = labels.groups[:, None] != labels.groups

    def usual(comparable: np.ndarray) -> float:
        nearest = np.where(comparable, distance, np.inf).min(1)
        nearest = nearest[np.isfinite(nearest)]
        return float(np.quantile(nearest, 0.9)) if len(nearest) >= 4 else 0.8

    # A few alike labels must not make all else unknown.
    wide = UNKNOWN_FACTOR * max(usual(elsewhere & (labels.classes[:, None] == labels.classes)), 0.5)
    narrow = min(wide, max(0.9, usual(elsewhere)))
    # Odd fields of the labelled crops are few. If many pixels are remote, they are other cover.
    return narrow if (remoteness > narrow).float().mean() > OTHER_COVER_SHARE else wide


def _weigh(
    votes: Tensor, classes: Tensor, weight: Tensor, fold: np.ndarray
) -> tuple[dict[str, float], np.ndarray]:
    """The families' shares, and each pixel's class under the shares that other folds chose."""
    candidates = (
        np.array([(10 - a - b, a, b) for a, b in product(range(11), repeat=2) if a + b <= 10]) / 10
    )
    blends = torch.tensordot(votes.new_tensor(candidates), votes, 1)
    brier = ((blends - F.one_hot(classes, votes.shape[2])).square().sum(2) * weight).cpu().numpy()
    errors = np.array([brier[:, fold == number].sum(1) for number in np.unique(fold)])
    # The fewer the labels, the more it takes to move away from the shipped shares.
    penalty = ((candidates - SHIPPED_SHARES) ** 2).sum(1) * 100 / weight.sum().item()
    chosen = np.take(
        choice.best_without_each(errors, penalty), np.unique(fold, return_inverse=True)[1]
    )
    result = blends.argmax(2).cpu().numpy()[chosen, np.arange(len(fold))]
    return dict(
        zip(FAMILIES, candidates[choice.best(errors, penalty)].tolist(), strict=True)
    ), result


def _forest(features: np.ndarray, classes: np.ndarray, fold: np.ndarray) -> np.ndarray:
    from sklearn.ensemble import RandomForestClassifier

    guess = np.zeros_like(classes)
    for held in (fold == number for number in np.unique(fold) if np.ptp(fold)):
        forest = RandomForestClassifier(100, random_state=0).fit(features[~held], classes[~held])
        guess[held] = forest.predict(features[held])
    return guess
