"""Soil moisture day by day: as a table, as a map, and as columns for parcels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from odc.geo.geobox import GeoBox

from kgvsf.data.windows import CHIP, tiles
from kgvsf.days import iso
from kgvsf.outputs import styles
from kgvsf.outputs.raster import Raster, RasterSpec
from kgvsf.outputs.result import DataTable, ParcelPixels, ParcelResult, Row
from kgvsf.sources.ground.probes import WETTEST
from kgvsf.sources.vectors.area import Area, pixels_in
from kgvsf.sources.weather.as_of import WeatherAsOf
from kgvsf.tasks.context import Job
from kgvsf.tasks.soil.calibration import Estimate
from kgvsf.tasks.soil.simulation import Simulation
from kgvsf.tasks.soil.wetness import parcel_wetness

DRIEST = 0.005  # m3/m3
USUAL_SPREAD = 0.05  # m3/m3, of a season that the history does not hold
Z_90 = 1.645
FORECAST_SPENT_DAYS = 20  # the lead at which a weather forecast would say nothing
MEMBERS_PART_DAYS = 10  # over which the members of an ensemble move apart
NORMAL_RANGE = (0.1, 0.9)
PARCEL_COLUMNS = ("date", "soil_moisture", "low", "high", "percentile")


@dataclass(frozen=True)
class Daily:
    """A value for each of `days`. Moisture is in m3/m3, and NaN where the history has no normal."""

    days: np.ndarray
    soil_moisture: np.ndarray
    low: np.ndarray  # of the 90% interval
    high: np.ndarray
    percentile: np.ndarray
    normal_low: np.ndarray
    normal_high: np.ndarray
    frozen: np.ndarray  # 1 or 0
    weather: np.ndarray  # where each day's weather comes from

    def row(self, position: int) -> Row:
        """One day, as in the table."""
        cells = {name: values[position].item() for name, values in vars(self).items()}
        return {"date": iso(cells.pop("days"))} | {name: _cell(c) for name, c in cells.items()}

    def table(self) -> DataTable:
        """A row for each day."""
        rows = [self.row(position) for position in range(len(self.days))]
        return DataTable(list(rows[0]), [list(row.values()) for row in rows])

    def nearest(self, day: int) -> int:
        """The position of that day, or of the end of the period that is nearest to it."""
        return int(abs(self.days - day).argmin())


def daily_values(
    simulation: Simulation,
    estimate: Estimate,
    factor: float,
    weather_as_of: WeatherAsOf,
    days: np.ndarray,
) -> Daily:
    """`factor` turns the estimate's expected error into the half-width of its 90% interval."""
    rows = simulation.index(days)
    lead = (days - weather_as_of.as_of).clip(0)
    members = estimate.moisture[:, rows]
    moisture = members.mean(0).clip(DRIEST, WETTEST)
    normals = simulation.normals(estimate.steady, days)

    # What weather leaves open: the ensemble's spread, or for want of one, part of the season's.
    is_given = lead <= weather_as_of.lead
    open_share = simulation.rain_unknown()[rows]
    if weather_as_of.origin == "service":
        open_share = np.maximum(open_share, np.where(is_given, lead / FORECAST_SPENT_DAYS, 0))
    few_members = (1 - np.exp(-lead / MEMBERS_PART_DAYS)) / len(members) ** 0.5
    open_share = np.maximum(open_share, np.where(is_given, 0, few_members))
    season_spread = np.array([values.std() if len(values) else USUAL_SPREAD for values in normals])
    weather_spread = np.hypot(members.std(0), season_spread * open_share)
    half_width = np.hypot(factor * estimate.expected_error[rows], Z_90 * weather_spread)

    percentile, normal_low, normal_high = np.full((3, len(days)), np.nan)
    for position, values in enumerate(normals):
        if len(values):
            wetter = np.sign(members[:, position].mean() - values).mean()  # from -1 to 1
            percentile[position] = 100 * (wetter + 1) / 2
            normal_low[position], normal_high[position] = np.quantile(values, NORMAL_RANGE)

    given = "forecast" if weather_as_of.origin == "service" else "given"
    cases = [np.isnan(simulation.weather[rows, 0]), lead == 0, is_given]
    return Daily(
        days=days,
        soil_moisture=moisture,
        low=(moisture - half_width).clip(0),
        high=(moisture + half_width).clip(max=WETTEST),
        percentile=percentile,
        normal_low=normal_low.clip(DRIEST),
        normal_high=normal_high.clip(DRIEST),
        frozen=simulation.frozen()[rows].astype(int),
        weather=np.select(cases, ["missing", "observed", given], "past years"),
    )


def moisture_raster(
    job: Job, daily: Daily, step: int, grid: GeoBox, area: Area | None, credits: Sequence[str]
) -> Raster:
    """A band for every `step`-th day, with one value for the whole area."""
    days = daily.days[::step].tolist()
    spec = RasterSpec(
        [iso(day) for day in days],
        "float32",
        np.nan,
        styles.band_style(styles.MOISTURE, [(day, day + step - 1) for day in days]),
        tags={
            "UNIT": "m3/m3, top 5 cm",
            "NOTE": "modelled; one value for the area",
            "CREDITS": "; ".join(credits),
        },
        quantity="soil_moisture",
    )
    draft = job.scratch.raster(grid, spec)
    whole = slice(0, grid.height), slice(0, grid.width)
    for window in job.progress.track("Writing the map", tiles(whole, CHIP)):
        inside = pixels_in(area, grid[window])
        for band, value in enumerate(daily.soil_moisture[::step].astype(np.float32)):
            draft.write(window, np.where(inside, value, np.float32(np.nan)), band)
    return draft.finish()


def soil_parcels(
    daily: Daily, as_of: int, wetness: Raster | None, parcels: ParcelPixels
) -> list[ParcelResult]:
    """The group's moisture on the day nearest `as_of` and on the last; each parcel's own wetness."""
    now = daily.row(daily.nearest(as_of))
    row = {name: now[name] for name in PARCEL_COLUMNS}
    row["soil_moisture_at_end"] = daily.row(-1)["soil_moisture"]
    if wetness is None:
        return [ParcelResult(row)] * len(parcels)
    return [
        ParcelResult(row | {"relative_wetness": own}) for own in parcel_wetness(wetness, parcels)
    ]


def _cell(value: object) -> object:
    if not isinstance(value, float):
        return value
    return None if np.isnan(value) else round(value, 4)
