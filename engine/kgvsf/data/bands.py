"""The product's spectral bands, and what is known of the sky over a pixel.

In memory, bands lie in slots. `BANDS` always come first, each in its own slot whether or not the
imagery has it, and the imagery's `EXTRA_BANDS` follow.
"""

from collections.abc import Collection, Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

# What the screen and the shipped networks take. Stored models and corpora rely on this order.
BANDS = ("B02", "B03", "B04", "B8A", "B11", "B12")
BLUE, GREEN, RED, NIR, SWIR1, SWIR2 = range(len(BANDS))
# Filled and forecast with no network of their own, so a new one needs no training.
EXTRA_BANDS = ("B05", "B06", "B07", "B08")
STAND_INS = {"B8A": "B08"}
REFLECTANCE_SCALE = 10_000
MAX_COUNT = 32_767  # of reflectance x 10000; above it the sensor was saturated


class Sky(IntEnum):
    """The state of one pixel on one date. Up to `UNKNOWN`, the ground may be visible."""

    CLEAR = 0
    SNOW = 1
    UNKNOWN = 2  # the imagery came without a mask
    CLOUD = 3  # or cloud shadow
    NO_DATA = 4


SCL_VEGETATION = 4
SCL_WATER = 6
_SCL_CLASSES = {
    Sky.NO_DATA: [0, 1],  # or saturated
    Sky.CLEAR: [2, 4, 5, 6, 7],  # dark ground, vegetation, bare soil, water, unclassified
    Sky.CLOUD: [3, 8, 9, 10],  # shadow, likely cloud, cloud, cirrus
    Sky.SNOW: [11],
}


def core_bands(available: Collection[str]) -> tuple[str, ...]:
    """Those of `available` that fill the slots of `BANDS`, in that order."""
    names = [band if band in available else STAND_INS.get(band, band) for band in BANDS]
    return tuple(name for name in names if name in available)


def extra_bands(available: Collection[str], taken: Collection[str] = BANDS) -> tuple[str, ...]:
    """Those of `available` that are left over when a network has `taken` its own."""
    used = {*core_bands(available), *taken}
    return tuple(band for band in EXTRA_BANDS if band in available and band not in used)


def in_product_order(available: Collection[str]) -> tuple[str, ...]:
    """The bands that a cube takes from those `available`, in the order of its outputs.

    Extra bands are estimated from the others, so alone they count as none.
    """
    core = core_bands(available)
    return core + extra_bands(available) if core else ()


def filled_slots(slots: Sequence[str], bands: Sequence[str]) -> dict[int, int]:
    """For each of `slots` that imagery with these `bands` fills, that band's position.

    A band that stands in for another fills only the other's slot.
    """
    filled: dict[int, int] = {}
    for slot, name in enumerate(slots):
        position = position_of(name, bands)
        if position is not None and position not in filled.values():
            filled[slot] = position
    return filled


def slots_of(bands: Sequence[str], slots: Sequence[str]) -> list[int]:
    """The slot of each of a cube's `bands` that has one, in the order of those bands."""
    filled = filled_slots(slots, bands)
    return sorted(filled, key=filled.__getitem__)


def position_of(band: str, bands: Sequence[str]) -> int | None:
    """Where `bands` has that band, or else the one that stands in for it."""
    for name in (band, STAND_INS.get(band)):
        if name in bands:
            return bands.index(name)
    return None


def sky_from_scl(scl: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Translate the Level-2A scene classification."""
    states = np.full(np.iinfo(np.uint8).max + 1, Sky.UNKNOWN, np.uint8)
    for state, classes in _SCL_CLASSES.items():
        states[classes] = state
    return states[scl]
