"""QGIS styles. Colour scales are fixed, so that layers of different dates can be compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kgvsf.bands import REFLECTANCE_SCALE
from kgvsf.days import Period, iso
from kgvsf.outputs.templates import render

WHITE = 0.3  # the reflectance shown as full brightness
GAMMA = 1.5


@dataclass(frozen=True)
class Colours:
    """Value, colour and label of each class, or of each stop of a ramp."""

    stops: Sequence[tuple[float, str, str]]
    ramp: bool = True


SOURCE = Colours([(1, "#1b9e77", "Observed"), (2, "#e6a117", "Modelled")], ramp=False)
NDVI = Colours(
    [
        (-0.1, "#7f5a3c", "-0.1"),
        (0.2, "#e0cf9a", "0.2"),
        (0.5, "#9cc25c", "0.5"),
        (0.9, "#0b5d2a", "0.9"),
    ]
)
NDVI_CHANGE = Colours([(-0.1, "#8c510a", "-0.1"), (0, "#f5f5f5", "0"), (0.1, "#01665e", "+0.1")])


def colour_bands(bands: Sequence[str]) -> list[int]:
    """Positions of red, green and blue; false colour if the visible bands are missing."""
    if {"B04", "B03", "B02"} <= set(bands):
        return [bands.index(name) for name in ("B04", "B03", "B02")]
    return [max(0, len(bands) - step) for step in (1, 2, 3)]


def true_colour(counts: NDArray[np.uint16], bands: Sequence[str]) -> NDArray[np.uint8]:
    """(band, y, x) counts as (y, x, 3), the way that `image_style` shows them."""
    shade = np.clip(counts[colour_bands(bands)] / (WHITE * REFLECTANCE_SCALE), 0, 1) ** (1 / GAMMA)
    return np.moveaxis(255 * shade, 0, -1).round().astype(np.uint8)


def image_style(bands: Sequence[str], period: Period | None) -> str:
    channels = dict(zip(("red", "green", "blue"), colour_bands(bands), strict=True))
    periods = _periods([period] if period else [])
    return render("style.qml", channels=channels, white=WHITE, gamma=GAMMA, periods=periods)


def band_style(colours: Colours, periods: Sequence[Period] = ()) -> str:
    """One band at a time; with `periods`, the temporal controller picks it."""
    return render("style.qml", channels=None, colours=colours, gamma=1, periods=_periods(periods))


def _periods(periods: Sequence[Period]) -> list[tuple[str, str]]:
    return [(f"{iso(first)}T00:00:00Z", f"{iso(last)}T23:59:59Z") for first, last in periods]
