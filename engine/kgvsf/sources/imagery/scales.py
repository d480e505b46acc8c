"""Refuses imagery whose ground is too bright or too dark to be reflectance."""

from collections.abc import Sequence

import numpy as np

from kgvsf.data.bands import REFLECTANCE_SCALE
from kgvsf.errors import InputError
from kgvsf.sources.imagery.encoding import COUNT
from kgvsf.sources.imagery.offsets import DatedSample, dates_of

USUAL_BRIGHTEST = 3000  # counts, of land
DIM_LAND = 800  # counts; land in deep winter shadow stays under it, but not on most dates
BLACK_LAND = 120  # no land stays under it
MOST = 2 / 3
DIM_SCENES = 3  # fewer may be dim if the user has stated the scale
ALIKE = 3  # the factor within which two levels may be of one scale
COMMON_SCALES = (1, 0.01, 0.001, COUNT, 1 / 65_535)


def check_scale(
    series: Sequence[DatedSample], is_declared: Sequence[bool], scale: float, *, is_stated: bool
) -> None:
    """`series` shows ground at that `scale`. A few odd scenes pass if their products declare it."""
    own = {at for at, declared in enumerate(is_declared) if not declared}
    wrong = max(_too_dark(series, own, is_stated), _too_bright(series, own), key=len)
    if not wrong:
        return
    level = _level([series[at] for at in wrong])
    cause = (
        f"The ground would have a reflectance of {level / REFLECTANCE_SCALE:.3g} on "
        f"{dates_of([series[at] for at in wrong])}, where land has about 0.3."
    )
    others = [dated for at, dated in enumerate(series) if at not in wrong]
    if 2 * len(wrong) <= len(series) and not 1 / ALIKE < _level(others) / level < ALIKE:
        raise InputError(
            f"{cause} They have another scale than the other dates. Save them as those are "
            "saved, or name them in exclude."
        )
    fitting = scale * USUAL_BRIGHTEST / level
    likeliest = min(COMMON_SCALES, key=lambda common: abs(np.log(common / fitting)))
    raise InputError(
        f"{cause} Set scale to the reflectance of one stored unit, which is probably "
        f"{likeliest:.6g}. For Landsat, keep the names of its bands or files."
    )


def _too_bright(series: Sequence[DatedSample], own: set[int]) -> list[int]:
    bright = [at for at, dated in enumerate(series) if dated.sample.is_too_bright]
    if 2 * len(bright) > len(series) or (len(bright) > 1 and own.issuperset(bright)):
        return bright
    return [at for at in bright if at in own and series[at].sample.is_masked]


def _too_dark(series: Sequence[DatedSample], own: set[int], is_stated: bool) -> list[int]:
    levels = np.array([dated.sample.brightest_land for dated in series])
    most = MOST * np.isfinite(levels).sum()
    dim = np.flatnonzero(levels < DIM_LAND).tolist()
    if len(dim) >= most and own.issuperset(dim) and (len(dim) >= DIM_SCENES or not is_stated):
        return dim
    black = np.flatnonzero(levels < BLACK_LAND).tolist()
    return black if len(black) >= most else [at for at in black if at in own]


def _level(series: Sequence[DatedSample]) -> float:
    """The usual brightest band of their ground, in counts."""
    samples = [dated.sample for dated in series]
    return max(COUNT, float(np.median([np.median(s.brightest[s.ground]) for s in samples])))
