"""Samples for gap filling as in the Prithvi paper: three clean dates under real cloud masks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kgvsf.errors import NoImageryError
from kgvsf.training.corpus import Site

CLEAN_SHARE = 0.9
TOO_LITTLE = (
    "Gap filling is learnt from three clean dates and partly cloudy ones. Give a longer period."
)


@dataclass(frozen=True)
class Triple:
    counts: Tensor  # (3, 6, y, x)
    known: Tensor  # (3, y, x): really clear
    covered: Tensor  # (3, y, x): under the borrowed masks
    days: list[int]


def cloud_shapes(usable: Tensor) -> list[Tensor]:
    """The (y, x) masks of partly cloudy dates, from (y, x, time)."""
    return [~mask for mask in usable.permute(2, 0, 1) if 0.05 < mask.float().mean() < 0.95]


def clean_images(site: Site) -> np.ndarray:
    return np.flatnonzero(site.usable.sum((0, 1)) / site.usable.any(-1).sum() >= CLEAN_SHARE)


def resized(shape: Tensor, size: tuple[int, int]) -> Tensor:
    rows, columns = (
        torch.arange(new) * old // new for new, old in zip(size, shape.shape, strict=True)
    )
    return shape[rows[:, None], columns]


def draw_triple(
    site: Site, shapes: list[Tensor], side: int, rng: np.random.Generator, *, all_frames: bool
) -> Triple:
    """Experiment E1 covers the middle date; E2, with `all_frames`, any of the three."""
    clean = clean_images(site)
    if len(clean) < 3 or not shapes:
        raise NoImageryError(TOO_LITTLE)
    dates = clean[(first := rng.integers(len(clean) - 2)) : first + 3]
    window = tuple(
        slice(start := rng.integers(max(1, size - side + 1)), start + side)
        for size in site.usable.shape[:2]
    )
    known = site.usable[window][..., dates].permute(2, 0, 1)
    chosen = (int(rng.integers(1, 8)) if all_frames else 0b010) >> np.arange(3) & 1
    size = known.shape[1], known.shape[2]
    covered = torch.stack(
        [resized(shapes[rng.integers(len(shapes))], size) & bool(hit) for hit in chosen]
    )
    return Triple(
        site.counts[window][:, :, dates].permute(2, 3, 0, 1).float(),
        known,
        covered,
        site.days[dates].tolist(),
    )
