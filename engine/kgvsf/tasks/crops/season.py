"""A season of imagery: the dates that describe it, and a sample of its pixels."""

import hashlib
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from kgvsf.data.cube import MAX_DATES, centre_of
from kgvsf.data.weather import WEATHER_BEFORE
from kgvsf.data.windows import CHIP, tiles
from kgvsf.days import day_number, iso
from kgvsf.errors import NoImageryError
from kgvsf.models.networks.image_model import ImageModel
from kgvsf.models.networks.spear import SpearNext
from kgvsf.models.store import model_files
from kgvsf.outputs.credits import cube_credits
from kgvsf.request.period import PeriodRequest
from kgvsf.sources.vectors.area import pixels_in
from kgvsf.tasks.chips import Chip
from kgvsf.tasks.context import Job
from kgvsf.tasks.crops.features import FAMILIES, Described, SeasonFeatures

STEP_DAYS = 10
MAX_STEPS = 40
EMBEDDED_DATES = 6
USEFUL_SHARE = 0.1  # of the area, that a date must show
FEWEST_DATES = 3
SAMPLE_BLOCKS = 32
SAMPLE_PIXELS = 2500


class Season:
    """The imagery from day `first` to day `last`."""

    def __init__(
        self, job: Job, first: int, last: int, networks: tuple[ImageModel, SpearNext]
    ) -> None:
        self.first = first
        self.last = last
        self.area = job.area
        self.cube = job.scenes((first, last))
        self._job = job
        self._masks = job.masks_with_bands(self.cube)
        time_indices = self._useful_dates()
        self.days = self.cube.days[time_indices]
        weather = job.weather(self.cube, (first - WEATHER_BEFORE, last)).known.until(last)
        self.credits = cube_credits(self.cube, time_indices, weather.credits)
        step_count = min(MAX_STEPS, max(2, (last - first) // STEP_DAYS + 1))
        self.steps = np.linspace(first, last, step_count).round().astype(np.int64)
        self.features = SeasonFeatures(
            first,
            last,
            time_indices,
            self._embedded_dates(time_indices),
            self.steps,
            centre_of(self.cube.grid)[1],
            weather,
            *networks,
            job.device,
        )

    @property
    def tags(self) -> dict[str, str]:
        """For the rasters of this season."""
        return {"START": iso(self.first), "END": iso(self.last), "CREDITS": "; ".join(self.credits)}

    def sample_places(self) -> NDArray[np.int64]:
        """A seeded sample of the area's pixels, as (pixel, 2) rows and columns."""
        places = []
        for rows, columns in self._masks.blocks[:SAMPLE_BLOCKS]:
            inside = pixels_in(self.area, self.cube.grid[rows, columns])
            places.append(np.argwhere(inside) + np.array([rows.start, columns.start]))
        return np.random.default_rng(0).permutation(np.concatenate(places))[:SAMPLE_PIXELS]

    def describe(
        self, places: np.ndarray, families: Collection[str] = FAMILIES
    ) -> tuple[Described, NDArray[np.bool_]]:
        """Features of the `places` that were seen clear, in their order, and which those are."""
        progress = self._job.progress
        windows = tiles(self.cube.whole, CHIP)
        chips_across = -(-self.cube.grid.width // CHIP)
        chip_of_place = places[:, 0] // CHIP * chips_across + places[:, 1] // CHIP
        seen = np.zeros(len(places), bool)
        parts: list[Described] = []
        order: list[int] = []
        for number in progress.track("Describing pixels", np.unique(chip_of_place).tolist()):
            chip = self.features.on(Chip(self.cube, self.area, windows[number], progress))
            self._job.restart_if_scenes_were_lost()
            rows = np.flatnonzero(chip_of_place == number)
            pixels = chip.at(places[rows])
            known = pixels.usable.any(1)
            seen[rows] = known.cpu().numpy()
            parts += chip.each_batch(pixels[known], families, dict)
            order += rows[seen[rows]].tolist()
        if not order:
            raise NoImageryError("None of these pixels was seen clear in the season. Lengthen it.")
        by_chip = {name: torch.cat([part[name] for part in parts]) for name in families}
        return {name: values[np.argsort(order)] for name, values in by_chip.items()}, seen

    def network_files(self) -> dict[str, bytes]:
        """Both networks as they are stored in a model folder."""
        return model_files(self.features.kgvsf, {}) | model_files(self.features.spear, {})

    def facts(self) -> dict[str, Any]:
        """For the provenance: what a colleague needs to repeat the job."""
        digests = {
            name.removesuffix(".safetensors"): hashlib.sha256(content).hexdigest()[:16]
            for name, content in self.network_files().items()
            if name.endswith(".safetensors")
        }
        return {
            "start": iso(self.first),
            "end": iso(self.last),
            "model": digests,
            "scenes": self._masks.scenes(self.features.time_indices),
        }

    def _useful_dates(self) -> list[int]:
        shares = self._masks.share(range(len(self.cube.days)))
        useful = np.flatnonzero(shares >= USEFUL_SHARE).tolist()
        if len(useful) > MAX_DATES:
            useful = self._masks.spread(self.first, self.last, MAX_DATES)
        if len(useful) < FEWEST_DATES:
            raise NoImageryError(
                f"Only {len(useful)} passes from {iso(self.first)} to {iso(self.last)} show ground, "
                f"and {FEWEST_DATES} are needed. Lengthen the season."
            )
        return useful

    def _embedded_dates(self, time_indices: list[int]) -> list[int]:
        """The clearest date near the middle of each equal part of the season."""
        middles = np.linspace(self.first, self.last, 2 * EMBEDDED_DATES + 1)[1::2]
        part_days = (self.last - self.first) / EMBEDDED_DATES
        distance = abs(self.days - middles[:, None]) / part_days
        merit = self._masks.share(time_indices) - distance**2
        return np.sort(merit.argmax(1)).tolist()


def open_season(request: PeriodRequest, job: Job) -> Season:
    """An unfinished season ends on `as_of`."""
    networks = job.load(ImageModel).network, job.load(SpearNext).network
    last = min(day_number(request.end), job.as_of)
    return Season(job, day_number(request.start), last, networks)
