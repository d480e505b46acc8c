"""Say when an image rests on observations that are months away from its day."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kgvsf.days import iso

OLD_DAYS = 60  # a crop can come or go in that time
NOTABLE_SHARE = 0.05  # of the pixels with data
ALL_OF_IT = 0.995


@dataclass(frozen=True)
class OldPixels:
    """The part of one image that has no observation within `OLD_DAYS`."""

    day: int
    share: float
    age: int  # the median, in days


def old_pixels(ages: NDArray[np.int64], day: int) -> OldPixels | None:
    """From how many pixels have each age in days; None if there are too few to mention."""
    old = ages[OLD_DAYS + 1 :]
    share = float(old.sum() / ages.sum())
    if share < NOTABLE_SHARE:
        return None
    median = OLD_DAYS + 1 + int(np.searchsorted(old.cumsum(), old.sum() / 2))
    return OldPixels(day, share, median)


def age_sentence(old: Sequence[OldPixels], images: int) -> str:
    """For the verdict of so many `images`."""
    worst = max(old, key=lambda image: image.share * image.age)
    where = "" if worst.share > ALL_OF_IT else f" for {worst.share:.0%} of the area"
    if images == 1:
        return f"The nearest clear image is {worst.age} days away{where}."
    return (
        f"On {len(old)} of {images} dates the nearest clear image is months away: "
        f"{worst.age} days on {iso(worst.day)}{where}."
    )
