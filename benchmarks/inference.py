"""The image network's throughput as the engine runs it, against plain eager PyTorch."""

import time
from collections.abc import Callable
from datetime import date

import numpy as np
import torch

from kgvsf.data.bands import BANDS
from kgvsf.data.series import Pixels
from kgvsf.data.weather import WEATHER_DAYS
from kgvsf.days import day_number
from kgvsf.models.blend import Estimator
from kgvsf.models.networks.image_model import ImageModel, context_at
from kgvsf.models.statistics.anchor import temporal_anchor
from kgvsf.models.store import load_model
from kgvsf.screening.stack import Stack
from tests.support import landscape

SIDE = 512  # pixels
DATES = 10
DAY = day_number(date(2021, 5, 26))
REPEATS = 3


def best_seconds(work: Callable[[], object]) -> float:
    """The quickest of a few runs."""
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    """Print both speeds on a generated chip."""
    model = load_model(ImageModel, None, torch.device("cpu")).network
    fake = landscape.FakeSeries(landscape.dates("2021-04-01", DATES, step=10), landscape.grid(SIDE))
    every = torch.ones(SIDE, SIDE, dtype=torch.bool)
    stack = Stack(
        counts=torch.tensor(fake.counts.astype(np.int16)),
        sky=torch.zeros(DATES, SIDE, SIDE, dtype=torch.uint8),
        days=torch.tensor([day_number(each) for each in fake.days]),
        has_band=torch.ones(len(BANDS), dtype=torch.bool),
        latitude=50,
    )
    series = stack.series(DAY)
    day = torch.tensor([DAY])
    weather = torch.zeros(WEATHER_DAYS, len(model.config.weather))

    def plain() -> None:
        pixels = Pixels.where(series, every)
        context = model.context(model.look(series, day), series, day, weather[None])
        model.head(
            model.head.read(pixels, day, temporal_anchor(pixels, day)), context_at(context, pixels)
        )

    half = every & (torch.arange(SIDE) < SIDE // 2)
    reference = best_seconds(plain)
    engine = {
        "a wholly hidden chip": lambda: Estimator(model, series, DAY)(
            Pixels.where(series, every), [weather]
        ),
        "a half hidden chip": lambda: Estimator(model, series, DAY).roughly(
            Pixels.where(series, half), [weather]
        ),
    }
    print(f"Plain eager float32: {SIDE**2 / reference:,.0f} pixels a second")
    for name, work in engine.items():
        print(f"The engine on {name}: {reference / best_seconds(work):.1f} times that")


if __name__ == "__main__":
    main()
