"""Learners for a handful of labels. Each is a few tensors, so that it can be stored."""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

COMPONENTS, LANDMARKS = 60, 300
SELF_TRAINING_ROUNDS, TRUSTED_SHARE = 3, 0.7


@dataclass(frozen=True)
class Space:
    """A projection in which distances between pixels mean something; learnt without labels."""

    centre: Tensor
    axes: Tensor

    @classmethod
    def fit(cls, features: Tensor) -> Self:
        centre = features.mean(0)
        values = (features - centre).cpu().double()
        mixing = torch.eye(values.shape[-1], dtype=values.dtype)
        if values.ndim == 3:  # bands move together: give their rarer contrasts a voice
            variance, vectors = torch.linalg.eigh(_covariance(values.flatten(0, 1)))
            mixing = vectors / (variance.clamp_min(0) + 0.02 * variance.mean() + 1e-9) ** 0.42
        mixed = (values @ mixing).flatten(1)
        variance, vectors = (
            part[..., -COMPONENTS:].flip(-1) for part in torch.linalg.eigh(_covariance(mixed))
        )
        axes = vectors / (variance.clamp_min(0) + 1e-9) ** 0.05
        axes /= (mixed @ axes).square().sum(1).mean().sqrt().clamp_min(1e-6)
        axes = (mixing @ axes.unflatten(0, (-1, len(mixing)))).flatten(0, 1)
        return cls(centre, axes.float().to(features.device))

    def __call__(self, features: Tensor) -> Tensor:
        return (features - self.centre).flatten(1) @ self.axes


def _covariance(centred: Tensor) -> Tensor:
    return centred.T @ centred / len(centred)


def similarity(points: Tensor, landmarks: Tensor) -> Tensor:
    return torch.exp(-torch.cdist(points, landmarks) / 2) + 1


@dataclass(frozen=True)
class KernelModel:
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
        self._basis = (vectors / (values.clamp_min(0) + 1e-3).sqrt()).float().to(labelled.device)
        self.labelled, self.unlabelled = (
            similarity(p, self._landmarks) @ self._basis for p in (labelled, unlabelled)
        )

    def ridge(
        self, features: Tensor, targets: Tensor, weight: Tensor, penalty: float = 0.1
    ) -> Tensor:
        weighted = features.T * weight
        system = weighted @ features + penalty * torch.eye(
            features.shape[1], device=features.device
        )
        return torch.linalg.solve(system, weighted @ targets)

    def classify(self, rows: Tensor, classes: Tensor, weight: Tensor, count: int) -> Tensor:
        """Learn from labelled `rows`, then again with the unlabelled pixels that it is surest of."""
        features, targets = self.labelled[rows], F.one_hot(classes[rows], count).float()
        solution = self.ridge(features, targets, weight[rows])
        budget = 2 * weight[rows] @ targets  # a class with few labels must not claim many pixels
        for _ in range(SELF_TRAINING_ROUNDS if len(self.unlabelled) else 0):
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
        return KernelModel(self._landmarks, self._basis @ solution)


def chances(scores: Tensor) -> Tensor:
    """Ridge scores of the classes as probabilities."""
    return (6 * scores).softmax(1)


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
        generator, width = torch.Generator().manual_seed(0), embeddings.shape[-1]
        shapes = (width, 4), (4 * width, 32), (32, count)
        learnt = [
            (0.05 * torch.randn(s, generator=generator)).to(embeddings.device).requires_grad_()
            for s in shapes
        ]
        head = cls(embeddings.mean(0), embeddings.std((0, 1)) + 1e-3, *learnt)
        optimiser = torch.optim.AdamW(learnt, 0.01, weight_decay=1.0, foreach=True)
        for _ in range(60):
            optimiser.zero_grad()
            (
                F.cross_entropy(
                    head.logits(embeddings), classes, reduction="none", label_smoothing=0.1
                )
                @ weight
            ).backward()
            optimiser.step()
        return cls(head.centre, head.spread, *(part.detach() for part in learnt))

    def logits(self, embeddings: Tensor) -> Tensor:
        normal = (embeddings - self.centre) / self.spread
        pooled = (normal @ self.query).softmax(1).mT @ normal
        return F.gelu(pooled.flatten(1) @ self.hidden) @ self.output
