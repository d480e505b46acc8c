"""A soil's mean moisture from the training stations that are near it and share its climate."""

import numpy as np
import torch
from torch import Tensor, nn

from kgvsf.days import YEAR

MOST_STATIONS, FEWEST_STATIONS = 256, 10
REACH_DEGREES, NUGGET = 5.0, 0.7  # soils next door differ widely, hence the large nugget
SHARE = 0.6  # against the trees; chosen by cross-validation over the training stations


def climate_of(weather: np.ndarray) -> np.ndarray:
    """Rain, warmth, sunshine and daily range over the last whole years of daily soil weather."""
    recent = weather[len(weather) - int((len(weather) + 1) // YEAR * YEAR) :]
    rain, mean, low, high, solar = recent.T
    columns = np.array([rain, mean, solar, high - low])
    known = np.isfinite(columns).sum(1)
    means = np.nansum(columns, 1) / np.where(known > 0.7 * max(len(recent), YEAR), known, np.nan)
    return np.r_[np.log(means[0] + 0.1), means[1:]]


class Stations(nn.Module):
    """A Gaussian process, solved when asked, so that it uses just the variables that are known."""

    table: Tensor  # (station, 7): level, longitude, latitude and climate; NaN rows are unused

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("table", torch.full((MOST_STATIONS, 7), torch.nan))

    def remember(self, rows: np.ndarray) -> None:
        rows = rows[np.isfinite(rows).all(1)][:MOST_STATIONS]
        self.table.fill_(torch.nan)[: len(rows)] = torch.tensor(rows)

    def corrected(self, level: float, place: tuple[float, float], climate: np.ndarray) -> float:
        """`level` drawn toward the stations' estimate; unchanged without a year of rain."""
        table = self.table.cpu().double().numpy()
        table, known = table[np.isfinite(table[:, 0])], np.isfinite(climate)
        if len(table) < FEWEST_STATIONS or not known[0]:
            return level
        usual = table[:, 3:][:, known]
        traits = (np.vstack([usual, climate[known]]) - usual.mean(0)) / (usual.std(0) + 1e-6)
        traits = traits.clip(-3, 3)
        places = np.vstack([table[:, 1:3], np.nan_to_num(place)]) * [0.77, 1]
        apart = np.linalg.norm(places[:, None] - places, axis=2)
        unlike = ((traits[:, None] - traits) ** 2).sum(2)
        kernel = 0.7 * (np.exp(-apart / REACH_DEGREES) + np.exp(-unlike / 8))
        kernel += 0.2 * traits @ traits.T + 5
        weights = np.linalg.solve(kernel[:-1, :-1] + NUGGET * np.eye(len(table)), table[:, 0])
        # On another continent the stations do worse than the trees, so their share fades out.
        share = SHARE * np.clip(3 - apart[-1, :-1].min() / REACH_DEGREES, 0, 1)
        return float(level + share * (kernel[-1, :-1] @ weights - level))
