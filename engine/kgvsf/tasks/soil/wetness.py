"""Relative wetness within the area, by the optical trapezoid (OPTRAM; Sadeghi et al. 2017)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyproj
import torch

from kgvsf.data.bands import GREEN, NIR, RED, REFLECTANCE_SCALE, SWIR2, Sky
from kgvsf.data.cube import Cube
from kgvsf.data.indices import normalised_difference
from kgvsf.data.windows import CHIP, padded, tiles, within
from kgvsf.days import iso
from kgvsf.outputs import styles
from kgvsf.outputs.raster import Raster, RasterSpec
from kgvsf.outputs.result import ParcelPixels
from kgvsf.screening.missed_cloud import REACH
from kgvsf.screening.stack import Stack
from kgvsf.sources.ground.probes import Readings
from kgvsf.sources.vectors.area import pixels_in
from kgvsf.tasks.context import Job

DENSE_NDVI = 0.7
STALE_DAYS = 10
RECENT_DATES = 10
DARKEST = 100  # reflectance x 10000; the transformed SWIR has no bound below it
# The edges are fitted to the extremes of each step of NDVI that has enough pixels.
STEPS_AN_NDVI = 20
HIGHEST_NDVI = 0.9
PIXELS_A_STEP = 100
FEWEST_STEPS = 3
EDGE_QUANTILES = (0.02, 0.98)
LEAST_WIDTH = 0.05  # between the edges
# The check against probes.
FEWEST_PAIRS = 10
MOST_PROBES = 30
PROBE_MARGIN = 16  # pixels that are screened around a probe
UNFLAGGED_SHARE = 0.5  # of a parcel, for it to get a value


class Flag(IntEnum):
    """Why a pixel's wetness says little of its soil."""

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
        """Of (band, ...) reflectance x 10000: 0 on the dry edge, 1 on the wet."""
        ndvi, transformed = _plane(counts)
        dry = np.polyval(self.dry, ndvi)
        wet = np.polyval(self.wet, ndvi)
        return ((transformed - dry) / np.maximum(wet - dry, LEAST_WIDTH)).clip(0, 1)


def fit_trapezoid(sample: Stack) -> Trapezoid | None:
    """From all the sample's dates; None without B04, near infrared and B12, or enough land."""
    counts = sample.counts.transpose(0, 1)[:, sample.sky == Sky.CLEAR].cpu().numpy()
    ndvi, transformed = _plane(counts[:, ~_is_water(counts)])
    step = (ndvi.clip(0, HIGHEST_NDVI) * STEPS_AN_NDVI).astype(int)
    full = np.flatnonzero(np.bincount(step) >= PIXELS_A_STEP)
    if not sample.has_band[[RED, NIR, SWIR2]].all() or len(full) < FEWEST_STEPS:
        return None
    edges = np.array([np.quantile(transformed[step == number], EDGE_QUANTILES) for number in full])
    return Trapezoid(*np.polyfit((full + 0.5) / STEPS_AN_NDVI, edges, 1).T)


def wetness_raster(
    job: Job,
    trapezoid: Trapezoid,
    cube: Cube,
    time_indices: Sequence[int],
    day: int,
    tags: Mapping[str, str],
) -> Raster:
    """From each pixel's last view up to `day`, with its flag and the age of that view."""
    recent = [index for index in time_indices if cube.days[index] <= day][-RECENT_DATES:]
    legend = ", ".join(f"{flag.value} {flag.name.lower().replace('_', ' ')}" for flag in Flag)
    spec = RasterSpec(
        ["relative_wetness", "flag", "age_days"],
        "float32",
        np.nan,
        styles.band_style(styles.WETNESS),
        tags={**tags, "DATE": iso(day), "FLAG": legend},
        categorical=True,
    )
    draft = job.scratch.raster(cube.grid, spec)
    for window in job.progress.track("Relative wetness", tiles(cube.whole, CHIP)):
        outer = padded(window, REACH, cube.whole)
        stack = Stack.read(cube, recent, outer, job.device).screened().crop(within(window, outer))
        layers = _last_view(trapezoid, stack, day)
        draft.write(window, np.where(pixels_in(job.area, cube.grid[window]), layers, np.nan))
    return draft.finish()


def parcel_wetness(raster: Raster, parcels: ParcelPixels) -> list[float | None]:
    """Each parcel's mean over its unflagged pixels; None if most are flagged."""
    means: list[float | None] = []
    for wetness, flag in parcels.of(raster, "relative_wetness", "flag"):
        unflagged = flag == Flag.NONE
        has_value = unflagged.mean() > UNFLAGGED_SHARE
        means.append(round(float(wetness[unflagged].mean()), 3) if has_value else None)
    return means


def against_probes(
    trapezoid: Trapezoid,
    cube: Cube,
    time_indices: Sequence[int],
    probes: Readings,
    device: torch.device,
) -> tuple[int, float] | None:
    """The number of readings taken on a clear day within the imagery, and their correlation with it."""
    project = pyproj.Transformer.from_crs(4326, str(cube.grid.crs), always_xy=True).transform
    placed = probes.places[np.isfinite(probes.places).all(1)]
    pairs = []
    for place in np.unique(placed, axis=0)[:MOST_PROBES]:
        column, row = (int(np.floor(at)) for at in ~cube.grid.affine @ project(*place))
        if not (0 <= row < cube.grid.height and 0 <= column < cube.grid.width):
            continue
        pixel = slice(row, row + 1), slice(column, column + 1)
        window = padded(pixel, PROBE_MARGIN, cube.whole)
        stack = (
            Stack.read(cube, time_indices, window, device).screened().crop(within(pixel, window))
        )
        clear = stack.sky[:, 0, 0] == Sky.CLEAR
        wetness = trapezoid.wetness(stack.counts[clear, :, 0, 0].T.cpu().numpy())
        seen = dict(zip(stack.days[clear].tolist(), wetness, strict=True))
        own = probes[(probes.places == place).all(1)]
        readings = zip(own.days, own.values, strict=True)
        pairs += [(seen[day], value) for day, value in readings if day in seen]
    if len(pairs) < FEWEST_PAIRS or not np.std(pairs, 0).all():
        return None
    return len(pairs), float(np.corrcoef(np.transpose(pairs))[0, 1])


def _last_view(trapezoid: Trapezoid, stack: Stack, day: int) -> np.ndarray:
    """(3, y, x) wetness, flag and age in days; NaN where no date shows the ground."""
    sky = stack.sky.cpu().numpy()
    last = len(sky) - 1 - (sky[::-1] <= Sky.SNOW).argmax(0)
    counts = np.take_along_axis(stack.counts.cpu().numpy(), last[None, None], 0)[0]
    state = np.take_along_axis(sky, last[None], 0)[0]
    age = day - stack.days.cpu().numpy()[last]
    causes = {
        Flag.SNOW: state == Sky.SNOW,
        Flag.WATER: _is_water(counts),
        Flag.DENSE_CANOPY: _plane(counts)[0] > DENSE_NDVI,
        Flag.STALE: age > STALE_DAYS,
    }
    flag = np.select(list(causes.values()), list(causes), Flag.NONE)
    wetness = np.where(causes[Flag.SNOW] | causes[Flag.WATER], np.nan, trapezoid.wetness(counts))
    return np.where(state <= Sky.SNOW, np.stack([wetness, flag, age]), np.nan)


def _plane(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """NDVI and transformed SWIR reflectance, the trapezoid's two axes."""
    red, nir, swir = (
        counts[band].clip(DARKEST, None) / REFLECTANCE_SCALE for band in (RED, NIR, SWIR2)
    )
    return normalised_difference(nir, red), (1 - swir) ** 2 / (2 * swir)


def _is_water(counts: np.ndarray) -> np.ndarray:
    return counts[NIR] < np.maximum(counts[GREEN], counts[RED])
