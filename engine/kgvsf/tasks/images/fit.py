"""Fit a day's image once, on a bounded sample of the area."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import torch

from kgvsf.backtest.images import Backtest, backtest_images
from kgvsf.backtest.prithvi import backtest_prithvi
from kgvsf.backtest.trials import Trials
from kgvsf.data.bands import Sky, extra_bands, slots_of
from kgvsf.data.indices import NDVI
from kgvsf.data.series import Pixels
from kgvsf.data.weather import Weather
from kgvsf.data.windows import Window
from kgvsf.days import iso
from kgvsf.models.networks.prithvi import Prithvi
from kgvsf.models.prithvi_fill import PrithviFiller
from kgvsf.models.statistics import same_day
from kgvsf.models.store import StoredModel
from kgvsf.screening.missed_cloud import among_missed_cloud
from kgvsf.screening.stack import Stack
from kgvsf.sources.weather.as_of import WeatherAsOf
from kgvsf.tasks.context import Job
from kgvsf.tasks.images.adapted import choose_model
from kgvsf.tasks.images.fillers import BlendFill, PrithviFill
from kgvsf.tasks.images.plan import BACKTEST_BLOCKS, Plan
from kgvsf.tasks.images.predictor import Predictor, evidence_in

SAME_DAY_BLOCKS = 10
AMPLE_BLOCK_SHARE = 0.3  # blocks that show more ground than this are equally good to learn from
ENOUGH_TRIALS = 5
LEAST_HIDDEN_SHARE = 0.01  # screening may hide what the mask does not
CHARTED_SHARE = 0.5  # of the sample, that a date must show for its NDVI to be charted
ReadSample = Callable[[Sequence[int], Sequence[Window]], Stack]  # of time indices and blocks


@dataclass(frozen=True)
class ImageFit:
    """One image's fill, with what it was chosen on."""

    plan: Plan
    model: StoredModel[Any]
    weather_as_of: WeatherAsOf
    trials: Trials
    fill: BlendFill | PrithviFill
    device: torch.device

    @property
    def backtest(self) -> Backtest:
        """Its blend, its intervals and its scores."""
        return self.fill.backtest

    @property
    def uses_same_day(self) -> bool:
        """Whether the day's clear part corrects the fill."""
        return isinstance(self.fill, BlendFill) and self.fill.regression is not None

    def predictor(self, ensembles: Sequence[Sequence[Weather]]) -> Predictor:
        """For the image under each of these ensembles of weather."""
        plan = self.plan
        target = _target_position(plan)
        return Predictor(
            plan.day, plan.time_indices, plan.shown, target, self.fill, ensembles, self.device
        )

    def observed_ndvi(self) -> dict[int, float]:
        """The sample's mean on each day that shows most of it."""
        bands = self.plan.cube.bands
        sample = self.trials.screened
        slots = slots_of(bands, sample.bands + sample.extra)
        counts = sample.counts[:, slots].cpu().numpy()
        clear = (sample.sky == Sky.CLEAR).cpu().numpy()
        return {
            int(self.trials.days[index]): float(NDVI.of(counts[index], bands)[clear[index]].mean())
            for index in np.flatnonzero(self.trials.share >= CHARTED_SHARE)
        }


def fit_image(job: Job, plan: Plan, method: str, weather_as_of: WeatherAsOf) -> ImageFit:
    """Backtest the area as this day is hidden, and learn from the day's own clear part."""
    model = choose_model(job, plan.cube, plan.day, method)
    prithvi = None
    if isinstance(model.network, Prithvi):
        prithvi = PrithviFiller.for_cube(model.network, plan.cube)
    bands = model.network.bands
    extra = () if prithvi else extra_bands(plan.cube.bands, bands)
    read = partial(Stack.read_sample, plan.masks, device=job.device, bands=bands, extra=extra)
    trials = _trials(plan, model.last_training_day, read)
    visible = _visible_sample(plan, read)
    job.restart_if_scenes_were_lost()
    hidden_share = None
    if plan.target is not None and visible:
        hidden_share = max(LEAST_HIDDEN_SHARE, 1 - float(plan.masks.share([plan.target])[0]))

    hidden_dates = trials.each(weather_as_of)
    fill: BlendFill | PrithviFill
    if prithvi:
        fill = PrithviFill(prithvi, backtest_prithvi(prithvi, hidden_dates, hidden_share))
    else:
        backtest = backtest_images(model.network, hidden_dates, method, hidden_share, job.progress)
        fill = BlendFill(model.network, backtest, trials.band_map)
        if visible:
            fill = _with_same_day(fill, plan, visible, weather_as_of.members(plan.day))
    if trials.band_map and not trials.band_map.known.all():
        empty = " ".join(compress(extra, (~trials.band_map.known).tolist()))
        job.progress.warn(
            f"The imagery has no clear value of {empty} around {iso(plan.day)}, so the image has "
            "no data there. Check how the imagery was exported."
        )
    return ImageFit(plan, model, weather_as_of, trials, fill, job.device)


def _target_position(plan: Plan) -> int | None:
    return None if plan.target is None else plan.time_indices.index(plan.target)


def _trials(plan: Plan, seen_until: int, read: ReadSample) -> Trials:
    def among(time_indices: Sequence[int]) -> Trials:
        blocks = plan.masks.blocks[:BACKTEST_BLOCKS]
        sample = read(time_indices, blocks)
        return Trials(sample, plan.day, seen_until, plan.lead)

    trials = among(plan.time_indices)
    lacking = ENOUGH_TRIALS - len(trials)
    if lacking <= 0:
        return trials
    more = plan.with_more_dates(2 * lacking + 2)  # about half of them prove fit to hide
    return trials if more == plan.time_indices else among(more)


def _visible_sample(plan: Plan, read: ReadSample) -> Stack | None:
    """Screened blocks to learn the target date's look from; None if too little can be trusted."""
    masks = plan.masks
    if plan.target is None:
        return None
    shown = (masks.sky([plan.target])[0] <= Sky.UNKNOWN).mean((1, 2))
    order = np.argsort(-np.minimum(shown, AMPLE_BLOCK_SHARE), kind="stable")[:SAME_DAY_BLOCKS]
    blocks = [masks.blocks[index] for index in order if shown[index]]
    if not blocks:
        return None
    delivered = read(plan.time_indices, blocks)
    sample = delivered.screened()
    target = _target_position(plan)
    sky = sample.sky[target]
    # Learning from hazy ground would paint the haze back into the fill.
    doubted = among_missed_cloud(delivered.sky[target], sky)
    sky[doubted] = Sky.CLOUD
    trusted = (sky <= Sky.SNOW).sum()
    return sample if trusted >= same_day.MIN_PIXELS and trusted > doubted.sum() else None


def _with_same_day(
    fill: BlendFill, plan: Plan, sample: Stack, members: Sequence[Weather]
) -> BlendFill:
    evidence = evidence_in(sample, plan.day, _target_position(plan), fill.band_map)
    usable = evidence.observed & evidence.series.usable[0].any(-1)
    pixels = Pixels.where(evidence.series, usable).sample(same_day.MAX_PIXELS)
    if len(pixels) < same_day.MIN_PIXELS:
        return fill
    wanted = pixels.image(torch.ones_like(pixels.row, dtype=torch.bool))
    return fill.with_same_day(evidence, wanted, members)
