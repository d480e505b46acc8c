"""Estimates made from a pixel's own observations alone: the anchors, and the plain baseline.

Each takes a `day` of shape (batch,), and gives reflectance as (pixel, band).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from kgvsf.data.cube import MAX_DATES
from kgvsf.data.series import Pixels
from kgvsf.days import YEAR
from kgvsf.device import distinct

Kernel = Callable[[Tensor], Tensor]
NEVER = 100_000  # days to an observation that does not exist

# Kernels give a covariance for each lag in days. These are their time scales.
SMOOTH_DAYS = 90
WALK_DAYS = 300
SEASON_DAYS = 32
REPEAT_FADES_DAYS = 3000
BRIEF_ANOMALY_DAYS = 30
LASTING_ANOMALY_DAYS = 500
# And these are variances, on the kernels' common scale.
WALK_VARIANCE = 4
REPEAT_VARIANCE = 1.2
ANOMALY_VARIANCE = 0.3
LEVEL_VARIANCE = 10  # large, as a pixel's mean is not known
NOISE_VARIANCE = 0.06
LEAST_WEIGHT = 1e-9


class Gaps(NamedTuple):
    """Each pixel's usable dates on both sides of a day, as (pixel,)."""

    back: Tensor  # days since the last, or `NEVER`
    last: Tensor  # its position in the series
    ahead: Tensor
    following: Tensor


def smooth_course(lag: Tensor) -> Tensor:
    """Covariance for interpolating: a smooth course, with some abrupt change."""
    scaled = lag * (math.sqrt(3) / SMOOTH_DAYS)
    return (1 + scaled) * torch.exp(-scaled) + torch.exp(-lag / WALK_DAYS)


def quick_course(lag: Tensor) -> Tensor:
    """Covariance for following a crop through its season."""
    return smooth_course(2 * lag)


def random_walk(lag: Tensor) -> Tensor:
    """Covariance for extrapolating: no trend is carried on."""
    return WALK_VARIANCE * torch.exp(-lag / WALK_DAYS)


def yearly_course(lag: Tensor) -> Tensor:
    """Covariance of a place that repeats its seasons, and whose anomalies fade."""
    off_season = torch.sin(lag * (math.pi / YEAR)) * (YEAR / math.pi)
    repeat = torch.exp(-((off_season / SEASON_DAYS) ** 2) / 2 - lag / REPEAT_FADES_DAYS)
    brief = ANOMALY_VARIANCE * torch.exp(-lag / BRIEF_ANOMALY_DAYS)
    lasting = ANOMALY_VARIANCE * torch.exp(-lag / LASTING_ANOMALY_DAYS)
    return REPEAT_VARIANCE * repeat + brief + lasting


def krige(pixels: Pixels, to: Tensor, kernel: Kernel, noise: float = NOISE_VARIANCE) -> Tensor:
    """Ordinary kriging in time to the days `to` (batch, step), as (pixel, step, band).

    The weights depend only on which dates are usable, so they are solved once a pattern.
    """
    days = pixels.series.days
    bits = 1 << torch.arange(days.shape[1], device=days.device)
    keys = (pixels.usable * bits).sum(1) + (pixels.item << MAX_DATES)
    patterns, inverse = distinct(keys)
    # On the processor, because MPS has no float64.
    patterns = patterns.cpu()
    days = days.cpu()
    to = to.cpu()
    item = patterns >> MAX_DATES
    usable = (patterns[:, None] & bits.cpu()) > 0

    between = kernel((days[:, :, None] - days[:, None]).abs().double()) + LEVEL_VARIANCE
    towards = kernel((days[:, :, None] - to[:, None]).abs().double()) + LEVEL_VARIANCE
    system = between[item] * (usable[:, :, None] & usable[:, None])
    system.diagonal(dim1=1, dim2=2).add_(noise)
    weights = torch.linalg.solve(system, towards[item] * usable[..., None])
    weights = weights / weights.sum(1, keepdim=True).clamp_min(LEAST_WEIGHT)
    weights = weights.float().to(inverse.device)
    with torch.autocast(inverse.device.type, enabled=False):  # reflectance needs all its digits
        return weights.mT[inverse] @ pixels.reflectance


def gaps(pixels: Pixels, day: Tensor) -> Gaps:
    """Around `day` (batch,); an observation on the day itself counts as the last."""
    offset = (pixels.series.days - day[:, None])[pixels.item]
    back, last = torch.where(pixels.usable & (offset <= 0), -offset, NEVER).min(1)
    ahead, following = torch.where(pixels.usable & (offset > 0), offset, NEVER).min(1)
    return Gaps(back, last, ahead, following)


def age_of(pixels: Pixels, day: Tensor) -> Tensor:
    """Days to the nearest usable date."""
    gap = gaps(pixels, day)
    return gap.back.minimum(gap.ahead)


def temporal_anchor(pixels: Pixels, day: Tensor) -> Tensor:
    """Smooth interpolation between observations; beyond them, the latest ones denoised."""
    gap = gaps(pixels, day)
    inside = torch.maximum(gap.back, gap.ahead) < NEVER
    anchor = torch.empty(len(pixels), len(pixels.series.bands), device=day.device)
    for chosen, kernel in ((inside, smooth_course), (~inside, random_walk)):
        if chosen.any():
            some = pixels if chosen.all() else pixels[chosen]
            anchor[chosen] = krige(some, day[:, None], kernel)[:, 0]
    return anchor.clamp_min(0)


def seasonal_anchor(pixels: Pixels, day: Tensor) -> Tensor:
    """The same season of other years, shifted by how this year has differed so far."""
    return krige(pixels, day[:, None], yearly_course)[:, 0].clamp_min(0)


def baseline(pixels: Pixels, day: Tensor) -> Tensor:
    """Linear interpolation; with no later observation, the last one repeated."""
    back, last, ahead, following = gaps(pixels, day)
    share = torch.where(ahead == NEVER, 0, torch.where(back == NEVER, 1, back / (back + ahead)))
    every = torch.arange(len(pixels), device=day.device)
    values = pixels.reflectance
    return torch.lerp(values[every, last], values[every, following], share[:, None])
