"""Draw training batches from a corpus. A batch depends only on the seed and the step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kgvsf.data.bands import REFLECTANCE_SCALE, SWIR1, SWIR2
from kgvsf.data.series import Pixels, Series
from kgvsf.data.weather import WEATHER_BEFORE, WEATHER_DAYS
from kgvsf.errors import InputError
from kgvsf.models.networks.kgvsf import PATCH, KgvsfConfig
from kgvsf.training.corpus import Site, Source, weighted_sites

DATES, LATER_DATES = 12, 4
PIXELS_A_VIEW = 48
FILL_SHARE = 0.35
MAX_LEAD = 200


@dataclass(frozen=True)
class Batch:
    series: Series
    day: Tensor  # (batch,) the day to predict
    weather: Tensor  # (batch, day, variable)
    truth: Tensor  # (batch, y, x, 6) reflectance
    truth_usable: Tensor  # (batch, y, x)
    scored: Tensor  # (3, pixel): item, row and column of the pixels that the head learns from

    @property
    def pixels(self) -> Pixels:
        return Pixels(self.series, *self.scored)

    def to(self, device: torch.device) -> Self:
        return replace(self, **{name: value.to(device) for name, value in vars(self).items()})


class Sampler:
    """With `augment`, samples are varied so that the network cannot learn a site by heart."""

    def __init__(self, sources: Sequence[Source], config: KgvsfConfig, *, augment: bool) -> None:
        self.config, self.augment = config, augment
        self.sites, self.shares = weighted_sites(sources)

    def batch(self, size: int, rng: np.random.Generator) -> Batch:
        samples: list[tuple[Tensor, ...]] = []
        for choice in rng.choice(len(self.sites), 50 * size, p=self.shares):
            if sample := self._sample(self.sites[choice], rng):
                samples.append(sample)
            if len(samples) == size:
                break
        else:
            raise InputError("There are too few clear dates to train on. Add a longer period.")
        *parts, places = zip(*samples, strict=True)
        counts, usable, days, has_band, latitude, *target = (torch.stack(part) for part in parts)
        scored = torch.cat(
            [F.pad(place, (0, 0, 1, 0), value=i) for i, place in enumerate(places)], 1
        )
        return Batch(Series(counts, usable, days, has_band, latitude), *target, scored=scored)  # type: ignore[misc]

    def _sample(self, site: Site, rng: np.random.Generator) -> tuple[Tensor, ...] | None:
        as_points = site.is_points or (self.augment and rng.random() < 0.25)
        counts, usable = (
            patchwork(site, self.config.view // PATCH, rng)
            if as_points
            else crop(site, self.config.view, rng, turn=self.augment)
        )
        chosen = _choose_dates(site.days.numpy(), usable.sum((0, 1)), rng)
        if chosen is None:
            return None
        target, inputs = chosen
        dates = np.r_[np.full(DATES - len(inputs), inputs[0]), inputs, target]
        values, usable = counts[:, :, dates].astype(np.float32), usable[:, :, dates]
        usable[..., : DATES - len(inputs)] = False
        rows, columns = (usable[..., -1] & usable[..., :-1].any(-1)).nonzero()
        if not len(rows):
            return None
        places = np.stack([rows, columns])[:, rng.permutation(len(rows))[:PIXELS_A_VIEW]]

        days, has_band = site.days.numpy()[dates], site.has_band.numpy().copy()
        weather = site.weather_on(
            days[-1] - WEATHER_BEFORE + np.arange(WEATHER_DAYS), self.config.weather
        )
        if self.augment:
            days = days + round(rng.normal(0, 7))
            _vary(values, has_band, weather, rng, composites=site.is_points)
        if as_points:
            values, usable = (a.repeat(PATCH, 0).repeat(PATCH, 1) for a in (values, usable))
            places = places * PATCH + PATCH // 2
        arrays = (
            values[:, :, :-1].clip(0, 32767).astype(np.int16), usable[..., :-1], days[:-1], has_band,
            np.float32(site.latitude), days[-1], weather, values[:, :, -1] / REFLECTANCE_SCALE,
            usable[..., -1], places,
        )  # fmt: skip
        return tuple(torch.as_tensor(array) for array in arrays)


def patchwork(site: Site, across: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Counts and usable pixels of a square of random pixel series, one for each patch."""
    where = tuple(rng.integers(size, size=(across, across)) for size in site.usable.shape[:2])
    return site.counts.numpy()[where], site.usable.numpy()[where]


def crop(
    site: Site, side: int, rng: np.random.Generator, *, turn: bool, mirror: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Counts and usable pixels of a random square. A small site is padded, or mirrored."""
    top, left = (rng.integers(max(1, size - side + 1)) for size in site.usable.shape[:2])
    turns = int(rng.integers(4)) if turn else 0

    def cut(values: np.ndarray) -> np.ndarray:
        part = np.rot90(values[top : top + side, left : left + side], turns)
        missing = [(0, side - size) for size in part.shape[:2]] + [(0, 0)] * (part.ndim - 2)
        return (
            np.pad(part, missing, "symmetric" if mirror else "constant")
            if np.any(missing)
            else part
        )

    return cut(site.counts.numpy()), cut(site.usable.numpy())


def _choose_dates(
    days: np.ndarray, usable_count: np.ndarray, rng: np.random.Generator
) -> tuple[int, np.ndarray] | None:
    """A target and its inputs: both sides of a gap, or the past at a variable step."""
    targets = np.flatnonzero(usable_count >= max(1, 0.6 * usable_count.max()))
    if not len(targets):
        return None
    target = int(rng.choice(targets))
    offset = days - days[target]
    kept = (usable_count > 0) & (rng.random(len(days)) > rng.uniform(-0.4, 0.6))
    if rng.random() < FILL_SHARE:
        gap_before, gap_after = rng.exponential(8, 2)
        later = np.flatnonzero(kept & (offset > gap_after))[:LATER_DATES]
    else:
        gap_before, later = MAX_LEAD * rng.random() ** 2.5, np.empty(0, np.int64)
    earlier = np.flatnonzero(kept & (offset < -gap_before))[len(later) - DATES :]
    inputs = np.r_[earlier, later]
    if not len(inputs) or np.abs(offset[inputs]).min() > MAX_LEAD:
        return None
    return target, inputs


def _vary(
    values: np.ndarray, has_band: np.ndarray, weather: np.ndarray, rng: np.random.Generator,
    *, composites: bool,
) -> None:  # fmt: skip
    """Change brightness and colour, and take bands and weather away, in place."""
    dates, bands = values.shape[2:]
    gain: np.ndarray = np.add(rng.normal(0, 0.12), rng.normal(0, 0.05, bands))
    if composites:  # single acquisitions differ in viewing angle and atmosphere
        gain = gain + rng.normal(0, 0.02, (dates, 1))
    draw = rng.random()
    has_band[SWIR2] &= draw > 0.45
    has_band[SWIR1] &= draw > 0.35 or not has_band[0]
    values *= (np.exp(gain) * has_band).astype(np.float32)

    weather += rng.normal(0, 0.1, weather.shape[1]) * np.abs(weather)
    weather[:, rng.random(weather.shape[1]) < 0.15] = np.nan
    weather[: max(0, int(rng.uniform(-1, 0.8) * WEATHER_BEFORE))] = np.nan
    if rng.random() < 0.35:
        weather[:] = np.nan
    elif rng.random() < 0.3:  # the record ends before the day to predict
        weather[WEATHER_BEFORE - int(rng.integers(60)) :] = np.nan
