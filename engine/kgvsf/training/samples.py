"""Draw training batches from a corpus. A batch depends only on the seed and the step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kgvsf.data.bands import BLUE, REFLECTANCE_SCALE, SWIR1, SWIR2
from kgvsf.data.series import Pixels, Series
from kgvsf.data.weather import WEATHER_BEFORE, WEATHER_DAYS
from kgvsf.errors import InputError
from kgvsf.models.networks.kgvsf import PATCH, KgvsfConfig
from kgvsf.screening.stack import MAX_COUNT
from kgvsf.training.corpus import Site, Source, weighted_sites

INPUT_IMAGES = 12
LATER_IMAGES = 4  # at most, of the inputs of a fill
SCORED_PIXELS = 48  # of a sample
TRIES_A_SAMPLE = 50

# How a sample's images are chosen.
TARGET_CLEAR_SHARE = 0.6  # of the pixels that the clearest image shows
DROPPED_SHARE = (-0.4, 0.6)  # of the images; drawn evenly, and below zero none are dropped
FILL_SHARE = 0.35  # of the samples; the rest are forecasts
MEAN_GAP_DAYS = 8  # on each side of a fill
MAX_LEAD_DAYS = 200
LEAD_SKEW = 2.5  # the higher, the more leads are short

# How samples are varied. Spreads are standard deviations; those of light are of its logarithm.
PATCHWORK_SHARE = 0.25
SEASON_SPREAD_DAYS = 7
BRIGHTNESS_SPREAD = 0.12
COLOUR_SPREAD = 0.05
ACQUISITION_SPREAD = 0.02
NO_SWIR2_SHARE = 0.45
NO_SWIR1_SHARE = 0.35
WEATHER_SPREAD = 0.1  # as a share of each value
NO_VARIABLE_SHARE = 0.15
LOST_PAST_SHARE = (-1, 0.8)  # of the earlier weather; drawn evenly, and below zero none is lost
NO_WEATHER_SHARE = 0.35
EARLY_END_SHARE = 0.3
EARLY_END_DAYS = 60  # at most


@dataclass(frozen=True)
class Batch:
    """Image series, and for each a day to predict."""

    series: Series
    day: Tensor  # (batch,) the day to predict
    weather: Tensor  # (batch, day, variable), from `WEATHER_BEFORE` days before it
    truth: Tensor  # (batch, y, x, band) reflectance
    truth_usable: Tensor  # (batch, y, x)
    scored: Tensor  # (3, pixel): item, row and column of the pixels that the head learns from

    @property
    def pixels(self) -> Pixels:
        """The scored ones."""
        return Pixels(self.series, *self.scored)

    def to(self, device: torch.device) -> Self:
        """The same with every tensor on that device."""
        return replace(self, **{name: value.to(device) for name, value in vars(self).items()})


class Sampler:
    """With `augment`, samples are varied so that the network cannot learn a site by heart."""

    def __init__(self, sources: Sequence[Source], config: KgvsfConfig, *, augment: bool) -> None:
        self.config = config
        self.augment = augment
        self.sites, self.shares = weighted_sites(sources)

    def batch(self, size: int, rng: np.random.Generator) -> Batch:
        """That many samples, each a square of the network's view."""
        samples: list[Batch] = []
        for choice in rng.choice(len(self.sites), TRIES_A_SAMPLE * size, p=self.shares):
            if sample := self._sample(self.sites[choice], rng):
                samples.append(sample)
            if len(samples) == size:
                return _joined(samples)
        raise InputError("There are too few clear dates to train on. Add a longer period.")

    def _sample(self, site: Site, rng: np.random.Generator) -> Batch | None:
        """A batch of one; None if the place and images drawn leave nothing to predict."""
        as_patchwork = site.is_points or (self.augment and rng.random() < PATCHWORK_SHARE)
        if as_patchwork:
            counts, usable = patchwork(site, self.config.view // PATCH, rng)
        else:
            counts, usable = crop(site, self.config.view, rng, turn=self.augment)
        chosen = _choose_images(site.days.numpy(), usable.sum((0, 1)), rng)
        if chosen is None:
            return None
        target, inputs = chosen

        # The target comes last. Too few inputs are padded in front with unusable images.
        padding = INPUT_IMAGES - len(inputs)
        time_indices = np.r_[np.full(padding, inputs[0]), inputs, target]
        counts = counts[:, :, time_indices].astype(np.float32)
        usable = usable[:, :, time_indices]
        usable[..., :padding] = False
        predictable = np.stack((usable[..., -1] & usable[..., :-1].any(-1)).nonzero())
        if not predictable.size:
            return None
        scored = predictable[:, rng.permutation(predictable.shape[1])[:SCORED_PIXELS]]

        days = site.days.numpy()[time_indices]
        has_band = site.has_band.numpy().copy()
        weather_days = days[-1] - WEATHER_BEFORE + np.arange(WEATHER_DAYS)
        weather = site.weather_on(weather_days, self.config.weather)
        if self.augment:
            days = days + round(rng.normal(0, SEASON_SPREAD_DAYS))
            _vary_light(counts, has_band, rng, composites=site.is_points)
            _vary_weather(weather, rng)
        if as_patchwork:
            counts = counts.repeat(PATCH, 0).repeat(PATCH, 1)
            usable = usable.repeat(PATCH, 0).repeat(PATCH, 1)
            scored = scored * PATCH + PATCH // 2

        series = Series(
            counts=_as_batch(counts[:, :, :-1].clip(0, MAX_COUNT).astype(np.int16)),
            usable=_as_batch(usable[..., :-1]),
            days=_as_batch(days[:-1]),
            has_band=_as_batch(has_band),
            latitude=site.latitude.float()[None],
        )
        return Batch(
            series=series,
            day=_as_batch(days[-1]),
            weather=_as_batch(weather),
            truth=_as_batch(counts[:, :, -1] / REFLECTANCE_SCALE),
            truth_usable=_as_batch(usable[..., -1]),
            scored=F.pad(torch.as_tensor(scored), (0, 0, 1, 0)),
        )


def _as_batch(values: np.ndarray) -> Tensor:
    return torch.as_tensor(values)[None]


def _joined(samples: Sequence[Batch]) -> Batch:
    """Batches of one, as one batch."""
    for item, sample in enumerate(samples):
        sample.scored[0] = item
    series = [sample.series for sample in samples]
    return Batch(
        series=Series(
            counts=torch.cat([each.counts for each in series]),
            usable=torch.cat([each.usable for each in series]),
            days=torch.cat([each.days for each in series]),
            has_band=torch.cat([each.has_band for each in series]),
            latitude=torch.cat([each.latitude for each in series]),
        ),
        day=torch.cat([sample.day for sample in samples]),
        weather=torch.cat([sample.weather for sample in samples]),
        truth=torch.cat([sample.truth for sample in samples]),
        truth_usable=torch.cat([sample.truth_usable for sample in samples]),
        scored=torch.cat([sample.scored for sample in samples], 1),
    )


def patchwork(site: Site, across: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Counts and usable pixels of a square of random pixel series, one for each patch."""
    where = tuple(rng.integers(size, size=(across, across)) for size in site.usable.shape[:2])
    return site.counts.numpy()[where], site.usable.numpy()[where]


def crop(
    site: Site, side: int, rng: np.random.Generator, *, turn: bool, mirror: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Counts and usable pixels of a random square. A small site is padded, or mirrored."""
    window = random_window(site, side, rng)
    turns = int(rng.integers(4)) if turn else 0

    def cut(values: np.ndarray) -> np.ndarray:
        part = np.rot90(values[window], turns)
        missing = [(0, side - size) for size in part.shape[:2]] + [(0, 0)] * (part.ndim - 2)
        if not np.any(missing):
            return part
        return np.pad(part, missing, "symmetric" if mirror else "constant")

    return cut(site.counts.numpy()), cut(site.usable.numpy())


def random_window(site: Site, side: int, rng: np.random.Generator) -> tuple[slice, slice]:
    """The rows and columns of a square, which reaches past a site that is smaller."""
    top, left = (rng.integers(max(1, size - side + 1)) for size in site.usable.shape[:2])
    return slice(top, top + side), slice(left, left + side)


def _choose_images(
    days: np.ndarray, usable_count: np.ndarray, rng: np.random.Generator
) -> tuple[int, np.ndarray] | None:
    """Time indices of a target and its inputs: both sides of a gap, or the past at any lead."""
    targets = np.flatnonzero(usable_count >= max(1, TARGET_CLEAR_SHARE * usable_count.max()))
    if not len(targets):
        return None
    target = int(rng.choice(targets))
    offset = days - days[target]
    kept = (usable_count > 0) & (rng.random(len(days)) > rng.uniform(*DROPPED_SHARE))
    if rng.random() < FILL_SHARE:
        gap_before, gap_after = rng.exponential(MEAN_GAP_DAYS, 2)
        later = np.flatnonzero(kept & (offset > gap_after))[:LATER_IMAGES]
    else:
        gap_before = MAX_LEAD_DAYS * rng.random() ** LEAD_SKEW
        later = np.empty(0, np.int64)
    room = INPUT_IMAGES - len(later)
    earlier = np.flatnonzero(kept & (offset < -gap_before))[-room:]
    inputs = np.r_[earlier, later]
    if not len(inputs) or np.abs(offset[inputs]).min() > MAX_LEAD_DAYS:
        return None
    return target, inputs


def _vary_light(
    counts: np.ndarray, has_band: np.ndarray, rng: np.random.Generator, *, composites: bool
) -> None:
    """Change the brightness and colour of (y, x, time, band) counts, and take bands away, in place."""
    times, bands = counts.shape[2:]
    gain: np.ndarray = np.add(rng.normal(0, BRIGHTNESS_SPREAD), rng.normal(0, COLOUR_SPREAD, bands))
    if composites:  # single acquisitions differ in viewing angle and atmosphere
        gain = gain + rng.normal(0, ACQUISITION_SPREAD, (times, 1))
    draw = rng.random()
    if draw <= NO_SWIR2_SHARE:
        has_band[SWIR2] = False
    if draw <= NO_SWIR1_SHARE and has_band[BLUE]:
        has_band[SWIR1] = False
    counts *= (np.exp(gain) * has_band).astype(np.float32)


def _vary_weather(weather: np.ndarray, rng: np.random.Generator) -> None:
    """Bias (day, variable) weather, and take variables and days away, in place."""
    variables = weather.shape[1]
    weather += rng.normal(0, WEATHER_SPREAD, variables) * np.abs(weather)
    weather[:, rng.random(variables) < NO_VARIABLE_SHARE] = np.nan
    lost_days = max(0, int(rng.uniform(*LOST_PAST_SHARE) * WEATHER_BEFORE))
    weather[:lost_days] = np.nan
    if rng.random() < NO_WEATHER_SHARE:
        weather[:] = np.nan
    elif rng.random() < EARLY_END_SHARE:  # the record ends before the day to predict
        weather[WEATHER_BEFORE - int(rng.integers(EARLY_END_DAYS)) :] = np.nan
