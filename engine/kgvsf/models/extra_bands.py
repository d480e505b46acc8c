"""Estimate the bands that the network does not take.

Each starts from its own temporal anchor, and moves as the network and the seasonal anchor moved the
bands that it goes with. Nothing here feeds back into the network's bands.
"""

from dataclasses import replace

import torch
from torch import Tensor

from kgvsf.batching import in_parallel
from kgvsf.data.bands import MAX_COUNT, REFLECTANCE_SCALE
from kgvsf.data.series import Pixels, Series
from kgvsf.models.blend import Blend, Estimates
from kgvsf.models.networks.anchored_head import SIZE_FLOOR
from kgvsf.models.statistics.anchor import temporal_anchor
from kgvsf.models.statistics.band_map import BandMap
from kgvsf.models.statistics.same_day import SameDayRegression, Target

LEAST_WEIGHT = 1e-6


class ExtraBands:
    """The extra bands of one day in one window. Results are reflectance as (pixel, extra).

    Where the network's bands were measured and an extra one was not, its value is guessed from
    theirs, and the expected error grows by that of the guess.
    """

    def __init__(self, band_map: BandMap, series: Series, day: int, image: Tensor) -> None:
        """`series` and the day's own (y, x, band) reflectance `image` hold all bands."""
        self._map = band_map
        self._day = series.days.new_tensor([day])
        self._own = slice(len(band_map.weights))
        self._extra = slice(len(band_map.weights), None)
        self._series = series
        self._image = image
        self.measured = image[..., self._extra]  # (y, x, extra); 0 where it was not
        has_data = (image[..., self._own] > 0).any(-1, keepdim=True)
        # (y, x, extra), as is the share of each pixel's usable dates that were guessed.
        self.guessed = has_data & (self.measured == 0) & band_map.known
        self._guessed_share = torch.zeros_like(self.measured)
        self._guess_missing()

    def observed(self, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """The day's own values and their expected error, which is 0 unless they were guessed.

        Both are (y, x, extra), and 0 outside the (y, x) mask `chosen`.
        """
        kept = chosen[..., None]
        return self._image[..., self._extra] * kept, (self.guessed & kept) * self._map.error

    def estimate(self, pixels: Pixels, estimates: Estimates, blend: Blend) -> tuple[Tensor, Tensor]:
        """From other dates, with the expected error. `estimates` are the network's of `pixels`."""
        series = self._series.only(self._series.bands[self._extra])
        batches = replace(pixels, series=series).batches()
        anchor = torch.cat(in_parallel(lambda batch: temporal_anchor(batch, self._day), batches))
        moved = (estimates.blended(blend) - estimates.anchor) @ self._map.weights

        # The network's errors grow with the root of a band's level, so carry them over without it.
        closeness = self._map.weights.abs() + LEAST_WEIGHT
        relative = estimates.expected_error / (estimates.anchor + SIZE_FLOOR).sqrt()
        error = relative @ (closeness / closeness.sum(0)) * (anchor + SIZE_FLOOR).sqrt()
        guess_error = pixels.pick(self._guessed_share[None]) * self._map.error
        return (anchor + moved).clamp_min(0), torch.hypot(error, guess_error)

    def widened(self, target: Target, pixels: Pixels, estimates: Estimates, blend: Blend) -> Target:
        """The same-day `target` of the network's bands, with the extra ones after them."""
        estimate, error = self.estimate(pixels, estimates, blend)
        return replace(
            target,
            series=self._series,
            observed=self._image,
            estimate=torch.cat([target.estimate, pixels.image(estimate)], -1),
            expected_error=torch.cat([target.expected_error, pixels.image(error)], -1),
        )

    def joined(
        self, regression: SameDayRegression, target: Target, hidden: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The `hidden` pixels of a `widened` target, with the expected error."""
        values, error = regression.apply(target, hidden)
        guess_error = self.guessed[hidden] * self._map.error
        return values[:, self._extra], torch.hypot(error[:, self._extra], guess_error)

    def _guess_missing(self) -> None:
        """By the map, shifted by how the pixel departs from it on the dates that have the band."""
        series = self._series
        usable = series.usable[0, ..., None]
        missing = (series.counts[0, ..., self._extra] == 0) & usable & self._map.known
        lacking = missing.flatten(2).any(-1) | self.guessed.any(-1)
        if not lacking.any():
            return
        counts = series.counts.clone()
        self._image = self._image.clone()
        for batch in Pixels.where(series, lacking).batches():
            place = batch.row, batch.column
            history = batch.reflectance[..., self._extra]
            mapped = self._map(batch.reflectance[..., self._own])
            measured = usable[place] & (history > 0)
            offset = ((history - mapped) * measured).sum(1) / measured.sum(1).clamp_min(1)

            guess = ((mapped + offset[:, None]) * REFLECTANCE_SCALE).round().clamp(1, MAX_COUNT)
            extra_counts = counts[0, ..., self._extra]
            extra_counts[place] = torch.where(missing[place], guess.short(), extra_counts[place])
            dates = usable[place].sum(1).clamp_min(1)
            self._guessed_share[place] = missing[place].sum(1) / dates

            guess = self._map(self._image[place][:, self._own]) + offset
            guess = guess.clamp_min(1 / REFLECTANCE_SCALE)
            extra_image = self._image[..., self._extra]
            extra_image[place] = torch.where(self.guessed[place], guess, extra_image[place])
        self._series = replace(series, counts=counts)
