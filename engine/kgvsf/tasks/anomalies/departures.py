"""Map how far each acquisition lies from what the dates around it suggest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from kgvsf.data.bands import REFLECTANCE_SCALE, Sky
from kgvsf.data.cube import Cube
from kgvsf.data.filters import masked_mean
from kgvsf.data.series import Pixels, log_reflectance
from kgvsf.data.windows import CHIP, Window, padded, tiles, within
from kgvsf.days import iso
from kgvsf.models.statistics.anchor import temporal_anchor
from kgvsf.outputs import styles
from kgvsf.outputs.raster import Raster, RasterSpec
from kgvsf.screening.missed_cloud import REACH
from kgvsf.screening.stack import Stack
from kgvsf.sources.vectors.area import pixels_in
from kgvsf.sources.vectors.cover import cover_of
from kgvsf.tasks.context import Job

CONTEXT_DATES = 6  # on each side
DATES_AT_ONCE = 20
MARGIN = REACH + 2  # screening's, and one cell of it for the averaging


@dataclass(frozen=True)
class Departures:
    """The figures are for each ranked date, over the area; NaN where it shows none of it."""

    raster: Raster  # a band a date, in log reflectance
    root_mean_square: np.ndarray
    screened_out_share: np.ndarray


def map_departures(
    job: Job, cube: Cube, time_indices: np.ndarray, ranked: np.ndarray, credits: Sequence[str]
) -> Departures:
    """`ranked` are positions among `time_indices`; the other dates only give context."""
    days = cube.days[time_indices[ranked]].tolist()
    ends = [following - 1 for following in days[1:]] + days[-1:]
    periods = [(day, max(day, end)) for day, end in zip(days, ends, strict=True)]
    spec = RasterSpec(
        [iso(day) for day in days],
        "float32",
        np.nan,
        styles.band_style(styles.SURPRISE, periods),
        tags={"CREDITS": "; ".join(credits), "NOTE": "relative departure from the other dates"},
        quantity="departure",
    )
    draft = job.scratch.raster(cube.grid, spec)
    judged_pixels, squares, screened_out = np.zeros((3, len(days)))
    for window in job.progress.track("Comparing dates", tiles(cube.whole, CHIP)):
        inside = pixels_in(job.area, cube.grid[window])
        cover = cover_of(job.area, cube.grid[window])
        by_date = _departures(cube, window, time_indices, ranked, job.device)
        for band, (size, rejected) in enumerate(by_date):
            job.progress.check()
            draft.write(window, np.where(inside, size, np.float32(np.nan)), band)
            judged = inside & np.isfinite(size)
            judged_pixels[band] += cover[judged].sum()
            squares[band] += (cover[judged] * np.square(size[judged], dtype=float)).sum()
            screened_out[band] += cover[judged & rejected].sum()
        job.restart_if_scenes_were_lost()
    judged_pixels[judged_pixels == 0] = np.nan
    return Departures(
        draft.finish(), np.sqrt(squares / judged_pixels), screened_out / judged_pixels
    )


def _departures(
    cube: Cube, window: Window, time_indices: np.ndarray, ranked: np.ndarray, device: torch.device
) -> Iterator[tuple[NDArray[np.float32], NDArray[np.bool_]]]:
    """For each ranked date, each pixel's departure, and whether screening takes it for cloud."""
    outer = padded(window, MARGIN, cube.whole)
    part = within(window, outer)
    for group in np.split(ranked, range(DATES_AT_ONCE, len(ranked), DATES_AT_ONCE)):
        start = max(0, group[0] - CONTEXT_DATES)
        with_context = time_indices[start : group[-1] + 1 + CONTEXT_DATES].tolist()
        delivered = Stack.read(cube, with_context, outer, device)
        stack = delivered.screened()
        for position in (group - start).tolist():
            size = _departure(stack, position, delivered.sky[position] <= Sky.UNKNOWN)
            rejected = stack.sky[position] == Sky.CLOUD
            yield size[part].cpu().numpy(), rejected[part].cpu().numpy()


def _departure(stack: Stack, position: int, offered: torch.Tensor) -> torch.Tensor:
    """(y, x) root mean square over the bands; NaN where the mask hides the date."""
    first = max(0, position - CONTEXT_DATES)
    near = torch.arange(first, min(len(stack.days), position + CONTEXT_DATES + 1))
    series = stack.select(near[near != position]).series(int(stack.days[position]))
    shown = offered & series.usable[0].any(-1)
    pixels = Pixels.where(series, shown)
    seen = stack.counts[position].permute(1, 2, 0)[shown] / REFLECTANCE_SCALE
    expected = temporal_anchor(pixels, stack.days[position, None])
    change = (log_reflectance(seen) - log_reflectance(expected))[:, stack.has_band]
    # Averaged with its neighbours, so that a shift of half a pixel is no surprise.
    smooth = masked_mean(pixels.image(change).permute(2, 0, 1), shown, 1)
    return torch.where(shown, smooth.square().mean(0).sqrt(), torch.nan)
