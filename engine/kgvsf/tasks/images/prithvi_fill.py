"""Cloud fill by Prithvi (Godwin et al. 2024): the date between its two neighbours, at 30 m."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from kgvsf.backtest.prithvi import PUBLISHED_ERROR, backtest_prithvi
from kgvsf.data.bands import REFLECTANCE_SCALE
from kgvsf.data.series import Pixels, Series
from kgvsf.data.weather import Weather
from kgvsf.models.networks.image_model import ImageModel
from kgvsf.models.networks.prithvi import Prithvi
from kgvsf.models.prithvi_fill import PrithviFiller
from kgvsf.models.statistics.anchor import age_of
from kgvsf.models.store import StoredModel
from kgvsf.progress import Progress
from kgvsf.screening.stack import Stack
from kgvsf.sources.weather.as_of import WeatherAsOf
from kgvsf.tasks.images.fit import ImageFit
from kgvsf.tasks.images.plan import Plan


class PrithviFit(ImageFit):
    """`model` stays KG-VSF, which the chips are laid out for; only the filling is Prithvi's."""

    def __init__(
        self,
        plan: Plan,
        model: StoredModel[ImageModel],
        weather_as_of: WeatherAsOf,
        prithvi: StoredModel[Prithvi],
        progress: Progress,
    ) -> None:
        self._filler = PrithviFiller.for_cube(prithvi.network, plan.masks.cube)
        super().__init__(
            plan,
            replace(model, card=prithvi.card, digest=prithvi.digest),
            weather_as_of,
            "prithvi",
            progress,
        )

    def _calibrate(
        self, method: str, visible: Stack | None, hidden_share: float | None, progress: Progress
    ) -> None:
        self.backtest = backtest_prithvi(
            self._filler, self.trials.each(self.weather_as_of), hidden_share
        )

    def _model(
        self, stack: Stack, series: Series, hidden: Tensor, members: Sequence[Weather]
    ) -> tuple[Tensor, Tensor, Tensor]:
        image = stack.counts[self._target or 0].permute(1, 2, 0) / REFLECTANCE_SCALE
        values = self._filler(series, self.plan.day, image, self._observed(stack))[hidden]
        age = age_of(Pixels.where(series, hidden), series.days.new_tensor([self.plan.day]))
        return values, torch.full_like(values, PUBLISHED_ERROR * self.backtest.factor), age
