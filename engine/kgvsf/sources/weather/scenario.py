"""What-if weather for the days between `as_of` and the day to predict."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from kgvsf.data.weather import Weather
from kgvsf.days import date_of, iso, years_before
from kgvsf.errors import InputError
from kgvsf.progress import Progress
from kgvsf.request import SCENARIOS
from kgvsf.sources.weather.as_of import WeatherAsOf
from kgvsf.sources.weather.table import read_weather_csv

# Description, factor on rain, degrees added.
_CHANGES = {
    "drier": ("half the rain", 0.5, 0.0),
    "wetter": ("half as much rain again", 1.5, 0.0),
    "hotter": ("3 degrees hotter", 1.0, 3.0),
    "colder": ("3 degrees colder", 1.0, -3.0),
}
FIRST_YEAR = 1981


class Scenario:
    def __init__(self, name: str, as_of: int, day: int, progress: Progress) -> None:
        self._name, self._period = name.strip().lower(), (as_of + 1, day)
        self._given: Weather | None = None
        self._shift = 0
        if self._name in _CHANGES:
            self.description = _CHANGES[self._name][0]
        elif self._name.isdigit():
            years = date_of(day).year - int(name)
            if years < 1 or int(name) < FIRST_YEAR:
                raise InputError(
                    f"A scenario year must lie from {FIRST_YEAR} to {date_of(day).year - 1}."
                )
            self.description, self._shift = f"the weather of {name}", day - years_before(day, years)
        elif Path(name).expanduser().is_file():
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
        normal = weather_as_of.members(self._period[1])
        if self._name in _CHANGES:
            futures = [self._changed(member.between(*self._period)) for member in normal]
        else:
            given = self._given or weather_as_of.known.until(weather_as_of.as_of).shifted(
                self._shift
            )
            futures = [given.between(*self._period)] * len(normal)
        first, last = self._period
        if (
            np.isfinite(futures[0].table(["tmean_c", "precip_mm"], first, last - first + 1))
            .any(1)
            .mean()
            < 0.5
        ):
            raise InputError(
                f"The scenario ({self.description}) has no weather for most of {iso(first)} to "
                f"{iso(last)}. "
                "Give a weather file that covers those days or the same days of past years."
            )
        return [future.filled_from(member) for future, member in zip(futures, normal, strict=True)]

    def _changed(self, weather: Weather) -> Weather:
        _, rain, warmth = _CHANGES[self._name]
        columns = {
            name: values * np.float32(rain if name == "precip_mm" else 1)
            + np.float32(warmth * name.endswith("_c"))
            for name, values in weather.columns.items()
        }
        return replace(weather, columns=columns)
