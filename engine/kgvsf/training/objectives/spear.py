"""Train SPEAR-NeXT: first the pixel encoder, then, with that frozen, the causal forecaster."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kgvsf.data.bands import REFLECTANCE_SCALE
from kgvsf.models.networks import spear
from kgvsf.models.networks.kgvsf import masked_mse
from kgvsf.models.networks.spear import PRESETS, SpearNext
from kgvsf.training.corpus import Site, Source, weighted_sites
from kgvsf.training.objectives.base import Budget, Objective, Run

BUDGETS = {"paper": Budget(100_000, 1024, 3e-4), "small": Budget(3000, 192, 3e-3)}
MONTHS = {"paper": 48, "small": 18}
ENCODER_SHARE, SERIES_A_SITE = 0.3, 1500


def build_objective(run: Run) -> Objective:
    values, months, southern, shares = monthly_series(run.sources, MONTHS[run.preset])

    def losses(model: SpearNext, step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        rows = rng.choice(len(shares), run.batch, p=shares)
        batch, when = _varied(values[rows].to(run.device), months[rows].to(run.device))
        seen = batch[..., :6].isfinite().any(-1)
        if step < ENCODER_SHARE * run.steps:
            ratio = 0.5 * torch.rand_like(batch[seen][:, :1])
            shown = batch[seen].masked_fill(torch.rand_like(batch[seen]) < ratio, torch.nan)
            guess = model.pixel_encoder.decoder(model.pixel_encoder(shown))
            weight = batch[seen].isfinite() * torch.tensor([1.0] * 6 + [0.1] * 2, device=run.device)
            return {"pixel": 10 * masked_mse(guess, batch[seen].nan_to_num(), weight)}
        with torch.no_grad():
            states = model.pixel_encoder(batch)
        shown = seen & (torch.rand(seen.shape, device=run.device) > 0.1)
        contexts = model.contexts(states, shown, when, southern[rows, None].to(run.device))
        return {"forecast": spear.horizon_loss(model.forecast(contexts), states, seen)}

    return Objective(SpearNext(PRESETS[run.preset]), losses)


def monthly_series(
    sources: Sequence[Source], length: int
) -> tuple[Tensor, Tensor, Tensor, np.ndarray]:
    """Encoder inputs (series, month, channel), their months, hemisphere and sampling shares."""
    rng, (sites, site_shares) = np.random.default_rng(0), weighted_sites(sources)
    parts = [_site_series(site, length, rng) for site in sites]
    shares = np.concatenate(
        [np.full(len(p[0]), s / max(1, len(p[0]))) for p, s in zip(parts, site_shares, strict=True)]
    )
    values, months, southern = (torch.cat(part) for part in zip(*parts, strict=True))
    return values, months, southern, shares / shares.sum()


def _site_series(
    site: Site, length: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    usable = site.usable.flatten(0, 1)
    chosen = rng.permutation(np.flatnonzero(usable.sum(1) >= 4))[:SERIES_A_SITE]
    month = spear.month_of(site.days.numpy())
    first, count = int(month[0]), max(length, int(np.ptp(month)) + 1)
    known = usable[chosen, :, None] & site.has_band
    reflectance = spear.monthly(
        site.counts.flatten(0, 1)[chosen] / REFLECTANCE_SCALE,
        known,
        torch.tensor(month - first),
        count,
    )
    days = np.arange(int(site.days[0]) - 31, int(site.days[-1]) + 31)
    daily = torch.tensor(site.weather_on(days, spear.WEATHER))
    weather = spear.monthly(
        daily, daily.isfinite(), torch.tensor(spear.month_of(days) - first), count
    )
    window = torch.tensor(rng.integers(count - length + 1, size=(len(chosen), 1))) + torch.arange(
        length
    )
    values = spear.channels(reflectance, weather)[torch.arange(len(chosen))[:, None], window]
    return values, first + window, torch.full((len(chosen),), int(site.latitude < 0))


def _varied(values: Tensor, months: Tensor) -> tuple[Tensor, Tensor]:
    """Another brightness, another first month, and sometimes no weather or no SWIR."""

    def chance(share: float) -> Tensor:
        return torch.rand(len(values), 1, 1, device=values.device) < share

    channel = torch.arange(spear.CHANNELS, device=values.device)
    values = values + (channel < 6) * 0.15 * torch.randn_like(values[:, :1, :1])
    values = values.masked_fill(
        (chance(0.5) & (channel >= 6)) | (chance(0.1) & (channel // 2 == 2)), torch.nan
    )
    skipped = int(torch.randint(4, ()))
    return F.pad(values[:, skipped:], (0, 0, 0, skipped), value=torch.nan), months + skipped
