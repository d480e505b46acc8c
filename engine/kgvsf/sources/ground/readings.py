"""Soil moisture as probes or a satellite measured it."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

LEVELLING_ROUNDS = 20


@dataclass(frozen=True)
class Readings:
    """A day may have several. A probe is one name at one place and depth."""

    days: NDArray[np.int64]
    values: NDArray[np.float64]  # m3/m3
    places: NDArray[np.float64]  # (reading, 2) longitude and latitude, NaN if not given
    names: NDArray[np.str_]  # empty if not given
    depths: NDArray[np.float64]  # cm, NaN if not given

    @classmethod
    def of_one_probe(cls, days: NDArray[np.int64], values: NDArray[np.float64]) -> Self:
        """With no place, name or depth."""
        unknown = np.full(len(days), np.nan)
        return cls(days, values, np.stack([unknown, unknown], 1), np.full(len(days), ""), unknown)

    def __getitem__(self, kept: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[kept] for field in fields(self)))

    def probe_indices(self) -> NDArray[np.intp]:
        """For each reading, which probe took it, counted from 0."""
        name_indices = np.unique(self.names, return_inverse=True)[1]
        keys = np.nan_to_num(np.column_stack([self.places, name_indices, self.depths]))
        return np.unique(keys, axis=0, return_inverse=True)[1]

    def label(self, reading: int) -> str:
        """What to call the probe that took that reading: its name, else its place; and its depth."""
        lon, lat = self.places[reading]
        label = str(self.names[reading])
        if not label:
            label = f"{lon:.5f}, {lat:.5f}" if np.isfinite(lon + lat) else "the probe"
        if np.isfinite(self.depths[reading]):
            label += f" at {self.depths[reading]:.3g} cm"
        return label

    def labels(self) -> list[str]:
        """One for each probe."""
        return [self.label(i) for i in np.unique(self.probe_indices(), return_index=True)[1]]

    def daily(self) -> tuple[np.ndarray, np.ndarray]:
        """Days and their means. Probes' levels are evened out first, so one dropping out is no change."""
        days, day = np.unique(self.days, return_inverse=True)
        probe = self.probe_indices()
        offsets = np.zeros(probe.max(initial=0) + 1)
        for _ in range(LEVELLING_ROUNDS):
            means = np.bincount(day, self.values - offsets[probe]) / np.bincount(day)
            offsets = np.bincount(probe, self.values - means[day]) / np.bincount(probe)
        return days, means + offsets.mean()
