"""What the imagery of an area says about its soil: embeddings over time, and wetness at probes."""

from collections.abc import Sequence

import numpy as np
import pyproj
import torch

from kgvsf.data.bands import Sky
from kgvsf.data.cube import Cube
from kgvsf.data.weather import Weather
from kgvsf.data.windows import padded
from kgvsf.models.networks.image_model import ImageModel
from kgvsf.screening.stack import Stack
from kgvsf.sources.ground.probes import Readings
from kgvsf.tasks.soil.wetness import Trapezoid

FEWEST_PAIRS, MOST_PROBES = 10, 30


def area_embeddings(
    model: ImageModel, sample: Stack, weather: Weather
) -> tuple[np.ndarray, np.ndarray]:
    """The days that show most of the sample, and its mean embedding given the images up to each."""
    clear = (sample.sky == Sky.CLEAR).sum((1, 2))
    good = sample.select(clear >= (0.5 * clear.max()).clamp_min(1))
    series = good.series(int(sample.days[-1]))
    vectors = []
    for last in range(len(good.days)):
        dates = range(max(0, last - model.config.context + 1), last + 1)
        vectors.append(
            model.embed(series, dates, weather)[0, -model.config.width :].mean((1, 2)).cpu().numpy()
        )
    return good.days.cpu().numpy(), np.array(vectors)


def wetness_against_probes(
    trapezoid: Trapezoid, cube: Cube, dates: Sequence[int], probes: Readings, device: torch.device
) -> tuple[int, float] | None:
    """The number of readings taken on a clear day within the imagery, and their correlation with it."""
    project = pyproj.Transformer.from_crs(4326, str(cube.grid.crs), always_xy=True).transform
    pairs = []
    for place in np.unique(probes.places[np.isfinite(probes.places).all(1)], axis=0)[:MOST_PROBES]:
        column, row = (int(np.floor(at)) for at in ~cube.grid.affine @ project(*place))
        if not (0 <= row < cube.grid.height and 0 <= column < cube.grid.width):
            continue
        window = padded((slice(row, row + 1), slice(column, column + 1)), 16, cube.whole)
        stack = Stack.read(cube, dates, window, device).screened()
        at = (row - window[0].start, column - window[1].start)
        clear = stack.sky[:, *at] == Sky.CLEAR
        seen = dict(
            zip(
                stack.days[clear].tolist(),
                trapezoid.wetness(stack.counts[clear][:, :, *at].T.cpu().numpy()),
                strict=True,
            )
        )
        own = probes[(probes.places == place).all(1)]
        pairs += [
            (seen[day], value)
            for day, value in zip(own.days, own.values, strict=True)
            if day in seen
        ]
    if len(pairs) < FEWEST_PAIRS or not np.std(pairs, 0).all():
        return None
    return len(pairs), float(np.corrcoef(np.transpose(pairs))[0, 1])
