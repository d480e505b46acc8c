"""Small pieces of messages."""

from collections.abc import Iterable, Sequence

from kgvsf.days import iso


def listing(items: Sequence[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def date_listing(days: Iterable[int]) -> str:
    """The first few days, as YYYY-MM-DD."""
    return listing([iso(day) for day in days])
