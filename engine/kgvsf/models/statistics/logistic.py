"""Logistic regression that is drawn toward given weights."""

import numpy as np
from numpy.typing import ArrayLike

LEAST_CHANCE = 1e-4
NEWTON_STEPS = 30
LEAST_CURVATURE = 0.05  # of one case; it damps the steps where the model is sure


def sigmoid(logits: ArrayLike) -> np.ndarray:
    """Chances from logits; it cannot overflow."""
    return (1 + np.tanh(np.asarray(logits) / 2)) / 2


def logit(chance: ArrayLike) -> np.ndarray:
    """Logits from chances; those of 0 and 1 stay finite."""
    return 2 * np.arctanh(2 * np.clip(chance, LEAST_CHANCE, 1 - LEAST_CHANCE) - 1)


def fit_logistic(
    features: np.ndarray, outcome: np.ndarray, prior: ArrayLike, precision: ArrayLike
) -> np.ndarray:
    """The most probable weights under a Gaussian prior, by damped Newton steps."""
    start = np.broadcast_to(np.asarray(prior, float), features.shape[1:])
    prior_precision = np.diag(np.broadcast_to(precision, start.shape))
    weights = start.copy()
    for _ in range(NEWTON_STEPS):
        chance = sigmoid(features @ weights)
        slope = features.T @ (chance - outcome) + prior_precision @ (weights - start)
        variance = np.maximum(chance * (1 - chance), LEAST_CURVATURE)
        curvature = (features.T * variance) @ features + prior_precision
        weights -= np.linalg.solve(curvature, slope)
    return weights
