"""Which scenes of a series carry ESA's offset, from what each shows and from the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from kgvsf.data.sensors import ESA_OFFSET, ESA_OFFSET_SINCE
from kgvsf.data.windows import Window
from kgvsf.days import day_number, iso
from kgvsf.sources.imagery.physics import Sample, Sign
from kgvsf.wording import listing

STEP_DAYS = 31  # within which the ground changes less than an offset would change it
CLOUDY_FLOOR = 3000  # with nothing under it, a scene without a mask is probably overcast
DARK_SHARE = 1 / 3  # of an era's scenes, that speak for the rest
SAME_FLOOR = 300  # counts
ERA_STEP = 600  # counts by which the floor rises in 2022, if only later scenes have the offset
# How many scenes must show the offset. Each share is of the scenes that show none.
PROVING_SCENES = 3
RARE_SHARE = 0.02  # thin cloud mimics it about so often
PROVING_SHARE = 0.4
FREQUENT_SHARE = 0.2  # for those that could each be hazy
HAZY_RUN = 4  # so many dates in a row, with no dark one between, are not haze


@dataclass(frozen=True)
class DatedSample:
    """One scene's sample, and when and where it was taken."""

    day: int
    window: Window | None  # None if its pixels cannot be compared with another scene's
    sample: Sample

    @property
    def is_recent(self) -> bool:
        """See `is_recent`."""
        return is_recent(self.day)


def is_recent(day: int) -> bool:
    """Whether it is of the era in which all of ESA's products have the offset."""
    return day >= day_number(ESA_OFFSET_SINCE)


def dates_of(series: Sequence[DatedSample]) -> str:
    """The first few, for a message."""
    return listing([iso(day) for day in sorted({dated.day for dated in series})])


def signs_of(series: Sequence[DatedSample]) -> list[Sign]:
    """Each scene's sign in the light of the others. `series` is in time order."""
    signs = [dated.sample.sign for dated in series]
    doubted = [at for at in range(len(series)) if _may_be_thin_cloud(at, series, signs)]
    for at in doubted:
        signs[at] = Sign.LIKELY
    seen = [at for at, dated in enumerate(series) if np.isfinite(dated.sample.floor)]
    for pair in pairwise(seen):
        low, high = sorted(pair, key=lambda at: series[at].sample.floor)
        if (
            signs[high] != Sign.ABSENT
            and signs[low] != Sign.PRESENT
            and abs(series[high].day - series[low].day) <= STEP_DAYS
            and series[high].window is not None
            and series[high].window == series[low].window
            and series[high].sample.is_offset_from(series[low].sample)
        ):
            signs[low] = Sign.ABSENT
            signs[high] = Sign.PRESENT
    return signs


def is_proven(series: Sequence[DatedSample], signs: Sequence[Sign]) -> bool:
    """Whether more scenes show the offset than thin cloud can explain."""
    present = [dated for dated, sign in zip(series, signs, strict=True) if sign == Sign.PRESENT]
    absent = max(signs.count(Sign.ABSENT), sum(dated.sample.is_dark for dated in series))
    if len(present) >= PROVING_SCENES + RARE_SHARE * absent or (present and not absent):
        return True
    return sum(dated.sample.is_masked for dated in present) > PROVING_SHARE * absent


def is_likely(series: Sequence[DatedSample], signs: Sequence[Sign]) -> bool:
    """Whether ground that must be dark is not, for longer or more often than haze is missed."""
    lasts = any(_is_lasting(run, series, signs) for run in _runs(range(len(signs)), signs))
    return lasts or _is_frequent(range(len(signs)), series, signs)


def offset_of(
    position: int, series: Sequence[DatedSample], signs: Sequence[Sign], expected: int | None
) -> int | None:
    """0 or 1000 for one scene of a series; `expected` if nothing in the series tells."""
    if signs[position] == Sign.ABSENT:
        return 0
    if signs[position] == Sign.PRESENT:
        return ESA_OFFSET
    own = series[position]
    era = [at for at, dated in enumerate(series) if dated.is_recent == own.is_recent]
    dark = sum(signs[at] == Sign.ABSENT or series[at].sample.is_dark for at in era)
    is_dark_era = dark > 0 and dark >= DARK_SHARE * len(_floors([series[at] for at in era]))
    if own.sample.is_dark:
        if _neighbouring_signs(position, series, signs) == {Sign.PRESENT}:
            return ESA_OFFSET  # a winter scene whose haze was overcorrected
        return 0 if is_dark_era or expected is None else expected

    run = next(run for run in _runs(era, signs) if position in run)
    if any(signs[at] == Sign.PRESENT for at in run) or _is_lasting(run, series, signs):
        return ESA_OFFSET
    if _is_level_with_a_plain_scene(own, [series[at] for at in era if signs[at] == Sign.ABSENT]):
        return 0
    if own.sample.floor >= ESA_OFFSET and _is_frequent(era, series, signs):
        return ESA_OFFSET
    if is_dark_era:
        return 0
    if own.is_recent and sum(signs[at] == Sign.LIKELY for at in era) > dark:
        return ESA_OFFSET
    if expected and not own.is_recent and _rises_in_2022(series):
        return 0
    return expected


def _is_level_with_a_plain_scene(own: DatedSample, plain: Sequence[DatedSample]) -> bool:
    """Whether its floor is hardly above that of the nearest scene known to have no offset."""
    seen = [dated for dated in plain if np.isfinite(dated.sample.floor)]
    nearest = min(seen, key=lambda dated: abs(dated.day - own.day), default=None)
    return nearest is not None and own.sample.floor - nearest.sample.floor < SAME_FLOOR


def _runs(positions: Sequence[int], signs: Sequence[Sign]) -> list[list[int]]:
    """The stretches between scenes that are known to have no offset."""
    stretches = groupby(positions, key=lambda at: signs[at] == Sign.ABSENT)
    return [list(run) for is_absent, run in stretches if not is_absent]


def _is_lasting(run: Sequence[int], series: Sequence[DatedSample], signs: Sequence[Sign]) -> bool:
    if any(signs[at] == Sign.PRESENT and series[at].sample.is_masked for at in run):
        return sum(series[at].sample.floor >= ESA_OFFSET for at in run) >= HAZY_RUN
    return sum(signs[at] != Sign.UNKNOWN for at in run) >= HAZY_RUN


def _is_frequent(
    positions: Sequence[int], series: Sequence[DatedSample], signs: Sequence[Sign]
) -> bool:
    masked = [signs[at] for at in positions if series[at].sample.is_masked]
    lifted = masked.count(Sign.PRESENT) + masked.count(Sign.LIKELY)
    return lifted >= max(HAZY_RUN, FREQUENT_SHARE * masked.count(Sign.ABSENT))


def _neighbouring_signs(
    position: int, series: Sequence[DatedSample], signs: Sequence[Sign]
) -> set[Sign]:
    """Those of the nearest scenes of its era, before and after, that show one clearly."""
    telling = [
        at
        for at, sign in enumerate(signs)
        if sign in (Sign.ABSENT, Sign.PRESENT)
        and series[at].is_recent == series[position].is_recent
    ]
    before = [at for at in telling if at < position][-1:]
    after = [at for at in telling if at > position][:1]
    return {signs[at] for at in before + after}


def _may_be_thin_cloud(position: int, series: Sequence[DatedSample], signs: Sequence[Sign]) -> bool:
    if signs[position] != Sign.PRESENT or series[position].sample.has_classified_plants:
        return False
    return _neighbouring_signs(position, series, signs) == {Sign.ABSENT}


def _floors(series: Sequence[DatedSample]) -> list[float]:
    return [dated.sample.floor for dated in series if dated.sample.floor < CLOUDY_FLOOR]


def _rises_in_2022(series: Sequence[DatedSample]) -> bool:
    earlier = _floors([dated for dated in series if not dated.is_recent])
    later = _floors([dated for dated in series if dated.is_recent])
    return bool(earlier and later and np.median(later) - np.median(earlier) > ERA_STEP)
