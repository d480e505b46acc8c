"""A window of a cube in memory, and the screened `Series` that the models get from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kgvsf.data.bands import BANDS, Sky, slot_of
from kgvsf.data.cube import Cube, centre_of
from kgvsf.data.series import Series
from kgvsf.data.windows import Window, padded, tiles
from kgvsf.screening.missed_cloud import REACH, screen
from kgvsf.sources.imagery.mask_sample import BLOCK, MaskSample

MAX_COUNT = 32_767  # above it the sensor was saturated
# Snow stands in for a day only if it lay on both sides of it, or was seen this recently.
SNOW_LASTS_DAYS = 12
# A pixel that is masked on every date (a white roof, say) borrows a neighbour's series.
_NEIGHBOURS = sorted(
    ((down, right) for down in range(-3, 4) for right in range(-3, 4) if down or right),
    key=lambda step: step[0] ** 2 + step[1] ** 2,
)


@dataclass(frozen=True)
class Stack:
    counts: Tensor  # (time, 6, y, x) int16, reflectance x 10000
    sky: Tensor  # (time, y, x) `Sky` states
    days: Tensor  # (time,)
    has_band: Tensor  # (6,)
    latitude: float

    @classmethod
    def read(cls, cube: Cube, dates: Sequence[int], window: Window, device: torch.device) -> Self:
        """Bands are not read on dates when the window shows no ground."""
        sky = cube.read_sky(dates, window)
        shown = np.flatnonzero((sky <= Sky.UNKNOWN).any((1, 2)))
        stored = cube.read_bands(np.take(dates, shown).tolist(), window)
        return cls._assemble(cube, dates, sky, shown, stored, device)

    @classmethod
    def read_sample(
        cls, masks: MaskSample, dates: Sequence[int], blocks: Sequence[Window], device: torch.device
    ) -> Self:
        """Blocks of the area as one image: in their places if they are all of it, else in a row."""
        cube = masks.cube
        if len(blocks) == len(tiles(cube.whole, BLOCK)):
            return cls.read(cube, dates, cube.whole, device)
        sky = np.concatenate(masks.read(cube.read_sky, dates, blocks, Sky.NO_DATA), -1)
        shown = np.flatnonzero((sky <= Sky.UNKNOWN).any((1, 2)))
        stored = masks.read(cube.read_bands, np.take(dates, shown).tolist(), blocks, 0)
        return cls._assemble(cube, dates, sky, shown, np.concatenate(stored, -1), device)

    @classmethod
    def _assemble(
        cls,
        cube: Cube,
        dates: Sequence[int],
        sky: NDArray[np.uint8],
        shown: NDArray[np.intp],
        stored: NDArray[np.uint16],
        device: torch.device,
    ) -> Self:
        slots = [slot_of(band) for band in cube.bands]
        counts = np.zeros((len(dates), len(BANDS), *sky.shape[1:]), np.int16)
        for position, image in zip(shown, stored, strict=True):
            counts[position, slots] = np.minimum(image, MAX_COUNT)
            unmeasured = (image.min(0) == 0) | (image.max(0) > MAX_COUNT)
            sky[position][unmeasured & (sky[position] != Sky.CLOUD)] = Sky.NO_DATA
        return cls(
            torch.from_numpy(counts).to(device),
            torch.from_numpy(sky).to(device),
            torch.from_numpy(cube.days[list(dates)]).to(device),
            torch.tensor([slot in slots for slot in range(len(BANDS))], device=device),
            centre_of(cube.grid)[1],
        )

    def select(self, dates: Tensor) -> Self:
        return replace(self, counts=self.counts[dates], sky=self.sky[dates], days=self.days[dates])

    def crop(self, window: Window) -> Self:
        return replace(self, counts=self.counts[..., *window], sky=self.sky[..., *window])

    def screened(self) -> Self:
        return replace(self, sky=screen(self.counts, self.has_band, self.sky, self.days))

    def series(self, day: int, *, without: int | None = None) -> Series:
        """The screened observations from which to estimate `day`, less the date at `without`."""
        sky = self.sky.permute(1, 2, 0).clone(memory_format=torch.contiguous_format)
        if without is not None:
            sky[..., without] = Sky.NO_DATA
        usable = _usable(sky, self.days - day)
        counts = self.counts.permute(2, 3, 0, 1).clone(memory_format=torch.contiguous_format)
        _borrow_for_holes(counts, usable, (sky == Sky.CLOUD).any(-1))
        latitude = torch.tensor([self.latitude], device=sky.device)
        return Series(counts[None], usable[None], self.days[None], self.has_band[None], latitude)


def surroundings(window: Window, view: int, cube: Cube) -> tuple[Window, Window]:
    """What a network with that view needs around a window, and what must be read to screen that."""
    context = padded(window, view, cube.whole)
    return context, padded(context, REACH, cube.whole)


def _usable(sky: Tensor, offset: Tensor) -> Tensor:
    """Snow-free ground, unless snow is what the day most likely shows."""
    clear, snow = sky == Sky.CLEAR, sky == Sky.SNOW
    if not snow.any():
        return clear
    far = torch.iinfo(torch.int16).max

    def nearest(states: Tensor, side: Tensor) -> Tensor:
        return torch.where(states & side, offset.abs().to(torch.int16), far).amin(-1)

    snow_before, snow_after = nearest(snow, offset <= 0), nearest(snow, offset > 0)
    clear_before, clear_after = nearest(clear, offset <= 0), nearest(clear, offset > 0)
    enclosed = (snow_before < clear_before) & (snow_after < clear_after)
    lying = (snow_before < clear_before) & (snow_before <= SNOW_LASTS_DAYS) & (clear_after == far)
    return torch.where((enclosed | lying | ~clear.any(-1))[..., None], snow, clear)


def _borrow_for_holes(counts: Tensor, usable: Tensor, masked: Tensor) -> None:
    known = usable.any(-1)
    rows, columns = (masked & ~known).nonzero().T
    for down, right in _NEIGHBOURS:
        if not len(rows):
            return
        near = (
            (rows + down).clamp(0, known.shape[0] - 1),
            (columns + right).clamp(0, known.shape[1] - 1),
        )
        found = known[near]
        hole, donor = (rows[found], columns[found]), (near[0][found], near[1][found])
        counts[hole], usable[hole] = counts[donor], usable[donor]
        rows, columns = rows[~found], columns[~found]
