"""Logistic regression that is drawn toward given weights."""

import numpy as np
from numpy.typing import ArrayLike


def sigmoid(logits: ArrayLike) -> np.ndarray:
    return (1 + np.tanh(np.asarray(logits) / 2)) / 2


def logit(chance: ArrayLike) -> np.ndarray:
    return 2 * np.arctanh(2 * np.clip(chance, 1e-4, 1 - 1e-4) - 1)


def fit_logistic(
    features: np.ndarray, outcome: np.ndarray, prior: ArrayLike, precision: ArrayLike
) -> np.ndarray:
    """The most probable weights under a Gaussian prior, by damped Newton steps."""
    start = np.broadcast_to(np.asarray(prior, float), features.shape[1:])
    prior_precision, weights = np.diag(np.broadcast_to(precision, start.shape)), start.copy()
    for _ in range(30):
        chance = sigmoid(features @ weights)
        slope = features.T @ (chance - outcome) + prior_precision @ (weights - start)
        curvature = (
            features.T * np.maximum(chance * (1 - chance), 0.05)
        ) @ features + prior_precision
        weights -= np.linalg.solve(curvature, slope)
    return weights
