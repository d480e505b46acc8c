"""Run the soil model over a place's whole weather history, and on through past years' weather."""

from dataclasses import dataclass

import numpy as np
import torch

from kgvsf.days import YEAR, iso
from kgvsf.errors import InputError
from kgvsf.models.networks import soil
from kgvsf.models.statistics.stations import climate_of
from kgvsf.sources.weather.as_of import WeatherAsOf

MEMBERS = 20
MEMORY_DAYS = 400  # of shared past that each member of the ensemble is run over
SEASON_DAYS = 15


@dataclass(frozen=True)
class Simulation:
    """Daily arrays; those with a first axis of members differ only after the known weather ends."""

    days: np.ndarray
    weather: np.ndarray  # (day, variable), the members' mean
    moisture: np.ndarray  # (member, day)
    design: np.ndarray  # (member, day, term): what probes weigh
    error: np.ndarray  # expected, if the level were known
    calibrated_error: np.ndarray
    level_error: float
    history: np.ndarray  # which days have settled, observed weather

    def index(self, days: np.ndarray) -> np.ndarray:
        return days - self.days[0]

    def rain_unknown(self) -> np.ndarray:
        """From 0 to 1: how much of the recent rain is missing."""
        return np.convolve(np.isnan(self.weather[:, 0]), 0.8 ** np.arange(30) / 5)[: len(self.days)]

    def frozen(self) -> np.ndarray:
        mean = np.nan_to_num(self.weather[:, 1], nan=5)
        return np.convolve(np.pad(mean, (2, 0), "edge"), np.ones(3) / 3, "valid") < -1

    def normals(self, moisture: np.ndarray, days: np.ndarray) -> list[np.ndarray]:
        """For each of `days`, the values in that season over the history."""
        past, values = self.days[self.history], moisture[self.history]
        return [
            values[abs((past - day + YEAR / 2) % YEAR - YEAR / 2) <= SEASON_DAYS] for day in days
        ]


def simulate(
    model: soil.SoilModel,
    weather_as_of: WeatherAsOf,
    place: tuple[float, float],
    first: int,
    last: int,
) -> Simulation:
    device, known, latitude = model.level_error.device, weather_as_of.known, place[1]
    days = np.arange(
        min(known.start, first - soil.SPIN_UP_DAYS),
        max(last, min(known.last_day, weather_as_of.as_of)) + 1,
    )
    members = np.stack(
        [member.on(soil.WEATHER, days) for member in weather_as_of.members(last, MEMBERS)]
    )
    # Calibration and the level must not hang on how far ahead this job looks.
    observed = np.isfinite(known.on(soil.WEATHER, days)).any(1) & (days <= weather_as_of.as_of)
    if not np.isfinite(members[0, (days >= first) & (days <= last)]).any():
        raise InputError(
            f"There is no weather for {iso(first)} to {iso(last)}. Give a weather file that covers "
            "those days or, for a forecast, the same days of past years."
        )

    def course(weather: np.ndarray, on: np.ndarray) -> soil.SoilOutput:
        when = torch.tensor(on, device=device).expand(len(weather), -1)
        return model(
            torch.tensor(weather, device=device),
            when,
            torch.full((len(weather),), latitude, device=device),
        )

    whole = course(members[:1], days)
    settled = observed & (days >= known.start + soil.SPIN_UP_DAYS)
    settled = settled if settled.sum() >= YEAR else observed if observed.any() else days >= first
    mean = whole.moisture[0, np.flatnonzero(settled).tolist()].mean()
    inputs = soil.fading_means(members[0], days, latitude)
    first_seen, last_seen = np.flatnonzero(observed | settled)[[0, -1]]
    climate = climate_of(members[0, first_seen : last_seen + 1])
    level = model.level(inputs[settled][:: max(1, settled.sum() // 1000)], place, climate)
    parts = [
        values.repeat(len(members), *[1] * (values.ndim - 1)) for values in vars(whole).values()
    ]
    if len(members) > 1:
        fork = int(np.searchsorted(days, max(known.last_day, weather_as_of.as_of) + 1))
        start = max(0, fork - MEMORY_DAYS)
        for values, ahead in zip(
            parts, vars(course(members[:, start:], days[start:])).values(), strict=True
        ):
            values[:, fork:] = ahead[:, fork - start :]
    full = soil.SoilOutput(parts[0] - mean, *parts[1:])
    return Simulation(
        days,
        members.mean(0),
        (full.moisture + level).cpu().numpy(),
        full.design().cpu().numpy(),
        full.error.mean(0).cpu().numpy(),
        full.calibrated_error.mean(0).cpu().numpy(),
        model.level_error.item(),
        settled,
    )
