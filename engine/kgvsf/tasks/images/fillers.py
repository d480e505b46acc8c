"""The two ways to estimate a chip's hidden pixels, each as it was fitted to the area."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from kgvsf.backtest.images import Backtest
from kgvsf.backtest.prithvi import PUBLISHED_ERROR
from kgvsf.data.bands import REFLECTANCE_SCALE
from kgvsf.data.filters import dilate
from kgvsf.data.series import Pixels, Series
from kgvsf.data.weather import Weather
from kgvsf.models.blend import Estimates, Estimator
from kgvsf.models.networks.image_model import ImageModel, weather_input
from kgvsf.models.prithvi_fill import PrithviFiller
from kgvsf.models.statistics import same_day
from kgvsf.models.statistics.anchor import age_of

PRITHVI_MARGIN = 32  # pixels around a chip


@dataclass(frozen=True)
class Evidence:
    """What is known of one day in one window."""

    day: int
    series: Series  # the other dates
    counts: Tensor  # (band, y, x) of the day's own acquisition, reflectance x 10000
    observed: Tensor  # (y, x): where that shows the ground

    @property
    def reflectance(self) -> Tensor:
        """(y, x, band) of the day's own acquisition."""
        return self.counts.permute(1, 2, 0).contiguous() / REFLECTANCE_SCALE


@dataclass(frozen=True)
class Filled:
    """For each hidden pixel, in row order."""

    reflectance: Tensor  # (pixel, band)
    half_width: Tensor  # (pixel, band) of the 90% interval
    age: Tensor  # (pixel,) days to the nearest observation


@dataclass(frozen=True)
class BlendFill:
    """Anchors and network in the backtest's blend, joined to the day's clear part if it has one."""

    network: ImageModel
    backtest: Backtest
    regression: same_day.SameDayRegression | None = None

    @property
    def margin(self) -> int:
        """Pixels of surroundings that a chip needs."""
        return self.network.config.view

    def __call__(self, evidence: Evidence, hidden: Tensor, members: Sequence[Weather]) -> Filled:
        """`hidden` is a (y, x) mask, and `members` are an ensemble of weather."""
        if self.regression is None:
            estimates = self._estimate(evidence, Pixels.where(evidence.series, hidden), members)
            half_width = estimates.expected_error * self.backtest.factor
            return Filled(estimates.blended(self.backtest.blend), half_width, estimates.age)
        target, age = self.as_target(evidence, dilate(hidden, same_day.REACH), members)
        values, error = self.regression.apply(target, hidden)
        return Filled(values, error * self.backtest.joined_factor, age[hidden])

    def as_target(
        self, evidence: Evidence, wanted: Tensor, members: Sequence[Weather]
    ) -> tuple[same_day.Target, Tensor]:
        """The day with estimates for the `wanted` pixels and their neighbours; and (y, x) ages."""
        known = evidence.series.usable[0].any(-1)
        pixels = Pixels.where(evidence.series, dilate(wanted, 1) & known)
        estimates = self._estimate(evidence, pixels, members, roughly=True)
        target = same_day.Target(
            evidence.series,
            evidence.day,
            evidence.reflectance,
            wanted & known & evidence.observed,
            pixels.image(estimates.blended(self.backtest.blend)),
            pixels.image(estimates.expected_error),
        )
        return target, pixels.image(estimates.age)

    def _estimate(
        self,
        evidence: Evidence,
        pixels: Pixels,
        members: Sequence[Weather],
        *,
        roughly: bool = False,
    ) -> Estimates:
        config = self.network.config
        device = evidence.counts.device
        weathers = [weather_input(member, config, evidence.day, device) for member in members]
        estimator = Estimator(self.network, evidence.series, evidence.day)
        return estimator.roughly(pixels, weathers) if roughly else estimator(pixels, weathers)


@dataclass(frozen=True)
class PrithviFill:
    """Prithvi alone, with one interval for all pixels."""

    filler: PrithviFiller
    backtest: Backtest
    margin: int = PRITHVI_MARGIN

    def __call__(self, evidence: Evidence, hidden: Tensor, members: Sequence[Weather]) -> Filled:
        """Prithvi takes no weather."""
        series = evidence.series
        values = self.filler(series, evidence.day, evidence.reflectance, evidence.observed)[hidden]
        age = age_of(Pixels.where(series, hidden), series.days.new_tensor([evidence.day]))
        return Filled(values, torch.full_like(values, PUBLISHED_ERROR * self.backtest.factor), age)
