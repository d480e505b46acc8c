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
# High, because neighbouring passes are not independent.
PRIOR_PRECISION = np.array([150.0, 60.0, 40.0, 60.0, 10.0, 120.0])
TRIAL_DAYS = 30
TRIALS = 24
FOLDS = 4
FEWEST_PASSES = 6
FORECAST_FADES_DAYS = 7.0
LEWM_LEAST_TRUST = 0.5  # LeWM gets a day's weather only if it is trusted more than this
COVERED_DAYS = 10  # of the year, beyond the span of the history
UNSEEN_YEAR_PULL = 0.3  # toward the usual chance, if no season at all had been seen

# The correlation between passes has a quick and a slow part.
QUICK_SHARE = 0.75
QUICK_DAYS = 0.6
SLOW_DAYS = 20
UNSEEN_YEAR_CORRELATION = 0.25
JITTER = 1e-6
FUTURES = 20_000


@dataclass(frozen=True)
class PassBacktest:
    """Past passes, each forecast from up to a month before with weights from other months."""

    weights: np.ndarray
    clear: np.ndarray
    predicted: np.ndarray
    climatology: np.ndarray

    def brier(self, chances: np.ndarray) -> float:
        """The mean squared error of (pass,) chances."""
        return float(((chances - self.clear) ** 2).mean())


class Forecaster:
    """Chances for an area's coming passes, as a logistic blend of `TERMS`."""

    def __init__(
        self, trees: odds.Odds, world: lewm.Lewm, past: odds.Past, weather_as_of: WeatherAsOf
    ) -> None:
        self._trees = trees
        self._world = world
        self.past = past
        self.weather_as_of = weather_as_of
        self._device = world.probes.device
        self._latents = world.encode(lewm.mask_frames(self._tensor(past.cloud), world.config.image))

    def trust(self, lead: np.ndarray) -> np.ndarray:
        """A service's forecast fades with lead time; a user's own rows do not."""
        is_known = lead <= self.weather_as_of.lead
        if self.weather_as_of.origin != "service":
            return is_known.astype(int)
        return is_known * np.exp(-((lead / FORECAST_FADES_DAYS) ** 2))

    def terms(self, as_of: int, days: np.ndarray) -> np.ndarray:
        """(pass, term) for passes on `days`, from what was known on `as_of`."""
        past = self.past.until(as_of)
        trust = self.trust(days - as_of)
        weather = np.where(
            trust[:, None] > 0, self.weather_as_of.known.on(odds.WEATHER, days), np.nan
        )
        table = odds.features(past, days, weather)
        informed = self._trees(self._tensor(table)).cpu().numpy()
        blind = self._trees(self._tensor(odds.without_weather(table))).cpu().numpy()
        effect = trust * (informed - blind)
        world = np.zeros(len(days))
        near = self.world_logits(past, days[: lewm.ROLLOUT], trust > LEWM_LEAST_TRUST)
        world[: len(near)] = near - (blind + effect)[: len(near)]
        cover = trust * np.nan_to_num(table[:, odds.COVER])
        return np.stack(
            [blind, table[:, odds.CLIMATOLOGY] - blind, effect, world, cover, np.ones(len(days))], 1
        )

    def world_logits(
        self, past: odds.Past, days: np.ndarray, has_weather: np.ndarray
    ) -> np.ndarray:
        """LeWM's (pass,) logits that up to `lewm.ROLLOUT` passes on `days` are clear."""
        recent = slice(max(0, len(past.days) - lewm.HISTORY), len(past.days))
        episode = np.r_[past.days[recent], days]
        span = self._world.config.weather_days
        daily = lewm.weather_windows(self.weather_as_of.known.on, episode, span)
        daily[-len(days) :][~has_weather[: len(days)]] = np.nan
        steps = self._tensor(lewm.covariates(episode, past.latitude, daily))
        predicted = self._world.rollout(self._latents[None, recent], steps[None])
        return self._world.usable_logits(predicted)[0].cpu().numpy()

    def backtest(self) -> PassBacktest:
        """Fit the weights of `TERMS` to the last two years, drawn toward the shipped ones."""
        days = self.past.days
        rows = [np.empty((0, len(TERMS)))]
        outcomes = []
        folds = []
        for trial in range(1, TRIALS + 1):
            as_of = int(days[-1]) - trial * TRIAL_DAYS
            hidden = (days > as_of) & (days <= as_of + TRIAL_DAYS)
            if hidden.any() and (days <= as_of).sum() >= FEWEST_PASSES:
                rows.append(self.terms(as_of, days[hidden]))
                outcomes += self.past.clear[hidden].tolist()
                folds += [trial % FOLDS] * hidden.sum()
        terms = np.concatenate(rows)
        clear = np.array(outcomes, float)
        fold = np.array(folds)
        predicted = np.zeros(len(clear))
        for held_out in (fold == number for number in range(FOLDS)):
            weights = fit_logistic(terms[~held_out], clear[~held_out], SHIPPED, PRIOR_PRECISION)
            predicted[held_out] = sigmoid(terms[held_out] @ weights)
        weights = fit_logistic(terms, clear, SHIPPED, PRIOR_PRECISION)
        climatology = terms[:, TERMS.index("history")] + terms[:, TERMS.index("climatology")]
        return PassBacktest(weights, clear, predicted, sigmoid(climatology))

    @property
    def unseen_year(self) -> float:
        """The share of a year's seasons that the history does not span."""
        return max(0.0, 1 - float(np.ptp(self.past.days) + COVERED_DAYS) / YEAR)

    def chances(self, days: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(pass,) chances that the passes on `days` are clear, under those weights of `TERMS`."""
        if not len(days):
            return np.empty(0)
        own = sigmoid(self.terms(self.weather_as_of.as_of, days) @ weights)
        return own + UNSEEN_YEAR_PULL * self.unseen_year * (odds.USUAL_CHANCE - own)

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._device)


def possible_futures(days: np.ndarray, chances: np.ndarray, unseen_year: float) -> np.ndarray:
    """(future, pass): seeded draws of which passes are clear, with weather's persistence.

    The correlation, a quick and a slow part, follows that of real passes. With under a year of
    history the season itself is in doubt, which ties all passes together further.
    """
    apart = abs(days[:, None] - days)
    correlation = QUICK_SHARE * np.exp(-apart / QUICK_DAYS)
    correlation += (1 - QUICK_SHARE) * np.exp(-apart / SLOW_DAYS)
    correlation += UNSEEN_YEAR_CORRELATION * unseen_year * (1 - correlation)
    mixing = np.linalg.cholesky(correlation + JITTER * np.eye(len(days)))
    draws = np.random.default_rng(0).standard_normal((FUTURES, len(days))) @ mixing.T
    # By rank, so that each pass is clear in just its own share of futures.
    return (draws.argsort(0).argsort(0) + 1) / len(draws) <= chances
