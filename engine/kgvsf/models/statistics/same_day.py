"""Use the clear part of the target date, so that a fill meets its surroundings without a seam.

A robust regression learns, on the clear pixels, how the date departs from its estimate, given each
pixel's other dates. What it leaves over is carried a little way under the cloud, to pixels that
look alike. It works on square roots of reflectance, where errors are more even.
"""

from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from kgvsf.batching import in_parallel
from kgvsf.data.filters import dilate
from kgvsf.data.series import Pixels, Series

REACH = 12  # pixels over which residuals are carried
MIN_PIXELS = 60
MAX_PIXELS = 6000
ROOT_FLOOR = 0.01  # reflectance added before the square root
ROOT_OF_FLOOR = 0.1

# The features.
DATES = 10
CLEAR_DATE_SHARE = 0.8  # of the pixels, for a date to be one of them
NEAREST_DATES = 3  # these say most about which pixels are alike
NEAREST_EMPHASIS = 1.5
FURTHER_EMPHASIS = 0.7
LANDMARKS = 128
PIXELS_A_LANDMARK = 4  # at least
LANDMARK_GAIN = 0.15
LEAST_DISTANCE = 0.01  # between traits

# The regression.
RIDGE = 6e-6
RIDGE_PIXELS = 3000  # the penalty is for the mean of this and the real number of pixels
REWEIGHTINGS = 3
LEAST_RESIDUAL = 1e-9
LEAST_FREEDOM = 0.1  # one less a pixel's leverage

# Carrying residuals under the cloud.
LARGEST_RESIDUAL = 0.08  # a speck of cloud that passed for ground must not spread
ALIKE_DISTANCE = 0.35  # between traits
DISTANCE_POWER = -0.75  # of the squared distance in pixels
NO_RESIDUAL_WEIGHT = 0.03
STRIDES = {2: 1, 4: 2, REACH: 4}  # up to so many pixels away, every n-th is used

# The expected error: larger for a pixel unlike any clear one, smaller beside clear ones like it.
LEAST_ERROR_RATIO = 0.05
NOVELTY_RANGE = (0.3, 10)
NOVELTY_POWER = 0.4
MOST_RELIEF = 0.35
HALF_RELIEF_SUPPORT = 0.1


def _is_used(down: int, right: int) -> bool:
    """Every pixel nearby, and ever fewer further out."""
    distance = max(abs(down), abs(right))
    stride = next(stride for reach, stride in STRIDES.items() if distance <= reach)
    return 0 < down**2 + right**2 <= REACH**2 and down % stride == right % stride == 0


_STEPS = [step for step in product(range(-REACH, REACH + 1), repeat=2) if _is_used(*step)]


@dataclass(frozen=True)
class Ridge:
    """A linear map from (pixel, feature) to (pixel, band)."""

    centre: Tensor  # (feature,)
    weights: Tensor  # (feature, band)
    shift: Tensor  # (band,)

    def added_to(self, start: Tensor, features: Tensor) -> Tensor:
        """`start` plus the map's answer."""
        return start + (features - self.centre) @ self.weights + self.shift


@dataclass(frozen=True)
class Target:
    """The date to fill; images are (y, x, band)."""

    series: Series  # the other dates
    day: int
    observed: Tensor  # reflectance
    visible: Tensor  # (y, x): observed, and with an estimate
    estimate: Tensor  # from the other dates
    expected_error: Tensor


@dataclass(frozen=True)
class SameDayRegression:
    """What `fit_same_day` learnt of one date. It can be applied to any window of that date."""

    times: Tensor  # positions in the series of the dates that explain the target
    landmarks: Tensor  # (landmark, trait): typical clear pixels
    unit: Tensor  # of distance between traits
    ridge: Ridge
    error_ratio: Tensor  # (band,) its own error, as a share of the estimate's expected one
    usual_novelty: Tensor

    def apply(self, target: Target, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Reflectance and expected error of the `hidden` pixels, in row order, as (pixel, band)."""
        rim = target.visible & dilate(hidden, REACH)
        pixels = Pixels.where(target.series, hidden | rim)
        roots = _root(target.estimate)[None]
        parts = in_parallel(lambda batch: self._regress(batch, roots), pixels.batches())
        guess, traits, novelty = (torch.cat(part) for part in zip(*parts, strict=True))
        residual = _root(pixels.pick(target.observed[None])) - guess
        residual = residual.clamp(-LARGEST_RESIDUAL, LARGEST_RESIDUAL)
        carried, support = _carry(pixels, residual, traits, hidden, rim)
        joined = _unroot(guess + carried / (support + NO_RESIDUAL_WEIGHT))

        strangeness = (novelty / self.usual_novelty).clamp(*NOVELTY_RANGE) ** NOVELTY_POWER
        relief = MOST_RELIEF * support / (support + HALF_RELIEF_SUPPORT)
        error = pixels.pick(target.expected_error[None]) * self.error_ratio * strangeness
        is_hidden = pixels.pick(hidden[None])
        return joined[is_hidden], (error * (1 - relief))[is_hidden]

    def _regress(self, pixels: Pixels, roots: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The guess, the traits of the estimate and the nearest dates, and the novelty."""
        linear, traits = _describe(pixels, roots, self.times)
        features, novelty = _features(linear, traits / self.unit, self.landmarks)
        guess = self.ridge.added_to(pixels.pick(roots), features)
        nearest = traits[:, : (1 + NEAREST_DATES) * roots.shape[-1]]
        return guess, nearest / self.unit, novelty


def fit_same_day(target: Target, most_pixels: int = MAX_PIXELS) -> SameDayRegression | None:
    """None if too little of the date is visible to learn from."""
    pixels = Pixels.where(target.series, target.visible).sample(most_pixels)
    if len(pixels) < MIN_PIXELS:
        return None
    usable = target.series.usable[0].flatten(0, 1)
    share = usable.sum(0) / usable.any(1).sum()
    order = (target.series.days[0] - target.day).abs().argsort(stable=True)
    times = order[share[order] > CLEAR_DATE_SHARE][:DATES]

    roots = _root(target.estimate)[None]
    linear, traits = _describe(pixels, roots, times)
    unit = traits.var(0).sum().sqrt().clamp_min(LEAST_DISTANCE)
    landmarks = traits[:: max(PIXELS_A_LANDMARK, -(-len(traits) // LANDMARKS))] / unit
    features, novelty = _features(linear, traits / unit, landmarks)
    observed = pixels.pick(target.observed[None])
    ridge, residual = robust_ridge(features, _root(observed) - pixels.pick(roots))
    error = (_unroot(_root(observed) - residual) - observed).abs().mean(0)
    ratio = error / pixels.pick(target.expected_error[None]).mean(0)
    return SameDayRegression(
        times=times,
        landmarks=landmarks,
        unit=unit,
        ridge=ridge,
        error_ratio=ratio.clamp_min(LEAST_ERROR_RATIO),
        usual_novelty=novelty.mean().clamp_min(LEAST_DISTANCE),
    )


def _root(reflectance: Tensor) -> Tensor:
    return (reflectance.clamp_min(0) + ROOT_FLOOR).sqrt()


def _unroot(root: Tensor) -> Tensor:
    return (root.clamp_min(ROOT_OF_FLOOR) ** 2 - ROOT_FLOOR).clamp_min(0)


def _carry(
    pixels: Pixels, residual: Tensor, traits: Tensor, hidden: Tensor, rim: Tensor
) -> tuple[Tensor, Tensor]:
    """For each of `pixels`: the weighted sum of the rim's residuals near it, and the weights' sum."""
    is_hidden = pixels.pick(hidden[None])
    near = (is_hidden & pixels.pick(dilate(rim, REACH)[None])).nonzero()[:, 0]
    # Each place's position among `pixels` if it is visible, else -1; framed for the steps.
    positions = torch.full([size + 2 * REACH for size in hidden.shape], -1, device=hidden.device)
    positions[REACH:-REACH, REACH:-REACH][rim] = (~is_hidden).nonzero()[:, 0]
    carried = torch.zeros_like(residual)
    support = residual.new_zeros(len(residual), 1)
    row = pixels.row[near] + REACH
    column = pixels.column[near] + REACH
    for down, right in _STEPS:
        source = positions[row + down, column + right]
        to = near[source >= 0]
        source = source[source >= 0]
        difference = traits.index_select(0, source) - traits.index_select(0, to)
        likeness = torch.exp(-difference.norm(dim=1, keepdim=True) / ALIKE_DISTANCE)
        weight = likeness * (down**2 + right**2) ** DISTANCE_POWER
        carried.index_add_(0, to, weight * residual.index_select(0, source))
        support.index_add_(0, to, weight)
    return carried, support


def _describe(pixels: Pixels, roots: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
    """Linear features, and the traits by which pixels are alike."""
    has_band = pixels.series.has_band[0]
    own = pixels.pick(roots) * has_band
    others = _root(pixels.reflectance[:, times]) * has_band
    change = (others - own[:, None]) * pixels.usable[:, times, None]
    # Neighbours absorb the small shift between one date's pixels and another's.
    slopes = [
        (near.pick(roots) * has_band - own) * near.usable.any(1, keepdim=True)
        for near in pixels.cross(1)
    ]
    is_nearest = torch.arange(len(times), device=times.device) < NEAREST_DATES
    emphasis = torch.where(is_nearest, NEAREST_EMPHASIS, FURTHER_EMPHASIS)[:, None]
    linear = torch.cat([own, (change + own[:, None]).flatten(1), *slopes], 1)
    return linear, torch.cat([own, (change * emphasis).flatten(1)], 1)


def _features(linear: Tensor, traits: Tensor, landmarks: Tensor) -> tuple[Tensor, Tensor]:
    """With a likeness to each landmark added; and the novelty, the distance to the nearest."""
    distance = torch.cdist(traits, landmarks)
    likeness = LANDMARK_GAIN * torch.exp(-distance)
    return torch.cat([linear, likeness], 1), distance.amin(1, keepdim=True)


def robust_ridge(features: Tensor, change: Tensor) -> tuple[Ridge, Tensor]:
    """The map to (pixel, band) `change` by reweighted least squares, and leave-one-out residuals."""
    x = features.cpu()
    y = change.cpu()
    penalty = RIDGE * (len(x) + RIDGE_PIXELS) / 2 * torch.eye(x.shape[1])
    trust = torch.ones(len(x), 1)
    for _ in range(REWEIGHTINGS):
        centre = (trust.T @ x)[0] / len(x)
        shift = (y * trust).mean(0)
        centred = x - centre
        weighted = centred * trust
        inverse = torch.linalg.inv((weighted.T @ centred).double() + penalty)
        weights = (inverse @ (weighted.T @ (y - shift)).double()).float()
        residual = y - shift - centred @ weights
        size = residual.abs().mean(1, keepdim=True) + LEAST_RESIDUAL
        trust = 1 / (size / size.median()).clamp_min(1)
        trust /= trust.mean()
    leverage = (centred @ inverse.float() * weighted).sum(1, keepdim=True)
    left_out = residual / (1 - leverage).clamp_min(LEAST_FREEDOM)
    device = features.device
    return Ridge(centre.to(device), weights.to(device), shift.to(device)), left_out.to(device)
