"""Samples for gap filling as in the Prithvi paper: three clean dates under real cloud masks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kgvsf.errors import NoImageryError
from kgvsf.training.corpus import Site
from kgvsf.training.samples import random_window

FRAMES = 3
CLEAN_SHARE = 0.9  # of the pixels that are ever usable
PARTLY_CLEAR = (0.05, 0.95)  # the clear share of an image whose mask is worth borrowing
TOO_LITTLE = (
    "Gap filling is learnt from three clean dates and partly cloudy ones. Give a longer period."
)


@dataclass(frozen=True)
class Triple:
    """Three clean images in a row, and the clouds that are laid over them."""

    counts: Tensor  # (3, band, y, x)
    known: Tensor  # (3, y, x): really clear
    covered: Tensor  # (3, y, x): under the borrowed masks
    days: list[int]


def cloud_shapes(usable: Tensor) -> list[Tensor]:
    """The (y, x) masks of partly cloudy dates, from (y, x, time)."""
    least, most = PARTLY_CLEAR
    return [~mask for mask in usable.permute(2, 0, 1) if least < mask.float().mean() < most]


def clean_images(site: Site) -> np.ndarray:
    """The time indices of the images that have next to no cloud."""
    return np.flatnonzero(site.usable.sum((0, 1)) / site.usable.any(-1).sum() >= CLEAN_SHARE)


def resized(mask: Tensor, size: tuple[int, int]) -> Tensor:
    """A (y, x) mask stretched to that height and width, by nearest neighbour."""
    height, width = size
    rows = torch.arange(height) * mask.shape[0] // height
    columns = torch.arange(width) * mask.shape[1] // width
    return mask[rows[:, None], columns]


def draw_triple(
    site: Site, shapes: list[Tensor], side: int, rng: np.random.Generator, *, all_frames: bool
) -> Triple:
    """Experiment E1 covers the middle date; E2, with `all_frames`, any of the three."""
    clean = clean_images(site)
    if len(clean) < FRAMES or not shapes:
        raise NoImageryError(TOO_LITTLE)
    first = rng.integers(len(clean) - FRAMES + 1)
    time_indices = clean[first : first + FRAMES]
    window = random_window(site, side, rng)
    known = site.usable[window][..., time_indices].permute(2, 0, 1)

    frames_to_cover = int(rng.integers(1, 2**FRAMES)) if all_frames else 0b010  # one bit each
    covered = torch.zeros(known.shape, dtype=torch.bool)
    for frame in range(FRAMES):
        shape = shapes[rng.integers(len(shapes))]
        if frames_to_cover & (1 << frame):
            covered[frame] = resized(shape, (known.shape[1], known.shape[2]))
    return Triple(
        counts=site.counts[window][:, :, time_indices].permute(2, 3, 0, 1).float(),
        known=known,
        covered=covered,
        days=site.days[time_indices].tolist(),
    )
