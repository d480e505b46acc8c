"""Say when a written image rests on observations that are months away from its day."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio

from kgvsf.days import iso

OLD_DAYS = 60  # a crop can come or go in that time
NOTABLE_SHARE = 0.05  # of the pixels with data


@dataclass(frozen=True)
class OldPixels:
    """The part of one image that has no observation within `OLD_DAYS`."""

    day: int
    share: float
    age: int  # the median, in days


def old_pixels(quality: Path, day: int) -> OldPixels | None:
    """From an image's quality raster; None if there are too few to mention."""
    counts = np.zeros(2**16, np.int64)
    with rasterio.open(quality) as raster:
        for _, window in raster.block_windows(1):
            source, age = raster.read([1, 2], window=window)
            counts += np.bincount(age[source > 0], minlength=len(counts))
    old = counts[OLD_DAYS + 1 :]
    share = float(old.sum() / counts.sum())
    if share < NOTABLE_SHARE:
        return None
    median = OLD_DAYS + 1 + int(np.searchsorted(old.cumsum(), old.sum() / 2))
    return OldPixels(day, share, median)


def age_sentence(old: Sequence[OldPixels], images: int) -> str:
    """For the verdict of so many `images`."""
    worst = max(old, key=lambda image: image.share * image.age)
    where = "" if worst.share > 0.995 else f" for {worst.share:.0%} of the area"
    if images == 1:
        return f"The nearest clear image is {worst.age} days away{where}."
    return (
        f"On {len(old)} of {images} dates the nearest clear image is months away: "
        f"{worst.age} days on {iso(worst.day)}{where}."
    )
