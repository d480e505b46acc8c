"""Neighbourhood filters over the last two axes. Each has a finite reach, so chips join exactly."""

import torch
import torch.nn.functional as F
from torch import Tensor

LEAST_WEIGHT = 1e-6  # keeps an empty neighbourhood from dividing by zero


def box_sum(values: Tensor, radius: int) -> Tensor:
    """Sum over a square of side `2 * radius + 1`, with zeros beyond the edge."""
    for axis, padding in ((-1, (radius, radius)), (-2, (0, 0, radius, radius))):
        values = _run_sums(F.pad(values, padding), axis, 2 * radius + 1)
    return values


def _run_sums(values: Tensor, axis: int, length: int) -> Tensor:
    """Sums of `length` neighbours, by doubling: unlike a running total, they do not drift."""
    if length == 1:
        return values
    size = values.shape[axis] - length + 1
    half = length // 2
    halves = _run_sums(values, axis, half)
    sums = halves.narrow(axis, 0, size) + halves.narrow(axis, half, size)
    return sums.add_(values.narrow(axis, length - 1, size)) if length % 2 else sums


def masked_mean(values: Tensor, weight: Tensor, radius: int) -> Tensor:
    """Weighted mean over a square; 0 where nothing in it has weight."""
    weight = weight.to(values.dtype)
    return box_sum(values * weight, radius) / box_sum(weight, radius).clamp_min(LEAST_WEIGHT)


def dilate(mask: Tensor, radius: int) -> Tensor:
    """True wherever `mask` is true within a square of side `2 * radius + 1`."""
    return box_sum(mask.to(torch.int16), radius) > 0


def block_sum(values: Tensor, size: int) -> Tensor:
    """Sum blocks of `size` x `size`; blocks that overhang the edge are padded with zeros."""
    height, width = values.shape[-2:]
    flat = F.pad(values, (0, -width % size, 0, -height % size)).flatten(0, -3)
    return F.avg_pool2d(flat, size, divisor_override=1).unflatten(0, values.shape[:-2])


def repeat_blocks(values: Tensor, size: int, shape: tuple[int, int]) -> Tensor:
    """Undo `block_sum`'s change of resolution."""
    enlarged = values.repeat_interleave(size, -2).repeat_interleave(size, -1)
    return enlarged[..., : shape[0], : shape[1]]
