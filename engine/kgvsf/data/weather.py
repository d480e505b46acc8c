"""Daily weather of one place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The weather that goes with a target day starts this many days before it.
WEATHER_BEFORE = 190
WEATHER_DAYS = 220

# The physically possible range of each variable.
VARIABLES = {
    "tmin_c": (-90.0, 60.0),
    "tmax_c": (-90.0, 60.0),
    "tmean_c": (-90.0, 60.0),
    "precip_mm": (0.0, 1000.0),
    "wind_u": (-75.0, 75.0),
    "wind_v": (-75.0, 75.0),
    "wind_speed_ms": (0.0, 75.0),
    "pressure_hpa": (450.0, 1090.0),
    "cloud_cover": (0.0, 1.0),
    "solar_mj_m2": (0.0, 50.0),
}


@dataclass(frozen=True)
class Weather:
    """Consecutive days from `start`. A missing value is NaN; a missing variable is left out."""

    start: int = 0
    columns: Mapping[str, NDArray[np.float32]] = field(default_factory=dict)
    credits: tuple[str, ...] = ()

    @classmethod
    def from_rows(
        cls, days: ArrayLike, columns: Mapping[str, ArrayLike], credits: Sequence[str] = ()
    ) -> Self:
        """From rows in any order, with gaps or without."""
        numbers = np.asarray(days, np.int64)
        if not len(numbers):
            return cls()
        start = int(numbers.min())
        daily = {}
        for name, values in columns.items():
            column = np.full(int(numbers.max()) - start + 1, np.nan, np.float32)
            column[numbers - start] = np.asarray(values, np.float32)
            if np.isfinite(column).any():
                daily[name] = column
        return cls(start if daily else 0, daily, tuple(credits))

    def __bool__(self) -> bool:
        return bool(self.columns)

    @property
    def days(self) -> NDArray[np.int64]:
        """The day of each value in a column."""
        return self.start + np.arange(max(map(len, self.columns.values()), default=0))

    @property
    def last_day(self) -> int:
        """The last day with any value."""
        known = [np.flatnonzero(np.isfinite(column))[-1] for column in self.columns.values()]
        return self.start + int(max(known, default=-1))

    def table(self, names: Sequence[str], first: int, count: int) -> NDArray[np.float32]:
        """(day, variable) for `count` days from `first`. Mean temperature is derived if need be."""
        table = np.stack([self._span(name, first, count) for name in names], 1)
        if "tmean_c" in names:
            mean = table[:, names.index("tmean_c")]
            middle = (self._span("tmin_c", first, count) + self._span("tmax_c", first, count)) / 2
            np.copyto(mean, middle, where=np.isnan(mean))
        return table

    def on(self, names: Sequence[str], days: NDArray[np.int64]) -> NDArray[np.float32]:
        """(day, variable) on any days."""
        first = int(days.min(initial=days.max(initial=0)))
        return self.table(names, first, int(days.max(initial=0)) - first + 1)[days - first]

    def between(self, first: int, last: int) -> Self:
        """Both ends are included."""
        kept = (self.days >= first) & (self.days <= last)
        columns = {name: column[kept] for name, column in self.columns.items()}
        return self.from_rows(self.days[kept], columns, self.credits)

    def until(self, last: int) -> Self:
        """Without the days after `last`."""
        return self.between(self.start, last)

    def shifted(self, days: int) -> Self:
        """The same weather, that many days later."""
        return replace(self, start=self.start + days)

    def filled_from(self, other: "Weather") -> "Weather":
        """These values, and the other's wherever these are missing."""
        if not self or not other:
            return self or other
        days = np.arange(min(self.start, other.start), max(self.days[-1], other.days[-1]) + 1)
        columns = {}
        for name in {**self.columns, **other.columns}:
            own = self._span(name, int(days[0]), len(days))
            spare = other._span(name, int(days[0]), len(days))
            columns[name] = np.where(np.isnan(own), spare, own)
        return self.from_rows(days, columns, tuple(dict.fromkeys(self.credits + other.credits)))

    def _span(self, name: str, first: int, count: int) -> NDArray[np.float32]:
        span = np.full(count, np.nan, np.float32)
        column = self.columns.get(name, span[:0])
        low = max(first, self.start)
        high = min(first + count, self.start + len(column))
        if low < high:
            span[low - first : high - first] = column[low - self.start : high - self.start]
        return span
