"""A window of a cube in memory, and the screened `Series` that the models get from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kgvsf.data.bands import BANDS, MAX_COUNT, Sky, filled_slots
from kgvsf.data.cube import Cube, centre_of
from kgvsf.data.series import Series
from kgvsf.data.windows import Window, padded, tiles
from kgvsf.screening.missed_cloud import REACH, SCREEN_BANDS, screen
from kgvsf.sources.imagery.mask_sample import BLOCK, MaskSample

# Snow stands in for a day only if it lay on both sides of it, or was seen this recently.
SNOW_LASTS_DAYS = 12
# A pixel that is masked on every date (a white roof, say) borrows a neighbour's series.
_NEIGHBOURS = sorted(
    ((down, right) for down in range(-3, 4) for right in range(-3, 4) if down or right),
    key=lambda step: step[0] ** 2 + step[1] ** 2,
)


@dataclass(frozen=True)
class Stack:
    """Images of one place in time order.

    Its slots are a network's `bands`, which start with `BANDS`, and then any `extra` ones. Only the
    network's decide a pixel's `sky`, so an extra band may be 0, not measured, under a clear sky.
    """

    counts: Tensor  # (time, band, y, x) int16, reflectance x 10000
    sky: Tensor  # (time, y, x) `Sky` states
    days: Tensor  # (time,)
    has_band: Tensor  # (band,) whether the imagery fills that slot
    latitude: float
    bands: tuple[str, ...] = BANDS
    extra: tuple[str, ...] = ()

    @classmethod
    def read(
        cls,
        cube: Cube,
        time_indices: Sequence[int],
        window: Window,
        device: torch.device,
        bands: tuple[str, ...] = BANDS,
        extra: tuple[str, ...] = (),
    ) -> Self:
        """Bands are not read on dates when the window shows no ground."""
        sky = cube.read_sky(time_indices, window)
        shown = np.flatnonzero((sky <= Sky.UNKNOWN).any((1, 2)))
        stored = cube.read_bands(np.take(time_indices, shown).tolist(), window)
        return cls._assemble(cube, time_indices, sky, shown, stored, bands, extra, device)

    @classmethod
    def read_sample(
        cls,
        masks: MaskSample,
        time_indices: Sequence[int],
        blocks: Sequence[Window],
        device: torch.device,
        bands: tuple[str, ...] = BANDS,
        extra: tuple[str, ...] = (),
    ) -> Self:
        """Blocks of the area as one image: in their places if they are all of it, else in a row."""
        cube = masks.cube
        if len(blocks) == len(tiles(cube.whole, BLOCK)):
            return cls.read(cube, time_indices, cube.whole, device, bands, extra)
        sky = np.concatenate(masks.read(cube.read_sky, time_indices, blocks, Sky.NO_DATA), -1)
        shown = np.flatnonzero((sky <= Sky.UNKNOWN).any((1, 2)))
        parts = masks.read(cube.read_bands, np.take(time_indices, shown).tolist(), blocks, 0)
        stored = np.concatenate(parts, -1)
        return cls._assemble(cube, time_indices, sky, shown, stored, bands, extra, device)

    @classmethod
    def _assemble(
        cls,
        cube: Cube,
        time_indices: Sequence[int],
        sky: NDArray[np.uint8],
        shown: NDArray[np.intp],
        stored: NDArray[np.uint16],
        bands: tuple[str, ...],
        extra: tuple[str, ...],
        device: torch.device,
    ) -> Self:
        slots = bands + extra
        filled = filled_slots(slots, cube.bands)
        counts = np.zeros((len(time_indices), len(slots), *sky.shape[1:]), np.int16)
        for at, images in zip(shown, stored, strict=True):
            for slot, position in filled.items():
                image = images[position]
                unmeasured = (image == 0) | (image > MAX_COUNT)
                if slot < len(bands):
                    counts[at, slot] = np.minimum(image, MAX_COUNT)
                    sky[at][unmeasured & (sky[at] != Sky.CLOUD)] = Sky.NO_DATA
                else:
                    counts[at, slot] = image * ~unmeasured
        return cls(
            counts=torch.from_numpy(counts).to(device),
            sky=torch.from_numpy(sky).to(device),
            days=torch.from_numpy(cube.days[list(time_indices)]).to(device),
            has_band=torch.tensor([slot in filled for slot in range(len(slots))], device=device),
            latitude=centre_of(cube.grid)[1],
            bands=bands,
            extra=extra,
        )

    def select(self, times: Tensor) -> Self:
        """Some of the images, by their positions or by a (time,) mask."""
        return replace(self, counts=self.counts[times], sky=self.sky[times], days=self.days[times])

    def crop(self, window: Window) -> Self:
        """A view of those rows and columns, which shares this stack's memory."""
        return replace(self, counts=self.counts[..., *window], sky=self.sky[..., *window])

    def screened(self) -> Self:
        """With missed cloud marked in `sky`, and no state left `UNKNOWN`."""
        own = slice(len(SCREEN_BANDS))
        sky = screen(self.counts[:, own], self.has_band[own], self.sky, self.days)
        return replace(self, sky=sky)

    def series(self, day: int, *, without: int | None = None) -> Series:
        """The screened observations from which to estimate `day`, less the date at `without`."""
        sky = self.sky.permute(1, 2, 0).clone(memory_format=torch.contiguous_format)
        if without is not None:
            sky[..., without] = Sky.NO_DATA
        usable = _usable(sky, self.days - day)
        counts = self.counts.permute(2, 3, 0, 1).clone(memory_format=torch.contiguous_format)
        _borrow_for_holes(counts, usable, (sky == Sky.CLOUD).any(-1))
        return Series(
            counts=counts[None],
            usable=usable[None],
            days=self.days[None],
            has_band=self.has_band[None],
            latitude=torch.tensor([self.latitude], device=sky.device),
            bands=self.bands + self.extra,
        )


def surroundings(window: Window, view: int, cube: Cube) -> tuple[Window, Window]:
    """What a network with that view needs around a window, and what must be read to screen that."""
    context = padded(window, view, cube.whole)
    return context, padded(context, REACH, cube.whole)


def _usable(sky: Tensor, offset: Tensor) -> Tensor:
    """Snow-free ground, unless snow is what the day most likely shows."""
    clear = sky == Sky.CLEAR
    snow = sky == Sky.SNOW
    if not snow.any():
        return clear
    far = torch.iinfo(torch.int16).max

    def nearest(states: Tensor, side: Tensor) -> Tensor:
        return torch.where(states & side, offset.abs().to(torch.int16), far).amin(-1)

    snow_before = nearest(snow, offset <= 0)
    snow_after = nearest(snow, offset > 0)
    clear_before = nearest(clear, offset <= 0)
    clear_after = nearest(clear, offset > 0)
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
        hole = rows[found], columns[found]
        donor = near[0][found], near[1][found]
        counts[hole] = counts[donor]
        usable[hole] = usable[donor]
        rows = rows[~found]
        columns = columns[~found]
