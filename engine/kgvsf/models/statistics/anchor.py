"""Estimates made from a pixel's own observations alone: the anchors, and the plain baseline."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from kgvsf.data.cube import MAX_DATES
from kgvsf.data.series import Pixels
from kgvsf.days import YEAR
from kgvsf.device import distinct

Kernel = Callable[[Tensor], Tensor]
NEVER = 100_000  # days to an observation that does not exist


def smooth_course(lag: Tensor) -> Tensor:
    """Covariance for interpolating: a smooth course, with some abrupt change."""
    scaled = lag * (math.sqrt(3) / 90)
    return (1 + scaled) * torch.exp(-scaled) + torch.exp(-lag / 300)


def quick_course(lag: Tensor) -> Tensor:
    """Covariance for following a crop through its season."""
    return smooth_course(2 * lag)


def random_walk(lag: Tensor) -> Tensor:
    """Covariance for extrapolating: no trend is carried on."""
    return 4 * torch.exp(-lag / 300)


def yearly_course(lag: Tensor) -> Tensor:
    """Covariance of a place that repeats its seasons, and whose anomalies fade."""
    off_season = torch.sin(lag * (math.pi / YEAR)) * (YEAR / math.pi)
    repeat = torch.exp(-((off_season / 32) ** 2) / 2 - lag / 3000)
    return 1.2 * repeat + 0.3 * torch.exp(-lag / 30) + 0.3 * torch.exp(-lag / 500)


def krige(pixels: Pixels, to: Tensor, kernel: Kernel, noise: float = 0.06) -> Tensor:
    """Ordinary kriging in time to the days `to` (batch, step), as (pixel, step, 6).

    The weights depend only on which dates are usable, so they are solved once a pattern.
    """
    days = pixels.series.days
    bits = 1 << torch.arange(days.shape[1], device=days.device)
    keys = (pixels.usable * bits).sum(1) + (pixels.item << MAX_DATES)
    patterns, inverse = distinct(keys)
    patterns, days, to = patterns.cpu(), days.cpu(), to.cpu()  # MPS has no float64
    item, usable = patterns >> MAX_DATES, (patterns[:, None] & bits.cpu()) > 0

    unknown_level = 10
    between = kernel((days[:, :, None] - days[:, None]).abs().double()) + unknown_level
    towards = kernel((days[:, :, None] - to[:, None]).abs().double()) + unknown_level
    system = between[item] * (usable[:, :, None] & usable[:, None])
    system.diagonal(dim1=1, dim2=2).add_(noise)
    weights = torch.linalg.solve(system, towards[item] * usable[..., None])
    weights = (weights / weights.sum(1, keepdim=True).clamp_min(1e-9)).float().to(inverse.device)
    with torch.autocast(inverse.device.type, enabled=False):  # reflectance needs all its digits
        return weights.mT[inverse] @ pixels.reflectance


def gaps(pixels: Pixels, day: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Days back to the last usable date and its index, then the same for the next one."""
    offset = (pixels.series.days - day[:, None])[pixels.item]
    back, last = torch.where(pixels.usable & (offset <= 0), -offset, NEVER).min(1)
    ahead, following = torch.where(pixels.usable & (offset > 0), offset, NEVER).min(1)
    return back, last, ahead, following


def age_of(pixels: Pixels, day: Tensor) -> Tensor:
    """Days to the nearest usable date."""
    back, _, ahead, _ = gaps(pixels, day)
    return back.minimum(ahead)


def temporal_anchor(pixels: Pixels, day: Tensor) -> Tensor:
    """Smooth interpolation between observations; beyond them, the latest ones denoised."""
    back, _, ahead, _ = gaps(pixels, day)
    inside = torch.maximum(back, ahead) < NEVER
    anchor = torch.empty(len(pixels), 6, device=day.device)
    for chosen, kernel in ((inside, smooth_course), (~inside, random_walk)):
        if chosen.any():
            anchor[chosen] = krige(
                pixels if chosen.all() else pixels[chosen], day[:, None], kernel
            )[:, 0]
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
