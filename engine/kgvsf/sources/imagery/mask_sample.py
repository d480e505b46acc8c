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

BLOCK, STRIDE = 64, 4
MAX_BLOCKS = 100
READ_AT_ONCE = 640 * 640  # pixels; a smaller area is read in one piece
GOOD_SHARE = 0.3
DATES_A_READ = 8


class MaskSample:
    def __init__(self, cube: Cube, area: Area | None) -> None:
        self.cube, self.is_compact = cube, np.prod(window_shape(cube.whole)) <= READ_AT_ONCE
        blocks, self.blocks, inside = tiles(cube.whole, BLOCK), [], []
        order = np.random.default_rng(0).permutation(len(blocks))
        if area and not area.is_box:
            corners = np.array([(c.start, r.start, c.stop, r.stop) for r, c in blocks]).T
            boxes = shapely.box(
                *cube.grid.affine @ tuple(corners[:2]), *cube.grid.affine @ tuple(corners[2:])
            )
            order = order[shapely.intersects(area.outline(cube.grid.crs.proj), boxes[order])]  # type: ignore[union-attr]
        for index in order:
            covered = pixels_in(area, cube.grid[blocks[index]])
            if covered.any():
                self.blocks.append(blocks[index])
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

    def sky(self, dates: Sequence[int]) -> NDArray[np.uint8]:
        """Sampled states as (date, block, y, x); outside the area there is no data."""
        missing = [date for date in dates if date not in self._sky]
        for some in (missing[start : start + 64] for start in range(0, len(missing), 64)):
            read = self.read(self.cube.read_sky, some, self.blocks, Sky.NO_DATA).swapaxes(0, 1)
            sky = np.where(self._inside, read[..., ::STRIDE, ::STRIDE], np.uint8(Sky.NO_DATA))
            self._sky |= zip(some, sky, strict=True)
            for date, states in zip(some, read[:, self._pixels], strict=True):
                self._shares[date] = np.bincount(states, minlength=len(Sky)) / len(states)
        return np.array([self._sky[date] for date in dates], np.uint8).reshape(
            -1, *self._inside.shape
        )

    def visible(self, dates: Sequence[int]) -> NDArray[np.bool_]:
        """(date, sampled cell of the area): whether the ground may be visible."""
        return self.sky(dates)[:, self._inside] <= Sky.UNKNOWN

    def share(self, dates: Sequence[int]) -> NDArray[np.float64]:
        """How much of the area may show ground, on each date."""
        return self.state_shares(dates)[:, : Sky.UNKNOWN + 1].sum(1)

    def state_shares(self, dates: Sequence[int]) -> NDArray[np.float64]:
        """(date, `Sky` state)"""
        self.sky(dates)
        return np.reshape([self._shares[date] for date in dates], (-1, len(Sky)))

    def scenes(self, dates: Sequence[int]) -> list[dict[str, Any]]:
        """For the provenance."""
        return [
            {
                "date": iso(self.cube.days[date]),
                "clear_share": round(share, 3),
                "names": self.cube.acquisitions[date].scenes,
            }
            for date, share in zip(dates, self.share(dates).tolist(), strict=True)
        ]

    def read(
        self,
        reader: Callable[[Sequence[int], Window], NDArray[Any]],
        dates: Sequence[int],
        blocks: Sequence[Window],
        fill: int,
    ) -> NDArray[Any]:
        """(block, date, ..., y, x), with `fill` where a block overhangs the cube."""
        if not self.is_compact:
            for block in blocks if reader == self.cube.read_bands else []:
                self.cube.prefetch(dates, block)
            return np.stack([_to_block(reader(dates, block), fill) for block in blocks])
        whole = reader(dates, self.cube.whole)
        return np.stack([_to_block(whole[..., *block], fill) for block in blocks])

    def nearest(self, ordered: Sequence[int], count: int, most: int) -> list[int]:
        """The first `count` good dates, and up to `most` if that shows ground not yet seen."""
        chosen: list[int] = []
        good, unseen = 0.0, np.ones(self._inside.sum(), bool)
        start = 0
        while start < len(ordered):
            known = list(takewhile(self._sky.__contains__, ordered[start:]))
            dates = known or ordered[start : start + DATES_A_READ]
            start += len(dates)
            for date, visible, sky in zip(dates, self.visible(dates), self.sky(dates), strict=True):
                wanted = visible.mean() >= GOOD_SHARE and good < count
                if wanted or (visible & unseen).mean() > (0.02 if good < count else 0):
                    chosen.append(date)
                    unseen &= ~visible | (sky[self._inside] == Sky.SNOW)
                    # Where there is no mask, many dates will turn out to be cloudy.
                    good += wanted * (0.4 if (sky == Sky.UNKNOWN).any() else 1)
                if len(chosen) == most or (good >= count and not unseen.any()):
                    return chosen
        return chosen

    def spread(self, first: int, last: int, count: int) -> list[int]:
        """The clearest date of each of `count` equal parts of a period, if it is good."""
        days = self.cube.days
        dates = np.flatnonzero((days >= first) & (days <= last))
        sky = self.sky(dates.tolist())[:, self._inside]
        merit = ((sky == Sky.CLEAR) | (sky == Sky.UNKNOWN)).mean(1)
        part = (days[dates] - first) * count // (last - first + 1)
        best = [np.where(part == p, merit, -1).argmax() for p in np.unique(part)]
        return [int(dates[index]) for index in best if merit[index] >= GOOD_SHARE]


def _to_block(values: NDArray[Any], fill: int) -> NDArray[Any]:
    missing = [(0, 0)] * (values.ndim - 2) + [(0, BLOCK - size) for size in values.shape[-2:]]
    return np.pad(values, missing, constant_values=fill)
