"""The backtest of cloud fill and future image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kgvsf.backtest import choice
from kgvsf.backtest.trials import Trial
from kgvsf.batching import in_parallel
from kgvsf.data.series import Pixels
from kgvsf.models.blend import Blend, Estimates, Estimator
from kgvsf.models.networks.image_model import ImageModel, weather_input
from kgvsf.models.statistics.anchor import baseline
from kgvsf.models.statistics.same_day import Target, fit_same_day
from kgvsf.progress import Progress

SCORED_PIXELS, JOINING_PIXELS = 1500, 2500
PARTLY_HIDDEN_TRIALS = 4
SHIPPED_BLEND = Blend(network=0.9, seasonal=0.3)
# From expected error to the half-width of the 90% interval. A Laplace error would need 2.3.
SHIPPED_FACTOR, SHIPPED_JOINED_FACTOR = 2.3, 2.7


@dataclass(frozen=True)
class Score:
    """Mean absolute errors, in reflectance, on one hidden date that chose nothing."""

    day: int
    baseline: float
    anchor: float
    network: float
    result: float
    coverage: float


@dataclass(frozen=True)
class Backtest:
    blend: Blend
    factor: float
    joined_factor: float
    whole: list[Score]
    partly: list[Score]  # with part of the date left visible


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
    """`hidden_share` is that of the real date, if the rest of it is visible."""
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
    whole = [_score(o, blend) for o, blend in zip(outcomes, chosen, strict=True)]
    joined = in_parallel(
        lambda at: _score_joined(outcomes[at], chosen[at], hidden_share or 0),
        range(len(outcomes))[:dense],
    )
    partly = [scored for scored in joined if scored]
    progress.show("Backtest", 2, 2)
    return Backtest(
        blends[choice.best(errors, penalty)],
        choice.interval_factor([ratios for _, ratios in whole], SHIPPED_FACTOR),
        choice.interval_factor([ratios for _, ratios in partly], SHIPPED_JOINED_FACTOR),
        with_coverage(whole, SHIPPED_FACTOR),
        with_coverage(partly, SHIPPED_JOINED_FACTOR),
    )


def _predict(model: ImageModel, trial: Trial, *, dense: bool) -> _Outcome:
    pixels = Pixels.where(trial.series, trial.series.usable[0].any(-1) if dense else trial.scored)
    pixels = pixels if dense else pixels.sample(SCORED_PIXELS)
    estimator = Estimator(model, trial.series, trial.day)
    members = trial.weather_as_of.members(trial.day)
    weathers = [weather_input(w, model.config, trial.day, trial.truth.device) for w in members]
    truth, estimate = pixels.pick(trial.truth[None]), estimator.roughly if dense else estimator
    return _Outcome(
        trial, pixels, estimate(pixels, weathers), truth, baseline(pixels, estimator.day)
    )


def _candidates(method: str) -> tuple[list[Blend], np.ndarray]:
    shares = [step / 10 for step in range(11)]
    networks = {"auto": shares, "anchor": [0.0], "network": [1.0]}[method]
    blends = [Blend(*pair) for pair in product(networks, [0.0] if method == "network" else shares)]
    away = np.array([[b.network, b.seasonal] for b in blends]) - [*vars(SHIPPED_BLEND).values()]
    return blends, away**2 @ [1.0, 0.3]


def _scored(outcome: _Outcome) -> Tensor:
    rows = outcome.pixels.pick(outcome.trial.scored[None]).nonzero()[:, 0]
    return rows[:: max(1, len(rows) // SCORED_PIXELS)]


def _errors(outcome: _Outcome, blends: list[Blend]) -> list[float]:
    rows = _scored(outcome)
    estimates = outcome.estimates[rows]
    has_season = bool(estimates.has_season.any())  # if not, many blends are one and the same

    @cache
    def error(blend: Blend) -> float:
        return outcome.misses(estimates.blended(blend), rows).mean().item()

    return [error(Blend(blend.network, blend.seasonal * has_season)) for blend in blends]


def _score(outcome: _Outcome, blend: Blend) -> tuple[Score, np.ndarray]:
    rows = _scored(outcome)
    estimates = outcome.estimates[rows]
    return _compared(outcome, blend, rows, estimates.blended(blend), estimates.expected_error)


def _score_joined(
    outcome: _Outcome, blend: Blend, hidden_share: float
) -> tuple[Score, np.ndarray] | None:
    trial, pixels = outcome.trial, outcome.pixels
    cloud = made_up_cloud(trial.scored, hidden_share, trial.day)
    hidden = trial.scored & cloud
    estimate = pixels.image(outcome.estimates.blended(blend))
    expected = pixels.image(outcome.estimates.expected_error)
    target = Target(trial.series, trial.day, trial.truth, trial.scored & ~cloud, estimate, expected)
    join = fit_same_day(target, JOINING_PIXELS)
    if join is None or not hidden.any():
        return None
    return _compared(outcome, blend, pixels.pick(hidden[None]), *join.apply(target, hidden))


def _compared(
    outcome: _Outcome, blend: Blend, rows: Tensor, result: Tensor, expected: Tensor
) -> tuple[Score, np.ndarray]:
    estimates = outcome.estimates[rows]
    anchor = estimates.blended(replace(blend, network=0.0))
    guesses = outcome.baseline[rows], anchor, estimates.network, result
    base, anchored, network, final = (
        outcome.misses(guess, rows).mean().item() for guess in guesses
    )
    score = Score(outcome.trial.day, base, anchored, network, final, coverage=0)
    return score, outcome.ratios(result, expected, rows)


def with_coverage(scored: list[tuple[Score, np.ndarray]], shipped: float) -> list[Score]:
    held = choice.coverage_without_each([ratios for _, ratios in scored], shipped)
    scores = [replace(s, coverage=share) for (s, _), share in zip(scored, held, strict=True)]
    return sorted(scores, key=lambda score: score.day)


def made_up_cloud(ground: Tensor, share: float, seed: int) -> Tensor:
    """Blobs some 600 m across that hide about `share` of the ground."""
    size = [side // 64 + 2 for side in ground.shape]
    coarse = torch.rand(1, 1, *size, generator=torch.Generator().manual_seed(seed))
    field = F.interpolate(coarse, ground.shape, mode="bicubic", align_corners=True)[0, 0]
    field = field.to(ground.device)
    return field <= field[ground].quantile(min(max(share, 0.15), 0.97))
