"""One or more cubes as one, with the tiles and copies of each pass merged."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kgvsf.data.bands import Sky, core_bands, in_product_order
from kgvsf.data.cube import Cube, by_pass
from kgvsf.data.weather import Weather
from kgvsf.data.windows import Window, window_shape
from kgvsf.errors import InputError
from kgvsf.sources.imagery.dataset_cube import DatasetCube

GRID_TOLERANCE = 0.01  # of a pixel
Part = tuple[DatasetCube, int]  # a cube, and a time index in it
Reader = Callable[[DatasetCube, list[int]], NDArray[Any]]


class MergedCube(Cube):
    """Each pixel of a pass comes from the first part that has it. It does not close the cubes."""

    def __init__(self, cubes: Sequence[DatasetCube]) -> None:
        _check_alike(cubes)
        self._cubes = cubes
        self.grid = cubes[0].grid
        self.bands = in_product_order(set(cubes[0].bands).intersection(*(c.bands for c in cubes)))
        self.credits = tuple(dict.fromkeys(line for cube in cubes for line in cube.credits))
        weather = [cube.weather for cube in cubes if cube.weather is not None]
        self.weather = reduce(Weather.filled_from, weather) if weather else None
        parts = [(cube, at) for cube in cubes for at in range(len(cube.acquisitions))]
        steps = [cube.acquisitions[at] for cube, at in parts]
        passes = by_pass(steps)
        self._parts = [[parts[member] for member in members] for members in passes]
        self.acquisitions = [
            replace(
                steps[members[0]],
                scenes=tuple(dict.fromkeys(name for at in members for name in steps[at].scenes)),
            )
            for members in passes
        ]

    def read_sky(self, time_indices: Sequence[int], window: Window) -> NDArray[np.uint8]:
        return self._merged(time_indices, window, lambda cube, own: cube.read_sky(own, window))

    def read_scl(self, time_indices: Sequence[int], window: Window) -> NDArray[np.uint8] | None:
        if not all("SCL" in cube.masks for cube in self._cubes):
            return None
        return self._merged(
            time_indices, window, lambda cube, own: np.asarray(cube.read_scl(own, window))
        )

    def read_bands(self, time_indices: Sequence[int], window: Window) -> NDArray[np.uint16]:
        def read(cube: DatasetCube, own: list[int]) -> NDArray[np.uint16]:
            counts = cube.read_bands(own, window)
            if cube.bands == self.bands:
                return counts
            return counts[:, [cube.bands.index(band) for band in self.bands]]

        return self._merged(time_indices, window, read)

    def drop_extra_bands(self) -> None:
        for cube in self._cubes:
            cube.drop_extra_bands()
        super().drop_extra_bands()

    def close(self) -> None:
        """The cubes are their opener's to close."""

    def _merged(self, time_indices: Sequence[int], window: Window, read: Reader) -> NDArray[Any]:
        """(time, ..., y, x)"""
        passes = [self._parts[time_index] for time_index in time_indices]
        merged = self._gathered([parts[0] for parts in passes], read)
        for at, parts in enumerate(passes):
            if len(parts) > 1:
                values = self._gathered(parts, read)
                best = self._best_parts(parts, window)
                for rank in range(1, len(parts)):
                    np.copyto(merged[at], values[rank], where=best == rank)
        return merged

    def _best_parts(self, parts: Sequence[Part], window: Window) -> NDArray[np.intp]:
        """(y, x): the first part with data, and among those the first whose mask knows."""
        sky = self._gathered(parts, lambda cube, own: cube.read_sky(own, window))
        lacks = np.zeros((len(parts), *window_shape(window)), bool)
        if self.bands:
            lacks = self._gathered(parts, lambda cube, own: cube.lacks_data(own, window))
        # The three flags are the binary digits of a rank, the gravest first.
        return np.argmin(4 * (sky == Sky.NO_DATA) + 2 * lacks + (sky == Sky.UNKNOWN), axis=0)

    def _gathered(self, parts: Sequence[Part], read: Reader) -> NDArray[Any]:
        """Reads each cube once."""
        cubes = list(dict.fromkeys(cube for cube, _ in parts)) or self._cubes[:1]
        reads = {cube: read(cube, [at for own, at in parts if own is cube]) for cube in cubes}
        if len(cubes) == 1:
            return reads[cubes[0]]
        remaining = {cube: iter(values) for cube, values in reads.items()}
        return np.stack([next(remaining[cube]) for cube, _ in parts])


def _check_alike(cubes: Sequence[DatasetCube]) -> None:
    first = cubes[0]
    tolerance = GRID_TOLERANCE * abs(first.grid.affine.a)
    for cube in cubes[1:]:
        shift = np.subtract(cube.grid.boundingbox.bbox, first.grid.boundingbox.bbox)
        is_same_way_up = (np.multiply(cube.grid.resolution.xy, first.grid.resolution.xy) > 0).all()
        is_on_grid = cube.grid.crs == first.grid.crs and cube.grid.shape == first.grid.shape
        if not (is_on_grid and is_same_way_up and abs(shift).max() <= tolerance):
            raise InputError(
                f"The cubes {first.name} and {cube.name} are on different grids. Give one at a "
                "time, or fetch them for the same area."
            )
        if core_bands(cube.bands) != core_bands(first.bands):
            raise InputError(
                f"The cubes {first.name} and {cube.name} have different bands. Give one at a "
                "time, or join them first."
            )
