"""A season of imagery, and the three families of features that describe a pixel in it."""

import hashlib
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from kgvsf.batching import in_parallel
from kgvsf.data.bands import GREEN, NIR, RED, SWIR1, SWIR2, Sky
from kgvsf.data.cube import MAX_DATES, centre_of
from kgvsf.data.series import Pixels, Series, log_reflectance
from kgvsf.data.weather import WEATHER_BEFORE
from kgvsf.data.windows import CHIP, Window, tiles, within
from kgvsf.days import day_number, iso
from kgvsf.errors import InputError, NoImageryError
from kgvsf.models.networks import spear
from kgvsf.models.networks.image_model import ImageModel, context_at
from kgvsf.models.statistics.anchor import krige, quick_course
from kgvsf.models.store import load_model, model_files
from kgvsf.outputs.credits import data_credits
from kgvsf.progress import Progress
from kgvsf.request import PeriodRequest, Request
from kgvsf.screening.stack import Stack, surroundings
from kgvsf.sources.imagery.mask_sample import MaskSample
from kgvsf.sources.imagery.source import Imagery
from kgvsf.sources.vectors.area import pixels_in
from kgvsf.tasks.context import (
    load_weather,
)

FAMILIES = ("spectral", "spear", "kgvsf")
STEP_DAYS, MAX_STEPS, EMBEDDED_DATES = 10, 40, 6
FEWEST_DATES, SAMPLE_BLOCKS = 3, 32
_INDICES = ((NIR, RED), (NIR, SWIR1), (SWIR1, SWIR2), (GREEN, RED))
Result = TypeVar("Result")
Described = dict[str, Tensor]


class Season:
    def __init__(
        self, request: Request, imagery: Imagery, first: int, last: int,
        networks: tuple[ImageModel, spear.SpearNext], progress: Progress,
    ) -> None:  # fmt: skip
        self.first, self.last, self.area, self.progress = first, last, imagery.area, progress
        (self.kgvsf, self.spear), self.cube = networks, imagery.cube([(first, last)])
        if not len(self.cube.days):
            raise imagery.nothing_found(first, last)
        if not self.cube.bands:
            raise InputError("The imagery has a cloud mask but no bands. Give a cube with bands.")
        self.masks, self.device = (
            MaskSample(self.cube, imagery.area),
            self.spear.year_embedding.device,
        )
        self.dates = np.flatnonzero(self.masks.share(range(len(self.cube.days))) >= 0.1).tolist()
        if len(self.dates) > MAX_DATES:
            self.dates = self.masks.spread(first, last, MAX_DATES)
        if len(self.dates) < FEWEST_DATES:
            raise NoImageryError(
                f"Only {len(self.dates)} passes from {iso(first)} to {iso(last)} show ground, "
                f"and {FEWEST_DATES} are needed. Lengthen the season."
            )
        self.days, (lon, self.latitude) = self.cube.days[self.dates], centre_of(self.cube.grid)
        period = first - WEATHER_BEFORE, last
        self.weather = load_weather(
            request, self.cube.weather, (lon, self.latitude), period, progress
        ).known.until(last)
        self.credits = data_credits(self.days, self.cube.credits, self.weather.credits)
        self.steps = (
            np.linspace(first, last, min(MAX_STEPS, max(2, (last - first) // STEP_DAYS + 1)))
            .round()
            .astype(np.int64)
        )
        self._last: SeasonChip | None = None

    def windows(self) -> list[Window]:
        return [
            w for w in tiles(self.cube.whole, CHIP) if pixels_in(self.area, self.cube.grid[w]).any()
        ]

    def chip(self, window: Window) -> "SeasonChip":
        """The last one is kept: a small area is described and then classified from one read."""
        if self._last is None or self._last.window != window:
            self._last = None  # frees its memory first
            self._last = SeasonChip(self, window)
        return self._last

    def sample_places(self, most: int) -> np.ndarray:
        """A seeded sample of the area's pixels, as (pixel, 2) rows and columns."""
        blocks = self.masks.blocks[:SAMPLE_BLOCKS]
        places = [
            np.argwhere(pixels_in(self.area, self.cube.grid[b]))
            + np.array([b[0].start, b[1].start])
            for b in blocks
        ]
        return np.random.default_rng(0).permutation(np.concatenate(places))[:most]

    def describe(
        self, places: np.ndarray, families: Collection[str] = FAMILIES
    ) -> tuple[Described, np.ndarray]:
        """Features of the `places` that were seen clear, in their order, and which those are."""
        number = places[:, 0] // CHIP * -(-self.cube.grid.width // CHIP) + places[:, 1] // CHIP
        seen, parts, order = np.zeros(len(places), bool), [], []
        for current in self.progress.track("Describing pixels", np.unique(number).tolist()):
            chip = self.chip(tiles(self.cube.whole, CHIP)[current])
            rows = np.flatnonzero(number == current)
            pixels = chip.at(places[rows])
            known = pixels.usable.any(1)
            seen[rows] = known.cpu().numpy()
            parts += chip.each_batch(pixels[known], families, dict)
            order += rows[seen[rows]].tolist()
        if not order:
            raise NoImageryError("None of these pixels was seen clear in the season. Lengthen it.")
        return {
            name: torch.cat([part[name] for part in parts])[np.argsort(order)] for name in families
        }, seen

    def facts(self) -> dict[str, Any]:
        """For the provenance: what a colleague needs to repeat the job."""
        files = model_files(self.kgvsf, {}) | model_files(self.spear, {})
        digests = {
            name.partition(".")[0]: hashlib.sha256(content).hexdigest()[:16]
            for name, content in files.items()
            if name.endswith("tensors")
        }
        return {
            "start": iso(self.first),
            "end": iso(self.last),
            "model": digests,
            "scenes": self.masks.scenes(self.dates),
        }


def open_season(
    request: PeriodRequest, imagery: Imagery, device: torch.device, progress: Progress
) -> Season:
    """An unfinished season ends on `as_of`."""
    networks = (
        load_model(ImageModel, request.model, device).network,
        load_model(spear.SpearNext, request.model, device).network,
    )
    first, last = day_number(request.start), day_number(min(request.end, request.as_of))
    return Season(request, imagery, first, last, networks, progress)


class SeasonChip:
    def __init__(self, season: Season, window: Window) -> None:
        self.season, self.window, cube = season, window, season.cube
        self._context, read = surroundings(window, season.kgvsf.config.view, cube)
        stack = (
            Stack.read(cube, season.dates, read, season.device)
            .screened()
            .crop(within(self._context, read))
        )
        stack.sky[stack.sky == Sky.SNOW] = Sky.CLOUD
        self.series: Series = stack.series(season.last)

    def at(self, places: np.ndarray) -> Pixels:
        corner = np.array([part.start for part in self._context])
        row, column = torch.tensor(places - corner, device=self.season.device).T
        return Pixels(self.series, torch.zeros_like(row), row, column)

    def all_pixels(self) -> tuple[np.ndarray, Pixels]:
        """The window's pixels that are in the area and were seen clear: a mask, and those."""
        seen = self.series.usable[0].any(-1)[within(self.window, self._context)].cpu().numpy()
        mask = seen & pixels_in(self.season.area, self.season.cube.grid[self.window])
        return mask, self.at(np.argwhere(mask) + np.array([part.start for part in self.window]))

    def each_batch(
        self, pixels: Pixels, families: Collection[str], use: Callable[[Described], Result]
    ) -> list[Result]:
        """`use` on the features of each batch, so that they are never all held at once."""
        if "kgvsf" in families:
            self._embeddings  # noqa: B018  (made once, before the threads start)
        return in_parallel(lambda batch: use(self.describe(batch, families)), pixels.batches())

    def describe(self, pixels: Pixels, families: Collection[str]) -> Described:
        """`spectral` is (pixel, step, channel), `spear` (pixel, width), `kgvsf` (pixel, date, width)."""
        self.season.progress.check()
        ways = {"spectral": self._spectral, "spear": self._spear, "kgvsf": self._kgvsf}
        return {name: ways[name](pixels) for name in families}

    def _spectral(self, pixels: Pixels) -> Tensor:
        steps = torch.tensor(self.season.steps[None], device=self.season.device)
        values = krige(pixels, steps, quick_course, noise=0.15).clamp_min(0)
        has = self.series.has_band[0]
        indices = [
            2
            * (values[..., a] - values[..., b])
            / (values[..., a] + values[..., b] + 0.01)
            * (has[a] & has[b])
            for a, b in _INDICES
        ]
        return torch.cat([torch.stack(indices, -1), log_reflectance(values) * has], -1)

    def _spear(self, pixels: Pixels) -> Tensor:
        season, device = self.season, self.season.device
        days = np.arange(season.first, season.last + 1)
        first, count = int(spear.month_of(days)[0]), int(np.ptp(spear.month_of(days))) + 1

        def by_month(values: Tensor, known: Tensor, when: np.ndarray) -> Tensor:
            return spear.monthly(
                values, known, torch.tensor(spear.month_of(when) - first, device=device), count
            )

        daily = torch.tensor(season.weather.on(spear.WEATHER, days), device=device)
        ground = by_month(
            pixels.reflectance, pixels.usable[..., None] & self.series.has_band[0], season.days
        )
        values = spear.channels(ground, by_month(daily, daily.isfinite(), days))
        return season.spear.embed(
            values, first + torch.arange(count, device=device), season.latitude < 0
        )

    def _kgvsf(self, pixels: Pixels) -> Tensor:
        return context_at(self._embeddings, pixels).unflatten(1, (EMBEDDED_DATES, -1))

    @cached_property
    def _embeddings(self) -> Tensor:
        """Of the clearest date in each sixth of the season."""
        season = self.season
        aims = np.linspace(season.first, season.last, 2 * EMBEDDED_DATES + 1)[1::2]
        reach = (season.last - season.first) / EMBEDDED_DATES
        merit = season.masks.share(season.dates) - (abs(season.days - aims[:, None]) / reach) ** 2
        return season.kgvsf.embed(self.series, np.sort(merit.argmax(1)).tolist(), season.weather)


def ndvi_course(spectral: Tensor) -> np.ndarray:
    return spectral[..., 0].cpu().numpy() / 2
