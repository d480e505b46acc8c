"""The backtest of Prithvi's fills."""

from collections.abc import Sequence

from kgvsf.backtest import choice
from kgvsf.backtest.images import Backtest, Score, made_up_cloud, with_coverage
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
    scored = []
    for trial in trials:
        hidden = (
            trial.scored & made_up_cloud(trial.scored, hidden_share, trial.day)
            if hidden_share
            else trial.scored
        )
        pixels, day = Pixels.where(trial.series, hidden), trial.series.days.new_tensor([trial.day])
        rebuilt = filler(trial.series, trial.day, trial.truth, trial.scored & ~hidden)[hidden]
        misses = [
            (guess - trial.truth[hidden]).abs()
            for guess in (baseline(pixels, day), temporal_anchor(pixels, day), rebuilt)
        ]
        base, anchor, own = (miss.mean().item() for miss in misses)
        scored.append(
            (
                Score(trial.day, base, anchor, own, own, 0),
                misses[2].flatten().cpu().numpy() / PUBLISHED_ERROR,
            )
        )
    factor = choice.interval_factor([ratios for _, ratios in scored], LAPLACE_FACTOR)
    scores = with_coverage(scored, LAPLACE_FACTOR)
    return Backtest(Blend(1, 0), factor, factor, scores, [])
