"""Choose the dates from which to estimate a day. Their masks decide."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import numpy as np

from kgvsf.data.cube import MAX_DATES, centre_of
from kgvsf.data.weather import WEATHER_BEFORE, WEATHER_DAYS
from kgvsf.data.windows import Window
from kgvsf.days import Period, day_number, iso, years_before
from kgvsf.errors import InputError, NoImageryError
from kgvsf.progress import Progress
from kgvsf.sources.imagery.losses import without_lost_scenes
from kgvsf.sources.imagery.mask_sample import GOOD_SHARE, MaskSample
from kgvsf.sources.imagery.source import Imagery
from kgvsf.sources.weather.as_of import ENSEMBLE_YEARS, WeatherAsOf
from kgvsf.tasks.context import (
    losses_of,
    prefetch_weather,
)
from kgvsf.tasks.images.request import FutureImage, ImageRequest
from kgvsf.timing import timed

NEAR_DAYS, FAR_DAYS = 75, 400
LONG_GAP_DAYS = 25
EARLIER_YEARS = (1, 2, 3)
BACKTEST_BLOCKS, FIRST_MASKS = 4, 24
EXTRA_CANDIDATES = 80
# Good dates to fill from. More than these cost downloads and gain no accuracy.
BEFORE, AFTER, ONE_SIDED = 5, 3, 10


@dataclass(frozen=True)
class Plan:
    masks: MaskSample
    day: int
    dates: list[int]  # indices into the cube, in time order
    target: int | None = None  # the acquisition of the day itself, if there is one
    lead: int = 0  # days ahead, if this is a forecast

    def prefetch(self, windows: Sequence[Window] = ()) -> None:
        """Start getting the bands of `windows`; by default of the sample, to arrive while torch loads."""
        for window in windows or self._sample():
            self.masks.cube.prefetch(self._shown(), window)

    def read_sample(self) -> None:
        """Waits for the bands of the sample, which shows whether its scenes can be read."""
        self.prefetch()
        for window in self._sample():
            self.masks.cube.read_bands(self._shown(), window)

    def _shown(self) -> list[int]:
        shares = self.masks.share(self.dates)
        return [date for date, share in zip(self.dates, shares, strict=True) if share]

    def _sample(self) -> list[Window]:
        masks = self.masks
        return [masks.cube.whole] if masks.is_compact else masks.blocks[:BACKTEST_BLOCKS]

    def with_more_dates(self, count: int) -> list[int]:
        """For a backtest that finds too few dates to hide among the plan's own."""
        days = self.masks.cube.days
        others = np.setdiff1d(np.arange(len(days)), self.dates)
        others = others[np.argsort(abs(days[others] - self.day), kind="stable")][:EXTRA_CANDIDATES]
        clear = others[self.masks.share(others.tolist()) >= 0.9]
        return sorted([*self.dates, *clear[: min(count, MAX_DATES - len(self.dates))].tolist()])


def plan_request(request: ImageRequest, imagery: Imagery) -> list[Plan]:
    """A plan for each image that the request asks for, with no scene that has proved lost."""
    if not imagery.is_remote:
        return _plans(request, imagery)
    return without_lost_scenes(partial(_tried_plans, request, imagery), losses_of(imagery.progress))


def _tried_plans(request: ImageRequest, imagery: Imagery) -> list[Plan]:
    known_losses = losses_of(imagery.progress).count
    plans = _plans(request, imagery)
    if losses_of(imagery.progress).count == known_losses:  # or these plans will be made again
        plans[0].prefetch()
        with timed("start-up"):
            import_module("torch")  # while the bands arrive
        for plan in plans:
            plan.read_sample()
    return plans


def _plans(request: ImageRequest, imagery: Imagery) -> list[Plan]:
    days = [day_number(date) for date in request.dates]
    if isinstance(request, FutureImage):
        return [plan_forecast(imagery, days[0], day_number(request.as_of))]
    imagery.cube([(days[0] - NEAR_DAYS, days[-1] + NEAR_DAYS)])  # one search for all days
    return [plan_fill(imagery, day) for day in days]


def order_weather(
    request: ImageRequest, plans: Sequence[Plan], progress: Progress, since: int | None = None
) -> Future[WeatherAsOf]:
    """For `plans`, and from the day `since` if that is earlier. It arrives while torch loads."""
    days = [int(day) for p in plans for day in (*p.masks.cube.days[p.dates], p.day)]
    first = min(*days, since or days[0]) - WEATHER_BEFORE
    if plans[0].lead:
        first = min(first, years_before(plans[0].day - plans[0].lead, ENSEMBLE_YEARS))
    cube, period = plans[0].masks.cube, (first, max(days) + WEATHER_DAYS - WEATHER_BEFORE)
    return prefetch_weather(request, cube.weather, centre_of(cube.grid), period, progress)


def plan_fill(imagery: Imagery, day: int) -> Plan:
    """The nearest good dates; across a long gap, also the same season of other years."""
    plan = _around(imagery, day, NEAR_DAYS, [])
    others = [date for date in plan.dates if date != plan.target]
    visible, offset = plan.masks.visible(others), plan.masks.cube.days[others] - day
    good = offset[visible.mean(1) >= GOOD_SHARE]
    if len(good) < 4 or abs(good).min() > LONG_GAP_DAYS or visible.any(0).mean() < 0.98:
        seasons = [(years_before(day, y) - 45, years_before(day, y) + 45) for y in (-1, 1, 2)]
        plan = _around(imagery, day, FAR_DAYS, seasons)
    return _checked(imagery, plan, (day - FAR_DAYS, day + FAR_DAYS))


def plan_forecast(imagery: Imagery, day: int, as_of: int) -> Plan:
    """The latest good dates, older ones to backtest on, and this season of earlier years."""
    seasons = [(years_before(as_of, y) - 80, years_before(day, y) + 30) for y in EARLIER_YEARS]
    for reach in (day - as_of + 150, FAR_DAYS):
        masks = _mask_sample(imagery, [(as_of - reach, as_of), *seasons])
        days = masks.cube.days
        dates = masks.nearest(np.flatnonzero(days >= as_of - reach)[::-1].tolist(), 8, 14)
        if masks.visible(dates).any(0).mean() >= 0.98:
            break
    if dates:
        dates += masks.spread(as_of - reach, int(days[min(dates)]) - 1, 8)
        dates += [date for season in seasons for date in masks.spread(*season, 8)]
    plan = Plan(masks, day, sorted(set(dates)), lead=day - as_of)
    return _checked(imagery, plan, (as_of - FAR_DAYS, as_of))


def _mask_sample(imagery: Imagery, periods: list[Period]) -> MaskSample:
    cube = imagery.cube(periods)
    if not cube.bands:
        raise InputError("The imagery has a cloud mask but no bands. Give a cube with bands.")
    return MaskSample(cube, imagery.area)


def _around(imagery: Imagery, day: int, reach: int, seasons: list[Period]) -> Plan:
    masks = _mask_sample(imagery, [(day - reach, day + reach), *seasons])
    offset = masks.cube.days - day
    masks.sky(np.argsort(abs(offset), kind="stable")[:FIRST_MASKS].tolist())  # in one round trip
    same_day = np.flatnonzero(offset == 0).tolist()
    target = same_day.pop(int(masks.share(same_day).argmax())) if same_day else None
    earlier = np.flatnonzero((offset < 0) & (offset >= -reach))[::-1].tolist()
    after = masks.nearest(np.flatnonzero((offset > 0) & (offset <= reach)).tolist(), AFTER, 14)
    before = BEFORE if len(after) >= AFTER else ONE_SIDED - len(after)
    dates = after + masks.nearest(same_day + earlier, before, 18)
    dates += [date for season in seasons for date in masks.spread(*season, 5)]
    return Plan(masks, day, sorted({*dates, *([] if target is None else [target])}), target)


def _checked(imagery: Imagery, plan: Plan, period: Period) -> Plan:
    days = plan.masks.cube.days
    passes = days[(days >= period[0]) & (days <= period[1])]
    if not len(passes):
        raise imagery.nothing_found(*period)
    if not plan.masks.visible(plan.dates).any():
        raise NoImageryError(
            f"All {len(passes)} passes from {iso(passes[0])} to {iso(passes[-1])} are cloudy "
            "over this area, or miss it. Choose another date, or give imagery of a longer period."
        )
    return plan
