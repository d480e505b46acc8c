"""Whom an output must credit."""

import re
from collections.abc import Iterable

from kgvsf.data.cube import Cube
from kgvsf.data.sensors import SENSORS
from kgvsf.days import date_of

# A cube carries its sensors' credits for all its years, which a job may not use.
_OF_A_SENSOR = re.compile(
    "|".join(re.escape(sensor.credit.partition(" {years}")[0]) for sensor in SENSORS)
)


def cube_credits(cube: Cube, time_indices: Iterable[int], *others: Iterable[str]) -> list[str]:
    """For those acquisitions of the cube, then the `others`, such as the weather's."""
    used = [cube.acquisitions[time_index] for time_index in time_indices]
    days = {sensor: [one.day for one in used if one.sensor == sensor] for sensor in SENSORS}
    lines = [sensor.credit.format(years=_years(own)) for sensor, own in days.items() if own]
    carried = [line for credits in (cube.credits, *others) for line in credits]
    lines += [line for line in carried if not _OF_A_SENSOR.search(line)]
    return list(dict.fromkeys(lines))


def _years(days: list[int]) -> str:
    first = date_of(min(days)).year
    last = date_of(max(days)).year
    return str(first) if first == last else f"{first}-{last}"
