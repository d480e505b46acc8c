"""Fit a day's image once, on a bounded sample of the area, and then predict it chip by chip."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kgvsf.backtest.images import Backtest, backtest_images
from kgvsf.backtest.trials import Trials
from kgvsf.data.bands import REFLECTANCE_SCALE, Sky, slot_of
from kgvsf.data.filters import dilate
from kgvsf.data.indices import NDVI
from kgvsf.data.series import Pixels, Series
from kgvsf.data.weather import Weather
from kgvsf.data.windows import Window, within
from kgvsf.models.blend import Estimates, Estimator
from kgvsf.models.networks.image_model import ImageModel, weather_input
from kgvsf.models.statistics import same_day as same_day
from kgvsf.models.store import StoredModel
from kgvsf.progress import Progress
from kgvsf.screening.missed_cloud import among_missed_cloud
from kgvsf.screening.stack import Stack, surroundings
from kgvsf.sources.weather.as_of import WeatherAsOf
from kgvsf.tasks.images.plan import BACKTEST_BLOCKS, Plan

JOIN_BLOCKS = 10
ENOUGH_TRIALS = 5
CHANGE_DAYS = 5
MAX_VALUE = np.iinfo(np.uint16).max


class PixelSource(IntEnum):
    NONE = 0
    OBSERVED = 1
    MODELLED = 2


@dataclass(frozen=True)
class Chip:
    """Layers of one window; images are (band, y, x), reflectance x 10000."""

    screened_out: NDArray[np.bool_]  # clear by the delivered mask, but not by screening
    image: NDArray[np.uint16]
    error: NDArray[np.uint16]  # half-width of the 90% interval
    source: NDArray[np.uint16]
    age: NDArray[np.uint16]
    earlier: NDArray[np.uint16]  # the last observation at least `CHANGE_DAYS` before, or 0
    earlier_age: NDArray[np.uint16]


class ImageFit:
    def __init__(
        self,
        plan: Plan,
        model: StoredModel[ImageModel],
        weather_as_of: WeatherAsOf,
        method: str,
        progress: Progress,
    ) -> None:
        self.plan, self.model, self.weather_as_of = plan, model, weather_as_of
        self.cube, self.device = plan.masks.cube, next(model.network.parameters()).device
        self._target = None if plan.target is None else plan.dates.index(plan.target)
        self.trials = self._trials_among(plan.dates)
        lacking = ENOUGH_TRIALS - len(self.trials)
        if lacking > 0 and (more := plan.with_more_dates(2 * lacking + 2)) != plan.dates:
            self.trials = self._trials_among(more)

        visible = self._visible_sample()
        hidden_share = None
        if plan.target is not None and visible:
            hidden_share = max(0.01, 1 - float(plan.masks.share([plan.target])[0]))
        self._join: same_day.SameDayRegression | None = None
        self._calibrate(method, visible, hidden_share, progress)

    def _calibrate(
        self, method: str, visible: Stack | None, hidden_share: float | None, progress: Progress
    ) -> None:
        self.backtest: Backtest = backtest_images(
            self.model.network, self.trials.each(self.weather_as_of), method, hidden_share, progress
        )
        if visible and hidden_share:
            self._join = self._fit_join(visible)

    @property
    def joins(self) -> bool:
        return self._join is not None

    def observed_ndvi(self) -> dict[int, float]:
        """The sample's mean on each date that shows most of it."""
        sample, slots = self.trials.screened, [slot_of(band) for band in self.cube.bands]
        counts, clear = sample.counts.cpu().numpy(), (sample.sky == Sky.CLEAR).cpu().numpy()
        return {
            int(self.trials.days[i]): float(
                NDVI.of(counts[i, slots], self.cube.bands)[clear[i]].mean()
            )
            for i in np.flatnonzero(self.trials.share >= 0.5)
        }

    def predict(
        self,
        window: Window,
        ensembles: Sequence[Sequence[Weather]],
        following: Window | None = None,
    ) -> list[Chip]:
        """The window under each weather ensemble. Margins make it independent of other windows."""
        view = self.model.network.config.view
        context, read = surroundings(window, view, self.cube)
        delivered = Stack.read(self.cube, self.plan.dates, read, self.device)
        stack = delivered.screened().crop(within(context, read))
        if following:  # it arrives while this one is modelled; screening needs the memory first
            self.plan.prefetch([surroundings(following, view, self.cube)[1]])
        core = torch.zeros_like(stack.sky[0], dtype=torch.bool)
        core[within(window, context)] = True
        series = stack.series(self.plan.day, without=self._target)
        observed, known = self._observed(stack), series.usable[0].any(-1)
        hidden = core & ~observed & known
        screened_out = (
            self._observed(delivered.crop(within(context, read)), Sky.UNKNOWN) & ~observed
        )

        ages = torch.where(
            series.usable[0] & (stack.days <= self.plan.day - CHANGE_DAYS),
            (self.plan.day - stack.days).short(),
            32_767,
        )
        earlier_age, latest = ages.min(-1)
        earlier = stack.counts.gather(0, latest.expand(1, 6, -1, -1))[0] * (earlier_age < 32_767)
        chips = []
        for members in ensembles:
            image = stack.counts[self._target or 0].permute(1, 2, 0) * observed[..., None].float()
            error, age = torch.zeros_like(image), torch.zeros_like(core, dtype=torch.int64)
            if hidden.any():
                values, half_width, age[hidden] = self._model(stack, series, hidden, members)
                image[hidden] = (values * REFLECTANCE_SCALE).round().clamp_min(1)
                error[hidden] = (half_width * REFLECTANCE_SCALE).ceil()
            source = PixelSource.OBSERVED * observed + PixelSource.MODELLED * hidden
            slots, part = [slot_of(band) for band in self.cube.bands], within(window, context)
            layers = (
                image.permute(2, 0, 1)[slots],
                error.permute(2, 0, 1)[slots],
                source,
                age,
                earlier[slots],
                earlier_age,
            )
            arrays = [
                layer[..., *part].int().clamp_max(MAX_VALUE).cpu().numpy().astype(np.uint16)
                for layer in layers
            ]
            chips.append(Chip(screened_out[part].cpu().numpy(), *arrays))
        return chips

    def _model(
        self, stack: Stack, series: Series, hidden: Tensor, members: Sequence[Weather]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Reflectance, interval half-width and age of the hidden pixels."""
        if self._join is None:
            estimates = self._estimate(Pixels.where(series, hidden), members)
            width = estimates.expected_error * self.backtest.factor
            return estimates.blended(self.backtest.blend), width, estimates.age
        target, age = self._as_target(stack, series, dilate(hidden, same_day.REACH), members)
        values, error = self._join.apply(target, hidden)
        return values, error * self.backtest.joined_factor, age[hidden]

    def _estimate(
        self, pixels: Pixels, members: Sequence[Weather], *, roughly: bool = False
    ) -> Estimates:
        network, day = self.model.network, self.plan.day
        weathers = [weather_input(member, network.config, day, self.device) for member in members]
        estimator = Estimator(network, pixels.series, day)
        return (estimator.roughly if roughly else estimator)(pixels, weathers)

    def _as_target(
        self, stack: Stack, series: Series, wanted: Tensor, members: Sequence[Weather]
    ) -> tuple[same_day.Target, Tensor]:
        """The date with estimates for `wanted` pixels and their neighbours; and the ages."""
        known = series.usable[0].any(-1)
        pixels = Pixels.where(series, dilate(wanted, 1) & known)
        estimates, blend = self._estimate(pixels, members, roughly=True), self.backtest.blend
        observed = stack.counts[self._target].permute(1, 2, 0).contiguous() / REFLECTANCE_SCALE
        target = same_day.Target(
            series,
            self.plan.day,
            observed,
            wanted & known & self._observed(stack),
            pixels.image(estimates.blended(blend)),
            pixels.image(estimates.expected_error),
        )
        return target, pixels.image(estimates.age)

    def _trials_among(self, dates: Sequence[int]) -> Trials:
        masks = self.plan.masks
        sample = Stack.read_sample(masks, dates, masks.blocks[:BACKTEST_BLOCKS], self.device)
        return Trials(sample, self.plan.day, self.model.last_training_day, self.plan.lead)

    def _observed(self, stack: Stack, up_to: Sky = Sky.SNOW) -> Tensor:
        if self._target is None:
            return torch.zeros_like(stack.sky[0], dtype=torch.bool)
        return stack.sky[self._target] <= up_to

    def _visible_sample(self) -> Stack | None:
        """Screened blocks to learn the target date's look from; None if too little can be trusted."""
        masks = self.plan.masks
        if self.plan.target is None:
            return None
        shown = (masks.sky([self.plan.target])[0] <= Sky.UNKNOWN).mean((1, 2))
        order = np.argsort(-np.minimum(shown, 0.3), kind="stable")[:JOIN_BLOCKS]
        blocks = [masks.blocks[index] for index in order if shown[index]]
        if not blocks:
            return None
        delivered = Stack.read_sample(masks, self.plan.dates, blocks, self.device)
        sample = delivered.screened()
        sky, masked = sample.sky[self._target], delivered.sky[self._target]
        # Learning from hazy ground would paint the haze back into the fill.
        doubted = among_missed_cloud(masked, sky)
        sky[doubted] = Sky.CLOUD
        trusted = (sky <= Sky.SNOW).sum()
        return sample if trusted >= same_day.MIN_PIXELS and trusted > doubted.sum() else None

    def _fit_join(self, sample: Stack) -> same_day.SameDayRegression | None:
        series = sample.series(self.plan.day, without=self._target)
        usable = self._observed(sample) & series.usable[0].any(-1)
        pixels = Pixels.where(series, usable).sample(same_day.MAX_PIXELS)
        if len(pixels) < same_day.MIN_PIXELS:
            return None
        wanted = pixels.image(torch.ones_like(pixels.row, dtype=torch.bool))
        members = self.weather_as_of.members(self.plan.day)
        return same_day.fit_same_day(self._as_target(sample, series, wanted, members)[0])
