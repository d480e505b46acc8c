"""SPEAR-NeXT's latent error by horizon, on corpus sources that it has not seen.

python benchmarks/spear.py CORPUS SOURCE ...
"""

import sys
from pathlib import Path

import torch

from kgvsf.models.networks import spear
from kgvsf.models.store import load_model
from kgvsf.training.corpus import Source, read_corpus
from kgvsf.training.objectives.spear import MONTHS, monthly_series, seen_months

LENGTH = MONTHS["small"]
YEAR_MONTHS = 12
HORIZONS = (1, 2, 3, 6, 9)


def print_errors(model: spear.SpearNext, source: Source) -> None:
    """Where a month was also seen a year before, only such months are scored."""
    series = monthly_series([source], LENGTH)
    states = model.pixel_encoder(series.values)
    seen = seen_months(series.values)
    forecast = model.forecast(model.contexts(states, seen, series.months, series.southern[:, None]))
    truth = spear.ahead(states, YEAR_MONTHS)
    seen_later = spear.ahead(seen, YEAR_MONTHS)

    def seen_earlier(months: int) -> torch.Tensor:
        return seen.roll(months, 1) & (torch.arange(LENGTH) >= months)

    print(source.name, "mean squared error: months ahead, model, persistence, linear, seasonal")
    for ahead in HORIZONS:
        scored = seen_later[:, :, ahead - 1] & seen & seen_earlier(1)
        linear = states + ahead * (states - states.roll(1, 1))
        guesses = [forecast[:, :, ahead - 1], states, linear]
        has_year_ago = scored & seen_earlier(YEAR_MONTHS - ahead)
        if has_year_ago.any():
            scored = has_year_ago
            guesses.append(states.roll(YEAR_MONTHS - ahead, 1))
        errors = [(guess - truth[:, :, ahead - 1])[scored].square().mean() for guess in guesses]
        print(" ", ahead, *(f"{error:.3f}" for error in errors))


def main(corpus: Path, names: list[str]) -> None:
    """Score the shipped model on each source named."""
    model = load_model(spear.SpearNext, None, torch.device("cpu")).network
    for source in read_corpus(corpus):
        if source.name in names:
            print_errors(model, source)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
