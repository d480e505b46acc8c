"""Everything that can be said of a day's image from other days: anchors, network and their blend."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor

from kgvsf.batching import in_parallel
from kgvsf.data.series import Pixels, Series
from kgvsf.days import YEAR, off_season
from kgvsf.device import distinct, mixed_precision
from kgvsf.models.networks.image_model import ImageModel, context_at
from kgvsf.models.statistics.anchor import age_of, seasonal_anchor, temporal_anchor

SAME_SEASON_DAYS = 40
ROUGH_STEP = 2  # pixels between those that `Estimator.roughly` gives to the network


@dataclass(frozen=True)
class Blend:
    """How the estimates of a day are mixed; shares are from 0 to 1."""

    network: float  # the network's share, against the temporal anchor
    seasonal: float  # the seasonal anchor's share, where a pixel has that season of another year


@dataclass(frozen=True)
class Estimates:
    """Reflectances as (pixel, band)."""

    anchor: Tensor
    seasonal: Tensor
    network: Tensor
    expected_error: Tensor
    has_season: Tensor  # (pixel, 1)
    age: Tensor  # (pixel,) days to the nearest observation

    def __getitem__(self, chosen: Tensor) -> "Estimates":
        return Estimates(*(values[chosen] for values in vars(self).values()))

    def blended(self, blend: Blend) -> Tensor:
        """The mixed (pixel, band) reflectance."""
        recent = torch.lerp(self.anchor, self.network, blend.network)
        return torch.lerp(recent, self.seasonal, blend.seasonal * self.has_season).clamp_min(0)


class Estimator:
    """Estimates one day from one series that holds just the model's bands.

    The images are encoded once for all pixels and weathers.
    """

    def __init__(self, model: ImageModel, series: Series, day: int) -> None:
        self.model = model
        self.series = series
        self.day = torch.tensor([day], device=series.days.device)
        self._views = model.look(series, self.day)
        apart = (series.days[0] - day).abs()
        self._same_season = (apart > YEAR / 2) & (off_season(apart) <= SAME_SEASON_DAYS)

    def __call__(self, pixels: Pixels, weathers: Sequence[Tensor]) -> Estimates:
        """`weathers` are the members of an ensemble; their spread adds to the expected error."""
        contexts = [
            self.model.context(self._views, self.series, self.day, w[None]) for w in weathers
        ]
        parts = in_parallel(lambda batch: self._estimate(batch, contexts), pixels.batches())
        return Estimates(
            *(torch.cat([getattr(p, f.name) for p in parts]) for f in fields(Estimates))
        )

    def roughly(self, pixels: Pixels, weathers: Sequence[Tensor]) -> Estimates:
        """The network runs on one pixel in four, and the others take over its correction.

        That is enough for a date with a clear part, which goes on to correct every pixel.
        """
        row = pixels.row // ROUGH_STEP * ROUGH_STEP
        column = pixels.column // ROUGH_STEP * ROUGH_STEP
        has_corner = Pixels(self.series, pixels.item, row, column).usable.any(1)
        width = self.series.shape[1]
        places = torch.where(has_corner, row * width + column, pixels.row * width + pixels.column)
        places, of_pixel = distinct(places)
        corners = Pixels(self.series, torch.zeros_like(places), places // width, places % width)
        coarse = self(corners, weathers)[of_pixel]

        def own(batch: Pixels) -> tuple[Tensor, Tensor]:
            return temporal_anchor(batch, self.day), age_of(batch, self.day)

        anchors, ages = zip(*in_parallel(own, pixels.batches()), strict=True)
        anchor = torch.cat(anchors)
        shift = anchor - coarse.anchor
        return replace(
            coarse,
            anchor=anchor,
            seasonal=coarse.seasonal + shift,
            network=coarse.network + shift,
            age=torch.cat(ages),
        )

    def _estimate(self, pixels: Pixels, contexts: list[Tensor]) -> Estimates:
        anchor = temporal_anchor(pixels, self.day)
        with mixed_precision(anchor.device):  # only the correction; the anchor keeps its digits
            history = self.model.head.read(pixels, self.day, anchor)
            members = [self.model.head(history, context_at(each, pixels)) for each in contexts]
        guesses, errors = (torch.stack(part).float() for part in zip(*members, strict=True))
        network = guesses.mean(0)
        error = torch.hypot(errors.mean(0), (guesses - network).abs().mean(0))
        has_season = (pixels.usable & self._same_season).any(1, keepdim=True)
        seasonal = seasonal_anchor(pixels, self.day) if has_season.any() else anchor
        return Estimates(
            anchor=anchor,
            seasonal=seasonal,
            network=network,
            expected_error=error,
            has_season=has_season.float(),
            age=age_of(pixels, self.day),
        )
