"""Spectral indices. A row here gives an index its layer, its style and its column for parcels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kgvsf.data.bands import REFLECTANCE_SCALE, position_of

Ramp = Sequence[tuple[float, str]]  # values and their colours
_GREENNESS = ((-0.1, "#7f5a3c"), (0.2, "#e0cf9a"), (0.5, "#9cc25c"), (0.9, "#0b5d2a"))
_WETNESS = ((-0.6, "#8c510a"), (0, "#f5f5f5"), (0.6, "#08519c"))


def normalised_difference(first: Any, second: Any, floor: float = 0) -> Any:
    """Of arrays or tensors. A `floor` keeps it steady where both are near zero."""
    return (first - second) / (first + second + floor)


@dataclass(frozen=True)
class Index:
    """A formula of bands, and the colours of its layer."""

    name: str
    bands: tuple[str, ...]
    formula: Callable[..., Any]  # of those bands, as reflectance x 10000
    ramp: Ramp

    def fits(self, bands: Sequence[str]) -> bool:
        """Whether imagery with these bands can give it."""
        return all(position_of(band, bands) is not None for band in self.bands)

    def of(self, image: NDArray[np.integer], bands: Sequence[str]) -> NDArray[np.float32]:
        """Of (band, ...) reflectance x 10000; NaN where that has no data, or lacks a band."""
        if not self.fits(bands):
            return np.full(image.shape[1:], np.nan, np.float32)
        counts = [image[position_of(band, bands)] for band in self.bands]
        known = [np.where(values > 0, values, np.float32(np.nan)) for values in counts]
        return self.formula(*known).astype(np.float32, copy=False)


def _evi(nir: Any, red: Any, blue: Any) -> Any:
    """Huete et al. 2002. Bright blue, as of snow, can bring the divisor to zero."""
    divisor = np.maximum(nir + 6 * red - 7.5 * blue + REFLECTANCE_SCALE, 1)
    return np.clip(2.5 * (nir - red) / divisor, -1, 1)


def _savi(nir: Any, red: Any) -> Any:
    """Huete 1988, with a soil factor of 0.5."""
    return 1.5 * normalised_difference(nir, red, floor=0.5 * REFLECTANCE_SCALE)


NDVI = Index("ndvi", ("B8A", "B04"), normalised_difference, _GREENNESS)
INDICES = {
    index.name: index
    for index in (
        NDVI,
        Index("ndmi", ("B8A", "B11"), normalised_difference, _WETNESS),
        Index("ndwi", ("B03", "B8A"), normalised_difference, _WETNESS),
        Index("nbr", ("B8A", "B12"), normalised_difference, _GREENNESS),
        Index("evi", ("B8A", "B04", "B02"), _evi, _GREENNESS),
        Index("savi", ("B8A", "B04"), _savi, _GREENNESS),
    )
}
