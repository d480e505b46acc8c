"""Coming passes with their chances, and what follows from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kgvsf.data.cube import centre_of
from kgvsf.days import day_number, iso
from kgvsf.errors import NoImageryError
from kgvsf.models.networks import odds
from kgvsf.models.networks.lewm import Lewm
from kgvsf.progress import Progress
from kgvsf.sources.imagery.mask_sample import MaskSample
from kgvsf.sources.weather.as_of import WeatherAsOf
from kgvsf.tasks.clear.chances import Forecaster, PassBacktest, possible_futures
from kgvsf.tasks.clear.history import cloud_history
from kgvsf.tasks.clear.passes import Pass, coming_passes
from kgvsf.tasks.clear.request import NextClearDate
from kgvsf.tasks.context import Job

STALE_DAYS = 30
SURE = 0.9
TELLING_COVERAGE = 0.3  # of the best pass's; a sliver of swath says little of the area's sky
USUALLY_RECORDED = 0.6  # with fewer passes than this, the cloudy ones may have been left out
ROUNDING = 1e-6
# The weight of the weather above which the odds rest on it, wholly or in part.
MOSTLY_WEATHER = 0.7
PARTLY_WEATHER = 0.1


@dataclass(frozen=True)
class PassForecast:
    """Its arrays have a value for each of `passes`."""

    request: NextClearDate
    forecaster: Forecaster
    backtest: PassBacktest
    passes: list[Pass]
    sky_chance: np.ndarray  # that what the pass covers is clear enough, if it is recorded
    models: dict[str, str]  # digests

    @cached_property
    def days(self) -> np.ndarray:
        """Of the passes."""
        return np.array([coming.day for coming in self.passes], np.int64)

    @cached_property
    def covers_enough(self) -> np.ndarray:
        """Whether the swath alone lets `min_clear` of the area be seen."""
        coverage = np.array([coming.coverage for coming in self.passes])
        return coverage >= self.request.min_clear - ROUNDING

    @property
    def p_clear(self) -> np.ndarray:
        """That the pass gives a clear image of the area, if it is recorded."""
        return self.sky_chance * self.covers_enough

    @cached_property
    def p_clear_by_then(self) -> np.ndarray:
        """That it or an earlier pass does."""
        return self.by_then(self.covers_enough)

    @property
    def p_first_clear(self) -> np.ndarray:
        """That it is the first to do so."""
        return np.diff(self.p_clear_by_then, prepend=0)

    @cached_property
    def answers(self) -> dict[str, Any]:
        """The dates to plan by, as YYYY-MM-DD or None, and the chance of any clear pass."""
        is_possible = self.p_first_clear.any()
        sure = self.day_when(SURE, self.covers_enough)
        return {
            "likeliest_date": iso(self.days[self.p_first_clear.argmax()]) if is_possible else None,
            "best_date": iso(self.days[self.p_clear.argmax()]) if is_possible else None,
            "sure_by_date": iso(sure) if sure else None,
            "p_any_clear": round(float(self.p_clear_by_then.max(initial=0)), 4),
        }

    def by_then(self, counted: np.ndarray) -> np.ndarray:
        """The chance that one of the `counted` passes, up to each pass, is clear."""
        return np.logical_or.accumulate(self._futures & counted, 1).mean(0)

    def day_when(self, chance: float, counted: np.ndarray) -> int | None:
        """The first day by which one of the `counted` passes is clear with that chance."""
        reached = self.days[self.by_then(counted) >= chance]
        return int(reached[0]) if len(reached) else None

    def basis(self) -> list[str]:
        """What each pass's odds rest on, in words."""
        weather_as_of = self.forecaster.weather_as_of
        is_known = np.isfinite(weather_as_of.known.on(odds.WEATHER, self.days)).any(1)
        trust = self.forecaster.trust(self.days - weather_as_of.as_of) * is_known
        given = "forecast" if weather_as_of.origin == "service" else "given weather"
        cases = [trust > MOSTLY_WEATHER, trust > PARTLY_WEATHER]
        return np.select(cases, [given, "forecast and climatology"], "climatology").tolist()

    @cached_property
    def _futures(self) -> np.ndarray:
        """(future, pass): recorded, and clear where it covers."""
        clear = possible_futures(self.days, self.sky_chance, self.forecaster.unseen_year)
        recording_chances = [coming.chance for coming in self.passes]
        return clear & (np.random.default_rng(1).random(clear.shape) < recording_chances)


def forecast_passes(
    request: NextClearDate, job: Job, masks: MaskSample, weather_as_of: WeatherAsOf
) -> PassForecast:
    """For the request's period, with the blend that a backtest on the area chooses."""
    cube = masks.cube
    place = centre_of(cube.grid)
    coverage, cloud = cloud_history(masks, job.device)
    job.restart_if_scenes_were_lost()
    if not coverage.any():
        raise NoImageryError(
            "No pass says anything of this area's sky. Check the area, and the cloud mask."
        )
    if not request.aoi:  # a cube's own blank margins do not count
        coverage = coverage / coverage.max()
    telling = coverage >= TELLING_COVERAGE * coverage.max()
    days = cube.days[telling]
    weather_then = weather_as_of.known.on(odds.WEATHER, days)
    past = odds.Past(days, cloud[telling], weather_then, place[1], request.min_clear)
    trees = job.load(odds.Odds)
    world = job.load(Lewm)
    forecaster = Forecaster(trees.network, world.network, past, weather_as_of)
    first, last = map(day_number, request.period)
    passes = coming_passes(cube.acquisitions, coverage, place, job.as_of + 1, last)
    _warn_of_poor_history(forecaster, passes, job.as_of, job.progress)

    backtest = forecaster.backtest()
    chances = forecaster.chances(np.array([coming.day for coming in passes]), backtest.weights)
    # LeWM rolls out through the passes before a trip too, so they are dropped only now.
    early = sum(coming.day < first for coming in passes)
    models = {"odds": trees.digest, "lewm": world.digest}
    return PassForecast(request, forecaster, backtest, passes[early:], chances[early:], models)


def _warn_of_poor_history(
    forecaster: Forecaster, passes: list[Pass], as_of: int, progress: Progress
) -> None:
    last_seen = forecaster.past.days[-1]
    if forecaster.unseen_year:
        progress.warn(
            "There is under a year of history, so the odds are wider: they lean on other places."
        )
    if as_of - last_seen > STALE_DAYS:
        progress.warn(
            f"The last image is of {iso(last_seen)}; passes are assumed to have kept their rhythm."
        )
    if passes and np.mean([coming.chance for coming in passes]) < USUALLY_RECORDED:
        progress.warn(
            "Many past passes are missing. If the cloudy ones were left out, p_clear is too high."
        )
