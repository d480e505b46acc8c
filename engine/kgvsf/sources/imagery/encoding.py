"""From the numbers in a file to counts (reflectance x 10000) and mask codes."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kgvsf.data.bands import REFLECTANCE_SCALE
from kgvsf.data.sensors import ESA_OFFSET, Mask
from kgvsf.errors import InputError

COUNT = 1 / REFLECTANCE_SCALE  # as reflectance
LOWEST_COUNT = -3000  # under it a value can only mean no data, as -9999 does
HIGHEST_COUNT = 65_535
FULL_SCALE = 65_535  # as a count it means no data, or a saturated detector
LARGEST_STORED = 1e6  # floats mark no data with 3.4e38 and the like
LAST_SCENE_CLASS = 11


@dataclass(frozen=True)
class Encoding:
    """One band's: counts = (stored x `gain` + `bias`) x `scale` x 10000 - `offset`."""

    scale: float = COUNT
    offset: float = 0
    gain: float = 1  # with `bias`, the packing that the file declares
    bias: float = 0
    no_data: tuple[float, ...] = ()
    zero_is_data: bool = False

    @property
    def declares_esa_offset(self) -> bool:
        """Whether the packing takes ESA's offset away, as reflectance or as counts."""
        return any(
            math.isclose(-self.bias, offset, rel_tol=1e-4)
            for offset in (ESA_OFFSET, ESA_OFFSET * COUNT)
        )

    def with_scale(self, scale: float) -> "Encoding":
        """With that reflectance for one stored unit, whatever the file declares."""
        return replace(self, scale=scale, gain=1, bias=self.bias / self.gain)

    def unpacked(self, stored: NDArray[Any]) -> NDArray[np.float64]:
        """After the file's own packing, with NaN for no data."""
        values = stored.astype(np.float64)
        is_data = (abs(values) < LARGEST_STORED) & ~np.isin(stored, self.no_data)
        if self.gain * self.scale >= COUNT:
            is_data &= values != FULL_SCALE
        if stored.dtype == np.int16 and self.gain == 1:
            is_data &= stored != np.iinfo(np.int16).max
        if not (self.zero_is_data or self.bias > 0):
            is_data &= stored != 0
        return np.where(is_data, values, np.nan) * self.gain + self.bias

    def lacks_data(self, stored: NDArray[Any]) -> NDArray[np.bool_]:
        """What can be told before the scale is known."""
        return ~(self.unpacked(stored) >= LOWEST_COUNT)

    def unclipped(self, stored: NDArray[Any]) -> NDArray[np.float64]:
        """Counts that may be negative or impossibly high, with NaN for no data."""
        counts = self.unpacked(stored) * (self.scale * REFLECTANCE_SCALE) - self.offset
        return np.where(counts >= LOWEST_COUNT, counts, np.nan)

    def counts(self, stored: NDArray[Any]) -> NDArray[np.uint16]:
        """From 1 up, and 0 for no data."""
        is_plain = (self.scale, self.gain, self.bias, self.zero_is_data) == (COUNT, 1, 0, False)
        if is_plain and stored.dtype == np.uint16 and self.offset in (0, ESA_OFFSET):
            # Most imagery is like this, and whole numbers are several times as fast.
            offset = int(self.offset)
            is_data = (stored > 0) & (stored != FULL_SCALE)
            for value in self.no_data:
                is_data &= stored != value
            return (np.maximum(stored, offset + 1) - offset) * is_data
        counts = self.unclipped(stored)
        return np.where(counts <= HIGHEST_COUNT, np.rint(counts).clip(1), 0).astype(np.uint16)


def mask_codes(
    stored: NDArray[Any], name: str, mask: Mask, no_data: tuple[float, ...], origin: str
) -> NDArray[np.uint16]:
    """The whole numbers of a mask layer, with its `fill` for no data. `origin` is for messages."""
    is_data = (stored >= 0) & (stored <= np.iinfo(np.uint16).max)
    for value in no_data:
        if value != 0 or name == "SCL":  # in other masks 0 is clear, whatever a clip declares
            is_data &= stored != value
    values = np.where(is_data, stored, np.uint16(mask.fill))
    if name == "cloud" and len(odd := values[(values != 0) & (values != 1) & (values != 255)]):
        raise InputError(
            f"The cloud layer of {origin} holds {odd.max():g}, so it is not a mask. Make it 0 for "
            "clear, 1 for cloud and 255 for unknown, or leave it out."
        )
    if values.dtype.kind == "f":
        # Earth Engine's usual script divides the mask by 10000 along with the bands.
        values = np.rint(np.where(values < 0.5, values * REFLECTANCE_SCALE, values))
    codes = values.astype(np.uint16)
    if name == "SCL":
        codes[codes > LAST_SCENE_CLASS] = 255
    return codes
