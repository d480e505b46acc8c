"""Predict a fitted image on one chip. Margins make each chip independent of the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kgvsf.backtest.extra_bands import GUESS_FACTOR
from kgvsf.data.bands import REFLECTANCE_SCALE, Sky, extra_bands, slots_of
from kgvsf.data.series import Series
from kgvsf.data.weather import Weather
from kgvsf.data.windows import within
from kgvsf.models.extra_bands import ExtraBands
from kgvsf.models.statistics.band_map import BandMap
from kgvsf.screening.stack import Stack, surroundings
from kgvsf.tasks.chips import Chip
from kgvsf.tasks.images.fillers import BlendFill, Evidence, PrithviFill

CHANGE_DAYS = 5  # change is measured against an observation at least this much earlier
MAX_VALUE = np.iinfo(np.uint16).max
NO_AGE = torch.iinfo(torch.int16).max


class PixelSource(IntEnum):
    """The values of the quality raster's band `source`."""

    NONE = 0
    OBSERVED = 1
    MODELLED = 2


@dataclass(frozen=True)
class ChipLayers:
    """Images are (band, y, x), reflectance x 10000; the others are (y, x)."""

    screened_out: NDArray[np.bool_]  # clear by the delivered mask, but not by screening
    image: NDArray[np.uint16]
    error: NDArray[np.uint16]  # half-width of the 90% interval
    source: NDArray[np.uint16]
    age: NDArray[np.uint16]  # days to the nearest observation
    earlier: NDArray[np.uint16]  # the last observation at least `CHANGE_DAYS` before, or 0
    earlier_age: NDArray[np.uint16]

    def masked(self, inside: NDArray[np.bool_]) -> "ChipLayers":
        """With no data outside that (y, x) mask."""
        return ChipLayers(*(layer * inside for layer in vars(self).values()))


def evidence_in(stack: Stack, day: int, target: int | None, band_map: BandMap | None) -> Evidence:
    """`target` is the position in the screened `stack` of the day's own acquisition, if any."""
    series = stack.series(day, without=target)
    counts = stack.counts[target or 0]
    extra = None
    if band_map:
        extra = ExtraBands(band_map, series, day, counts.permute(1, 2, 0) / REFLECTANCE_SCALE)
    return Evidence(
        day=day,
        series=series.only(stack.bands),
        counts=counts[: len(stack.bands)],
        observed=_shows_ground(stack, target, Sky.SNOW),
        extra=extra,
    )


@dataclass(frozen=True)
class Predictor:
    """All that was fitted for one image, and nothing of its sample."""

    day: int
    time_indices: list[int]
    shown: list[int]  # those of them that are worth fetching ahead
    target: int | None  # the position among `time_indices` of the day's own acquisition
    fill: BlendFill | PrithviFill
    ensembles: Sequence[Sequence[Weather]]
    device: torch.device

    def __call__(self, chip: Chip) -> list[ChipLayers]:
        """The chip under each ensemble of weather."""
        cube = chip.cube
        context, read = surroundings(chip.window, self.fill.margin, cube)
        bands = self.fill.bands
        extra = extra_bands(cube.bands, bands) if self.fill.band_map else ()
        delivered = Stack.read(cube, self.time_indices, read, self.device, bands, extra)
        stack = delivered.screened().crop(within(context, read))
        if (
            chip.following
        ):  # it arrives while this one is modelled; screening needs the memory first
            cube.prefetch(self.shown, surroundings(chip.following, self.fill.margin, cube)[1])
        part = within(chip.window, context)
        evidence = evidence_in(stack, self.day, self.target, self.fill.band_map)
        observed = evidence.observed
        hidden = torch.zeros_like(observed)
        hidden[part] = (~observed & evidence.series.usable[0].any(-1))[part]
        offered = _shows_ground(delivered.crop(within(context, read)), self.target, Sky.UNKNOWN)
        earlier, earlier_age = self._earlier(stack, evidence.series)
        slots = slots_of(cube.bands, bands + extra)
        source = PixelSource.OBSERVED * observed + PixelSource.MODELLED * hidden
        if evidence.extra:  # one guessed band is enough to mark the pixel
            source[observed & evidence.extra.guessed.any(-1)] = PixelSource.MODELLED

        def stored(layer: Tensor) -> NDArray[np.uint16]:
            return layer[..., *part].int().clamp_max(MAX_VALUE).cpu().numpy().astype(np.uint16)

        layers = []
        for members in self.ensembles:
            image, error, age = self._filled(evidence, hidden, members)
            layers.append(
                ChipLayers(
                    screened_out=(offered & ~observed)[part].cpu().numpy(),
                    image=stored(image[slots]),
                    error=stored(error[slots]),
                    source=stored(source),
                    age=stored(age),
                    earlier=stored(earlier[slots]),
                    earlier_age=stored(earlier_age),
                )
            )
        return layers

    def _filled(
        self, evidence: Evidence, hidden: Tensor, members: Sequence[Weather]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """(band, y, x) counts and their intervals, and (y, x) ages."""
        image = evidence.counts.permute(1, 2, 0) * evidence.observed[..., None].float()
        error = torch.zeros_like(image)
        if evidence.extra:
            values, guess_error = evidence.extra.observed(evidence.observed)
            image = torch.cat([image, (values * REFLECTANCE_SCALE).round()], -1)
            error = torch.cat([error, (guess_error * GUESS_FACTOR * REFLECTANCE_SCALE).ceil()], -1)
        age = torch.zeros_like(hidden, dtype=torch.int64)
        if hidden.any():
            filled = self.fill(evidence, hidden, members)
            image[hidden] = (filled.reflectance * REFLECTANCE_SCALE).round().clamp_min(1)
            error[hidden] = (filled.half_width * REFLECTANCE_SCALE).ceil()
            age[hidden] = filled.age
        if self.fill.band_map:
            for unknown in (~self.fill.band_map.known).nonzero()[:, 0].tolist():
                slot = len(self.fill.bands) + unknown
                image[..., slot][hidden] = 0
                error[..., slot][hidden] = 0
        return image.permute(2, 0, 1), error.permute(2, 0, 1), age

    def _earlier(self, stack: Stack, series: Series) -> tuple[Tensor, Tensor]:
        """Each pixel's last observation before the day, (band, y, x), and its age."""
        is_earlier = series.usable[0] & (stack.days <= self.day - CHANGE_DAYS)
        age, latest = torch.where(is_earlier, (self.day - stack.days).short(), NO_AGE).min(-1)
        counts = stack.counts.gather(0, latest.expand(1, stack.counts.shape[1], -1, -1))[0]
        return counts * (age < NO_AGE), age


def _shows_ground(stack: Stack, target: int | None, up_to: Sky) -> Tensor:
    if target is None:
        return torch.zeros_like(stack.sky[0], dtype=torch.bool)
    return stack.sky[target] <= up_to
