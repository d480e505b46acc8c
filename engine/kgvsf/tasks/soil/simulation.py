"""Run the soil model over a place's whole weather history, and on through past years' weather."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from kgvsf.days import YEAR, iso, off_season
from kgvsf.errors import InputError
from kgvsf.models.networks import soil
from kgvsf.models.statistics.stations import climate_of
from kgvsf.sources.weather.as_of import WeatherAsOf

MEMBERS = 20
MEMORY_DAYS = 400  # of shared past that each member of the ensemble is run over
SEASON_DAYS = 15  # on either side of a day
LEVEL_DAYS = 1000  # about this many are enough to average the trees over
RAIN_FADES_DAYS = 5  # a day's rain counts a fifth less with each day that passes
RAIN_MEMORY_DAYS = 30
FROST_DAYS = 3  # the ground is frozen when the air's mean over these is below `FROST_C`
FROST_C = -1
UNKNOWN_TEMPERATURE_C = 5


@dataclass(frozen=True)
class Simulation:
    """Daily arrays; those with a first axis of members differ only after the known weather ends."""

    days: np.ndarray
    weather: np.ndarray  # (day, variable), the members' mean
    moisture: np.ndarray  # (member, day), in m3/m3 like the errors
    design: np.ndarray  # (member, day, term): what probes weigh
    error: np.ndarray  # expected, if the level were known
    calibrated_error: np.ndarray  # and if the design's weights were too
    level_error: float
    history: np.ndarray  # which days have settled, observed weather

    def index(self, days: np.ndarray) -> np.ndarray:
        """Where those days are in the arrays."""
        return days - self.days[0]

    def rain_unknown(self) -> np.ndarray:
        """For each day, from 0 to 1: how much of the recent rain is missing."""
        memory = (1 - 1 / RAIN_FADES_DAYS) ** np.arange(RAIN_MEMORY_DAYS) / RAIN_FADES_DAYS
        return np.convolve(np.isnan(self.weather[:, soil.RAIN]), memory)[: len(self.days)]

    def frozen(self) -> np.ndarray:
        """For each day, whether the ground is likely to be."""
        temperature = np.nan_to_num(self.weather[:, soil.TMEAN], nan=UNKNOWN_TEMPERATURE_C)
        padded = np.pad(temperature, (FROST_DAYS - 1, 0), "edge")
        return np.convolve(padded, np.ones(FROST_DAYS) / FROST_DAYS, "valid") < FROST_C

    def normals(self, moisture: np.ndarray, days: np.ndarray) -> list[np.ndarray]:
        """For each of `days`, the values of daily `moisture` in that season over the history."""
        past_days = self.days[self.history]
        past_moisture = moisture[self.history]
        return [past_moisture[off_season(past_days - day) <= SEASON_DAYS] for day in days]


def simulate(
    model: soil.SoilModel,
    weather_as_of: WeatherAsOf,
    place: tuple[float, float],
    first: int,
    last: int,
) -> Simulation:
    """From the start of the weather record to day `last` at least, at that longitude and latitude."""
    known = weather_as_of.known
    as_of = weather_as_of.as_of
    _, latitude = place
    start = min(known.start, first - soil.SPIN_UP_DAYS)
    end = max(last, min(known.last_day, as_of))
    days = np.arange(start, end + 1)
    members = np.stack(
        [member.on(soil.WEATHER, days) for member in weather_as_of.members(last, MEMBERS)]
    )
    if not np.isfinite(members[0, (days >= first) & (days <= last)]).any():
        raise InputError(
            f"There is no weather for {iso(first)} to {iso(last)}. Give a weather file that covers "
            "those days or, for a forecast, the same days of past years."
        )

    # Calibration and the level must not hang on how far ahead this job looks.
    observed = np.isfinite(known.on(soil.WEATHER, days)).any(1) & (days <= as_of)
    history = observed & (days >= known.start + soil.SPIN_UP_DAYS)
    if history.sum() < YEAR:
        history = observed if observed.any() else days >= first

    inputs = soil.fading_means(members[0], days, latitude)[history]
    first_seen, last_seen = np.flatnonzero(observed | history)[[0, -1]]
    climate = climate_of(members[0, first_seen : last_seen + 1])
    level = model.level(inputs[:: max(1, len(inputs) // LEVEL_DAYS)], place, climate)

    first_member = _run(model, members[:1], days, latitude)
    mean = first_member.moisture[0, np.flatnonzero(history).tolist()].mean()
    output = first_member
    if len(members) > 1:
        fork = int(np.searchsorted(days, max(known.last_day, as_of) + 1))
        restart = max(0, fork - MEMORY_DAYS)
        futures = _run(model, members[:, restart:], days[restart:], latitude)
        output = _forked(first_member[:, :fork], futures[:, fork - restart :])
    output = replace(output, moisture=output.moisture - mean)
    return Simulation(
        days=days,
        weather=members.mean(0),
        moisture=(output.moisture + level).cpu().numpy(),
        design=output.design().cpu().numpy(),
        error=output.error.mean(0).cpu().numpy(),
        calibrated_error=output.calibrated_error.mean(0).cpu().numpy(),
        level_error=model.level_error.item(),
        history=history,
    )


def _run(
    model: soil.SoilModel, members: np.ndarray, days: np.ndarray, latitude: float
) -> soil.SoilOutput:
    """The network on (member, day, variable) weather."""
    device = model.level_error.device
    return model(
        torch.tensor(members, device=device),
        torch.tensor(days, device=device).expand(len(members), -1),
        torch.full((len(members),), latitude, device=device),
    )


def _forked(past: soil.SoilOutput, futures: soil.SoilOutput) -> soil.SoilOutput:
    """One past, followed by each member's own future."""
    joined = {}
    for name, future in vars(futures).items():
        shared = getattr(past, name).expand(len(future), -1, *future.shape[2:])
        joined[name] = torch.cat([shared, future], 1)
    return soil.SoilOutput(**joined)
