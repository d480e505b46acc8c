"""Fit the odds of a clear pass on cloud histories. The trees need LightGBM."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kgvsf.models.networks.odds import (
    CLIMATOLOGY,
    USUAL_MIN_CLEAR,
    WEATHER,
    Odds,
    OddsConfig,
    Past,
    features,
    without_weather,
)
from kgvsf.training.corpus import Site, Source
from kgvsf.training.objectives.base import Budget, Objective, Run

BUDGETS = dict.fromkeys(("paper", "small"), Budget(1500, 2048, 2e-2, weight_decay=0))
TREES = {
    "objective": "binary",
    "learning_rate": 0.03,
    "min_data_in_leaf": 150,
    "feature_fraction": 0.5,
}
HORIZON_DAYS = 30
FEWEST_PAST_PASSES = 4
MOST_PASSES = 350  # of one site, so that long station records do not outweigh the satellite's
PASS_INTERVALS = (3, 6)  # a daily record is thinned to a pass every 3 to 5 days
BLUR_DAYS = 12  # the season is shifted by up to this, so that it tells nothing of single days
ANY_MIN_CLEAR = (0.3, 0.99)
# Each site is used three times: whether `min_clear` is drawn at random, and whether the weather
# keeps its cloud cover, which users' files often lack.
VERSIONS = ((True, False), (False, True), (False, False))


class Examples(NamedTuple):
    """Passes, each as it could be foreseen from up to a month before."""

    table: np.ndarray  # (pass, feature)
    clear: np.ndarray  # (pass,) 1 or 0
    weight: np.ndarray  # (pass,)


def build_objective(run: Run) -> Objective:
    """The linear model is trained in steps, and the trees are grown afterwards."""
    table, clear, weight = _examples(run.sources, np.random.default_rng(0))

    def losses(model: Odds, step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        rows = rng.integers(len(table), size=run.batch)
        logits = model.linear_logit(torch.tensor(table[rows], device=run.device))
        truth = torch.tensor(clear[rows], device=run.device)
        shares = torch.tensor(weight[rows], device=run.device)
        return {"linear": F.binary_cross_entropy_with_logits(logits, truth, shares)}

    def finish(model: Odds) -> dict[str, object]:
        model.trees.grow(table, clear, TREES, weight=weight, init_score=table[:, CLIMATOLOGY])
        return {"examples": len(table)}

    return Objective(Odds(OddsConfig()), losses, finish)


def _examples(sources: Sequence[Source], rng: np.random.Generator) -> Examples:
    parts: list[Examples] = []
    for source in sources:
        for site in source.sites:
            for any_min_clear, with_cover in VERSIONS:
                record = _record(site, rng, any_min_clear=any_min_clear, with_cover=with_cover)
                parts += _month_by_month(record, source.weight, rng)
    return Examples(
        table=np.concatenate([part.table for part in parts]).astype(np.float32),
        clear=np.concatenate([part.clear for part in parts]).astype(np.float32),
        weight=np.concatenate([part.weight for part in parts]).astype(np.float32),
    )


def _record(site: Site, rng: np.random.Generator, *, any_min_clear: bool, with_cover: bool) -> Past:
    """A site's cloud history as a satellite would have seen it."""
    passes = np.arange(len(site.days))
    if len(passes) > 2 * MOST_PASSES:  # a daily record
        first = rng.integers(len(passes) // 2)
        interval = rng.integers(*PASS_INTERVALS)
        passes = passes[first::interval][:MOST_PASSES]
    days = site.days.numpy()[passes]
    min_clear = rng.uniform(*ANY_MIN_CLEAR) if any_min_clear else USUAL_MIN_CLEAR
    weather = site.weather_on(days, WEATHER)
    if not with_cover:
        weather[:, WEATHER.index("cloud_cover")] = np.nan
    return Past(days, site.measured.numpy()[passes], weather, float(site.latitude), min_clear)


def _month_by_month(record: Past, weight: float, rng: np.random.Generator) -> Iterator[Examples]:
    """Each month's passes; where there is weather, once with it and once without."""
    days = record.days
    for as_of in range(days[0] + rng.integers(HORIZON_DAYS), days[-1], HORIZON_DAYS):
        ahead = (days > as_of) & (days <= as_of + HORIZON_DAYS)
        past = record.until(as_of)
        if len(past.days) < FEWEST_PAST_PASSES or not ahead.any():
            continue
        blur_days = int(rng.integers(-BLUR_DAYS, BLUR_DAYS + 1))
        table = features(past, days[ahead], record.weather[ahead], blur_days=blur_days)
        weights = np.full(len(table), weight)
        yield Examples(table, record.clear[ahead], weights)
        if np.isfinite(record.weather).any():
            yield Examples(without_weather(table), record.clear[ahead], weights)
