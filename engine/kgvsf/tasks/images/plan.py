"""Choose the acquisitions from which to estimate a day. Their masks decide."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np

from kgvsf.data.cube import MAX_DATES, Cube
from kgvsf.data.weather import WEATHER_BEFORE, WEATHER_DAYS
from kgvsf.data.windows import Window
from kgvsf.days import Period, iso, years_before
from kgvsf.errors import NoImageryError
from kgvsf.sources.imagery.mask_sample import GOOD_SHARE, MaskSample
from kgvsf.sources.weather.as_of import ENSEMBLE_YEARS, WeatherAsOf
from kgvsf.tasks.context import Job

NEAR_DAYS = 75  # the first search, each way
FAR_DAYS = 400
BACKTEST_BLOCKS = 4
WHOLE_AREA = 0.98  # the share that the chosen dates must show between them

# A fill. More good dates than these cost downloads and gain no accuracy.
GOOD_BEFORE = 5
GOOD_AFTER = 3
GOOD_ON_ONE_SIDE = 10
MOST_BEFORE = 18  # with the poor dates that show ground which no good one does
MOST_AFTER = 14
FIRST_MASKS = 24  # read in one round trip
FEWEST_GOOD = 4  # or the search widens, as it does across a long gap
LONG_GAP_DAYS = 25
FILL_YEARS = (-1, 1, 2)  # whose same season then joins
FILL_SEASON_DAYS = 45  # each way
FILL_DATES_A_YEAR = 5

# A forecast.
GOOD_LATEST = 8
MOST_LATEST = 14
RECENT_DAYS = 150  # searched first, besides the lead
BACKTEST_DATES = 8
FORECAST_YEARS = (1, 2, 3)
DAYS_BEFORE_AS_OF = 80  # of each earlier year
DAYS_AFTER_TARGET = 30
FORECAST_DATES_A_YEAR = 8

# A backtest that finds too few dates to hide among the plan's own.
EXTRA_CANDIDATES = 80
EXTRA_CLEAR_SHARE = 0.9


@dataclass(frozen=True)
class Plan:
    """The acquisitions for one image."""

    masks: MaskSample
    day: int
    time_indices: list[int]  # into the cube, in time order
    target: int | None = None  # the acquisition of the day itself, if there is one
    lead: int = 0  # days ahead, if this is a forecast

    @property
    def cube(self) -> Cube:
        """What `time_indices` and `target` refer to."""
        return self.masks.cube

    @property
    def shown(self) -> list[int]:
        """Those of `time_indices` that show any ground."""
        shares = self.masks.share(self.time_indices)
        return [index for index, share in zip(self.time_indices, shares, strict=True) if share]

    def prefetch(self) -> None:
        """Start getting the bands of the sample, so that they arrive while torch loads."""
        for window in self._sample():
            self.cube.prefetch(self.shown, window)

    def read_sample(self) -> None:
        """Wait for the bands of the sample, which shows whether its scenes can be read."""
        self.prefetch()
        for window in self._sample():
            self.cube.read_bands(self.shown, window)

    def with_more_dates(self, count: int) -> list[int]:
        """`time_indices`, and up to `count` more of the nearest clear acquisitions."""
        days = self.cube.days
        others = np.setdiff1d(np.arange(len(days)), self.time_indices)
        others = others[np.argsort(abs(days[others] - self.day), kind="stable")][:EXTRA_CANDIDATES]
        clear = others[self.masks.share(others.tolist()) >= EXTRA_CLEAR_SHARE]
        room = min(count, MAX_DATES - len(self.time_indices))
        return sorted([*self.time_indices, *clear[:room].tolist()])

    def _sample(self) -> list[Window]:
        return [self.cube.whole] if self.masks.is_compact else self.masks.blocks[:BACKTEST_BLOCKS]


def plan_fills(job: Job, days: Sequence[int]) -> list[Plan]:
    """For each day the nearest good dates; across a long gap, also that season of other years."""
    job.cube((days[0] - NEAR_DAYS, days[-1] + NEAR_DAYS))  # one search for all days
    return [_plan_fill(job, day) for day in days]


def plan_forecast(job: Job, day: int) -> Plan:
    """The latest good dates, older ones to backtest on, and this season of earlier years."""
    as_of = job.as_of
    seasons = [
        (years_before(as_of, n) - DAYS_BEFORE_AS_OF, years_before(day, n) + DAYS_AFTER_TARGET)
        for n in FORECAST_YEARS
    ]
    for reach in (day - as_of + RECENT_DAYS, FAR_DAYS):
        masks = job.masks_with_bands(job.cube((as_of - reach, as_of), *seasons))
        days = masks.cube.days
        latest_first = np.flatnonzero(days >= as_of - reach)[::-1].tolist()
        chosen = masks.nearest(latest_first, GOOD_LATEST, MOST_LATEST)
        if masks.visible(chosen).any(0).mean() >= WHOLE_AREA:
            break
    if chosen:
        chosen += masks.spread(as_of - reach, int(days[min(chosen)]) - 1, BACKTEST_DATES)
        for season in seasons:
            chosen += masks.spread(*season, FORECAST_DATES_A_YEAR)
    plan = Plan(masks, day, sorted(set(chosen)), lead=day - as_of)
    return _checked(job, plan, (as_of - FAR_DAYS, as_of))


def prefetch_for(job: Job, plans: Sequence[Plan], since: int | None = None) -> Future[WeatherAsOf]:
    """Start getting the plans' weather, from the day `since` if that is earlier, and first bands."""
    job.restart_if_scenes_were_lost()
    days = [int(day) for plan in plans for day in (*plan.cube.days[plan.time_indices], plan.day)]
    first = min(*days, since or days[0]) - WEATHER_BEFORE
    if plans[0].lead:
        first = min(first, years_before(job.as_of, ENSEMBLE_YEARS))
    last = max(days) + WEATHER_DAYS - WEATHER_BEFORE
    weather = job.prefetch_weather(plans[0].cube, (first, last))
    plans[0].prefetch()
    return weather


def _plan_fill(job: Job, day: int) -> Plan:
    plan = _around(job, day, NEAR_DAYS, [])
    others = [index for index in plan.time_indices if index != plan.target]
    visible = plan.masks.visible(others)
    good_gaps = abs(plan.cube.days[others] - day)[visible.mean(1) >= GOOD_SHARE]
    is_poor = len(good_gaps) < FEWEST_GOOD or good_gaps.min() > LONG_GAP_DAYS
    if is_poor or visible.any(0).mean() < WHOLE_AREA:
        middles = [years_before(day, years) for years in FILL_YEARS]
        seasons = [(middle - FILL_SEASON_DAYS, middle + FILL_SEASON_DAYS) for middle in middles]
        plan = _around(job, day, FAR_DAYS, seasons)
    return _checked(job, plan, (day - FAR_DAYS, day + FAR_DAYS))


def _around(job: Job, day: int, reach: int, seasons: list[Period]) -> Plan:
    masks = job.masks_with_bands(job.cube((day - reach, day + reach), *seasons))
    offset = masks.cube.days - day
    masks.sky(np.argsort(abs(offset), kind="stable")[:FIRST_MASKS].tolist())
    same_day = np.flatnonzero(offset == 0).tolist()
    target = same_day.pop(int(masks.share(same_day).argmax())) if same_day else None
    earlier = np.flatnonzero((offset < 0) & (offset >= -reach))[::-1].tolist()
    later = np.flatnonzero((offset > 0) & (offset <= reach)).tolist()

    chosen = masks.nearest(later, GOOD_AFTER, MOST_AFTER)
    wanted_before = GOOD_BEFORE if len(chosen) >= GOOD_AFTER else GOOD_ON_ONE_SIDE - len(chosen)
    chosen += masks.nearest(same_day + earlier, wanted_before, MOST_BEFORE)
    for season in seasons:
        chosen += masks.spread(*season, FILL_DATES_A_YEAR)
    if target is not None:
        chosen.append(target)
    return Plan(masks, day, sorted(set(chosen)), target)


def _checked(job: Job, plan: Plan, period: Period) -> Plan:
    days = plan.cube.days
    passes = days[(days >= period[0]) & (days <= period[1])]
    if not len(passes):
        raise job.imagery.nothing_found(*period)
    if not plan.masks.visible(plan.time_indices).any():
        raise NoImageryError(
            f"All {len(passes)} passes from {iso(passes[0])} to {iso(passes[-1])} are cloudy "
            "over this area, or miss it. Choose another date, or give imagery of a longer period."
        )
    return plan
