"""Coming passes over an area, from the rhythm of its past ones.

Each satellite repeats its track every ten days. So a slot is a day of that cycle, together with a
satellite and an orbit where those are known.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import torch

from kgvsf.data.cube import Acquisition
from kgvsf.data.series import season_features
from kgvsf.days import date_of, day_number

CYCLE = 10
CYCLES_JUDGED = 12
GONE_AFTER = 4  # missed cycles: the satellite has left, or no longer records here
LOWEST_SUN = 0.09  # sine of its height; below it nothing is recorded
SECOND_SATELLITE = day_number(date(2017, 7, 1))


@dataclass(frozen=True)
class Pass:
    time: datetime
    platform: str | None
    orbit: int | None
    chance: float  # that an image is recorded at all
    coverage: float  # share of the area within the swath
    like: int  # index of a past acquisition with that swath

    @property
    def day(self) -> int:
        return day_number(self.time.date())


def coming_passes(
    past: Sequence[Acquisition],
    coverage: np.ndarray,
    place: tuple[float, float],
    first: int,
    last: int,
) -> list[Pass]:
    """`coverage` is each past acquisition's share of the area; those with none are ignored."""
    days = np.array([day_number(acquisition.time.date()) for acquisition in past])
    slots: dict[tuple[str | None, int | None, int], list[int]] = {}
    for index in np.flatnonzero(coverage > 0).tolist():
        slots.setdefault((past[index].platform, past[index].orbit, days[index] % CYCLE), []).append(
            index
        )
    # Slots are judged up to the last image, so that a stale archive does not end them all.
    begin, end = days[coverage > 0][[0, -1]].tolist()

    chances = {slot: _chance(days[held], end, place[1]) for slot, held in slots.items()}
    for (platform, orbit, phase), held in list(slots.items()):
        twin = (None, orbit, (phase + CYCLE // 2) % CYCLE)
        # With no names to go by, expect the sister satellite half a cycle later on the same track.
        if (
            platform is None
            and chances[platform, orbit, phase]
            and not chances.get(twin)
            and first > SECOND_SATELLITE
        ):
            # Only if it has lately been seen at all, or the history is too short to tell.
            lately = (
                days[slots[twin][-1]]
                if twin in slots
                else begin + 3 * CYCLE - CYCLES_JUDGED * CYCLE
            )
            doubt = 0.5 if end - lately < CYCLES_JUDGED * CYCLE else 0
            slots[twin], chances[twin] = held, doubt * chances[platform, orbit, phase]

    passes: dict[tuple[int, int | None], Pass] = {}
    for slot, held in sorted(slots.items(), key=lambda item: item[1][-1]):  # a successor comes last
        platform, orbit, phase = slot
        like = held[-5:][int(np.argsort(coverage[held[-5:]])[len(held[-5:]) // 2])]
        ahead = np.arange(first + (phase - first) % CYCLE, last + 1, CYCLE)
        for day in ahead[_is_light(ahead, place[1])].tolist() if chances[slot] else []:
            when = _time_of(day, past[held[-1]].time, place[0])
            passes[day, orbit] = Pass(
                when, platform, orbit, chances[slot], float(coverage[like]), like
            )
    return sorted(passes.values(), key=lambda coming: coming.time)


def _is_light(days: np.ndarray, latitude: float) -> np.ndarray:
    return season_features(torch.tensor(days), torch.tensor(latitude))[:, 2].numpy() > LOWEST_SUN


def _chance(seen: np.ndarray, end: int, latitude: float) -> float:
    """How often the slot has lately delivered in daylight, since it first did."""
    due = np.arange(seen[0], end + 1, CYCLE)
    hits = np.isin(due, seen)
    hits = hits[hits | _is_light(due, latitude)][-CYCLES_JUDGED:]
    return float((hits.sum() + 1) / (len(hits) + 1)) if hits[-GONE_AFTER:].any() else 0.0


def _time_of(day: int, earlier: datetime, longitude: float) -> datetime:
    """That of the slot's last pass; for a cube that gives only dates, 10:30 solar time."""
    if earlier.time() != time():
        return datetime.combine(date_of(day), earlier.time().replace(microsecond=0), UTC)
    minutes = round((10.5 - longitude / 15) % 24 * 60) % (24 * 60)
    return datetime.combine(date_of(day), time(), UTC) + timedelta(minutes=minutes)
