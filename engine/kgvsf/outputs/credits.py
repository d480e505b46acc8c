"""Whom an output must credit."""

from collections.abc import Iterable

from kgvsf.data.cube import Cube
from kgvsf.days import date_of


def cube_credits(cube: Cube, time_indices: Iterable[int], *others: Iterable[str]) -> list[str]:
    """For those acquisitions of the cube, then the `others`, such as the weather's."""
    return data_credits(cube.days[list(time_indices)], cube.credits, *others)


def data_credits(days: Iterable[int], *others: Iterable[str]) -> list[str]:
    """For imagery of these days, then the credits that cubes and weather carry."""
    years = sorted({date_of(day).year for day in days})
    span = "-".join(map(str, dict.fromkeys(years[:1] + years[-1:])))
    sentinel = [f"Contains modified Copernicus Sentinel data {span}"] if years else []
    rest = (line for lines in others for line in lines if "Copernicus Sentinel" not in line)
    return list(dict.fromkeys([*sentinel, *rest]))
