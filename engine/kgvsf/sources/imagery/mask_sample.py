"""A bounded sample of an area's cloud masks, which decides the dates that are worth reading."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from kgvsf.data.bands import Sky
from kgvsf.data.cube import Cube
from kgvsf.data.windows import Window, tiles, window_shape
from kgvsf.days import iso
from kgvsf.errors import NoImageryError
from kgvsf.sources.vectors.area import Area, pixels_in

BLOCK = 64  # pixels a side
STRIDE = 4  # one pixel in so many is kept, each way
MAX_BLOCKS = 100
READ_AT_ONCE = 640 * 640  # pixels; a smaller area is read in one piece
GOOD_SHARE = 0.3
NEW_GROUND_SHARE = 0.02  # that makes a poor date worth reading while good ones are still sought
UNMASKED_WORTH = 0.4  # of a good date: where there is no mask, many will turn out to be cloudy
DATES_A_READ = 8  # while looking for the nearest
MOST_DATES_A_READ = 64


class MaskSample:
    """The masks of up to `MAX_BLOCKS` blocks of the area, chosen at random and read on demand."""

    def __init__(self, cube: Cube, area: Area | None) -> None:
        self.cube = cube
        self.is_compact = np.prod(window_shape(cube.whole)) <= READ_AT_ONCE
        self.blocks: list[Window] = []
        inside = []
        for block in _shuffled_blocks(cube, area):
            covered = pixels_in(area, cube.grid[block])
            if covered.any():
                self.blocks.append(block)
                inside.append(_to_block(covered, False))
            if len(inside) == MAX_BLOCKS:
                break
        if not inside:
            raise NoImageryError("The area lies outside the imagery. Move it, or leave aoi out.")
        cells = (BLOCK // STRIDE, STRIDE)
        self._inside = np.reshape(inside, (-1, *cells, *cells)).any((2, 4))
        self._pixels = np.array(inside)
        self._sky: dict[int, NDArray[np.uint8]] = {}
        self._shares: dict[int, NDArray[np.float64]] = {}

    def sky(self, time_indices: Sequence[int]) -> NDArray[np.uint8]:
        """Sampled states as (time, block, y, x); outside the area there is no data."""
        missing = [time_index for time_index in time_indices if time_index not in self._sky]
        for start in range(0, len(missing), MOST_DATES_A_READ):
            some = missing[start : start + MOST_DATES_A_READ]
            read = self.read(self.cube.read_sky, some, self.blocks, Sky.NO_DATA).swapaxes(0, 1)
            sky = np.where(self._inside, read[..., ::STRIDE, ::STRIDE], np.uint8(Sky.NO_DATA))
            self._sky |= zip(some, sky, strict=True)
            for time_index, states in zip(some, read[:, self._pixels], strict=True):
                self._shares[time_index] = np.bincount(states, minlength=len(Sky)) / len(states)
        sampled = np.array([self._sky[time_index] for time_index in time_indices], np.uint8)
        return sampled.reshape(-1, *self._inside.shape)

    def visible(self, time_indices: Sequence[int]) -> NDArray[np.bool_]:
        """(time, sampled cell of the area): whether the ground may be visible."""
        return self.sky(time_indices)[:, self._inside] <= Sky.UNKNOWN

    def share(self, time_indices: Sequence[int]) -> NDArray[np.float64]:
        """(time,): how much of the area may show ground."""
        return self.state_shares(time_indices)[:, : Sky.UNKNOWN + 1].sum(1)

    def state_shares(self, time_indices: Sequence[int]) -> NDArray[np.float64]:
        """(time, `Sky` state): the share of the area in each."""
        self.sky(time_indices)
        return np.reshape([self._shares[time_index] for time_index in time_indices], (-1, len(Sky)))

    def scenes(self, time_indices: Sequence[int]) -> list[dict[str, Any]]:
        """The date, clear share and scene names of each, for the provenance."""
        shares = self.share(time_indices).tolist()
        return [
            {
                "date": iso(self.cube.days[time_index]),
                "clear_share": round(share, 3),
                "names": self.cube.acquisitions[time_index].scenes,
            }
            for time_index, share in zip(time_indices, shares, strict=True)
        ]

    def read(
        self,
        reader: Callable[[Sequence[int], Window], NDArray[Any]],
        time_indices: Sequence[int],
        blocks: Sequence[Window],
        fill: int,
    ) -> NDArray[Any]:
        """(block, time, ..., y, x), with `fill` where a block overhangs the cube."""
        if self.is_compact:
            whole = reader(time_indices, self.cube.whole)
            return np.stack([_to_block(whole[..., *block], fill) for block in blocks])
        if reader == self.cube.read_bands:
            for block in blocks:
                self.cube.prefetch(time_indices, block)
        return np.stack([_to_block(reader(time_indices, block), fill) for block in blocks])

    def nearest(self, ordered: Sequence[int], count: int, most: int) -> list[int]:
        """The first `count` good time indices, and up to `most` if that shows ground not yet seen."""
        chosen: list[int] = []
        good = 0.0
        unseen = np.ones(self._inside.sum(), bool)
        start = 0
        while start < len(ordered):
            known = list(takewhile(self._sky.__contains__, ordered[start:]))
            some = known or ordered[start : start + DATES_A_READ]
            start += len(some)
            for time_index, visible, sky in zip(
                some, self.visible(some), self.sky(some), strict=True
            ):
                is_wanted = visible.mean() >= GOOD_SHARE and good < count
                enough_new = NEW_GROUND_SHARE if good < count else 0
                if is_wanted or (visible & unseen).mean() > enough_new:
                    chosen.append(time_index)
                    unseen &= ~visible | (sky[self._inside] == Sky.SNOW)
                if is_wanted:
                    good += UNMASKED_WORTH if (sky == Sky.UNKNOWN).any() else 1
                if len(chosen) == most or (good >= count and not unseen.any()):
                    return chosen
        return chosen

    def spread(self, first: int, last: int, count: int) -> list[int]:
        """The time index of the clearest date in each of `count` parts of a period, if it is good."""
        days = self.cube.days
        time_indices = np.flatnonzero((days >= first) & (days <= last))
        sky = self.sky(time_indices.tolist())[:, self._inside]
        merit = ((sky == Sky.CLEAR) | (sky == Sky.UNKNOWN)).mean(1)
        parts = (days[time_indices] - first) * count // (last - first + 1)
        best = [np.where(parts == part, merit, -1).argmax() for part in np.unique(parts)]
        return [int(time_indices[at]) for at in best if merit[at] >= GOOD_SHARE]


def _shuffled_blocks(cube: Cube, area: Area | None) -> list[Window]:
    """Those that touch the area, always in the same order."""
    blocks = tiles(cube.whole, BLOCK)
    order = np.random.default_rng(0).permutation(len(blocks))
    if area and not area.is_box:
        corners = np.array([(c.start, r.start, c.stop, r.stop) for r, c in blocks]).T
        boxes = shapely.box(
            *cube.grid.affine @ tuple(corners[:2]), *cube.grid.affine @ tuple(corners[2:])
        )
        order = order[shapely.intersects(area.outline(cube.grid.crs.proj), boxes[order])]  # type: ignore[union-attr]
    return [blocks[at] for at in order]


def _to_block(values: NDArray[Any], fill: int) -> NDArray[Any]:
    missing = [(0, 0)] * (values.ndim - 2) + [(0, BLOCK - size) for size in values.shape[-2:]]
    return np.pad(values, missing, constant_values=fill)
