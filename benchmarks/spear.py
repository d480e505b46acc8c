"""SPEAR-NeXT's latent error by horizon, on corpus sources that it has not seen.

python benchmarks/spear.py CORPUS SOURCE ...
"""

import sys
from pathlib import Path

import torch

from kgvsf.models.networks import spear
from kgvsf.models.store import load_model
from kgvsf.training.corpus import read_corpus
from kgvsf.training.objectives.spear import monthly_series


def main(corpus: Path, names: list[str]) -> None:
    model = load_model(spear.SpearNext, None, torch.device("cpu")).network
    for source in (source for source in read_corpus(corpus) if source.name in names):
        values, months, southern, _ = monthly_series([source], 18)
        states, seen = model.pixel_encoder(values), values[..., :6].isfinite().any(-1)
        forecast = model.forecast(model.contexts(states, seen, months, southern[:, None]))
        truth, due = spear.ahead(states, 12), spear.ahead(seen, 12)
        before, seen_before = states.roll(1, 1), seen.roll(1, 1) & (torch.arange(18) > 0)
        print(source.name, "mean squared error: months ahead, model, persistence, linear, seasonal")
        for ahead in (1, 2, 3, 6, 9):
            valid = due[:, :, ahead - 1] & seen & seen_before
            year_ago = valid & seen.roll(12 - ahead, 1) & (torch.arange(18) >= 12 - ahead)
            valid = year_ago if year_ago.any() else valid
            guesses = [forecast[:, :, ahead - 1], states, states + ahead * (states - before)]
            guesses += [states.roll(12 - ahead, 1)] * bool(year_ago.any())
            print(
                " ",
                ahead,
                *(
                    f"{(guess - truth[:, :, ahead - 1])[valid].square().mean():.3f}"
                    for guess in guesses
                ),
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
