"""A time series of images on one grid, read by window."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from kgvsf.data.bands import core_bands
from kgvsf.data.sensors import Sensor, sensor_of
from kgvsf.data.weather import Weather
from kgvsf.data.windows import Window, moved
from kgvsf.days import day_number

MAX_DATES = 48  # in one estimate: a pixel's pattern of usable dates must fit an integer
DEGREES_AN_HOUR = 15
DAYTIME_HOURS = range(6, 18)  # of local solar time
# A pass takes minutes to cross an area; the same satellite returns after 100.
ONE_PASS = timedelta(minutes=40)


@dataclass(frozen=True)
class Acquisition:
    """One pass of one satellite over the area."""

    time: datetime  # UTC; midnight if only the date is known
    platform: str | None = None
    orbit: int | None = None
    scenes: tuple[str, ...] = ()
    longitude: float = 0  # of the area, which decides the day

    @property
    def sensor(self) -> Sensor:
        """The family that its platform belongs to."""
        return sensor_of(self.platform)

    @property
    def has_time_of_day(self) -> bool:
        """False where the imagery gives only dates."""
        return self.time.time() != time()

    @property
    def day(self) -> int:
        """The local solar day. A bare date, or a time at which no image is taken, is kept."""
        solar_time = self.time + timedelta(hours=self.longitude / DEGREES_AN_HOUR)
        if self.has_time_of_day and solar_time.hour in DAYTIME_HOURS:
            return day_number(solar_time.date())
        return day_number(self.time.date())

    def is_same_pass(self, other: "Acquisition") -> bool:
        """Whether both are tiles or copies of one pass."""
        if self.sensor != other.sensor or len({self.platform, other.platform} - {None}) > 1:
            return False
        if self.has_time_of_day and other.has_time_of_day:
            return abs(self.time - other.time) < ONE_PASS
        return self.day == other.day


def by_pass(acquisitions: Sequence[Acquisition]) -> list[list[int]]:
    """The positions of the tiles and copies of each pass, all in time order."""
    passes: list[list[int]] = []
    for position in sorted(range(len(acquisitions)), key=lambda at: acquisitions[at].time):
        for members in passes[-4:]:  # other satellites may have come between
            if acquisitions[position].is_same_pass(acquisitions[members[0]]):
                members.append(position)
                break
        else:
            passes.append([position])
    return passes


class Cube(ABC):
    """Imagery of any origin. A `time_index` is a position in `acquisitions`."""

    grid: GeoBox
    bands: tuple[str, ...]
    acquisitions: Sequence[Acquisition]  # in time order
    weather: Weather | None = None
    credits: tuple[str, ...] = ()

    @abstractmethod
    def read_sky(self, time_indices: Sequence[int], window: Window) -> NDArray[np.uint8]:
        """The delivered mask as `Sky` states, (time, y, x)."""

    @abstractmethod
    def read_bands(self, time_indices: Sequence[int], window: Window) -> NDArray[np.uint16]:
        """Reflectance x 10000 with no offset, (time, band, y, x); 0 is no data."""

    @abstractmethod
    def read_scl(self, time_indices: Sequence[int], window: Window) -> NDArray[np.uint8] | None:
        """The Level-2A scene classes, (time, y, x), if the imagery has them."""

    def prefetch(self, time_indices: Sequence[int], window: Window) -> None:  # noqa: B027
        """Start getting bands that will soon be read."""

    def drop_extra_bands(self) -> None:
        """From here on, read only the bands that fill the slots of `BANDS`."""
        self.bands = core_bands(self.bands)

    @abstractmethod
    def close(self) -> None:
        """Release files and threads."""

    @cached_property
    def days(self) -> NDArray[np.int64]:
        """The local solar day of each acquisition."""
        return np.array([acquisition.day for acquisition in self.acquisitions], np.int64)

    @property
    def whole(self) -> Window:
        """The window of all pixels."""
        return slice(0, self.grid.height), slice(0, self.grid.width)


class Subcube(Cube):
    """Some acquisitions and one window of another cube."""

    def __init__(self, cube: Cube, time_indices: Sequence[int], window: Window) -> None:
        self._cube = cube
        self._time_indices = time_indices
        self._window = window
        self.grid = cube.grid[window]
        self.bands = cube.bands
        self.weather = cube.weather
        self.credits = cube.credits
        self.acquisitions = [cube.acquisitions[time_index] for time_index in time_indices]

    def read_sky(self, time_indices: Sequence[int], window: Window) -> NDArray[np.uint8]:
        return self._cube.read_sky(*self._in_parent(time_indices, window))

    def read_bands(self, time_indices: Sequence[int], window: Window) -> NDArray[np.uint16]:
        return self._cube.read_bands(*self._in_parent(time_indices, window))

    def read_scl(self, time_indices: Sequence[int], window: Window) -> NDArray[np.uint8] | None:
        return self._cube.read_scl(*self._in_parent(time_indices, window))

    def prefetch(self, time_indices: Sequence[int], window: Window) -> None:
        self._cube.prefetch(*self._in_parent(time_indices, window))

    def drop_extra_bands(self) -> None:
        self._cube.drop_extra_bands()
        super().drop_extra_bands()

    def close(self) -> None:
        self._cube.close()

    def _in_parent(self, time_indices: Sequence[int], window: Window) -> tuple[list[int], Window]:
        rows, columns = self._window
        in_parent = [self._time_indices[time_index] for time_index in time_indices]
        return in_parent, moved(window, rows.start, columns.start)


def centre_of(grid: GeoBox) -> tuple[float, float]:
    """Longitude and latitude."""
    lon, lat = grid.extent.centroid.to_crs("EPSG:4326").coords[0]
    return (lon + 180) % 360 - 180, lat
