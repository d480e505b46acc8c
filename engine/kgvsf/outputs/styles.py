"""QGIS styles. Colour scales are fixed, so that layers of different dates can be compared."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kgvsf.data.bands import REFLECTANCE_SCALE
from kgvsf.data.indices import Index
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
DAYS_TO_CLEAR = Colours(
    [(1, "#1a9850", "1 day"), (10, "#fee08b", "10"), (30, "#d73027", "30 or more")]
)
SURPRISE = Colours(
    [(0, "#f7f7f7", "as expected"), (0.25, "#fdae61", "0.25"), (0.6, "#a50026", "0.6 or more")]
)
CONFIDENCE = Colours([(0, "#d73027", "0"), (0.5, "#fee08b", "0.5"), (1, "#1a9850", "1")])
MOISTURE = Colours(
    [
        (0.02, "#8c510a", "0.02"),
        (0.15, "#f6e8c3", "0.15"),
        (0.3, "#5ab4ac", "0.30"),
        (0.5, "#08306b", "0.50 m3/m3"),
    ]
)
WETNESS = Colours([(0, "#8c510a", "dry edge"), (0.5, "#f5f5f5", "0.5"), (1, "#01665e", "wet edge")])
NDVI_CHANGE = Colours([(-0.1, "#8c510a", "-0.1"), (0, "#f5f5f5", "0"), (0.1, "#01665e", "+0.1")])


def index_colours(index: Index) -> Colours:
    """The ramp that the table of indices gives it."""
    return Colours([(value, colour, f"{value:g}") for value, colour in index.ramp])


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
    """True colour. With a `period`, the temporal controller shows it only then."""
    channels = dict(zip(("red", "green", "blue"), colour_bands(bands), strict=True))
    periods = _periods([period] if period else [])
    return render(
        "style.qml", channels=channels, black=0, white=WHITE, gamma=GAMMA, periods=periods
    )


def rgb_style(low: float, high: float) -> str:
    """The first three bands."""
    return render(
        "style.qml",
        channels={"red": 0, "green": 1, "blue": 2},
        black=low,
        white=high,
        gamma=1,
        periods=[],
    )


def class_colours(count: int) -> list[str]:
    """Hues a golden angle apart, light and dark in turn."""
    shades = (
        colorsys.hsv_to_rgb((0.12 + 0.382 * n) % 1, 0.7, (0.92, 0.7, 0.5)[n % 3])
        for n in range(count)
    )
    return ["#" + bytes(round(255 * part) for part in shade).hex() for shade in shades]


def rgb(colour: str) -> tuple[int, ...]:
    """Red, green and blue of `#rrggbb`, from 0 to 255."""
    return tuple(bytes.fromhex(colour[1:]))


def band_style(colours: Colours, periods: Sequence[Period] = ()) -> str:
    """One band at a time; with `periods`, the temporal controller picks it."""
    return render("style.qml", channels=None, colours=colours, gamma=1, periods=_periods(periods))


def _periods(periods: Sequence[Period]) -> list[tuple[str, str]]:
    return [(f"{iso(first)}T00:00:00Z", f"{iso(last)}T23:59:59Z") for first, last in periods]
