"""What-if weather for the days between `as_of` and the day to predict."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kgvsf.data.weather import Weather
from kgvsf.days import date_of, iso, years_before
from kgvsf.errors import InputError
from kgvsf.progress import Progress
from kgvsf.request.base import SCENARIOS
from kgvsf.sources.tables.files import split_layer
from kgvsf.sources.weather.as_of import WeatherAsOf
from kgvsf.sources.weather.table import read_weather_csv

FIRST_YEAR = 1981
COVERED_SHARE = 0.5  # of its days, that a scenario needs weather for


class _Change(NamedTuple):
    description: str
    rain_factor: float = 1.0
    degrees_added: float = 0.0


_CHANGES = {
    "drier": _Change("half the rain", rain_factor=0.5),
    "wetter": _Change("half as much rain again", rain_factor=1.5),
    "hotter": _Change("3 degrees hotter", degrees_added=3.0),
    "colder": _Change("3 degrees colder", degrees_added=-3.0),
}


class Scenario:
    """A named change, a past year or a file, for the days after `as_of` up to `day`."""

    def __init__(self, name: str, as_of: int, day: int, progress: Progress) -> None:
        self._name = name.strip().lower()
        self._period = (as_of + 1, day)
        self._given: Weather | None = None
        self._shift = 0
        if self._name in _CHANGES:
            self.description = _CHANGES[self._name].description
        elif self._name.isdigit():
            years = date_of(day).year - int(name)
            if years < 1 or int(name) < FIRST_YEAR:
                raise InputError(
                    f"A scenario year must lie from {FIRST_YEAR} to {date_of(day).year - 1}."
                )
            self.description = f"the weather of {name}"
            self._shift = day - years_before(day, years)
        elif split_layer(Path(name).expanduser())[0].is_file():
            self.description = f"the weather in {Path(name).name}"
            self._given = read_weather_csv(Path(name).expanduser(), progress)
        else:
            raise InputError(
                f"Unknown scenario '{name}'. Give {', '.join(SCENARIOS)}, a past year or a CSV "
                "file."
            )

    @property
    def first_day(self) -> int:
        """The first day of real weather that it needs."""
        return self._period[0] - self._shift

    def members(self, weather_as_of: WeatherAsOf) -> list[Weather]:
        """The ensemble of `weather_as_of`, with the scenario in place of the days ahead."""
        normal = weather_as_of.members(self._period[1])
        if self._name in _CHANGES:
            futures = [self._changed(member.between(*self._period)) for member in normal]
        else:
            observed = weather_as_of.known.until(weather_as_of.as_of)
            given = self._given or observed.shifted(self._shift)
            futures = [given.between(*self._period)] * len(normal)
        first, last = self._period
        daily = futures[0].table(["tmean_c", "precip_mm"], first, last - first + 1)
        if np.isfinite(daily).any(1).mean() < COVERED_SHARE:
            raise InputError(
                f"The scenario ({self.description}) has no weather for most of {iso(first)} to "
                f"{iso(last)}. "
                "Give a weather file that covers those days or the same days of past years."
            )
        return [future.filled_from(member) for future, member in zip(futures, normal, strict=True)]

    def _changed(self, weather: Weather) -> Weather:
        change = _CHANGES[self._name]
        columns = dict(weather.columns)
        for name, values in weather.columns.items():
            if name == "precip_mm":
                columns[name] = values * np.float32(change.rain_factor)
            elif name.endswith("_c"):
                columns[name] = values + np.float32(change.degrees_added)
        return replace(weather, columns=columns)
