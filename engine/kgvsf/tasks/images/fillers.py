"""The two ways to estimate a chip's hidden pixels, each as it was fitted to the area."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from kgvsf.backtest.images import Backtest
from kgvsf.backtest.prithvi import PUBLISHED_ERROR
from kgvsf.data.bands import BANDS, REFLECTANCE_SCALE
from kgvsf.data.filters import dilate
from kgvsf.data.series import Pixels, Series
from kgvsf.data.weather import Weather
from kgvsf.models.blend import Estimates, Estimator
from kgvsf.models.extra_bands import ExtraBands
from kgvsf.models.networks.image_model import ImageModel, weather_input
from kgvsf.models.prithvi_fill import PrithviFiller
from kgvsf.models.statistics import same_day
from kgvsf.models.statistics.anchor import age_of
from kgvsf.models.statistics.band_map import BandMap

PRITHVI_MARGIN = 32  # pixels around a chip


@dataclass(frozen=True)
class Evidence:
    """What is known of one day in one window."""

    day: int
    series: Series  # the other dates
    counts: Tensor  # (band, y, x) of the day's own acquisition, reflectance x 10000
    observed: Tensor  # (y, x): where that shows the ground
    extra: ExtraBands | None = None  # `series` and `counts` hold only the network's bands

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

    def with_extra(self, reflectance: Tensor, half_width: Tensor) -> "Filled":
        """With these (pixel, extra) values after its own bands."""
        return Filled(
            reflectance=torch.cat([self.reflectance, reflectance], 1),
            half_width=torch.cat([self.half_width, half_width], 1),
            age=self.age,
        )


@dataclass(frozen=True)
class BlendFill:
    """Anchors and network in the backtest's blend, joined to the day's clear part if it has one."""

    network: ImageModel
    backtest: Backtest
    band_map: BandMap | None = None  # if the imagery has extra bands
    regression: same_day.SameDayRegression | None = None
    extra_regression: same_day.SameDayRegression | None = None

    @property
    def bands(self) -> tuple[str, ...]:
        """Those that the network takes."""
        return self.network.bands

    @property
    def margin(self) -> int:
        """Pixels of surroundings that a chip needs."""
        return self.network.config.view

    def __call__(self, evidence: Evidence, hidden: Tensor, members: Sequence[Weather]) -> Filled:
        """`hidden` is a (y, x) mask, and `members` are an ensemble of weather."""
        if self.regression is None:
            return self._from_other_dates(evidence, hidden, members)
        return self._joined(self.regression, evidence, hidden, members)

    def with_same_day(self, evidence: Evidence, wanted: Tensor, members: Sequence[Weather]) -> Self:
        """With what the observed pixels in the (y, x) mask `wanted` teach about the day."""
        target, widened, _ = self._targets(evidence, wanted, members)
        return replace(
            self,
            regression=same_day.fit_same_day(target),
            extra_regression=same_day.fit_same_day(widened) if widened else None,
        )

    def _from_other_dates(
        self, evidence: Evidence, hidden: Tensor, members: Sequence[Weather]
    ) -> Filled:
        backtest = self.backtest
        pixels = Pixels.where(evidence.series, hidden)
        estimates = self._estimate(evidence, pixels, members)
        half_width = estimates.expected_error * backtest.factor
        filled = Filled(estimates.blended(backtest.blend), half_width, estimates.age)
        if evidence.extra is None:
            return filled
        values, error = evidence.extra.estimate(pixels, estimates, backtest.blend)
        return filled.with_extra(values, error * error.new_tensor(backtest.extra_factors))

    def _joined(
        self,
        regression: same_day.SameDayRegression,
        evidence: Evidence,
        hidden: Tensor,
        members: Sequence[Weather],
    ) -> Filled:
        backtest = self.backtest
        target, widened, age = self._targets(evidence, dilate(hidden, same_day.REACH), members)
        values, error = regression.apply(target, hidden)
        filled = Filled(values, error * backtest.joined_factor, age[hidden])
        if not (evidence.extra and widened and self.extra_regression):
            return filled
        values, error = evidence.extra.joined(self.extra_regression, widened, hidden)
        return filled.with_extra(values, error * error.new_tensor(backtest.extra_joined_factors))

    def _targets(
        self, evidence: Evidence, wanted: Tensor, members: Sequence[Weather]
    ) -> tuple[same_day.Target, same_day.Target | None, Tensor]:
        """The day with estimates around `wanted`; the same with any extra bands; (y, x) ages."""
        blend = self.backtest.blend
        known = evidence.series.usable[0].any(-1)
        pixels = Pixels.where(evidence.series, dilate(wanted, 1) & known)
        estimates = self._estimate(evidence, pixels, members, roughly=True)
        target = same_day.Target(
            series=evidence.series,
            day=evidence.day,
            observed=evidence.reflectance,
            visible=wanted & known & evidence.observed,
            estimate=pixels.image(estimates.blended(blend)),
            expected_error=pixels.image(estimates.expected_error),
        )
        widened = None
        if evidence.extra:
            widened = evidence.extra.widened(target, pixels, estimates, blend)
        return target, widened, pixels.image(estimates.age)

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
    bands: tuple[str, ...] = BANDS
    band_map: None = None

    def __call__(self, evidence: Evidence, hidden: Tensor, members: Sequence[Weather]) -> Filled:
        """Prithvi takes no weather."""
        series = evidence.series
        values = self.filler(series, evidence.day, evidence.reflectance, evidence.observed)[hidden]
        age = age_of(Pixels.where(series, hidden), series.days.new_tensor([evidence.day]))
        return Filled(values, torch.full_like(values, PUBLISHED_ERROR * self.backtest.factor), age)
