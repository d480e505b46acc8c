"""How an area's extra bands go with the network's: one linear map, learnt from its own pixels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from kgvsf.data.bands import REFLECTANCE_SCALE
from kgvsf.models.statistics.same_day import robust_ridge

MOST_VALUES = 6000  # of one band, over all pixels and dates, to learn from
LEAST_ERROR = 0.002  # reflectance; a handful of pixels can fit better than the map really is


@dataclass(frozen=True)
class BandMap:
    """From (..., band) reflectance of the network's bands to (..., extra) reflectance."""

    weights: Tensor  # (band, extra)
    shift: Tensor  # (extra,)
    error: Tensor  # (extra,) mean absolute error
    known: Tensor  # (extra,) false for a band that had no clear value, which maps to 0

    def __call__(self, reflectance: Tensor) -> Tensor:
        return reflectance @ self.weights + self.shift


def fit_band_map(counts: Tensor, clear: Tensor, band_count: int) -> BandMap:
    """From (time, band, y, x) counts where `clear`; the first `band_count` are the network's."""
    values = counts.movedim(1, -1)[clear]
    extra_count = counts.shape[1] - band_count
    weights = torch.zeros(band_count, extra_count, device=counts.device)
    shift = weights.new_zeros(extra_count)
    error = weights.new_zeros(extra_count)
    known = (values[:, band_count:] > 0).any(0)
    for extra in known.nonzero()[:, 0].tolist():
        slot = band_count + extra
        measured = values[values[:, slot] > 0]
        sample = measured[:: -(-len(measured) // MOST_VALUES)] / REFLECTANCE_SCALE
        ridge, residual = robust_ridge(sample[:, :band_count], sample[:, slot, None])
        weights[:, extra] = ridge.weights[:, 0]
        shift[extra] = (ridge.shift - ridge.centre @ ridge.weights)[0]
        error[extra] = residual.abs().mean().clamp_min(LEAST_ERROR)
    return BandMap(weights, shift, error, known)
