"""Train LeWM on episodes of frames, then fit its frozen probes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kgvsf.data.bands import BLUE
from kgvsf.errors import InputError
from kgvsf.models.networks import lewm
from kgvsf.models.networks.lewm import HISTORY, PRESETS, ROLLOUT, Lewm, LewmConfig
from kgvsf.models.statistics.logistic import fit_logistic
from kgvsf.training.corpus import Site, Source, weighted_sites
from kgvsf.training.objectives.base import Budget, Objective, Run
from kgvsf.training.samples import crop, patchwork

# `paper`: 100 epochs of 430,273 windows.
BUDGETS = {"paper": Budget(336_000, 128, 5e-5, 1e-3), "small": Budget(2000, 48, 2e-3, 1e-2)}
SIGREG_WEIGHT = 0.09
SIGREG_BATCH = 128  # that weight is for this batch; the statistic grows with the batch
DIRECTIONS = {"paper": 1024, "small": 64}
USABLE = 0.8  # the clear share; the paper does not give its own
PROBE_BATCHES = 100
PROBE_PRECISION = 3  # of the prior on their weights

COMPOSITE_WEIGHT = 1e-9  # among masks as seen; not zero, as a corpus may hold nothing else
CLEAR_FRAME_SHARE = 0.9
CLEAR_RUN_CHANCE = 0.7
DAILY_RECORD_LENGTH = 1000  # a longer record is of a station, not a satellite
REVISIT_DAYS = (2, 6)  # the last is left out
BRIGHTNESS_SPREAD = 0.15  # of the logarithm of the gain of all bands
COLOUR_SPREAD = 0.05  # and of each band's own
DROPPED_WEATHER_SHARE = 0.1
WEATHER_END_RANGE = (-1, 3)  # in lengths of an episode: a quarter have none, and half have all
SEASON_SHIFT_DAYS = 20


def build_objective(run: Run) -> Objective:
    """Predict the next latent, with SIGReg against collapse; the probes are fitted at the end."""
    episodes = Episodes(run.sources, PRESETS[run.preset], run.device)

    def losses(model: Lewm, step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        frames, steps = episodes.batch(run.batch, HISTORY + 1, rng)
        latents = model.encode(frames)
        prediction = F.mse_loss(model.predict(latents[:, :-1], steps), latents[:, 1:])
        weight = SIGREG_WEIGHT * SIGREG_BATCH / run.batch
        sigreg = weight * lewm.sigreg(latents, DIRECTIONS[run.preset])
        return {"prediction": prediction, "sigreg": sigreg}

    def finish(model: Lewm) -> dict[str, Any]:
        rng = np.random.default_rng(0)
        predicted = []
        usable = []
        for _ in range(min(PROBE_BATCHES, run.steps)):
            frames, steps = episodes.batch(run.batch, HISTORY + ROLLOUT, rng, as_seen=True)
            predicted.append(model.rollout(model.encode(frames[:, :HISTORY]), steps))
            usable.append(1 - frames[:, HISTORY:, -1].mean((2, 3)) >= USABLE)
        inputs = F.pad(torch.cat(predicted), (0, 1), value=1).cpu().numpy()
        truth = torch.cat(usable).cpu().numpy()
        for ahead in range(ROLLOUT):
            model.probes[ahead] = torch.tensor(
                fit_logistic(inputs[:, ahead], truth[:, ahead], 0, PROBE_PRECISION)
            )
        return {}

    return Objective(Lewm(PRESETS[run.preset]), losses, finish)


class Episodes:
    """Draws runs of consecutive frames from a corpus's sites."""

    def __init__(self, sources: Sequence[Source], config: LewmConfig, device: torch.device) -> None:
        self.config = config
        self.device = device
        self.sites, self.shares = weighted_sites(sources)
        self.shares *= [len(site.days) >= HISTORY + ROLLOUT for site in self.sites]
        if not self.shares.any():
            raise InputError(
                f"LeWM needs series of {HISTORY + ROLLOUT} dates. Add a longer period."
            )
        self._composite = np.array(
            [site.is_points and bool(site.has_band.any()) for site in self.sites]
        )

    def batch(
        self, size: int, length: int, rng: np.random.Generator, *, as_seen: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Frames (batch, length, channel, y, x) and the steps between them. `as_seen` gives masks only."""
        shares = self.shares
        if as_seen:  # composites say nothing of how often it is cloudy
            shares = shares * np.where(self._composite, COMPOSITE_WEIGHT, 1)
        chosen = rng.choice(len(self.sites), size, p=shares / shares.sum())
        frames, steps = zip(
            *(self._episode(self.sites[i], length, rng, as_seen) for i in chosen), strict=True
        )
        covariates = torch.tensor(np.array(steps), device=self.device)
        return torch.stack(frames).to(self.device), covariates

    def _episode(
        self, site: Site, length: int, rng: np.random.Generator, masks_only: bool
    ) -> tuple[Tensor, np.ndarray]:
        if site.has_band[BLUE] and not masks_only:
            frames, times = self._image_frames(site, length, rng)
        else:
            times = np.arange(len(site.days))
            if len(times) > DAILY_RECORD_LENGTH:  # thinned to a satellite's rhythm
                times = times[:: rng.integers(*REVISIT_DAYS)]
            times = _run_of(times, length, rng)
            frames = lewm.mask_frames(site.measured[times], self.config.image)
        return frames, self._steps(site, site.days.numpy()[times], rng)

    def _image_frames(
        self, site: Site, length: int, rng: np.random.Generator
    ) -> tuple[Tensor, np.ndarray]:
        """The frames, and their positions in the site's series."""
        side = self.config.image
        patch = self.config.patch
        if site.is_points:
            parts = patchwork(site, side // patch, rng)
            counts, clear = (part.repeat(patch, 0).repeat(patch, 1) for part in parts)
        else:
            counts, clear = crop(site, side, rng, turn=True, mirror=True)
        times = np.arange(len(site.days))
        shown = np.flatnonzero(clear.mean((0, 1)) > CLEAR_FRAME_SHARE)
        # Runs of clear frames teach how the ground moves on, which anomalies are judged by.
        if len(shown) >= length and rng.random() < CLEAR_RUN_CHANCE:
            times = shown
        times = _run_of(times, length, rng)
        log_gain = rng.normal(0, BRIGHTNESS_SPREAD) + rng.normal(0, COLOUR_SPREAD, counts.shape[-1])
        images = torch.from_numpy(counts[:, :, times] * np.exp(log_gain).astype(np.float32))
        masks = torch.from_numpy(clear[:, :, times])
        return lewm.image_frames(images.permute(2, 3, 0, 1), masks.permute(2, 0, 1)), times

    def _steps(self, site: Site, days: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        daily = lewm.weather_windows(
            lambda names, days: site.weather_on(days=days, names=names),
            days,
            self.config.weather_days,
        )
        daily[..., rng.random(daily.shape[-1]) < DROPPED_WEATHER_SHARE] = np.nan
        forecast_end = max(0, int(rng.uniform(*WEATHER_END_RANGE) * len(days)))
        daily[forecast_end:] = np.nan
        # Shifted by weeks, the season tells nothing of single days.
        shift = rng.integers(-SEASON_SHIFT_DAYS, SEASON_SHIFT_DAYS + 1)
        return lewm.covariates(days + shift, float(site.latitude), daily)


def _run_of(times: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
    start = rng.integers(len(times) - length + 1)
    return times[start : start + length]
