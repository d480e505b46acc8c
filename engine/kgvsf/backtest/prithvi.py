"""The backtest of Prithvi's fills."""

from collections.abc import Sequence

from kgvsf.backtest import choice
from kgvsf.backtest.images import Backtest, Score, Scored, made_up_cloud, with_coverage
from kgvsf.backtest.trials import Trial
from kgvsf.data.series import Pixels
from kgvsf.models.blend import Blend
from kgvsf.models.prithvi_fill import PrithviFiller
from kgvsf.models.statistics.anchor import baseline, temporal_anchor

PUBLISHED_ERROR = 0.03  # the paper's zero-shot mean absolute error, which the backtest rescales
LAPLACE_FACTOR = 2.3


def backtest_prithvi(
    filler: PrithviFiller, trials: Sequence[Trial], hidden_share: float | None
) -> Backtest:
    """`hidden_share` is that of the real date, if the rest of it is visible."""
    scored = [_score(filler, trial, hidden_share) for trial in trials]
    factor = choice.interval_factor([each.ratios for each in scored], LAPLACE_FACTOR)
    return Backtest(
        blend=Blend(network=1, seasonal=0),
        factor=factor,
        joined_factor=factor,
        whole=with_coverage(scored, LAPLACE_FACTOR),
        partly=[],
    )


def _score(filler: PrithviFiller, trial: Trial, hidden_share: float | None) -> Scored:
    hidden = trial.scored
    if hidden_share:
        hidden = hidden & made_up_cloud(trial.scored, hidden_share, trial.day)
    pixels = Pixels.where(trial.series, hidden)
    day = trial.series.days.new_tensor([trial.day])
    truth = trial.truth[hidden]
    rebuilt = filler(trial.series, trial.day, trial.truth, trial.scored & ~hidden)[hidden]
    misses = (rebuilt - truth).abs()
    score = Score(
        day=trial.day,
        baseline=(baseline(pixels, day) - truth).abs().mean().item(),
        anchor=(temporal_anchor(pixels, day) - truth).abs().mean().item(),
        network=misses.mean().item(),
        result=misses.mean().item(),
        coverage=0,
    )
    return Scored(score, misses.flatten().cpu().numpy() / PUBLISHED_ERROR)
