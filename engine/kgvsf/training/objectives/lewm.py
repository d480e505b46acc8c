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
SIGREG_WEIGHT = 0.09  # at a batch of 128; the statistic grows with the batch
DIRECTIONS = {"paper": 1024, "small": 64}
USABLE = 0.8  # the clear share; the paper does not give its own
PROBE_BATCHES = 100


def build_objective(run: Run) -> Objective:
    episodes = Episodes(run.sources, PRESETS[run.preset], run.device)

    def losses(model: Lewm, step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        frames, steps = episodes.batch(run.batch, HISTORY + 1, rng)
        latents = model.encode(frames)
        return {
            "prediction": F.mse_loss(model.predict(latents[:, :-1], steps), latents[:, 1:]),
            "sigreg": SIGREG_WEIGHT
            * 128
            / run.batch
            * lewm.sigreg(latents, DIRECTIONS[run.preset]),
        }

    def finish(model: Lewm) -> dict[str, Any]:
        rng, predicted, usable = np.random.default_rng(0), [], []
        for _ in range(min(PROBE_BATCHES, run.steps)):
            frames, steps = episodes.batch(run.batch, HISTORY + ROLLOUT, rng, as_seen=True)
            predicted.append(model.rollout(model.encode(frames[:, :HISTORY]), steps))
            usable.append(1 - frames[:, HISTORY:, -1].mean((2, 3)) >= USABLE)
        inputs = F.pad(torch.cat(predicted), (0, 1), value=1).cpu().numpy()
        truth = torch.cat(usable).cpu().numpy()
        for ahead in range(ROLLOUT):
            model.probes[ahead] = torch.tensor(
                fit_logistic(inputs[:, ahead], truth[:, ahead], 0, 3)
            )
        return {}

    return Objective(Lewm(PRESETS[run.preset]), losses, finish)


class Episodes:
    def __init__(self, sources: Sequence[Source], config: LewmConfig, device: torch.device) -> None:
        self.config, self.device = config, device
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
        """Frames (batch, length, 5, y, x) and the steps between them. `as_seen` gives masks only."""
        # Composites say nothing of how often it is cloudy.
        shares = self.shares * np.where(self._composite & as_seen, 1e-9, 1)
        chosen = rng.choice(len(self.sites), size, p=shares / shares.sum())
        frames, steps = zip(
            *(self._episode(self.sites[i], length, rng, as_seen) for i in chosen), strict=True
        )
        return torch.stack(frames).to(self.device), torch.tensor(
            np.array(steps), device=self.device
        )

    def _episode(
        self, site: Site, length: int, rng: np.random.Generator, masks_only: bool
    ) -> tuple[Tensor, np.ndarray]:
        side, dates = self.config.image, np.arange(len(site.days))
        with_bands = bool(site.has_band[BLUE]) and not masks_only
        if with_bands:
            if site.is_points:
                patch = self.config.patch
                counts, clear = (
                    a.repeat(patch, 0).repeat(patch, 1) for a in patchwork(site, side // patch, rng)
                )
            else:
                counts, clear = crop(site, side, rng, turn=True, mirror=True)
            shown = np.flatnonzero(clear.mean((0, 1)) > 0.9)
            # Runs of clear frames teach how the ground moves on, which anomalies are judged by.
            dates = shown if len(shown) >= length and rng.random() < 0.7 else dates
        elif len(dates) > 1000:  # a daily record, thinned to a satellite's rhythm
            dates = dates[:: rng.integers(2, 6)]
        dates = dates[(start := rng.integers(len(dates) - length + 1)) : start + length]
        if with_bands:
            gain = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.05, 6)).astype(np.float32)
            images = torch.from_numpy(counts[:, :, dates] * gain).permute(2, 3, 0, 1)
            frames = lewm.image_frames(
                images, torch.from_numpy(clear[:, :, dates]).permute(2, 0, 1)
            )
        else:
            frames = lewm.mask_frames(site.measured[dates], side)

        days, span = site.days.numpy()[dates], self.config.weather_days
        daily = site.weather_on((days[1:, None] - np.arange(span)[::-1]).ravel(), lewm.WEATHER)
        daily[:, rng.random(daily.shape[1]) < 0.1] = np.nan
        daily = daily.reshape(length - 1, span, -1)
        daily[max(0, int(rng.uniform(-1, 3) * length)) :] = (
            np.nan
        )  # the forecast ends, or there is none
        # Shifted by weeks, the season tells nothing of single days.
        return frames, lewm.covariates(
            days + rng.integers(-20, 21), float(site.latitude), daily, span
        )
