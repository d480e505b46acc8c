"""How far an estimated image is from the true one."""

from typing import NamedTuple

import torch
from torch import Tensor

from kgvsf.backtest.trials import Trial
from kgvsf.data.bands import NIR, RED
from kgvsf.data.filters import masked_mean
from kgvsf.data.indices import normalised_difference

# SSIM as Wang et al. 2004 define it, for values from 0 to 1, in windows of 7 x 7.
SSIM_RADIUS = 3
SSIM_MEAN_FLOOR = 1e-4
SSIM_VARIANCE_FLOOR = 9e-4
NDVI_FLOOR = 1e-6


class Scores(NamedTuple):
    """Means over the hidden pixels."""

    mae: float  # in reflectance
    ssim: float
    ndvi_error: float


def score(guess: Tensor, trial: Trial, hidden: Tensor) -> Scores:
    """Of (y, x, band) reflectance on the (y, x) `hidden` pixels. SSIM sees the truth around them."""
    has_band = trial.series.has_band[0]
    filled = torch.where(hidden[..., None], guess, trial.truth).permute(2, 0, 1)[has_band]
    truth = trial.truth.permute(2, 0, 1)[has_band]
    return Scores(
        mae=(filled - truth).abs()[:, hidden].mean().item(),
        ssim=_ssim(filled, truth, trial.scored)[:, hidden].mean().item(),
        ndvi_error=(_ndvi(guess) - _ndvi(trial.truth)).abs()[hidden].mean().item(),
    )


def _ssim(first: Tensor, second: Tensor, known: Tensor) -> Tensor:
    """Around each pixel of two (band, y, x) images, among the `known` ones."""
    terms = torch.stack([first, second, first**2, second**2, first * second])
    mean, other_mean, square, other_square, product = masked_mean(terms, known, SSIM_RADIUS)
    variances = square - mean**2 + other_square - other_mean**2
    covariance = product - mean * other_mean
    shared = (2 * mean * other_mean + SSIM_MEAN_FLOOR) * (2 * covariance + SSIM_VARIANCE_FLOOR)
    whole = (mean**2 + other_mean**2 + SSIM_MEAN_FLOOR) * (variances + SSIM_VARIANCE_FLOOR)
    return shared / whole


def _ndvi(image: Tensor) -> Tensor:
    return normalised_difference(image[..., NIR], image[..., RED], NDVI_FLOOR)
