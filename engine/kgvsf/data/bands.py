"""The six Sentinel-2 bands that the models know, and what is known of the sky over a pixel."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

BANDS = ("B02", "B03", "B04", "B8A", "B11", "B12")
BLUE, GREEN, RED, NIR, SWIR1, SWIR2 = range(len(BANDS))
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


def has_ndvi(bands: Sequence[str]) -> bool:
    return {RED, NIR} <= {slot_of(band) for band in bands}


def ndvi_of(image: NDArray[np.integer], bands: Sequence[str]) -> NDArray[np.float32]:
    """NDVI of a (band, y, x) image; NaN where it has no data, or lacks red or near infrared."""
    if not has_ndvi(bands):
        return np.full(image.shape[1:], np.nan, np.float32)
    slots = [slot_of(band) for band in bands]
    red, nir = (image[slots.index(slot)].astype(np.float32) for slot in (RED, NIR))
    return (nir - red) / np.where(red > 0, nir + red, np.float32(np.nan))


def sky_from_scl(scl: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Translate the Level-2A scene classification."""
    states = np.full(256, Sky.UNKNOWN, np.uint8)
    states[[0, 1]] = Sky.NO_DATA
    states[[2, 4, 5, 6, 7]] = Sky.CLEAR
    states[[3, 8, 9, 10]] = Sky.CLOUD
    states[11] = Sky.SNOW
    return states[scl]
