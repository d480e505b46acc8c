"""Events as an iCalendar file (RFC 5545)."""

import hashlib
from collections.abc import Iterable
from datetime import datetime, timedelta

EVENT_LENGTH = timedelta(minutes=15)


def calendar(
    events: Iterable[tuple[datetime, str]], place: tuple[float, float], made: datetime
) -> bytes:
    """Each event is a UTC time and a title. Importing a later file updates the same passes."""
    longitude, latitude = place
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:-//KG-VSF//Next clear date//EN"]
    for start, title in events:
        place_and_hour = f"{longitude:.3f} {latitude:.3f} {start:%F %H}"
        identity = hashlib.sha256(place_and_hour.encode()).hexdigest()[:24]
        lines += [
            "BEGIN:VEVENT",
            f"UID:{identity}",
            f"DTSTAMP:{made:%Y%m%dT%H%M%SZ}",
            f"DTSTART:{start:%Y%m%dT%H%M%SZ}",
            f"DTEND:{start + EVENT_LENGTH:%Y%m%dT%H%M%SZ}",
            f"SUMMARY:{_escaped(title)}",
            f"GEO:{latitude:.4f};{longitude:.4f}",
            "TRANSP:TRANSPARENT",
            "END:VEVENT",
        ]
    return "".join(f"{_folded(line)}\r\n" for line in [*lines, "END:VCALENDAR"]).encode()


def _escaped(text: str) -> str:
    return "".join(f"\\{mark}" if mark in "\\;," else mark for mark in " ".join(text.split()))


def _folded(line: str) -> str:
    width = 74 if line.isascii() else 18  # a line holds 75 bytes
    return "\r\n ".join(line[start : start + width] for start in range(0, len(line), width))
