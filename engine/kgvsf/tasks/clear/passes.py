"""Coming passes over an area, from the rhythm of its past ones.

Each satellite repeats its track after its sensor's cycle. So a slot is a day of that cycle,
together with a satellite and an orbit where those are known.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple

import numpy as np
import torch

from kgvsf.data.cube import DEGREES_AN_HOUR, Acquisition
from kgvsf.data.sensors import Sensor, sensor_of
from kgvsf.data.series import season_features
from kgvsf.days import date_of, day_number

CYCLES_JUDGED = 12
GONE_AFTER = 4  # missed cycles: the satellite has left, or no longer records here
CYCLES_TO_APPEAR = 3  # within which a history shows a sister satellite, if it has one
SISTER_CHANCE = 0.5  # of a satellite that is expected but not seen, as a share of the other's
SWATHS_COMPARED = 5  # the latest passes of a slot, whose median coverage is expected again
LOWEST_SUN = 0.09  # sine of its height; below it nothing is recorded


@dataclass(frozen=True)
class Pass:
    """A pass that is still to come."""

    time: datetime  # UTC
    day: int  # the local solar day
    platform: str | None
    orbit: int | None
    chance: float  # that an image is recorded at all
    coverage: float  # share of the area within the swath
    like: int  # time index of a past acquisition with that swath

    @property
    def sensor(self) -> Sensor:
        """The family that its platform belongs to."""
        return sensor_of(self.platform)


class _Slot(NamedTuple):
    platform: str | None
    orbit: int | None
    phase: int  # day of the cycle

    @property
    def cycle(self) -> int:
        return sensor_of(self.platform).cycle_days


def coming_passes(
    past: Sequence[Acquisition],
    coverage: np.ndarray,
    place: tuple[float, float],
    first: int,
    last: int,
) -> list[Pass]:
    """Those from day `first` to day `last` at a longitude and latitude, in time order.

    `coverage` is each past acquisition's share of the area; those with none are ignored.
    """
    longitude, latitude = place
    days = np.array([acquisition.day for acquisition in past])
    slots: dict[_Slot, list[int]] = {}
    for time_index in np.flatnonzero(coverage > 0).tolist():
        seen = past[time_index]
        slot = _Slot(seen.platform, seen.orbit, seen.day % seen.sensor.cycle_days)
        slots.setdefault(slot, []).append(time_index)
    # Slots are judged up to the last image, so that a stale archive does not end them all.
    begin, end = days[coverage > 0][[0, -1]].tolist()
    chances = {slot: _chance(days[held], end, slot.cycle, latitude) for slot, held in slots.items()}

    # With no names to go by, expect the sister satellite half a cycle later on the same track.
    for slot, held in list(slots.items()):
        if slot.platform or first <= day_number(sensor_of(slot.platform).pair_since):
            continue
        sister = slot._replace(phase=(slot.phase + slot.cycle // 2) % slot.cycle)
        if not chances[slot] or chances.get(sister):
            continue
        if sister in slots:
            is_expected = end - days[slots[sister][-1]] < CYCLES_JUDGED * slot.cycle
        else:
            is_expected = end - begin < CYCLES_TO_APPEAR * slot.cycle
        slots[sister] = held
        chances[sister] = SISTER_CHANCE * chances[slot] if is_expected else 0

    passes: dict[tuple[int, Sensor, int | None], Pass] = {}
    for slot, held in sorted(slots.items(), key=lambda item: item[1][-1]):  # a successor comes last
        if not chances[slot]:
            continue
        recent = held[-SWATHS_COMPARED:]
        like = recent[int(np.argsort(coverage[recent])[len(recent) // 2])]
        ahead = np.arange(first + (slot.phase - first) % slot.cycle, last + 1, slot.cycle)
        for day in ahead[_is_light(ahead, latitude)].tolist():
            passes[day, sensor_of(slot.platform), slot.orbit] = Pass(
                time=_time_of(day, past[held[-1]], longitude),
                day=day,
                platform=slot.platform,
                orbit=slot.orbit,
                chance=chances[slot],
                coverage=float(coverage[like]),
                like=like,
            )
    return sorted(passes.values(), key=lambda coming: coming.time)


def _is_light(days: np.ndarray, latitude: float) -> np.ndarray:
    return season_features(torch.tensor(days), torch.tensor(latitude))[:, 2].numpy() > LOWEST_SUN


def _chance(seen: np.ndarray, end: int, cycle: int, latitude: float) -> float:
    """How often the slot has lately delivered in daylight, since it first did."""
    due = np.arange(seen[0], end + 1, cycle)
    hits = np.isin(due, seen)
    hits = hits[hits | _is_light(due, latitude)][-CYCLES_JUDGED:]
    return float((hits.sum() + 1) / (len(hits) + 1)) if hits[-GONE_AFTER:].any() else 0.0


def _time_of(day: int, earlier: Acquisition, longitude: float) -> datetime:
    """That of the slot's last pass; for a cube that gives only dates, the sensor's usual one."""
    if earlier.has_time_of_day:
        return earlier.time.replace(microsecond=0) + timedelta(day - earlier.day)
    hours = earlier.sensor.overpass_hour - longitude / DEGREES_AN_HOUR
    return datetime.combine(date_of(day), time(), UTC) + timedelta(minutes=round(hours * 60))
