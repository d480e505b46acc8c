"""Learners for a handful of labels. Each is a few tensors, so that it can be stored."""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

COMPONENTS = 60
# Whitening divides by the variance to this power; 0.5 would make all directions equal.
BAND_WHITENING = 0.42
COMPONENT_WHITENING = 0.05
BAND_NOISE_SHARE = 0.02  # of the mean variance
LEAST_VARIANCE = 1e-9
LEAST_DISTANCE = 1e-6

LANDMARKS = 300
KERNEL_JITTER = 1e-3
SELF_TRAINING_ROUNDS = 3
TRUSTED_SHARE = 0.7
CLAIM_RATIO = 2  # the weight of a class's guesses against that of its labels, at most
SHARPNESS = 6  # from ridge scores to logits

HEAD_QUERIES = 4
HEAD_WIDTH = 32
HEAD_INITIAL_SPREAD = 0.05
HEAD_LEAST_SPREAD = 1e-3  # of an input
HEAD_STEPS = 60
HEAD_RATE = 0.01
HEAD_WEIGHT_DECAY = 1.0
LABEL_SMOOTHING = 0.1


@dataclass(frozen=True)
class Space:
    """A projection in which distances between pixels mean something; learnt without labels."""

    centre: Tensor
    axes: Tensor

    @classmethod
    def fit(cls, features: Tensor) -> Self:
        """To (pixel, feature) or (pixel, step, channel); a typical pixel lies 1 from the centre."""
        centre = features.mean(0)
        values = (features - centre).cpu().double()
        mixing = torch.eye(values.shape[-1], dtype=values.dtype)
        if values.ndim == 3:  # bands move together: give their rarer contrasts a voice
            variance, vectors = torch.linalg.eigh(_covariance(values.flatten(0, 1)))
            noisy = variance.clamp_min(0) + BAND_NOISE_SHARE * variance.mean() + LEAST_VARIANCE
            mixing = vectors / noisy**BAND_WHITENING
        mixed = (values @ mixing).flatten(1)
        variance, vectors = torch.linalg.eigh(_covariance(mixed))
        variance = variance[-COMPONENTS:].flip(-1)
        vectors = vectors[:, -COMPONENTS:].flip(-1)
        axes = vectors / (variance.clamp_min(0) + LEAST_VARIANCE) ** COMPONENT_WHITENING
        axes /= (mixed @ axes).square().sum(1).mean().sqrt().clamp_min(LEAST_DISTANCE)
        axes = (mixing @ axes.unflatten(0, (-1, len(mixing)))).flatten(0, 1)
        return cls(centre, axes.float().to(features.device))

    def __call__(self, features: Tensor) -> Tensor:
        return (features - self.centre).flatten(1) @ self.axes


def _covariance(centred: Tensor) -> Tensor:
    return centred.T @ centred / len(centred)


def similarity(points: Tensor, landmarks: Tensor) -> Tensor:
    """The kernel, as (point, landmark); its constant part stands for an intercept."""
    return torch.exp(-torch.cdist(points, landmarks) / 2) + 1


@dataclass(frozen=True)
class KernelModel:
    """A fitted kernel regression, from (point, axis) in a `Space` to (point, target)."""

    landmarks: Tensor
    weights: Tensor

    def __call__(self, points: Tensor) -> Tensor:
        return similarity(points, self.landmarks) @ self.weights


class KernelLearner:
    """Kernel ridge regression on labelled points, in a basis that all folds share."""

    def __init__(self, labelled: Tensor, unlabelled: Tensor) -> None:
        self._landmarks = torch.cat(
            [part[:: -(-len(part) // LANDMARKS)] for part in (labelled, unlabelled) if len(part)]
        )
        values, vectors = torch.linalg.eigh(
            similarity(self._landmarks, self._landmarks).cpu().double()
        )
        basis = vectors / (values.clamp_min(0) + KERNEL_JITTER).sqrt()
        self._basis = basis.float().to(labelled.device)
        self.labelled = similarity(labelled, self._landmarks) @ self._basis
        self.unlabelled = similarity(unlabelled, self._landmarks) @ self._basis

    def ridge(
        self, features: Tensor, targets: Tensor, weight: Tensor, penalty: float = 0.1
    ) -> Tensor:
        """The (feature, target) solution for rows of `labelled`, each with its `weight`."""
        weighted = features.T * weight
        identity = torch.eye(features.shape[1], device=features.device)
        system = weighted @ features + penalty * identity
        return torch.linalg.solve(system, weighted @ targets)

    def classify(self, rows: Tensor, classes: Tensor, weight: Tensor, count: int) -> Tensor:
        """Learn from labelled `rows`, then again with the unlabelled pixels that it is surest of."""
        features = self.labelled[rows]
        targets = F.one_hot(classes[rows], count).float()
        solution = self.ridge(features, targets, weight[rows])
        if not len(self.unlabelled):
            return solution
        # A class with few labels must not claim many pixels.
        budget = CLAIM_RATIO * weight[rows] @ targets
        for _ in range(SELF_TRAINING_ROUNDS):
            sureness, guess = chances(self.unlabelled @ solution).max(1)
            trust = torch.zeros_like(sureness)
            for code in guess.cpu().unique().tolist():
                members = guess == code
                sure = members & (sureness >= sureness[members].quantile(1 - TRUSTED_SHARE))
                trust[sure] = (budget[code] / sure.sum()).clamp_max(1)
            kept = trust > 0
            solution = self.ridge(
                torch.cat([features, self.unlabelled[kept]]),
                torch.cat([targets, F.one_hot(guess[kept], count).float()]),
                torch.cat([weight[rows], trust[kept]]),
            )
        return solution

    def model(self, solution: Tensor) -> KernelModel:
        """A `solution` in the form that can be stored and applied to new points."""
        return KernelModel(self._landmarks, self._basis @ solution)


def chances(scores: Tensor) -> Tensor:
    """Ridge scores of the classes as probabilities."""
    return (SHARPNESS * scores).softmax(1)


@dataclass(frozen=True)
class AttentionHead:
    """KG-VSF's crop head (appendix A.4): weigh the dates of frozen embeddings, sum, and classify."""

    centre: Tensor
    spread: Tensor
    query: Tensor
    hidden: Tensor
    output: Tensor

    @classmethod
    def fit(cls, embeddings: Tensor, classes: Tensor, weight: Tensor, count: int) -> Self:
        """To (pixel, date, width) embeddings and their (pixel,) classes, of `count` in all."""
        generator = torch.Generator().manual_seed(0)
        width = embeddings.shape[-1]
        shapes = (width, HEAD_QUERIES), (HEAD_QUERIES * width, HEAD_WIDTH), (HEAD_WIDTH, count)
        drawn = [HEAD_INITIAL_SPREAD * torch.randn(shape, generator=generator) for shape in shapes]
        learnt = [part.to(embeddings.device).requires_grad_() for part in drawn]
        head = cls(embeddings.mean(0), embeddings.std((0, 1)) + HEAD_LEAST_SPREAD, *learnt)
        optimiser = torch.optim.AdamW(
            learnt, HEAD_RATE, weight_decay=HEAD_WEIGHT_DECAY, foreach=True
        )
        for _ in range(HEAD_STEPS):
            optimiser.zero_grad()
            logits = head.logits(embeddings)
            losses = F.cross_entropy(
                logits, classes, reduction="none", label_smoothing=LABEL_SMOOTHING
            )
            (losses @ weight).backward()
            optimiser.step()
        return cls(head.centre, head.spread, *(part.detach() for part in learnt))

    def logits(self, embeddings: Tensor) -> Tensor:
        """(pixel, class) from (pixel, date, width)."""
        normal = (embeddings - self.centre) / self.spread
        pooled = (normal @ self.query).softmax(1).mT @ normal
        return F.gelu(pooled.flatten(1) @ self.hidden) @ self.output
