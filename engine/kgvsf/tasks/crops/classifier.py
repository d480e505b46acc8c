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
from kgvsf.tasks.crops.features import FAMILIES, Described
from kgvsf.tasks.crops.labels import Labels

FOLDS = 5
FOREST_TREES = 100
KERNEL_FAMILIES = ("spectral", "spear")  # the third, `kgvsf`, has an attention head

# The families' shares in the vote.
SHIPPED_SHARES = (0.9, 0.1, 0.0)
SHARE_STEPS = 10
SHIPPED_SHARES_FIELDS = (
    100  # with this many labelled fields, a departure from them costs its square
)

# Which pixels are unknown. Distances are in units of the area's spread in the spectral space.
UNKNOWN_FACTOR = 1.6  # times as far from every label as labels are from each other
USUAL_QUANTILE = 0.9
FEWEST_DISTANCES = 4
ASSUMED_DISTANCE = 0.8  # with fewer than that
LEAST_CLASS_DISTANCE = 0.5
LEAST_REACH = 0.9
OTHER_COVER_SHARE = 0.25


@dataclass(frozen=True)
class Classifier:
    """What was learnt from the labels. A classifier file holds these fields under their names."""

    names: list[str]
    shares: dict[str, float]  # of each family in the vote
    spaces: dict[str, Space]
    kernels: dict[str, KernelModel]
    head: AttentionHead
    known: Tensor  # the labelled pixels in the spectral space
    reach: float  # further than this from all of them, a pixel is unknown
    usual_unknown: float  # the share of its own area that was unknown

    @property
    def families(self) -> list[str]:
        """Those whose features it needs."""
        return [name for name in FAMILIES if name == "spectral" or self.shares[name]]

    def __call__(self, features: Described) -> tuple[Tensor, Tensor]:
        """Probabilities as (pixel, class), and whether each pixel resembles no label."""
        points = {
            name: space(features[name]) for name, space in self.spaces.items() if name in features
        }
        votes = {name: chances(self.kernels[name](values)) for name, values in points.items()}
        if self.shares["kgvsf"]:
            votes["kgvsf"] = self.head.logits(features["kgvsf"]).softmax(1)
        blended = torch.stack([self.shares[name] * vote for name, vote in votes.items()]).sum(0)
        unknown = torch.cdist(points["spectral"], self.known).amin(1) > self.reach
        return blended, unknown


@dataclass(frozen=True)
class Validation:
    """Each labelled pixel as predicted with its field or block held out."""

    truth: np.ndarray  # (pixel,) classes
    weight: np.ndarray  # every field or block counts once
    guesses: dict[str, np.ndarray]  # by `result`, family or `forest`


def train(
    labels: Labels, labelled: Described, unlabelled: Described, progress: Progress
) -> tuple[Classifier, Validation]:
    """`labelled` describes the labels' pixels, and `unlabelled` a sample of the whole area."""
    device = labelled["spectral"].device
    class_count = len(labels.names)
    classes = torch.tensor(labels.classes, device=device)
    pixel_weights = _pixel_weights(labels)
    weight = torch.tensor(pixel_weights, dtype=torch.float32, device=device)
    spaces = {
        name: Space.fit(torch.cat([labelled[name], unlabelled[name]])) for name in KERNEL_FAMILIES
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
            name: learner.classify(rows, classes, weight, class_count)
            for name, learner in learners.items()
        }
        head = AttentionHead.fit(labelled["kgvsf"][rows], classes[rows], weight[rows], class_count)
        return solutions, head

    fold = _folds(labels)
    votes = torch.zeros(len(FAMILIES), len(classes), class_count, device=device)
    for hidden in progress.track("Cross-validating", _held_out(fold)):
        held = torch.tensor(hidden, device=device)
        solutions, head = fit(~held)
        parts = [chances(learners[name].labelled[held] @ solutions[name]) for name in solutions]
        parts.append(head.logits(labelled["kgvsf"][held]).softmax(1))
        votes[:, held] = torch.stack(parts)
    shares, result = _weigh(votes, classes, weight, fold)
    guesses = dict(zip(FAMILIES, votes.argmax(2).cpu().numpy(), strict=True))
    guesses["result"] = result
    guesses["forest"] = _forest(labelled["spectral"].flatten(1).cpu().numpy(), labels.classes, fold)

    solutions, head = fit(torch.ones_like(classes, dtype=torch.bool))
    classifier = Classifier(
        names=labels.names,
        shares=shares,
        spaces=spaces,
        kernels={name: learners[name].model(solution) for name, solution in solutions.items()},
        head=head,
        known=known,
        reach=reach,
        usual_unknown=1 - familiar.float().mean().item(),
    )
    # A class that lies in one fold cannot be predicted with that fold held out.
    fold_counts = np.array([len(set(fold[labels.classes == code])) for code in range(class_count)])
    testable = fold_counts[labels.classes] > 1
    validation = Validation(
        truth=labels.classes[testable],
        weight=pixel_weights[testable],
        guesses={name: guess[testable] for name, guess in guesses.items()},
    )
    return classifier, validation


def _pixel_weights(labels: Labels) -> np.ndarray:
    """They add up to one over the pixels of a class in a field or block."""
    _, unit, size = np.unique(
        [labels.groups, labels.classes], axis=1, return_inverse=True, return_counts=True
    )
    return 1 / size[unit]


def _folds(labels: Labels) -> np.ndarray:
    """Each pixel's fold. Whole fields or blocks are dealt out, class by class."""
    groups, first, inverse = np.unique(labels.groups, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(0).random(len(groups)), labels.classes[first]))
    return (np.argsort(order) % FOLDS)[inverse]


def _held_out(fold: np.ndarray) -> list[np.ndarray]:
    """A mask of each fold's pixels; none if there is only one fold."""
    numbers = np.unique(fold)
    if len(numbers) < 2:
        return []
    return [fold == number for number in numbers]


def _reach(known: Tensor, labels: Labels, remoteness: Tensor) -> float:
    """How far from every label a pixel must be to be unknown."""
    distance = torch.cdist(known, known).cpu().numpy()
    elsewhere = labels.groups[:, None] != labels.groups
    same_class = labels.classes[:, None] == labels.classes

    def usual_distance(comparable: np.ndarray) -> float:
        nearest = np.where(comparable, distance, np.inf).min(1)
        nearest = nearest[np.isfinite(nearest)]
        if len(nearest) < FEWEST_DISTANCES:
            return ASSUMED_DISTANCE
        return float(np.quantile(nearest, USUAL_QUANTILE))

    # A few alike labels must not make all else unknown.
    wide = UNKNOWN_FACTOR * max(usual_distance(elsewhere & same_class), LEAST_CLASS_DISTANCE)
    narrow = min(wide, max(LEAST_REACH, usual_distance(elsewhere)))
    # Odd fields of the labelled crops are few. If many pixels are remote, they are other cover.
    return narrow if (remoteness > narrow).float().mean() > OTHER_COVER_SHARE else wide


def _weigh(
    votes: Tensor, classes: Tensor, weight: Tensor, fold: np.ndarray
) -> tuple[dict[str, float], np.ndarray]:
    """The families' shares, and each pixel's class under the shares that other folds chose.

    `votes` is (family, pixel, class).
    """
    pairs = product(range(SHARE_STEPS + 1), repeat=2)
    steps = [(SHARE_STEPS - sum(pair), *pair) for pair in pairs if sum(pair) <= SHARE_STEPS]
    candidates = np.array(steps) / SHARE_STEPS
    blends = torch.tensordot(votes.new_tensor(candidates), votes, 1)
    brier = ((blends - F.one_hot(classes, votes.shape[2])).square().sum(2) * weight).cpu().numpy()
    numbers, fold_of_pixel = np.unique(fold, return_inverse=True)
    errors = np.array([brier[:, fold == number].sum(1) for number in numbers])
    # The fewer the labels, the more it takes to move away from the shipped shares.
    departure = ((candidates - SHIPPED_SHARES) ** 2).sum(1)
    penalty = departure * SHIPPED_SHARES_FIELDS / weight.sum().item()

    chosen = np.take(choice.best_without_each(errors, penalty), fold_of_pixel)
    result = blends.argmax(2).cpu().numpy()[chosen, np.arange(len(fold))]
    shares = candidates[choice.best(errors, penalty)].tolist()
    return dict(zip(FAMILIES, shares, strict=True)), result


def _forest(features: np.ndarray, classes: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """The baseline: each pixel's class by a random forest that has not seen its fold."""
    from sklearn.ensemble import RandomForestClassifier

    guess = np.zeros_like(classes)
    for held in _held_out(fold):
        forest = RandomForestClassifier(FOREST_TREES, random_state=0)
        forest.fit(features[~held], classes[~held])
        guess[held] = forest.predict(features[held])
    return guess
