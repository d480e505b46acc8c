"""The chance that a pass is clear: climatology, trees and LeWM, combined by this area's backtest."""

from dataclasses import dataclass

import numpy as np
import torch

from kgvsf.days import YEAR
from kgvsf.models.networks import lewm, odds
from kgvsf.models.statistics.logistic import fit_logistic, sigmoid
from kgvsf.sources.weather.as_of import WeatherAsOf

# The trees' logit with no weather; climatology's departure from it; what weather changes; LeWM's
# departure from that; cloud cover; and a constant.
TERMS = ("history", "climatology", "weather", "lewm", "cloud_cover", "offset")
SHIPPED = np.array([1.0, 0.0, 1.0, 0.15, 0.0, 0.0])
PRIOR_PRECISION = np.array(
    [150.0, 60.0, 40.0, 60.0, 10.0, 120.0]
)  # neighbouring passes are not independent
TRIAL_DAYS, TRIALS, FOLDS, FEWEST_PASSES = 30, 24, 4, 6
FORECAST_FADES_DAYS = 7.0


@dataclass(frozen=True)
class PassBacktest:
    """Past passes, each foreseen from up to a month before with weights from other months."""

    weights: np.ndarray
    clear: np.ndarray
    predicted: np.ndarray
    climatology: np.ndarray

    def brier(self, chances: np.ndarray) -> float:
        return float(((chances - self.clear) ** 2).mean())


class Forecaster:
    def __init__(
        self, trees: odds.Odds, world: lewm.Lewm, past: odds.Past, weather_as_of: WeatherAsOf
    ) -> None:
        self._trees, self._world, self.past, self.weather_as_of = trees, world, past, weather_as_of
        self._device = world.probes.device
        self._latents = world.encode(lewm.mask_frames(self._tensor(past.cloud), world.config.image))

    def trust(self, lead: np.ndarray) -> np.ndarray:
        """A service's forecast fades with lead time; a user's own rows do not."""
        fading = (
            np.exp(-((lead / FORECAST_FADES_DAYS) ** 2))
            if self.weather_as_of.origin == "service"
            else 1
        )
        return (lead <= self.weather_as_of.lead) * fading

    def terms(self, as_of: int, days: np.ndarray) -> np.ndarray:
        """(pass, term) for passes on `days`, from what was known on `as_of`."""
        past, trust = self.past.until(as_of), self.trust(days - as_of)
        weather = np.where(
            trust[:, None] > 0, self.weather_as_of.known.on(odds.WEATHER, days), np.nan
        )
        table = odds.features(past, days, weather)
        informed, blind = (
            self._trees(self._tensor(t)).cpu().numpy() for t in (table, odds.without_weather(table))
        )
        effect, world = trust * (informed - blind), np.zeros(len(days))
        near = self.world_logits(past, days[: lewm.ROLLOUT], trust > 0.5)
        world[: len(near)] = near - (blind + effect)[: len(near)]
        cover = trust * np.nan_to_num(table[:, odds.COVER])
        return np.stack(
            [blind, table[:, odds.CLIMATOLOGY] - blind, effect, world, cover, np.ones(len(days))], 1
        )

    def world_logits(
        self, past: odds.Past, days: np.ndarray, has_weather: np.ndarray
    ) -> np.ndarray:
        recent = slice(max(0, len(past.days) - lewm.HISTORY), len(past.days))
        dates, span = np.r_[past.days[recent], days], self._world.config.weather_days
        daily = self.weather_as_of.known.on(
            lewm.WEATHER, (dates[1:, None] - np.arange(span)[::-1]).ravel()
        )
        daily = daily.reshape(len(dates) - 1, span, -1)
        daily[-len(days) :][~has_weather[: len(days)]] = np.nan
        steps = self._tensor(lewm.covariates(dates, past.latitude, daily, span))
        predicted = self._world.rollout(self._latents[None, recent], steps[None])
        return self._world.usable_logits(predicted)[0].cpu().numpy()

    def backtest(self) -> PassBacktest:
        days, rows, outcomes, folds = self.past.days, [np.empty((0, len(TERMS)))], [], []
        for trial in range(1, TRIALS + 1):
            as_of = int(days[-1]) - trial * TRIAL_DAYS
            hidden = (days > as_of) & (days <= as_of + TRIAL_DAYS)
            if hidden.any() and (days <= as_of).sum() >= FEWEST_PASSES:
                rows.append(self.terms(as_of, days[hidden]))
                outcomes += self.past.clear[hidden].tolist()
                folds += [trial % FOLDS] * hidden.sum()
        terms, clear, fold = np.concatenate(rows), np.array(outcomes, float), np.array(folds)
        predicted = np.zeros(len(clear))
        for held_out in (fold == number for number in range(FOLDS)):
            weights = fit_logistic(terms[~held_out], clear[~held_out], SHIPPED, PRIOR_PRECISION)
            predicted[held_out] = sigmoid(terms[held_out] @ weights)
        weights = fit_logistic(terms, clear, SHIPPED, PRIOR_PRECISION)
        return PassBacktest(weights, clear, predicted, sigmoid(terms[:, 0] + terms[:, 1]))

    @property
    def unseen_year(self) -> float:
        """The share of a year's seasons that the history does not span."""
        return max(0.0, 1 - float(np.ptp(self.past.days) + 10) / YEAR)

    def chances(self, days: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if not len(days):
            return np.empty(0)
        own = sigmoid(self.terms(self.weather_as_of.as_of, days) @ weights)
        return own + 0.3 * self.unseen_year * (odds.USUAL_CHANCE - own)

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._device)


def possible_futures(days: np.ndarray, chances: np.ndarray, unseen_year: float) -> np.ndarray:
    """(future, pass): seeded draws of which passes are clear, with weather's persistence.

    The correlation, a quick and a slow part, follows that of real passes. With under a year of
    history the season itself is in doubt, which ties all passes together further.
    """
    apart = abs(days[:, None] - days)
    correlation = 0.75 * np.exp(-apart / 0.6) + 0.25 * np.exp(-apart / 20)
    correlation += 0.25 * unseen_year * (1 - correlation)
    mixing = np.linalg.cholesky(correlation + 1e-6 * np.eye(len(days)))
    draws = np.random.default_rng(0).standard_normal((20_000, len(days))) @ mixing.T
    # By rank, so that each pass is clear in just its own share of futures.
    return (draws.argsort(0).argsort(0) + 1) / len(draws) <= chances
