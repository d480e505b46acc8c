"""Coming passes with their chances, and what follows from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kgvsf.data.cube import centre_of
from kgvsf.days import day_number, iso
from kgvsf.device import choose_device
from kgvsf.errors import NoImageryError
from kgvsf.models.holdings import tell_origins
from kgvsf.models.networks import odds
from kgvsf.models.networks.lewm import Lewm
from kgvsf.models.store import load_model
from kgvsf.progress import Progress
from kgvsf.sources.imagery.mask_sample import MaskSample
from kgvsf.sources.weather.as_of import WeatherAsOf
from kgvsf.tasks.clear.chances import Forecaster, PassBacktest, possible_futures
from kgvsf.tasks.clear.history import cloud_history
from kgvsf.tasks.clear.passes import Pass, coming_passes
from kgvsf.tasks.clear.request import NextClearDate

STALE_DAYS = 30


@dataclass(frozen=True)
class PassForecast:
    request: NextClearDate
    forecaster: Forecaster
    backtest: PassBacktest
    passes: list[Pass]
    sky_chance: np.ndarray  # that what the pass covers is clear enough, if it is recorded
    models: dict[str, str]

    @cached_property
    def days(self) -> np.ndarray:
        return np.array([coming.day for coming in self.passes], np.int64)

    @cached_property
    def covers_enough(self) -> np.ndarray:
        return np.array(
            [coming.coverage >= self.request.min_clear - 1e-6 for coming in self.passes], bool
        )

    @property
    def p_clear(self) -> np.ndarray:
        return self.sky_chance * self.covers_enough

    @cached_property
    def futures(self) -> np.ndarray:
        """(future, pass): recorded, and clear where it covers."""
        clear = possible_futures(self.days, self.sky_chance, self.forecaster.unseen_year)
        return clear & (
            np.random.default_rng(1).random(clear.shape) < [p.chance for p in self.passes]
        )

    def by_then(self, counted: np.ndarray) -> np.ndarray:
        """The chance that one of the `counted` passes, up to each pass, is clear."""
        return np.logical_or.accumulate(self.futures & counted, 1).mean(0)

    def day_when(self, chance: float, counted: np.ndarray) -> int | None:
        reached = self.days[self.by_then(counted) >= chance]
        return int(reached[0]) if len(reached) else None

    def basis(self) -> list[str]:
        weather_as_of = self.forecaster.weather_as_of
        known = np.isfinite(weather_as_of.known.on(odds.WEATHER, self.days)).any(1)
        trust = self.forecaster.trust(self.days - weather_as_of.as_of) * known
        given = "forecast" if weather_as_of.origin == "service" else "given weather"
        return [
            given if t > 0.7 else "forecast and climatology" if t > 0.1 else "climatology"
            for t in trust
        ]


def forecast_passes(
    request: NextClearDate, masks: MaskSample, weather_as_of: WeatherAsOf, progress: Progress
) -> PassForecast:
    cube, device = masks.cube, choose_device(request.device, progress)
    place, (coverage, cloud) = centre_of(cube.grid), cloud_history(masks, device)
    if not coverage.any():
        raise NoImageryError(
            "No pass says anything of this area's sky. Check the area, and the cloud mask."
        )
    coverage = (
        coverage / coverage.max() if not request.aoi else coverage
    )  # a cube's own blank margins
    telling = coverage >= 0.3 * coverage.max()
    days = cube.days[telling]
    past = odds.Past(
        days,
        cloud[telling],
        weather_as_of.known.on(odds.WEATHER, days),
        place[1],
        request.min_clear,
    )
    tell_origins(request, progress)
    trees = load_model(odds.Odds, request.model, device)
    world = load_model(Lewm, request.model, device)
    forecaster = Forecaster(trees.network, world.network, past, weather_as_of)
    first, last = map(day_number, request.period)
    passes = coming_passes(cube.acquisitions, coverage, place, weather_as_of.as_of + 1, last)

    if forecaster.unseen_year:
        progress.warn(
            "There is under a year of history, so the odds are wider: they lean on other places."
        )
    if weather_as_of.as_of - days[-1] > STALE_DAYS:
        progress.warn(
            f"The last image is of {iso(days[-1])}; passes are assumed to have kept their rhythm."
        )
    if passes and np.mean([coming.chance for coming in passes]) < 0.6:
        progress.warn(
            "Many past passes are missing. If the cloudy ones were left out, p_clear is too high."
        )
    backtest = forecaster.backtest()
    chances = forecaster.chances(np.array([coming.day for coming in passes]), backtest.weights)
    # LeWM rolls out through the passes before a trip too, so they are dropped only now.
    early = sum(coming.day < first for coming in passes)
    models = {"odds": trees.digest, "lewm": world.digest}
    return PassForecast(request, forecaster, backtest, passes[early:], chances[early:], models)
