"""Fit the odds of a clear pass on cloud histories. The trees need LightGBM."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kgvsf.models.networks.odds import (
    CLIMATOLOGY,
    WEATHER,
    Odds,
    OddsConfig,
    Past,
    features,
    without_weather,
)
from kgvsf.training.corpus import Source
from kgvsf.training.objectives.base import Budget, Objective, Run

BUDGETS = dict.fromkeys(("paper", "small"), Budget(1500, 2048, 2e-2, weight_decay=0))
TREES = {
    "objective": "binary",
    "learning_rate": 0.03,
    "min_data_in_leaf": 150,
    "feature_fraction": 0.5,
}
HORIZON, REPEATS = 30, 3
MOST_PASSES = 350  # of one site, so that long station records do not outweigh the satellite's


def build_objective(run: Run) -> Objective:
    table, clear, weight = examples(run.sources, np.random.default_rng(0))

    def losses(model: Odds, step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        rows = rng.integers(len(table), size=run.batch)
        inputs, truth, share = (
            torch.tensor(a[rows], device=run.device) for a in (table, clear, weight)
        )
        return {
            "linear": F.binary_cross_entropy_with_logits(model.linear_logit(inputs), truth, share)
        }

    def finish(model: Odds) -> dict[str, Any]:
        model.trees.grow(table, clear, TREES, weight=weight, init_score=table[:, CLIMATOLOGY])
        return {"examples": len(table)}

    return Objective(Odds(OddsConfig()), losses, finish)


def examples(sources: Sequence[Source], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Features, outcome and weight of passes, each foreseen from up to a month before."""
    tables, outcomes, weights = [], [], []
    for weight, site in ((source.weight, site) for source in sources for site in source.sites):
        for repeat in range(REPEATS):
            kept = np.arange(len(site.days))
            if len(kept) > 2 * MOST_PASSES:  # a daily record, thinned to a satellite's rhythm
                kept = kept[rng.integers(len(kept) // 2) :: rng.integers(3, 6)][:MOST_PASSES]
            days = site.days.numpy()[kept]
            min_clear = rng.uniform(0.3, 0.99) if repeat == 0 else 0.8
            weather = site.weather_on(days, WEATHER)
            weather[:, -1] *= 1 if repeat == 1 else np.nan  # users' files often lack cloud cover
            record = Past(
                days, site.measured.numpy()[kept], weather, float(site.latitude), min_clear
            )
            for as_of in range(days[0] + rng.integers(HORIZON), days[-1], HORIZON):
                ahead, past = (days > as_of) & (days <= as_of + HORIZON), record.until(as_of)
                if len(past.days) < 4 or not ahead.any():
                    continue
                table = features(
                    past, days[ahead], weather[ahead], blur_days=int(rng.integers(-12, 13))
                )
                for version in [table, without_weather(table)][: 1 + np.isfinite(weather).any()]:
                    tables.append(version)
                    outcomes.append(record.clear[ahead])
                    weights.append(np.full(ahead.sum(), weight))
    return tuple(np.concatenate(part).astype(np.float32) for part in (tables, outcomes, weights))
