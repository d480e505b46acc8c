"""A time series of images on one grid, read by window."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from kgvsf.data.weather import Weather
from kgvsf.data.windows import Window, moved
from kgvsf.days import day_number

MAX_DATES = 48  # in one estimate: a pixel's pattern of usable dates must fit an integer


@dataclass(frozen=True)
class Acquisition:
    """One pass of one satellite over the area."""

    time: datetime  # UTC
    platform: str | None = None
    orbit: int | None = None
    scenes: tuple[str, ...] = ()


class Cube(ABC):
    grid: GeoBox
    bands: tuple[str, ...]
    acquisitions: Sequence[Acquisition]  # in time order
    weather: Weather | None = None
    credits: tuple[str, ...] = ()

    @abstractmethod
    def read_sky(self, dates: Sequence[int], window: Window) -> NDArray[np.uint8]:
        """The delivered mask as `Sky` states, (date, y, x); `dates` index `acquisitions`."""

    @abstractmethod
    def read_bands(self, dates: Sequence[int], window: Window) -> NDArray[np.uint16]:
        """Reflectance x 10000 with no offset, (date, band, y, x); 0 is no data."""

    @abstractmethod
    def read_scl(self, dates: Sequence[int], window: Window) -> NDArray[np.uint8] | None:
        """The Level-2A scene classes, (date, y, x), if the imagery has them."""

    def prefetch(self, dates: Sequence[int], window: Window) -> None:  # noqa: B027
        """Start getting bands that will soon be read."""

    @abstractmethod
    def close(self) -> None:
        """Release files and threads."""

    @cached_property
    def days(self) -> NDArray[np.int64]:
        return np.array([day_number(a.time.date()) for a in self.acquisitions], np.int64)

    @property
    def whole(self) -> Window:
        return slice(0, self.grid.height), slice(0, self.grid.width)


class Subcube(Cube):
    """Some dates and one window of another cube."""

    def __init__(self, cube: Cube, dates: Sequence[int], window: Window) -> None:
        self._cube, self._dates, self._window = cube, dates, window
        self.grid, self.bands = cube.grid[window], cube.bands
        self.weather, self.credits = cube.weather, cube.credits
        self.acquisitions = [cube.acquisitions[date] for date in dates]

    def read_sky(self, dates: Sequence[int], window: Window) -> NDArray[np.uint8]:
        return self._cube.read_sky(*self._in_parent(dates, window))

    def read_bands(self, dates: Sequence[int], window: Window) -> NDArray[np.uint16]:
        return self._cube.read_bands(*self._in_parent(dates, window))

    def read_scl(self, dates: Sequence[int], window: Window) -> NDArray[np.uint8] | None:
        return self._cube.read_scl(*self._in_parent(dates, window))

    def prefetch(self, dates: Sequence[int], window: Window) -> None:
        self._cube.prefetch(*self._in_parent(dates, window))

    def close(self) -> None:
        self._cube.close()

    def _in_parent(self, dates: Sequence[int], window: Window) -> tuple[list[int], Window]:
        top, left = self._window[0].start, self._window[1].start
        return [self._dates[date] for date in dates], moved(window, top, left)


def centre_of(grid: GeoBox) -> tuple[float, float]:
    """Longitude and latitude."""
    lon, lat = grid.extent.centroid.to_crs("EPSG:4326").coords[0]
    return (lon + 180) % 360 - 180, lat
