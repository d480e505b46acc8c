"""Relative wetness within the area, by the optical trapezoid (OPTRAM; Sadeghi et al. 2017)."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import torch

from kgvsf.data.bands import GREEN, NIR, RED, REFLECTANCE_SCALE, SWIR2, Sky
from kgvsf.data.cube import Cube
from kgvsf.data.windows import CHIP, padded, tiles, within
from kgvsf.days import iso
from kgvsf.outputs import styles
from kgvsf.outputs.files import OutputFiles
from kgvsf.outputs.geotiff import RasterSpec, styled
from kgvsf.progress import Progress
from kgvsf.screening.missed_cloud import REACH
from kgvsf.screening.stack import Stack
from kgvsf.sources.vectors.area import Area, pixels_in

DENSE_NDVI, STALE_DAYS, RECENT_DATES = 0.7, 10, 10


class Flag(IntEnum):
    NONE = 0
    DENSE_CANOPY = 1
    SNOW = 2
    WATER = 3
    STALE = 4


@dataclass(frozen=True)
class Trapezoid:
    """Transformed SWIR reflectance of the driest and wettest ground, as lines in NDVI."""

    dry: np.ndarray
    wet: np.ndarray

    def wetness(self, counts: np.ndarray) -> np.ndarray:
        """Of (6, ...) counts: 0 on the dry edge, 1 on the wet."""
        ndvi, transformed = _plane(counts)
        dry, wet = np.polyval(self.dry, ndvi), np.polyval(self.wet, ndvi)
        return ((transformed - dry) / np.maximum(wet - dry, 0.05)).clip(0, 1)


def fit_trapezoid(sample: Stack) -> Trapezoid | None:
    """From all the sample's dates; None without B04, near infrared and B12, or enough land."""
    counts = sample.counts.transpose(0, 1)[:, sample.sky == Sky.CLEAR].cpu().numpy()
    ndvi, transformed = _plane(counts[:, ~_is_water(counts)])
    step = (ndvi.clip(0, 0.9) * 20).astype(int)
    full = np.flatnonzero(np.bincount(step) >= 100)
    if not sample.has_band[[RED, NIR, SWIR2]].all() or len(full) < 3:
        return None
    edges = np.array([np.quantile(transformed[step == number], (0.02, 0.98)) for number in full])
    return Trapezoid(*np.polyfit((full + 0.5) / 20, edges, 1).T)


def write_wetness(
    trapezoid: Trapezoid, cube: Cube, dates: Sequence[int], day: int, area: Area | None,
    tags: dict[str, str], device: torch.device, output_files: OutputFiles, progress: Progress,
) -> None:  # fmt: skip
    """From each pixel's last view up to `day`."""
    recent = [date for date in dates if cube.days[date] <= day][-RECENT_DATES:]
    legend = ", ".join(f"{flag.value} {flag.name.lower().replace('_', ' ')}" for flag in Flag)
    spec = RasterSpec(
        ["relative_wetness", "flag", "age_days"],
        "float32",
        np.nan,
        tags=tags | {"DATE": iso(day), "FLAG": legend},
        categorical=True,
    )
    with styled(
        output_files, ".wetness", "wetness", cube.grid, spec, styles.band_style(styles.WETNESS)
    ) as raster:
        for window in progress.track("Relative wetness", tiles(cube.whole, CHIP)):
            outer = padded(window, REACH, cube.whole)
            stack = Stack.read(cube, recent, outer, device).screened().crop(within(window, outer))
            sky, days = stack.sky.cpu().numpy(), cube.days[recent]
            last = len(recent) - 1 - (sky[::-1] <= Sky.SNOW).argmax(0)
            counts = np.take_along_axis(stack.counts.cpu().numpy(), last[None, None], 0)[0]
            state, age = np.take_along_axis(sky, last[None], 0)[0], day - days[last]
            causes = [
                state == Sky.SNOW,
                _is_water(counts),
                _plane(counts)[0] > DENSE_NDVI,
                age > STALE_DAYS,
            ]
            flag = np.select(
                causes, [Flag.SNOW, Flag.WATER, Flag.DENSE_CANOPY, Flag.STALE], Flag.NONE
            )
            layers = np.stack(
                [np.where(causes[0] | causes[1], np.nan, trapezoid.wetness(counts)), flag, age]
            )
            seen = (state <= Sky.SNOW) & pixels_in(area, cube.grid[window])
            raster.write(window, np.where(seen, layers, np.nan).astype(np.float32))


def _plane(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    red, nir, swir = (
        counts[band].clip(100, None) / REFLECTANCE_SCALE for band in (RED, NIR, SWIR2)
    )
    return (nir - red) / (nir + red), (1 - swir) ** 2 / (2 * swir)


def _is_water(counts: np.ndarray) -> np.ndarray:
    return counts[NIR] < np.maximum(counts[GREEN], counts[RED])
