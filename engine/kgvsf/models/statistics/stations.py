"""A soil's mean moisture from the training stations that are near it and share its climate."""

import numpy as np
import torch
from torch import Tensor, nn

from kgvsf.days import YEAR

MOST_STATIONS = 256
FEWEST_STATIONS = 10
SHARE = 0.6  # against the trees; chosen by cross-validation over the training stations
LEAST_KNOWN_SHARE = 0.7  # of the days, for a variable to count in a climate
RAIN_FLOOR_MM = 0.1  # a day; it keeps the logarithm of a desert's rain finite

# The columns of the stations' table.
LEVEL = 0
PLACE = slice(1, 3)
CLIMATE = slice(3, 7)

# The kernel. Traits are the climate in standard deviations among the stations.
LONGITUDE_SCALE = 0.77  # the length of a degree at the stations' usual latitude
REACH_DEGREES = 5.0
LAST_REACH = 3  # this many times as far from every station, they have no say
TRAIT_REACH = 8  # a squared distance
TRAIT_LIMIT = 3
TRAIT_FLOOR = 1e-6  # of a spread
LOCAL_VARIANCE = 0.7
TREND_VARIANCE = 0.2
MEAN_VARIANCE = 5
NUGGET = 0.7  # soils next door differ widely, hence its size


def climate_of(weather: np.ndarray) -> np.ndarray:
    """Log rain, warmth, sunshine and daily range; NaN where too little is known.

    They are means over the last whole years of the soil model's (day, variable) weather.
    """
    whole_years = (len(weather) + 1) // YEAR
    recent = weather[len(weather) - int(whole_years * YEAR) :]
    rain, mean, low, high, solar = recent.T
    columns = np.array([rain, mean, solar, high - low])
    known_days = np.isfinite(columns).sum(1)
    is_known = known_days > LEAST_KNOWN_SHARE * max(len(recent), YEAR)
    means = np.nansum(columns, 1) / np.where(is_known, known_days, np.nan)
    return np.r_[np.log(means[0] + RAIN_FLOOR_MM), means[1:]]


class Stations(nn.Module):
    """A Gaussian process, solved when asked, so that it uses just the variables that are known."""

    table: Tensor  # (station, 7): level, longitude, latitude and climate; NaN rows are unused

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("table", torch.full((MOST_STATIONS, CLIMATE.stop), torch.nan))

    def remember(self, rows: np.ndarray) -> None:
        """Replace the table by those of the (station, 7) rows that are complete."""
        rows = rows[np.isfinite(rows).all(1)][:MOST_STATIONS]
        self.table.fill_(torch.nan)
        self.table[: len(rows)] = torch.tensor(rows)

    def corrected(self, level: float, place: tuple[float, float], climate: np.ndarray) -> float:
        """`level`, in m3/m3, drawn toward the stations' estimate; unchanged without a year of rain."""
        table = self.table.cpu().double().numpy()
        table = table[np.isfinite(table[:, LEVEL])]
        known = np.isfinite(climate)
        has_rain = known[0]
        if len(table) < FEWEST_STATIONS or not has_rain:
            return level

        # From here on, the last row is the place asked for.
        climates = table[:, CLIMATE][:, known]
        traits = np.vstack([climates, climate[known]]) - climates.mean(0)
        traits = (traits / (climates.std(0) + TRAIT_FLOOR)).clip(-TRAIT_LIMIT, TRAIT_LIMIT)
        places = np.vstack([table[:, PLACE], np.nan_to_num(place)]) * [LONGITUDE_SCALE, 1]
        degrees_apart = np.linalg.norm(places[:, None] - places, axis=2)
        unlike = ((traits[:, None] - traits) ** 2).sum(2)
        nearness = np.exp(-degrees_apart / REACH_DEGREES) + np.exp(-unlike / TRAIT_REACH)
        kernel = LOCAL_VARIANCE * nearness
        kernel += TREND_VARIANCE * traits @ traits.T + MEAN_VARIANCE
        weights = np.linalg.solve(kernel[:-1, :-1] + NUGGET * np.eye(len(table)), table[:, LEVEL])
        by_stations = kernel[-1, :-1] @ weights

        # On another continent the stations do worse than the trees, so their share fades out.
        nearest = degrees_apart[-1, :-1].min()
        share = SHARE * np.clip(LAST_REACH - nearest / REACH_DEGREES, 0, 1)
        return float(level + share * (by_stations - level))
