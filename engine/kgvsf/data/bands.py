"""The six Sentinel-2 bands that the models know, and what is known of the sky over a pixel."""

from collections.abc import Collection, Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

BANDS = ("B02", "B03", "B04", "B8A", "B11", "B12")
BLUE, GREEN, RED, NIR, SWIR1, SWIR2 = range(len(BANDS))
STAND_INS = {"B8A": "B08"}
REFLECTANCE_SCALE = 10_000


class Sky(IntEnum):
    """The state of one pixel on one date. Up to `UNKNOWN`, the ground may be visible."""

    CLEAR = 0
    SNOW = 1
    UNKNOWN = 2  # the imagery came without a mask
    CLOUD = 3  # or cloud shadow
    NO_DATA = 4


def slot_of(band: str) -> int:
    """Position of a band in the models' six slots. B08 stands in for B8A."""
    return NIR if band == "B08" else BANDS.index(band)


def in_product_order(available: Collection[str]) -> tuple[str, ...]:
    """The bands that a cube takes from those `available`, in the order of its outputs."""
    names = [band if band in available else STAND_INS.get(band) for band in BANDS]
    return tuple(name for name in names if name in available)


def position_of(band: str, bands: Sequence[str]) -> int | None:
    """Where `bands` has that band, or else the one that stands in for it."""
    for name in (band, STAND_INS.get(band)):
        if name in bands:
            return bands.index(name)
    return None


def sky_from_scl(scl: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Translate the Level-2A scene classification."""
    states = np.full(256, Sky.UNKNOWN, np.uint8)
    states[[0, 1]] = Sky.NO_DATA
    states[[2, 4, 5, 6, 7]] = Sky.CLEAR
    states[[3, 8, 9, 10]] = Sky.CLOUD
    states[11] = Sky.SNOW
    return states[scl]
