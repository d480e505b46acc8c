"""The backtest of cloud fill and future image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kgvsf.backtest import choice
from kgvsf.backtest.extra_bands import (
    SHIPPED_EXTRA_FACTOR,
    SHIPPED_EXTRA_JOINED_FACTOR,
    Ratios,
    extra_factors,
    extra_ratios,
)
from kgvsf.backtest.trials import Trial
from kgvsf.batching import in_parallel
from kgvsf.data.series import Pixels
from kgvsf.models.blend import Blend, Estimates, Estimator
from kgvsf.models.networks.image_model import ImageModel, weather_input
from kgvsf.models.statistics.anchor import baseline
from kgvsf.models.statistics.same_day import Target, fit_same_day
from kgvsf.progress import Progress

SCORED_PIXELS = 1500
SAME_DAY_PIXELS = 2500  # that a trial's same-day regression learns from
PARTLY_HIDDEN_TRIALS = 4
SHIPPED_BLEND = Blend(network=0.9, seasonal=0.3)
SHARES = [step / 10 for step in range(11)]  # that a blend may give
# What moving the network's and the seasonal share from the shipped ones costs, per square.
SHARE_PENALTIES = (1.0, 0.3)
# From expected error to the half-width of the 90% interval. A Laplace error would need 2.3.
SHIPPED_FACTOR = 2.3
SHIPPED_JOINED_FACTOR = 2.7  # with the same-day regression
CLOUD_PIXELS = 64  # across a made-up cloud
LEAST_HIDDEN_SHARE = 0.15
MOST_HIDDEN_SHARE = 0.97


@dataclass(frozen=True)
class Score:
    """Mean absolute errors, in reflectance, on one hidden date that chose nothing."""

    day: int
    baseline: float
    anchor: float
    network: float
    result: float
    coverage: float


class Scored(NamedTuple):
    """A hidden date's score, and each value's real error over its expected one."""

    score: Score
    ratios: np.ndarray
    extra: Ratios = ()


@dataclass(frozen=True)
class Backtest:
    """What the hidden dates chose, and how well that did on them."""

    blend: Blend
    factor: float  # from expected error to the half-width of the 90% interval
    joined_factor: float  # the same after the same-day regression
    whole: list[Score]
    partly: list[Score]  # with part of the date left visible
    extra_factors: tuple[float, ...] = ()  # as `extra_factors` gives them
    extra_joined_factors: tuple[float, ...] = ()


@dataclass(frozen=True)
class _Outcome:
    trial: Trial
    pixels: Pixels
    estimates: Estimates
    truth: Tensor
    baseline: Tensor

    def misses(self, guess: Tensor, chosen: Tensor | slice = slice(None)) -> Tensor:
        return (guess - self.truth[chosen]).abs()[:, self.trial.series.has_band[0]]

    def ratios(self, guess: Tensor, expected: Tensor, chosen: Tensor | slice) -> np.ndarray:
        ratios = self.misses(guess, chosen) / expected[:, self.trial.series.has_band[0]]
        return ratios.flatten().cpu().numpy()


def backtest_images(
    model: ImageModel,
    trials: Sequence[Trial],
    method: str,
    hidden_share: float | None,
    progress: Progress,
) -> Backtest:
    """`hidden_share` is that of the real date, if the rest of it is visible.

    The trials' extra bands get intervals too. They choose nothing, and are in no score.
    """
    dense = PARTLY_HIDDEN_TRIALS if hidden_share else 0
    progress.check()
    progress.show("Backtest", 0, 2)
    outcomes = in_parallel(
        lambda at: _predict(model, trials[at], dense=at < dense), range(len(trials))
    )
    progress.check()
    progress.show("Backtest", 1, 2)
    blends, penalty = _candidates(method)
    errors = np.array([_errors(outcome, blends) for outcome in outcomes]).reshape(-1, len(blends))
    chosen = [blends[index] for index in choice.best_without_each(errors, penalty)]
    whole = [_score(outcome, blend) for outcome, blend in zip(outcomes, chosen, strict=True)]
    joined = in_parallel(
        lambda at: _score_joined(outcomes[at], chosen[at], hidden_share or 0),
        range(len(outcomes))[:dense],
    )
    partly = [scored for scored in joined if scored]
    progress.show("Backtest", 2, 2)
    return Backtest(
        blend=blends[choice.best(errors, penalty)],
        factor=choice.interval_factor([each.ratios for each in whole], SHIPPED_FACTOR),
        joined_factor=choice.interval_factor(
            [each.ratios for each in partly], SHIPPED_JOINED_FACTOR
        ),
        whole=with_coverage(whole, SHIPPED_FACTOR),
        partly=with_coverage(partly, SHIPPED_JOINED_FACTOR),
        extra_factors=extra_factors([each.extra for each in whole], SHIPPED_EXTRA_FACTOR),
        extra_joined_factors=extra_factors(
            [each.extra for each in partly], SHIPPED_EXTRA_JOINED_FACTOR
        ),
    )


def _predict(model: ImageModel, trial: Trial, *, dense: bool) -> _Outcome:
    """`dense` estimates every pixel, as the same-day regression needs; else a sample."""
    estimator = Estimator(model, trial.series, trial.day)
    members = trial.weather_as_of.members(trial.day)
    weathers = [weather_input(w, model.config, trial.day, trial.truth.device) for w in members]
    if dense:
        pixels = Pixels.where(trial.series, trial.series.usable[0].any(-1))
        estimates = estimator.roughly(pixels, weathers)
    else:
        pixels = Pixels.where(trial.series, trial.scored).sample(SCORED_PIXELS)
        estimates = estimator(pixels, weathers)
    truth = pixels.pick(trial.truth[None])
    return _Outcome(trial, pixels, estimates, truth, baseline(pixels, estimator.day))


def _candidates(method: str) -> tuple[list[Blend], np.ndarray]:
    """The blends that `method` allows, and the penalty of each."""
    network_shares = {"auto": SHARES, "anchor": [0.0], "network": [1.0]}[method]
    seasonal_shares = [0.0] if method == "network" else SHARES
    pairs = list(product(network_shares, seasonal_shares))
    away = np.array(pairs) - [SHIPPED_BLEND.network, SHIPPED_BLEND.seasonal]
    return [Blend(*pair) for pair in pairs], away**2 @ SHARE_PENALTIES


def _scored(outcome: _Outcome) -> Tensor:
    rows = outcome.pixels.pick(outcome.trial.scored[None]).nonzero()[:, 0]
    return rows[:: max(1, len(rows) // SCORED_PIXELS)]


def _errors(outcome: _Outcome, blends: list[Blend]) -> list[float]:
    rows = _scored(outcome)
    estimates = outcome.estimates[rows]
    if not estimates.has_season.any():  # many blends are then one and the same
        blends = [replace(blend, seasonal=0.0) for blend in blends]

    @cache
    def error(blend: Blend) -> float:
        return outcome.misses(estimates.blended(blend), rows).mean().item()

    return [error(blend) for blend in blends]


def _score(outcome: _Outcome, blend: Blend) -> Scored:
    rows = _scored(outcome)
    estimates = outcome.estimates[rows]
    scored = _compared(outcome, blend, rows, estimates.blended(blend), estimates.expected_error)
    extra = outcome.trial.extra
    if extra is None:
        return scored
    pixels = outcome.pixels[rows]
    guess, expected = extra.estimate(pixels, estimates, blend)
    truth = pixels.pick(extra.measured[None])
    return scored._replace(extra=extra_ratios(guess, expected, truth))


def _score_joined(outcome: _Outcome, blend: Blend, hidden_share: float) -> Scored | None:
    trial = outcome.trial
    pixels = outcome.pixels
    cloud = made_up_cloud(trial.scored, hidden_share, trial.day)
    hidden = trial.scored & cloud
    target = Target(
        series=trial.series,
        day=trial.day,
        observed=trial.truth,
        visible=trial.scored & ~cloud,
        estimate=pixels.image(outcome.estimates.blended(blend)),
        expected_error=pixels.image(outcome.estimates.expected_error),
    )
    regression = fit_same_day(target, SAME_DAY_PIXELS)
    if regression is None or not hidden.any():
        return None
    result, expected = regression.apply(target, hidden)
    scored = _compared(outcome, blend, pixels.pick(hidden[None]), result, expected)
    if trial.extra is None:
        return scored
    target = trial.extra.widened(target, pixels, outcome.estimates, blend)
    regression = fit_same_day(target, SAME_DAY_PIXELS)
    assert regression  # it has the same pixels to learn from
    guess, expected = trial.extra.joined(regression, target, hidden)
    return scored._replace(extra=extra_ratios(guess, expected, trial.extra.measured[hidden]))


def _compared(
    outcome: _Outcome, blend: Blend, rows: Tensor, result: Tensor, expected: Tensor
) -> Scored:
    estimates = outcome.estimates[rows]

    def error(guess: Tensor) -> float:
        return outcome.misses(guess, rows).mean().item()

    score = Score(
        day=outcome.trial.day,
        baseline=error(outcome.baseline[rows]),
        anchor=error(estimates.blended(replace(blend, network=0.0))),
        network=error(estimates.network),
        result=error(result),
        coverage=0,
    )
    return Scored(score, outcome.ratios(result, expected, rows))


def with_coverage(scored: Sequence[Scored], shipped: float) -> list[Score]:
    """The scores in date order, each with the coverage of the interval that the others sized."""
    held = choice.coverage_without_each([each.ratios for each in scored], shipped)
    scores = [replace(each.score, coverage=share) for each, share in zip(scored, held, strict=True)]
    return sorted(scores, key=lambda score: score.day)


def made_up_cloud(ground: Tensor, share: float, seed: int) -> Tensor:
    """Blobs some 600 m across that hide about `share` of the ground."""
    size = [side // CLOUD_PIXELS + 2 for side in ground.shape]
    coarse = torch.rand(1, 1, *size, generator=torch.Generator().manual_seed(seed))
    field = F.interpolate(coarse, ground.shape, mode="bicubic", align_corners=True)[0, 0]
    field = field.to(ground.device)
    return field <= field[ground].quantile(min(max(share, LEAST_HIDDEN_SHARE), MOST_HIDDEN_SHARE))
