"""Known dates of an area, hidden in the way that the real job's day is hidden."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kgvsf.batching import in_parallel
from kgvsf.data.bands import REFLECTANCE_SCALE, Sky
from kgvsf.data.series import Series
from kgvsf.screening.stack import Stack
from kgvsf.sources.weather.as_of import WeatherAsOf

MAX_TRIALS = 9
CLEAN_SHARE = 0.7


@dataclass(frozen=True)
class Gap:
    """How far the day to estimate lies from good observations."""

    before: int | None
    after: int | None
    lead: int = 0  # of a forecast

    def allows(self, offset: np.ndarray) -> np.ndarray:
        """Which dates, this many days from a hidden one, a trial may use."""
        earlier = (
            offset <= -max(1, self.lead, 0.8 * self.before) if self.before is not None else False
        )
        later = offset >= max(1, 0.8 * self.after) if self.after is not None else False
        return np.zeros(offset.shape, bool) | earlier | later

    def resembles(self, other: "Gap") -> bool:
        return all(
            (real is None) == (tried is None) and (tried or 0) <= 1.5 * (real or 0) + 30
            for real, tried in ((self.before, other.before), (self.after, other.after))
        )


@dataclass(frozen=True)
class Trial:
    day: int
    series: Series  # screened without the hidden dates
    truth: Tensor  # (y, x, 6)
    scored: Tensor  # (y, x)
    weather_as_of: WeatherAsOf


class Trials:
    """The clean dates of a sample that are nearest in season to `day`, and later than `after_day`."""

    def __init__(self, sample: Stack, day: int, after_day: int, gap: Gap | int) -> None:
        """`gap` is the one to imitate, or a forecast's lead (0 for a fill) to measure it here."""
        self.sample, self.screened = sample, sample.screened()
        clear = self.screened.sky == Sky.CLEAR
        self.share = (clear.sum((1, 2)) / clear.any(0).sum().clamp_min(1)).cpu().numpy()
        self.days = days = sample.days.cpu().numpy()
        self.gap = gap if isinstance(gap, Gap) else self._gap_around(day, days != day, gap)
        apart = abs(days - day)
        order = np.argsort(abs((apart + 182) % 365 - 182) + apart / 15, kind="stable")
        clean = (self.share >= CLEAN_SHARE) & (days != day) & (days > after_day)
        self._hidden = [index for index in order if clean[index] and self._is_like_the_job(index)]

    def __len__(self) -> int:
        return min(MAX_TRIALS, len(self._hidden))

    def each(self, weather_as_of: WeatherAsOf) -> list[Trial]:
        made = in_parallel(
            lambda index: self._trial(index, weather_as_of), self._hidden[:MAX_TRIALS]
        )
        return [trial for trial in made if trial.scored.any()]

    def _trial(self, index: int, weather_as_of: WeatherAsOf) -> Trial:
        day, allowed = int(self.days[index]), self.gap.allows(self.days - self.days[index])
        series = self.sample.select(torch.from_numpy(allowed)).screened().series(day)
        scored = (self.screened.sky[index] == Sky.CLEAR) & series.usable[0].any(-1)
        truth = self.sample.counts[index].permute(1, 2, 0).contiguous() / REFLECTANCE_SCALE
        return Trial(
            day,
            series,
            truth,
            scored,
            weather_as_of.rewound(day - self.gap.lead) if self.gap.lead else weather_as_of,
        )

    def _is_like_the_job(self, index: int) -> bool:
        allowed = self.gap.allows(self.days - self.days[index])
        return allowed.sum() >= 2 and self.gap.resembles(
            self._gap_around(self.days[index], allowed)
        )

    def _gap_around(self, day: int, allowed: np.ndarray, lead: int = 0) -> Gap:
        good = allowed & (self.share >= min(0.5, self.share[allowed].max(initial=0)))
        offset = self.days[good] - day
        before, after = (
            int(s.min()) if len(s) else None for s in (-offset[offset < 0], offset[offset > 0])
        )
        return Gap(before, after, lead)
