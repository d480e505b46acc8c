"""Use the clear part of the target date, so that a fill meets its surroundings without a seam.

A robust regression learns, on the clear pixels, how the date departs from its estimate, given each
pixel's other dates. What it leaves over is carried a little way under the cloud, to pixels that
look alike. It works on square roots of reflectance, where errors are more even.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from kgvsf.batching import in_parallel
from kgvsf.data.filters import dilate
from kgvsf.data.series import Pixels, Series

REACH = 12  # pixels over which residuals are carried
MIN_PIXELS, MAX_PIXELS = 60, 6000
DATES, LANDMARKS = 10, 128
RIDGE = 6e-6
LARGEST_RESIDUAL = 0.08  # a speck of cloud that passed for ground must not spread
# Every pixel nearby, and ever fewer further out.
_STEPS = [
    (down, right)
    for down in range(-REACH, REACH + 1)
    for right in range(-REACH, REACH + 1)
    for stride in [
        1 if max(abs(down), abs(right)) <= 2 else 2 if max(abs(down), abs(right)) <= 4 else 4
    ]
    if 0 < down**2 + right**2 <= REACH**2 and down % stride == right % stride == 0
]


@dataclass(frozen=True)
class Target:
    """The date to fill; images are (y, x, 6)."""

    series: Series  # the other dates
    day: int
    observed: Tensor  # reflectance
    visible: Tensor  # (y, x): observed, and with an estimate
    estimate: Tensor  # from the other dates
    expected_error: Tensor


@dataclass(frozen=True)
class SameDayRegression:
    dates: Tensor  # indices of the dates that explain the target
    landmarks: Tensor  # (landmark, trait): typical clear pixels
    unit: Tensor  # of distance between traits
    centre: Tensor  # (feature,)
    weights: Tensor  # (feature, 6)
    shift: Tensor  # (6,)
    error_ratio: Tensor  # (6,) its own error, as a share of the estimate's expected one
    usual_novelty: Tensor

    def apply(self, target: Target, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Reflectance and expected error of the `hidden` pixels, in row order, as (pixel, 6)."""
        rim = target.visible & dilate(hidden, REACH)
        pixels, roots = Pixels.where(target.series, hidden | rim), _root(target.estimate)[None]
        parts = in_parallel(lambda batch: self._regress(batch, roots), pixels.batches())
        guess, traits, novelty = (torch.cat(part) for part in zip(*parts, strict=True))
        residual = _root(pixels.pick(target.observed[None])) - guess
        residual = residual.clamp(-LARGEST_RESIDUAL, LARGEST_RESIDUAL)

        is_hidden = pixels.pick(hidden[None])
        near = (is_hidden & pixels.pick(dilate(rim, REACH)[None])).nonzero()[:, 0]
        # Each place's row in the lists above if it is visible, else -1; framed for the steps.
        rows = torch.full([size + 2 * REACH for size in hidden.shape], -1, device=hidden.device)
        rows[REACH:-REACH, REACH:-REACH][rim] = (~is_hidden).nonzero()[:, 0]
        carried, support = torch.zeros_like(guess), torch.zeros_like(novelty)
        row, column = pixels.row[near] + REACH, pixels.column[near] + REACH
        for down, right in _STEPS:
            source = rows[row + down, column + right]
            to, source = near[source >= 0], source[source >= 0]
            unlike = (traits.index_select(0, source) - traits.index_select(0, to)).norm(
                dim=1, keepdim=True
            )
            weight = torch.exp(-unlike / 0.35) * (down**2 + right**2) ** -0.75
            carried.index_add_(0, to, weight * residual.index_select(0, source))
            support.index_add_(0, to, weight)

        joined = _unroot(guess + carried / (support + 0.03))
        strange = (novelty / self.usual_novelty).clamp(0.3, 10) ** 0.4
        error = pixels.pick(target.expected_error[None]) * self.error_ratio * strange
        return joined[is_hidden], (error * (1 - 0.35 * support / (support + 0.1)))[is_hidden]

    def _regress(self, pixels: Pixels, roots: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        linear, traits = _describe(pixels, roots, self.dates)
        features, novelty = _features(linear, traits / self.unit, self.landmarks)
        guess = pixels.pick(roots) + (features - self.centre) @ self.weights + self.shift
        return guess, traits[:, :24] / self.unit, novelty


def fit_same_day(target: Target, most_pixels: int = MAX_PIXELS) -> SameDayRegression | None:
    """None if too little of the date is visible to learn from."""
    pixels = Pixels.where(target.series, target.visible).sample(most_pixels)
    if len(pixels) < MIN_PIXELS:
        return None
    usable = target.series.usable[0].flatten(0, 1)
    share = usable.sum(0) / usable.any(1).sum()
    order = (target.series.days[0] - target.day).abs().argsort(stable=True)
    dates = order[share[order] > 0.8][:DATES]

    roots = _root(target.estimate)[None]
    linear, traits = _describe(pixels, roots, dates)
    unit = traits.var(0).sum().sqrt().clamp_min(0.01)
    landmarks = traits[:: max(4, -(-len(traits) // LANDMARKS))] / unit
    features, novelty = _features(linear, traits / unit, landmarks)
    observed, estimate = pixels.pick(target.observed[None]), pixels.pick(roots)
    centre, weights, shift, residual = _robust_ridge(features, _root(observed) - estimate)
    error = (_unroot(_root(observed) - residual) - observed).abs().mean(0)
    ratio = error / pixels.pick(target.expected_error[None]).mean(0)
    usual = novelty.mean().clamp_min(0.01)
    return SameDayRegression(
        dates, landmarks, unit, centre, weights, shift, ratio.clamp_min(0.05), usual
    )


def _root(reflectance: Tensor) -> Tensor:
    return (reflectance.clamp_min(0) + 0.01).sqrt()


def _unroot(root: Tensor) -> Tensor:
    return (root.clamp_min(0.1) ** 2 - 0.01).clamp_min(0)


def _describe(pixels: Pixels, roots: Tensor, dates: Tensor) -> tuple[Tensor, Tensor]:
    """Linear features, and the traits by which pixels are alike."""
    has_band = pixels.series.has_band[0]
    own = pixels.pick(roots) * has_band
    others = _root(pixels.reflectance[:, dates]) * has_band
    change = (others - own[:, None]) * pixels.usable[:, dates, None]
    # Neighbours absorb the small shift between one date's pixels and another's.
    slopes = [
        (near.pick(roots) * has_band - own) * near.usable.any(1, keepdim=True)
        for near in pixels.cross(1)
    ]
    emphasis = torch.where(torch.arange(len(dates), device=dates.device) < 3, 1.5, 0.7)[:, None]
    linear = torch.cat([own, (change + own[:, None]).flatten(1), *slopes], 1)
    return linear, torch.cat([own, (change * emphasis).flatten(1)], 1)


def _features(linear: Tensor, traits: Tensor, landmarks: Tensor) -> tuple[Tensor, Tensor]:
    distance = torch.cdist(traits, landmarks)
    return torch.cat([linear, 0.15 * torch.exp(-distance)], 1), distance.amin(1, keepdim=True)


def _robust_ridge(features: Tensor, change: Tensor) -> tuple[Tensor, ...]:
    """Feature centre, weights, intercept and leave-one-out residuals, by reweighted least squares."""
    x, y = features.cpu(), change.cpu()
    penalty = RIDGE * (len(x) + 3000) / 2 * torch.eye(x.shape[1])
    trust = torch.ones(len(x), 1)
    for _ in range(3):
        centre, shift = (trust.T @ x)[0] / len(x), (y * trust).mean(0)
        centred = x - centre
        weighted = centred * trust
        inverse = torch.linalg.inv((weighted.T @ centred).double() + penalty)
        weights = (inverse @ (weighted.T @ (y - shift)).double()).float()
        residual = y - shift - centred @ weights
        size = residual.abs().mean(1, keepdim=True) + 1e-9
        trust = 1 / (size / size.median()).clamp_min(1)
        trust /= trust.mean()
    leverage = (centred @ inverse.float() * weighted).sum(1, keepdim=True)
    parts = centre, weights, shift, residual / (1 - leverage).clamp_min(0.1)
    return tuple(part.to(features.device) for part in parts)
