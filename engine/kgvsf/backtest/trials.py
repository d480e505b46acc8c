"""Known dates of an area, hidden in the way that the real job's day is hidden."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kgvsf.batching import in_parallel
from kgvsf.data.bands import REFLECTANCE_SCALE, Sky
from kgvsf.data.series import Series
from kgvsf.days import off_season
from kgvsf.models.extra_bands import ExtraBands
from kgvsf.models.statistics.band_map import fit_band_map
from kgvsf.screening.stack import Stack
from kgvsf.sources.weather.as_of import WeatherAsOf

MAX_TRIALS = 9
CLEAN_SHARE = 0.7  # of the ground, for a date to be hidden
GOOD_SHARE = 0.5  # of the ground, for a date to end a gap
FEWEST_INPUTS = 2  # dates left to a trial
# A trial's gap is at least this share of the real one, and at most so many times it plus some days.
SHORTEST_GAP_SHARE = 0.8
LONGEST_GAP_RATIO = 1.5
GAP_SLACK_DAYS = 30
WHOLE_YEAR = 365
DAYS_AS_A_DAY_OF_SEASON = 15  # when ranking dates, this many days apart count as one off season


@dataclass(frozen=True)
class Gap:
    """How far the day to estimate lies from good observations, in days; None if there are none."""

    before: int | None
    after: int | None
    lead: int = 0  # of a forecast

    def allows(self, offset: np.ndarray) -> np.ndarray:
        """Which dates, this many days from a hidden one, a trial may use."""
        allowed = np.zeros(offset.shape, bool)
        if self.before is not None:
            allowed |= offset <= -max(1, self.lead, SHORTEST_GAP_SHARE * self.before)
        if self.after is not None:
            allowed |= offset >= max(1, SHORTEST_GAP_SHARE * self.after)
        return allowed

    def resembles(self, other: "Gap") -> bool:
        """Whether `other` has observations on the same sides, and not much further away."""
        for real, tried in ((self.before, other.before), (self.after, other.after)):
            if (real is None) != (tried is None):
                return False
            if (tried or 0) > LONGEST_GAP_RATIO * (real or 0) + GAP_SLACK_DAYS:
                return False
        return True


@dataclass(frozen=True)
class Trial:
    """One hidden date: what may be used to estimate it, and what it really showed."""

    day: int
    series: Series  # screened without the hidden dates
    truth: Tensor  # (y, x, band) reflectance
    scored: Tensor  # (y, x)
    weather_as_of: WeatherAsOf
    extra: ExtraBands | None = None  # `series` and `truth` hold only the network's bands


class Trials:
    """The clean dates of a sample that are nearest in season to `day`, and later than `after_day`."""

    def __init__(self, sample: Stack, day: int, after_day: int, gap: Gap | int) -> None:
        """`gap` is the one to imitate, or a forecast's lead (0 for a fill) to measure it here."""
        self.sample = sample
        self.screened = sample.screened()
        clear = self.screened.sky == Sky.CLEAR
        self.band_map = None
        if sample.extra:
            ground = self.screened.sky <= Sky.SNOW
            self.band_map = fit_band_map(sample.counts, ground, len(sample.bands))
        self.share = (clear.sum((1, 2)) / clear.any(0).sum().clamp_min(1)).cpu().numpy()
        days = sample.days.cpu().numpy()
        self.days = days
        self.gap = gap if isinstance(gap, Gap) else self._gap_around(day, days != day, gap)
        apart = abs(days - day)
        distance = off_season(apart, WHOLE_YEAR) + apart / DAYS_AS_A_DAY_OF_SEASON
        order = np.argsort(distance, kind="stable")
        clean = (self.share >= CLEAN_SHARE) & (days != day) & (days > after_day)
        self._hidden = [index for index in order if clean[index] and self._is_like_the_job(index)]

    def __len__(self) -> int:
        return min(MAX_TRIALS, len(self._hidden))

    def each(self, weather_as_of: WeatherAsOf) -> list[Trial]:
        """Up to `MAX_TRIALS`, the most like the real day first."""
        made = in_parallel(
            lambda index: self._trial(index, weather_as_of), self._hidden[:MAX_TRIALS]
        )
        return [trial for trial in made if trial.scored.any()]

    def _trial(self, index: int, weather_as_of: WeatherAsOf) -> Trial:
        day = int(self.days[index])
        allowed = self.gap.allows(self.days - day)
        series = self.sample.select(torch.from_numpy(allowed)).screened().series(day)
        scored = (self.screened.sky[index] == Sky.CLEAR) & series.usable[0].any(-1)
        truth = self.sample.counts[index].permute(1, 2, 0).contiguous() / REFLECTANCE_SCALE
        if self.gap.lead:
            weather_as_of = weather_as_of.rewound(day - self.gap.lead)
        bands = self.sample.bands
        return Trial(
            day=day,
            series=series.only(bands),
            truth=truth[..., : len(bands)].contiguous(),
            scored=scored,
            weather_as_of=weather_as_of,
            extra=ExtraBands(self.band_map, series, day, truth) if self.band_map else None,
        )

    def _is_like_the_job(self, index: int) -> bool:
        allowed = self.gap.allows(self.days - self.days[index])
        if allowed.sum() < FEWEST_INPUTS:
            return False
        return self.gap.resembles(self._gap_around(self.days[index], allowed))

    def _gap_around(self, day: int, allowed: np.ndarray, lead: int = 0) -> Gap:
        good = allowed & (self.share >= min(GOOD_SHARE, self.share[allowed].max(initial=0)))
        offset = self.days[good] - day
        before = min((-offset[offset < 0]).tolist(), default=None)
        after = min(offset[offset > 0].tolist(), default=None)
        return Gap(before, after, lead)
