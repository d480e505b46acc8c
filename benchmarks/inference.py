"""The image network's throughput as the engine runs it, against plain eager PyTorch."""

import time
from collections.abc import Callable

import numpy as np
import torch

from kgvsf.data.series import Pixels
from kgvsf.data.weather import WEATHER_DAYS
from kgvsf.models.blend import Estimator
from kgvsf.models.networks.image_model import ImageModel, context_at
from kgvsf.models.statistics.anchor import temporal_anchor
from kgvsf.models.store import load_model
from kgvsf.screening.stack import Stack
from tests.support import landscape


def best_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    model = load_model(ImageModel, None, torch.device("cpu")).network
    fake = landscape.FakeSeries(landscape.dates("2021-04-01", 10, step=10), landscape.grid(512))
    days, every = torch.arange(18_718, 18_818, 10), torch.ones(512, 512, dtype=torch.bool)
    stack = Stack(
        torch.tensor(fake.counts.astype(np.int16)),
        torch.zeros(10, 512, 512, dtype=torch.uint8),
        days,
        every[0, :6],
        50,
    )
    series = stack.series(18_773)
    day = torch.tensor([18_773])
    weather = torch.zeros(WEATHER_DAYS, 2)

    def plain() -> None:
        pixels = Pixels.where(series, every)
        context = model.context(model.look(series, day), series, day, weather[None])
        model.head(
            model.head.read(pixels, day, temporal_anchor(pixels, day)), context_at(context, pixels)
        )

    half = every & (torch.arange(512) < 256)
    reference = best_seconds(plain)
    engine = {
        "a wholly hidden chip": lambda: Estimator(model, series, 18_773)(
            Pixels.where(series, every), [weather]
        ),
        "a half hidden chip": lambda: Estimator(model, series, 18_773).roughly(
            Pixels.where(series, half), [weather]
        ),
    }
    print(f"Plain eager float32: {512**2 / reference:,.0f} pixels a second")
    for name, work in engine.items():
        print(f"The engine on {name}: {reference / best_seconds(work):.1f} times that")


if __name__ == "__main__":
    main()
