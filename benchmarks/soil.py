"""The soil model on station tables that it has not seen.

python benchmarks/soil.py TABLE.parquet [--sites NAME ...]

A table has site, lon, lat, date, soil_moisture, daily weather and, optionally, ndvi.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from kgvsf.data.weather import Weather
from kgvsf.models.networks.soil import WEATHER, SoilModel
from kgvsf.models.store import load_model
from kgvsf.sources.weather.as_of import WeatherAsOf
from kgvsf.tasks.soil.calibration import UNCALIBRATED_FACTOR, calibrated, uncalibrated
from kgvsf.tasks.soil.imagery_heads import fit_heads
from kgvsf.tasks.soil.simulation import simulate

RANGES = ((1, 25), (26, 50), (51, 100), (101, 150))


def anomaly(values: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Less the site's own mean for that month."""
    return values - pd.Series(values).groupby(days % 365.25 // 30.44).transform("mean").to_numpy()


def score_site(model: SoilModel, rows: pd.DataFrame) -> dict[str, float]:
    days = rows.date.to_numpy().astype("M8[D]").astype(int)
    place = float(rows.lon.iloc[0]), float(rows.lat.iloc[0])
    weather = Weather.from_rows(
        days, {name: rows[name].astype(float) for name in WEATHER if name in rows}
    )
    simulation = simulate(
        model, WeatherAsOf(weather, int(days[-1]), "file"), place, days[0], days[-1]
    )
    values = rows.soil_moisture.to_numpy(float, na_value=np.nan)
    known = (
        np.isfinite(values) & ~simulation.frozen()[simulation.index(days)] & (days > days[0] + 120)
    )
    read_on, truth, plain = days[known], values[known], uncalibrated(simulation)
    guess = plain.steady[simulation.index(read_on)]
    scores = {
        "mae": abs(guess - truth).mean(),
        "ubrmse": (guess - truth).std(),
        "r": np.corrcoef(guess, truth)[0, 1],
        "anomaly r": np.corrcoef(anomaly(guess, read_on), anomaly(truth, read_on))[0, 1],
        "coverage": (
            abs(guess - truth)
            <= UNCALIBRATED_FACTOR * plain.expected_error[simulation.index(read_on)]
        ).mean(),
    }

    errors: dict[str, list[float]] = {}
    for as_of in range(days[-1] - 150, max(days[-1] - 880, days[0] + 800), -91):
        past = (read_on <= as_of) & (read_on > as_of - 730)
        if past.sum() < 100:
            continue
        ahead = simulate(
            model, WeatherAsOf(weather.until(as_of), as_of, "file"), place, as_of, as_of + 150
        )
        forecasts = {
            name: calibrated(run, read_on[past], truth[past]).moisture.mean(0)[
                as_of - run.days[0] :
            ]
            for name, run in (("observed", simulation), ("past years", ahead))
        }
        for first, last in RANGES:
            due = (read_on >= as_of + first) & (read_on <= as_of + last)
            guesses = {name: series[read_on[due] - as_of] for name, series in forecasts.items()}
            for name, guess in (
                (guesses | {"last reading": truth[past][-1]}).items() if due.any() else []
            ):
                errors.setdefault(f"{name}, days {first}-{last}", []).append(
                    abs(guess - truth[due]).mean()
                )
    scores |= {name: np.mean(values) for name, values in sorted(errors.items())}

    if "ndvi" in rows:  # with no reflectance to embed, NDVI and its change stand in
        seen = rows.ndvi.notna().to_numpy()
        ndvi = rows.ndvi.to_numpy(float, na_value=np.nan)[seen]
        residual = truth - calibrated(simulation, read_on, truth).steady[simulation.index(read_on)]
        test, _ = fit_heads(
            simulation, days[seen], np.c_[ndvi, np.diff(ndvi, prepend=ndvi[0])], read_on, residual
        )
        scores |= {
            "weather only": test.weather_only,
            "with NDVI": test.with_imagery,
            "NDVI used": test.used,
        }
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--sites", nargs="+")
    options, model = parser.parse_args(), load_model(SoilModel, None, torch.device("cpu")).network
    table = pd.read_parquet(options.table)
    table = table[table.site.isin(options.sites)] if options.sites else table
    sites = [rows.sort_values("date") for _, rows in table.groupby("site", observed=True)]
    scores = pd.DataFrame(
        score_site(model, rows) for rows in sites if rows.soil_moisture.count() > 500
    )
    print(
        f"Mean of {len(scores)} sites", scores.astype(float).mean().round(4).to_string(), sep="\n"
    )


if __name__ == "__main__":
    main()
