"""Whom an output must credit."""

from collections.abc import Iterable

from kgvsf.days import date_of


def data_credits(days: Iterable[int], *others: Iterable[str]) -> list[str]:
    """For imagery of these days, then the credits that cubes and weather carry."""
    years = sorted({date_of(day).year for day in days})
    span = "-".join(map(str, dict.fromkeys(years[:1] + years[-1:])))
    sentinel = [f"Contains modified Copernicus Sentinel data {span}"] if years else []
    rest = (line for lines in others for line in lines if "Copernicus Sentinel" not in line)
    return list(dict.fromkeys([*sentinel, *rest]))
