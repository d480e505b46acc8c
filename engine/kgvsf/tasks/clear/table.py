"""The coming passes as a table, and as columns for parcels."""

from datetime import timedelta

import numpy as np

from kgvsf.data.cube import DEGREES_AN_HOUR
from kgvsf.days import iso
from kgvsf.outputs.result import DataTable, ParcelPixels, ParcelResult
from kgvsf.tasks.clear.forecast import PassForecast

PARCEL_COLUMNS = ("date", "time_utc", "p_clear", "p_clear_by_then")


def pass_table(forecast: PassForecast, longitude: float) -> DataTable:
    """A row for each pass."""
    passes = forecast.passes
    solar_shift = timedelta(hours=longitude / DEGREES_AN_HOUR)
    columns = {
        "date": [iso(coming.day) for coming in passes],
        "p_clear": np.round(forecast.p_clear, 4).tolist(),
        "p_first_clear": np.round(forecast.p_first_clear, 4).tolist(),
        "p_clear_by_then": np.round(forecast.p_clear_by_then, 4).tolist(),
        "p_recorded": [round(coming.chance, 2) for coming in passes],
        "time_utc": [f"{coming.time:%H:%M}" for coming in passes],
        "local_solar_time": [f"{coming.time + solar_shift:%H:%M}" for coming in passes],
        "satellite": [coming.platform for coming in passes],
        "orbit": [coming.orbit for coming in passes],
        "coverage": [round(coming.coverage, 2) for coming in passes],
        "basis": forecast.basis(),
    }
    return DataTable(list(columns), list(zip(*columns.values(), strict=True)))


def pass_parcels(
    forecast: PassForecast, table: DataTable, parcels: ParcelPixels
) -> list[ParcelResult]:
    """Cloud is judged over the whole group, so its parcels share their odds."""
    passes = [dict(zip(table.header, row, strict=True)) for row in table.rows]
    dated_rows = [{name: coming[name] for name in PARCEL_COLUMNS} for coming in passes]
    return [ParcelResult(forecast.answers, dated_rows)] * len(parcels)
