"""The weather that a job may use: what was known on its `as_of`, and past years beyond that."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np

from kgvsf.data.weather import Weather
from kgvsf.days import Period, day_number, local_today, today, years_before
from kgvsf.errors import ServiceError
from kgvsf.sources.session import Session
from kgvsf.sources.weather.checks import checked
from kgvsf.sources.weather.services import FORECAST_DAYS, WeatherService
from kgvsf.sources.weather.table import read_weather_csv
from kgvsf.timing import timed

ENSEMBLE_YEARS = 5
COVERED_SHARE = 0.8  # of the gap, that a past year needs weather for

_OR_OTHER_WEATHER = ", or set weather to a file or to 'power'"


@dataclass(frozen=True)
class WeatherAsOf:
    """`known` reaches past `as_of` only with a service's forecast or a user's own rows."""

    known: Weather
    as_of: int
    origin: Literal["none", "file", "cube", "service"]

    @property
    def lead(self) -> int:
        """Days of weather that are given beyond `as_of`."""
        return max(0, self.known.last_day - self.as_of) if self.known else 0

    def rewound(self, as_of: int) -> Self:
        """For a backtest: the same lead from an earlier day, observed weather standing in."""
        return replace(
            self, known=self.known.until(min(as_of + self.lead, self.as_of)), as_of=as_of
        )

    def members(self, day: int, most: int = ENSEMBLE_YEARS) -> list[Weather]:
        """The known weather, carried on to `day` by each past year that covers the gap."""
        first_unknown = max(self.known.last_day, self.as_of) + 1
        if day < first_unknown:
            return [self.known]
        members = []
        for years in range(1, most + 1):
            past = self.known.until(self.as_of).shifted(day - years_before(day, years))
            past = past.between(first_unknown, day)
            covered_days = np.isfinite(list(past.columns.values())).any(0).sum()
            if covered_days > COVERED_SHARE * (day - first_unknown):
                members.append(self.known.filled_from(past))
        return members or [self.known]


@timed("weather")
def load_weather(
    source: str,
    as_of: int,
    own: Weather | None,
    place: tuple[float, float],
    period: Period,
    session: Session,
    *,
    for_soil: bool = False,
) -> WeatherAsOf:
    """`source` is the request's `weather`, and `own` the cube's.

    Only soil moisture cannot go on if the services fail.
    """
    first, last = period
    progress = session.progress
    if source == "none":
        return WeatherAsOf(Weather(), as_of, "none")
    if source not in ("auto", "power"):
        path = Path(source).expanduser()
        weather = read_weather_csv(path, progress)
        if not weather.between(first, last):
            progress.warn(f"{path.name} has no weather for the dates of this job.")
        return WeatherAsOf(weather, as_of, "file")
    if own and source == "auto":
        weather = checked(own.until(as_of), "The cube's weather", progress, _OR_OTHER_WEATHER)
        progress.info(f"Weather from the cube: {', '.join(weather.columns) or 'none by as_of'}.")
        return WeatherAsOf(weather, as_of, "cube")
    # No forecast of a past day survives, and the weather that followed it must not be used.
    is_today = as_of >= day_number(min(today(), local_today()))
    reach = as_of + FORECAST_DAYS if is_today else as_of
    try:
        service = WeatherService(*place, session, for_soil=for_soil, power_first=source == "power")
        weather = service.weather(first, min(last, reach))
    except ServiceError as error:
        if for_soil:
            raise
        progress.warn(f"Going on without weather. {error}")
        return WeatherAsOf(Weather(), as_of, "none")
    return WeatherAsOf(weather, as_of, "service")
