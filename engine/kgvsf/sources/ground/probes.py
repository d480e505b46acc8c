"""Soil moisture readings from a CSV file or a point layer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely

from kgvsf.errors import InputError
from kgvsf.progress import Progress
from kgvsf.sources.tables import DatedTable, numbers_or_days, read_dated_table
from kgvsf.sources.vectors.features import read_features
from kgvsf.wording import listing

WETTEST = 0.85  # m3/m3, which only peat reaches
FAR_KM = 10


class FarProbesError(InputError):
    """There are usable readings, but all were taken too far from the area."""


@dataclass(frozen=True)
class Readings:
    """Soil moisture in m3/m3; a day may have several."""

    days: np.ndarray
    values: np.ndarray
    places: np.ndarray  # (reading, 2) longitude and latitude, NaN if not given

    def __getitem__(self, kept: np.ndarray) -> "Readings":
        return Readings(self.days[kept], self.values[kept], self.places[kept])

    def daily(self) -> tuple[np.ndarray, np.ndarray]:
        """Days and their means. Probes' levels are evened out first, so one dropping out is no change."""
        days, day = np.unique(self.days, return_inverse=True)
        probe = np.unique(np.nan_to_num(self.places), axis=0, return_inverse=True)[1]
        offsets = np.zeros(probe.max(initial=0) + 1)
        for _ in range(20):
            means = np.bincount(day, self.values - offsets[probe]) / np.bincount(day)
            offsets = np.bincount(probe, self.values - means[day]) / np.bincount(probe)
        return days, means + offsets.mean()


def read_probes(
    source: dict[str, Any] | Path, centre: tuple[float, float], radius_km: float, progress: Progress
) -> Readings:
    if isinstance(source, Path) and source.suffix.lower() in (".csv", ".txt", ".tsv"):
        table = read_dated_table(source, ("soil_moisture", "lon", "lat"))
        where = f"{source.name}, lines"
    else:
        table, where = _layer_as_table(source), "The probes, features"
    if "soil_moisture" not in table.columns:
        raise InputError("The probes have no column soil_moisture. Name the readings so.")
    values, rows = np.array(table.columns["soil_moisture"]), np.array(table.lines)
    places = np.transpose([table.columns.get(name, values * np.nan) for name in ("lon", "lat")])

    fraction, percent = (values > 0) & (values <= 1), (values > 1) & (values <= 100)
    is_percent = percent.sum() > fraction.sum()
    # Among percents, values under 1 may be very dry soil, but only if the series comes down to them.
    mixed = fraction & (values[percent].min() > 3) if is_percent else percent
    if mixed.any():
        raise InputError(
            f"{where} {listing(rows[mixed].tolist())}: these are in "
            f"{'m3/m3' if is_percent else 'percent'} or out of range, unlike the rest. Use one "
            "unit."
        )
    values = values / 100 if is_percent else values
    if (wrong := (values < 0) | (values > WETTEST)).any():
        progress.warn(
            f"{where} {listing(rows[wrong].tolist())}: no soil holds that much or little water, "
            "so they are left out."
        )
    metres = pyproj.Geod(ellps="WGS84").inv(*np.broadcast_to(centre, places.shape).T, *places.T)[2]
    if (far := np.isfinite(places).all(1) & ~(metres <= 1000 * (radius_km + FAR_KM))).any():
        progress.warn(
            f"{where} {listing(rows[far].tolist())}: over {FAR_KM} km from the area, so they are "
            "left out."
        )
    kept = np.isfinite(values) & ~wrong & ~far
    if not kept.any() and (np.isfinite(values) & ~wrong).any():
        raise FarProbesError(
            f"Every probe is over {FAR_KM} km from the area. Check their longitude and latitude."
        )
    if not kept.any():
        raise InputError(
            f"No probe reading is usable. {' '.join(progress.warnings[-2:])} Check units, and "
            "longitude and latitude."
        )
    return Readings(np.array(table.days), values, places)[kept]


def _layer_as_table(source: dict[str, Any] | Path) -> DatedTable:
    features = read_features(source)
    days, is_date = numbers_or_days(
        features.name, features.ids, features.column("date", "the probes' date attribute")
    )
    if undated := np.array(features.ids)[np.isnan(days) | (not is_date)].tolist():
        raise InputError(
            f"Features {listing(undated)} of the probes have no date. Write dates as YYYY-MM-DD."
        )
    values, _ = numbers_or_days(
        features.name, features.ids, features.column("soil_moisture", "the probes' attribute")
    )
    lon, lat, *_ = shapely.bounds(shapely.centroid(features.to("EPSG:4326"))).T
    columns = {"soil_moisture": values.tolist(), "lon": lon.tolist(), "lat": lat.tolist()}
    return DatedTable(features.ids, days.astype(np.int64).tolist(), columns)
