"""What a sample of a scene's pixels says of its scale and offset.

Dense plants and water are nearly black in some band, so they show an offset; bright dry ground
shows nothing either way. Haze lifts them too, but more in the blue. All levels are in counts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kgvsf.data.bands import BANDS, SCL_VEGETATION, SCL_WATER, STAND_INS, Sky
from kgvsf.data.sensors import ESA_OFFSET

NEAREST_BANDS = {**STAND_INS, "B04": "B05"}
DARK_FLOOR = 900  # ground under it makes an offset unlikely
FEWEST_PIXELS = 20
DARKEST_SHARE = 0.02
# Atmospheric correction leaves dark ground a little below zero, the blue most.
LOWEST_BLUE = -500
LOWEST_OTHER = -200
FAR_BELOW_ZERO = -350
FAR_BELOW_SHARE = 0.2
SPARSE_PLANTS = 1200
DENSE_PLANTS = 2200  # near infrared less red, which no offset changes
CLEAR_PLANTS = (60, 700)  # the range of their blue and their red
DARKEST_RED = 150  # of plants; without the blue, ripe crops would pass for lifted ones
GREEN_PEAK = 170  # how far at least their green is above their blue, with no haze
BLUE_OVER_RED = 60  # and how far at most their blue is above their red
STEP_TOLERANCE = 200  # by which a band may change between two dates, beside the offset
STEP_NIR_TOLERANCE = 500
STEP_SPREAD = 150  # between pixels; cloud is less even
STEP_BANDS = 3  # the fewest that tell an offset from haze
BRIGHTEST_COLOURED = 11_000  # only cloud and snow are brighter
COLOURED_RED_SHARE = 0.6  # of the brightest band, under which a pixel is not white
BRIGHTEST_ANYTHING = 25_000
TOO_BRIGHT_SHARE = 0.3
LAND_NIR_OVER_RED = 1.15


class Sign(Enum):
    """What one scene shows of ESA's offset."""

    ABSENT = auto()
    PRESENT = auto()  # about one clear date in 200 looks so under thin cloud
    LIKELY = auto()  # ground that must be dark is not; haze could do that too
    UNKNOWN = auto()


@dataclass(frozen=True)
class Sample:
    """Some pixels of one scene. Each array is (pixel,); `counts` are NaN where there is no data."""

    counts: Mapping[str, NDArray[np.float64]]
    sky: NDArray[np.uint8]
    scl: NDArray[np.uint8] | None = None

    def band(self, name: str) -> NDArray[np.float64]:
        """That band or its stand-in; NaN throughout if the scene has neither."""
        values = self.counts.get(name, self.counts.get(STAND_INS.get(name, "")))
        return np.full(len(self.sky), np.nan) if values is None else values

    @cached_property
    def darkest(self) -> NDArray[np.float64]:
        """Each pixel's lowest band."""
        return np.fmin.reduce(list(self.counts.values()))

    @cached_property
    def brightest(self) -> NDArray[np.float64]:
        """Each pixel's highest band."""
        return np.fmax.reduce(list(self.counts.values()))

    @cached_property
    def ground(self) -> NDArray[np.bool_]:
        """The pixels with data that the mask calls neither cloud nor snow."""
        return ((self.sky == Sky.CLEAR) | (self.sky == Sky.UNKNOWN)) & np.isfinite(self.darkest)

    @property
    def is_masked(self) -> bool:
        """Whether a mask vouches for its ground, which might otherwise be cloud."""
        return bool((self.sky == Sky.CLEAR).any())

    @cached_property
    def floor(self) -> float:
        """The level of the darkest ground; NaN if too little is seen."""
        return _quantile(self.darkest[self.ground], DARKEST_SHARE)

    @property
    def is_dark(self) -> bool:
        """Whether some ground is a little under the offset, which is a hint but no proof."""
        return self.floor < DARK_FLOOR

    @cached_property
    def sign(self) -> Sign:
        """Judged from this scene alone."""
        if (
            _quantile(self._darkest_but_blue, DARKEST_SHARE) < ESA_OFFSET + LOWEST_OTHER
            or _quantile(self.band("B02"), DARKEST_SHARE) < ESA_OFFSET + LOWEST_BLUE
        ):
            return Sign.ABSENT
        if self.floor > ESA_OFFSET + LOWEST_OTHER and self._has_lifted_plants_in_clear_air:
            return Sign.PRESENT if self.scl is None or self.has_classified_plants else Sign.LIKELY
        must_be_dark = self._plants(DENSE_PLANTS)
        if self.scl is not None:
            must_be_dark |= self._plants(SPARSE_PLANTS) & (self.scl == SCL_VEGETATION)
            must_be_dark |= self.ground & (self.scl == SCL_WATER)
        level = _quantile(self.darkest[must_be_dark], DARKEST_SHARE)
        lowest = ESA_OFFSET if "B02" in self.counts else ESA_OFFSET + DARKEST_RED
        if self.floor >= lowest and level < ESA_OFFSET + CLEAR_PLANTS[1]:
            return Sign.LIKELY
        return Sign.UNKNOWN

    @property
    def has_classified_plants(self) -> bool:
        """Whether the scene classification agrees on its plants, as it seldom does under haze."""
        plants = self._plants(DENSE_PLANTS)
        return (
            self.scl is not None and 2 * (self.scl[plants] == SCL_VEGETATION).sum() > plants.sum()
        )

    def is_negative_less(self, offset: float) -> bool:
        """Whether much of the ground would lie far below zero, beyond what a dark winter does."""
        level = _quantile(self._darkest_but_blue[self.ground], FAR_BELOW_SHARE)
        return level - offset < FAR_BELOW_ZERO

    def is_offset_from(self, other: "Sample") -> bool:
        """Whether the same pixels are evenly 1000 higher than there, from the blue to the SWIR."""
        both = self.ground & other.ground & (self.sky == Sky.CLEAR)
        if both.sum() < FEWEST_PIXELS or len(self.counts) < STEP_BANDS:
            return False
        for band in self.counts:
            steps = (self.counts[band] - other.band(band))[both]
            is_nir = band in ("B8A", "B08")
            tolerance = STEP_NIR_TOLERANCE if is_nir else STEP_TOLERANCE
            if not abs(_quantile(steps, 0.5) - ESA_OFFSET) < tolerance:
                return False
        steps = (self.darkest - other.darkest)[both]
        return _quantile(steps, 0.75) - _quantile(steps, 0.25) < STEP_SPREAD

    @cached_property
    def is_too_bright(self) -> bool:
        """Whether much of the ground reflects more light than falls on it."""
        red = np.fmin(self.band("B04"), self.band("B05"))
        is_coloured = red < COLOURED_RED_SHARE * self.brightest
        beyond = self.brightest > np.where(is_coloured, BRIGHTEST_COLOURED, BRIGHTEST_ANYTHING)
        return bool(beyond[self.ground].sum() > TOO_BRIGHT_SHARE * self.ground.sum())

    @cached_property
    def brightest_land(self) -> float:
        """The level of the brightest pixels; NaN for water, which may be as dark as it likes."""
        red = np.fmin(self.band("B04"), self.band("B05"))
        is_land = self.band("B8A") > LAND_NIR_OVER_RED * np.fmax(red, self.band("B03"))
        if not self.ground.any() or is_land[self.ground].mean() < 0.5:
            return np.nan
        return _quantile(self.brightest[self.ground], 1 - DARKEST_SHARE)

    @cached_property
    def _darkest_but_blue(self) -> NDArray[np.float64]:
        others = [values for band, values in self.counts.items() if band != "B02"]
        return np.fmin.reduce(others or [self.band("")])

    def _plants(self, nir_over_red: float) -> NDArray[np.bool_]:
        return self.ground & (self.band("B8A") - self.band("B04") > nir_over_red)

    @property
    def _has_lifted_plants_in_clear_air(self) -> bool:
        """Whether its dense plants would look as they do with no haze, were 1000 taken away."""
        plants = self._plants(DENSE_PLANTS)
        blue, green, red = (self.band(name)[plants] - ESA_OFFSET for name in ("B02", "B03", "B04"))
        low, high = CLEAR_PLANTS
        return (
            all(low < _quantile(values, 0.5) < high for values in (blue, red))
            and _quantile(green - blue, 0.5) > GREEN_PEAK
            and _quantile(blue - red, 0.5) < BLUE_OVER_RED
        )


def judged_bands(bands: Sequence[str]) -> list[str]:
    """Those of `bands` that a sample needs: the six, or the nearest to one that is missing."""
    wanted = [band if band in bands else NEAREST_BANDS.get(band) for band in BANDS]
    return [band for band in bands if band in wanted] or list(bands)


def _quantile(values: NDArray[np.float64], share: float) -> float:
    """NaN, which fails every comparison, if there are too few values to judge."""
    known = np.sort(values[np.isfinite(values)])
    return float(known[int(share * len(known))]) if len(known) >= FEWEST_PIXELS else np.nan
