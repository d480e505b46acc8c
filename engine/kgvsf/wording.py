"""Small pieces of messages."""

from collections.abc import Sequence


def listing(items: Sequence[object], most: int = 5) -> str:
    """The first few items, for a message."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more
