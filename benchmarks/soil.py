"""The soil model on station tables that it has not seen.

python benchmarks/soil.py TABLE.parquet [--sites NAME ...]

A table has site, lon, lat, date, soil_moisture, daily weather and, optionally, ndvi.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from kgvsf.data.weather import Weather
from kgvsf.days import YEAR
from kgvsf.models.networks.soil import SPIN_UP_DAYS, WEATHER, SoilModel
from kgvsf.models.store import load_model
from kgvsf.sources.weather.as_of import WeatherAsOf
from kgvsf.tasks.soil.calibration import UNCALIBRATED_FACTOR, calibrated, uncalibrated
from kgvsf.tasks.soil.imagery_heads import fit_heads
from kgvsf.tasks.soil.simulation import Simulation, simulate

LEADS = ((1, 25), (26, 50), (51, 100), (101, 150))  # first and last day
HORIZON_DAYS = 150
MONTH_DAYS = 30.44
FEWEST_READINGS = 500  # of a site
# A forecast is made every quarter of the record's last two years, from two years of readings.
FORECAST_STEP_DAYS = 91
TESTED_DAYS = 730
CALIBRATION_DAYS = 730
FEWEST_CALIBRATION_READINGS = 100
FEWEST_WEATHER_DAYS = 800


@dataclass(frozen=True)
class Station:
    """One site's record, and the model's run over it."""

    days: np.ndarray
    place: tuple[float, float]
    weather: Weather
    simulation: Simulation
    read_on: np.ndarray  # the days of the readings that are scored
    readings: np.ndarray  # m3/m3


def read_station(model: SoilModel, rows: pd.DataFrame) -> Station:
    """Readings on frozen ground, and while the model spins up, are not scored."""
    days = rows.date.to_numpy().astype("M8[D]").astype(int)
    place = (float(rows.lon.iloc[0]), float(rows.lat.iloc[0]))
    columns = {name: rows[name].astype(float) for name in WEATHER if name in rows}
    weather = Weather.from_rows(days, columns)
    observed = WeatherAsOf(weather, int(days[-1]), "file")
    simulation = simulate(model, observed, place, days[0], days[-1])
    values = rows.soil_moisture.to_numpy(float, na_value=np.nan)
    frozen = simulation.frozen()[simulation.index(days)]
    scored = np.isfinite(values) & ~frozen & (days > days[0] + SPIN_UP_DAYS)
    return Station(days, place, weather, simulation, days[scored], values[scored])


def anomaly(values: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Less the site's own mean for that month."""
    month = days % YEAR // MONTH_DAYS
    return values - pd.Series(values).groupby(month).transform("mean").to_numpy()


def weather_scores(station: Station) -> dict[str, float]:
    """Of the estimate with no probe."""
    estimate = uncalibrated(station.simulation)
    rows = station.simulation.index(station.read_on)
    guess = estimate.steady[rows]
    miss = guess - station.readings
    anomalies = [anomaly(values, station.read_on) for values in (guess, station.readings)]
    return {
        "mae": abs(miss).mean(),
        "ubrmse": miss.std(),
        "r": np.corrcoef(guess, station.readings)[0, 1],
        "anomaly r": np.corrcoef(anomalies)[0, 1],
        "coverage": (abs(miss) <= UNCALIBRATED_FACTOR * estimate.expected_error[rows]).mean(),
    }


def forecast_scores(model: SoilModel, station: Station) -> dict[str, float]:
    """Mean absolute errors by lead: under the observed weather, past years', and by persistence."""
    read_on = station.read_on
    latest = station.days[-1] - HORIZON_DAYS
    earliest = max(latest - TESTED_DAYS, station.days[0] + FEWEST_WEATHER_DAYS)
    errors: dict[str, list[float]] = {}
    for as_of in range(latest, earliest, -FORECAST_STEP_DAYS):
        past = (read_on <= as_of) & (read_on > as_of - CALIBRATION_DAYS)
        if past.sum() < FEWEST_CALIBRATION_READINGS:
            continue
        known = WeatherAsOf(station.weather.until(as_of), as_of, "file")
        ahead = simulate(model, known, station.place, as_of, as_of + HORIZON_DAYS)
        by_lead = {"last reading": np.full(HORIZON_DAYS + 1, station.readings[past][-1])}
        for name, simulation in (("observed", station.simulation), ("past years", ahead)):
            estimate = calibrated(simulation, read_on[past], station.readings[past])
            by_lead[name] = estimate.moisture.mean(0)[simulation.index(as_of) :]
        for first, last in LEADS:
            due = (read_on >= as_of + first) & (read_on <= as_of + last)
            if not due.any():
                continue
            for name, forecast in by_lead.items():
                error = abs(forecast[read_on[due] - as_of] - station.readings[due]).mean()
                errors.setdefault(f"{name}, days {first}-{last}", []).append(error)
    return {name: np.mean(values) for name, values in sorted(errors.items())}


def imagery_scores(station: Station, ndvi: np.ndarray) -> dict[str, float]:
    """With no reflectance to embed, daily `ndvi` (NaN is none) and its change stand in."""
    simulation = station.simulation
    seen = np.isfinite(ndvi)
    embeddings = np.c_[ndvi[seen], np.diff(ndvi[seen], prepend=ndvi[seen][0])]
    estimate = calibrated(simulation, station.read_on, station.readings)
    residual = station.readings - estimate.steady[simulation.index(station.read_on)]
    test, _ = fit_heads(simulation, station.days[seen], embeddings, station.read_on, residual)
    return {
        "weather only": test.weather_only,
        "with NDVI": test.with_imagery,
        "NDVI used": test.used,
    }


def score_site(model: SoilModel, rows: pd.DataFrame) -> dict[str, float]:
    """All the scores that a site's rows, in date order, allow."""
    station = read_station(model, rows)
    scores = weather_scores(station) | forecast_scores(model, station)
    if "ndvi" in rows:
        scores |= imagery_scores(station, rows.ndvi.to_numpy(float, na_value=np.nan))
    return scores


def main() -> None:
    """Print the shipped model's mean scores."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--sites", nargs="+")
    options = parser.parse_args()
    model = load_model(SoilModel, None, torch.device("cpu")).network
    table = pd.read_parquet(options.table)
    if options.sites:
        table = table[table.site.isin(options.sites)]
    sites = [rows.sort_values("date") for _, rows in table.groupby("site", observed=True)]
    scores = pd.DataFrame(
        score_site(model, rows) for rows in sites if rows.soil_moisture.count() > FEWEST_READINGS
    )
    print(f"Mean of {len(scores)} sites")
    print(scores.astype(float).mean().round(4).to_string())


if __name__ == "__main__":
    main()
