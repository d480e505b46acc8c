"""Screen each image against its own time series.

Cloud, haze and shadow come and go, while harvest, felling and flood stay or have a spectrum of
their own. So a place is suspect only where it departs from both the dates before and the dates
after, in the way that cloud or shadow would. The tests run on cells of 2 x 2 pixels.
"""

from itertools import repeat
from typing import NamedTuple

import torch
from torch import Tensor

from kgvsf.batching import in_parallel
from kgvsf.data.bands import BLUE, GREEN, NIR, RED, REFLECTANCE_SCALE, SWIR1, SWIR2, Sky
from kgvsf.data.filters import block_sum, box_sum, dilate, masked_mean, repeat_blocks

CELL, STRIP_CELLS = 2, 6000
REACH = 64  # pixels of surroundings that a verdict needs
# Soil brightens along blue = 0.6 x red or below; cloud and haze brighten above that line.
SOIL_LINE = 0.6
# What counts as full evidence: a rise of the haze index, a fall of log NIR, a fall of log texture.
HAZE_RISE, SHADOW_DROP, TEXTURE_DROP = 0.011, 0.3, 1.0
# This share of full evidence is enough beside known cloud.
FRINGE = 0.35
# With no recent date on one side, real change cannot be told by its lasting: ask for more.
ONE_SIDED_DAYS, ONE_SIDED_DOUBT = 60, 1.7
LONE_SHADOW_DOUBT = 1.25
GLARE_RISE = 0.4  # of log green and log red, at the very edge of a cloud
SKY_CELLS = 12  # the radius within which places share their sky
_NO_TEXTURE = 8.0  # above any real value, so that a minimum passes over it
_TRAITS = 7
_HAZE, _BLUE, _TEXTURE, _LOG_GREEN, _LOG_RED, _LOG_NIR, _LOG_SWIR = range(_TRAITS)


class _Evidence(NamedTuple):
    """(time, y, x) each; 1 is enough alone."""

    veil: Tensor
    shadow: Tensor
    faint: Tensor  # haze and lost detail together; counts only among missed clouds
    glaring: Tensor  # counts only at a cloud's edge, where displaced bands hide the haze
    flooded: Tensor  # water could explain it
    frosted: Tensor  # thin snow could


def screen(counts: Tensor, has_band: Tensor, sky: Tensor, days: Tensor) -> Tensor:
    """Return `sky` with missed cloud marked, and `UNKNOWN` resolved to clear, snow or cloud.

    `counts` is reflectance x 10000 as (time, 6, y, x), `has_band` (6,), `sky` (time, y, x) and
    `days` (time,), ascending.
    """
    open_sky = sky <= Sky.UNKNOWN
    count = block_sum(open_sky.float(), CELL)
    seen = count > 0

    def cells_with(state: Sky) -> Tensor:
        return block_sum((sky == state).float(), CELL) > 0

    traits = count.new_empty(len(days), _TRAITS, *seen.shape[1:])
    white, swir = cells_with(Sky.SNOW), torch.empty_like(count)

    def describe(dates: slice) -> None:
        cells = block_sum(counts[dates] * open_sky[dates, None].float(), CELL)
        cells /= REFLECTANCE_SCALE * count[dates, None].clamp_min(1)
        smooth = masked_mean(cells, count[dates, None], 1)
        traits[dates], swir[dates] = _traits(cells, smooth, seen[dates], has_band), smooth[:, SWIR1]
        white[dates] = _looks_like_snow(smooth, has_band, white[dates]) & seen[dates]

    step = max(1, 10 * STRIP_CELLS // seen[0].numel())
    in_parallel(describe, [slice(first, first + step) for first in range(0, len(days), step)])

    # A lone masked speck is usually a bright roof, and says nothing about its surroundings.
    cloud_bank = box_sum(cells_with(Sky.CLOUD).float(), 2) >= 15
    ice_cloud = _ice_cloud(white, swir, traits, seen, cloud_bank, days)
    snow = white & ~ice_cloud
    certain = ice_cloud | (_plain_cloud(traits, seen) & cells_with(Sky.UNKNOWN) & ~snow)

    rows = max(1, STRIP_CELLS // seen.shape[2])
    near_cloud, cloud_edge = dilate(cloud_bank | certain, SKY_CELLS), dilate(cloud_bank, 3)
    rejected = certain
    for _ in range(2):  # the second round no longer compares with what the first rejected
        trusted = seen & ~snow & ~rejected
        # Strips are small enough to stay in the processor's cache.
        strips = zip(
            traits.split(rows, 2),
            trusted.split(rows, 1),
            repeat(days),
            repeat(has_band),
            strict=False,
        )
        parts = in_parallel(lambda strip: _evidence(*strip), strips)
        found = _Evidence(*(torch.cat(part, 1) for part in zip(*parts, strict=True)))
        shadow = torch.where(near_cloud, found.shadow, found.shadow / LONE_SHADOW_DOUBT)
        evidence = torch.maximum(found.veil, shadow)
        evidence = torch.where(cloud_edge & found.glaring, evidence.clamp_min(1.1), evidence)
        snow = snow | (found.frosted & dilate(snow, 4))
        ground = seen & ~snow & ~dilate(found.flooded & seen, 1)
        evidence *= ground
        rejected = _grow(evidence, certain, cloud_bank, seen) & ~snow
    sure = rejected & seen & ((evidence > 1) | certain)
    rejected |= _between_missed_clouds(rejected, sure, found.faint, ground)
    # The displaced bands at a cloud's edge leave specks of any colour, even that of snow.
    enclosed = masked_mean((rejected | cloud_bank).float(), seen | cloud_bank, 4) > 0.6
    rejected |= enclosed & dilate(sure, 3)

    # A cell that lost every date to its surroundings gets its least suspect one back.
    suspicion = torch.where(seen & ~certain, evidence, torch.inf)
    rejected &= ~((suspicion == suspicion.amin(0)) & (suspicion < 1) & (rejected | ~seen).all(0))
    states = torch.where(rejected, Sky.CLOUD, torch.where(snow, Sky.SNOW, Sky.CLEAR)).to(sky.dtype)
    return torch.where(open_sky, repeat_blocks(states, CELL, (sky.shape[1], sky.shape[2])), sky)


def screen_points(counts: Tensor, has_band: Tensor, seen: Tensor, days: Tensor) -> Tensor:
    """Which values of unconnected pixel series, (time, 6, 1, series), show snow-free ground."""
    cells = counts / REFLECTANCE_SCALE
    traits = _traits(cells, cells, seen, has_band)
    snow = _looks_like_snow(cells, has_band, torch.zeros_like(seen))
    usable = seen & ~snow & ~_plain_cloud(traits, seen)
    found = _evidence(traits, usable, days, has_band)
    return usable & ((torch.maximum(found.veil, found.shadow) < 1.5) | found.flooded)


def among_missed_cloud(delivered: Tensor, screened: Tensor) -> Tensor:
    """Ground of one (y, x) date that lies under or near cloud which its mask did not even touch.

    Such cloud thins out slowly, so what passed beside it is no model of a clear sky.
    """
    offered, masked = delivered <= Sky.SNOW, delivered == Sky.CLOUD
    is_fringe = masked_mean(masked.float(), offered | masked, 10) > 0.02
    missed = offered & (screened == Sky.CLOUD) & ~is_fringe
    return offered & (masked_mean(missed.float(), offered, 16) > 0.15)


def _traits(cells: Tensor, smooth: Tensor, seen: Tensor, has_band: Tensor) -> Tensor:
    """What the tests compare, as (time, trait, y, x)."""
    haze = smooth[:, BLUE] - SOIL_LINE * smooth[:, RED]
    detail = ((cells - smooth)[:, [RED, NIR]].abs() / (smooth[:, [RED, NIR]] + 0.05)).sum(1)
    texture = (masked_mean(detail, seen, 4) + 0.01).log()
    too_little_seen = masked_mean(seen.float(), torch.ones_like(seen[0]), 4) < 0.7
    texture.masked_fill_(too_little_seen, _NO_TEXTURE)
    logs = (smooth[:, [GREEN, RED, NIR, SWIR2 if has_band[SWIR2] else SWIR1]] + 0.01).log()
    return torch.cat([torch.stack([haze, smooth[:, BLUE], texture], 1), logs], 1)


def _looks_like_snow(cells: Tensor, has_band: Tensor, labelled: Tensor) -> Tensor:
    if not has_band[SWIR1]:
        return labelled
    green, nir, swir = cells[:, GREEN], cells[:, NIR], cells[:, SWIR1]
    return (swir < 0.25) & (labelled | ((green > 0.15) & (nir > 0.15) & (green > 2 * swir)))


def _ice_cloud(
    white: Tensor, swir: Tensor, traits: Tensor, seen: Tensor, cloud_bank: Tensor, days: Tensor
) -> Tensor:
    """Ice cloud looks like snow but does not last, and hides all detail or lies amid cloud."""
    if not white.any():
        return white
    marks = torch.stack([white.float(), traits[:, _TEXTURE]], 1)
    (_, before, _), (_, after, _) = _both_sides(marks, seen, days)
    alone = (before[:, 0] == 0) & (after[:, 0] == 0)
    detail_lost = _duller(traits, torch.minimum(before, after)[:, 1]) > 0.5
    featureless = detail_lost & (traits[:, _TEXTURE] < -3.5)
    amid_cloud = masked_mean(cloud_bank.float(), seen | cloud_bank, SKY_CELLS) > 0.4
    finer_than_snow = swir > 0.1  # small crystals absorb less
    return white & alone & (featureless | (amid_cloud & finer_than_snow))


def _duller(traits: Tensor, texture: Tensor) -> Tensor:
    """Evidence that detail was lost since that texture; 0 if either is not known."""
    known = torch.maximum(texture, traits[:, _TEXTURE]) < _NO_TEXTURE / 2
    return (texture - traits[:, _TEXTURE]) * known / TEXTURE_DROP


def _plain_cloud(traits: Tensor, seen: Tensor) -> Tensor:
    """Far whiter than on the cell's clearest date. This works through weeks of unbroken cloud."""
    haze = traits[:, _HAZE]
    clearest = torch.where(seen, haze, torch.inf).amin(0)
    return seen & (haze > clearest + 0.05) & (traits[:, _BLUE] > 0.15)


def _looking_back(traits: Tensor, trusted: Tensor, days: Tensor) -> tuple[Tensor, ...]:
    """Per date and cell: the median of the last three trusted values, the last one, its age."""
    first = second = third = torch.zeros_like(traits[0])
    medians, lasts = torch.empty_like(traits), torch.empty_like(traits)
    good = trusted.float()
    has_three = (good.cumsum(0) - good >= 3).float()
    for date, values in enumerate(traits):  # by weights of 0 or 1, far faster than by `where`
        median = third.clamp(torch.minimum(first, second), torch.maximum(first, second))
        torch.lerp(first, median, has_three[date], out=medians[date])
        lasts[date] = first
        third, second = third.lerp(second, good[date]), second.lerp(first, good[date])
        first = first.lerp(values, good[date])
    seen_on = torch.where(trusted, days[:, None, None].float(), -torch.inf).roll(1, 0)
    seen_on[0] = -torch.inf
    return medians, lasts, days[:, None, None] - seen_on.cummax(0).values


def _both_sides(
    traits: Tensor, trusted: Tensor, days: Tensor
) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
    """A side with no trusted date takes the other's values; with neither, the date's own."""
    before, last, age = _looking_back(traits, trusted, days)
    ahead = _looking_back(traits.flip(0), trusted.flip(0), -days.flip(0))
    after, following, wait = (part.flip(0) for part in ahead)
    no_past, no_future = (gap.isinf().float()[:, None] for gap in (age, wait))
    for past, future in ((before, after), (last, following)):
        future.lerp_(past.lerp(traits, no_past), no_future)
        past.lerp_(future, no_past)
    return (before, last, age), (after, following, wait)


def _evidence(traits: Tensor, trusted: Tensor, days: Tensor, has_band: Tensor) -> _Evidence:
    (before, last, age), (after, following, wait) = _both_sides(traits, trusted, days)
    highest = torch.maximum(before, after)
    lowest = before.minimum(last).minimum(after).minimum(following)
    rise, drop = traits - highest, lowest - traits

    # The atmospheric correction is less steady over bright ground.
    haze_limit = HAZE_RISE + 0.08 * highest[:, _BLUE]
    haze = torch.minimum(rise[:, _HAZE], rise[:, _BLUE]) / haze_limit
    haze = torch.where(rise[:, _LOG_SWIR] > 0.1, haze / 2, haze)  # as newly bared soil would
    # Harvest and fire also darken the NIR, but not the red and the SWIR with it.
    shadow = drop[:, _LOG_NIR] / SHADOW_DROP
    if has_band[RED]:
        shadow = torch.minimum(shadow, 0.5 + 2 * drop[:, _LOG_RED] / SHADOW_DROP)
    if has_band[SWIR1]:
        shadow = torch.minimum(shadow, 1.5 * drop[:, _LOG_SWIR] / SHADOW_DROP)
    blur = _duller(traits, lowest[:, _TEXTURE])

    nir = traits[:, _LOG_NIR]
    flooded = (nir < traits[:, _LOG_GREEN]) & (nir < -2) & (drop[:, _LOG_GREEN] < 0.3)
    flooded &= drop[:, _LOG_NIR] > SHADOW_DROP
    doubt = torch.where(torch.maximum(age, wait) > ONE_SIDED_DAYS, ONE_SIDED_DOUBT, 1.0)
    veil = torch.maximum(haze / doubt.sqrt(), blur / doubt)
    # Over weeks the sun sinks, and the shadows of trees and hills grow.
    shadow = shadow / (doubt * (1 + (torch.minimum(age, wait).clamp(10, 50) - 10) / 40))
    frosted = (rise[:, _BLUE] > 0.01) & (rise[:, _LOG_SWIR] < rise[:, _LOG_RED] / 3)
    glaring = torch.minimum(rise[:, _LOG_GREEN], rise[:, _LOG_RED]) > GLARE_RISE
    usual_texture = torch.minimum(before[:, _TEXTURE], after[:, _TEXTURE])
    faint = haze.clamp_min(0) + _duller(traits, usual_texture).clamp_min(0)
    return _Evidence(veil, shadow, faint, glaring, flooded, frosted & has_band[SWIR1])


def _grow(evidence: Tensor, certain: Tensor, cloud_bank: Tensor, seen: Tensor) -> Tensor:
    """Clouds fade out: take in their fringes, and the gaps in a sky that is full of them."""
    strong = (evidence > 1) | certain
    core = strong & (box_sum(strong.float(), 1) >= 4)
    rejected = core | ((evidence > FRINGE) & dilate(core | cloud_bank, 3))
    widespread = masked_mean(rejected.float(), seen, 8) > 0.25
    return dilate(rejected, 1) | (widespread & (evidence > -FRINGE))


def _between_missed_clouds(rejected: Tensor, sure: Tensor, faint: Tensor, ground: Tensor) -> Tensor:
    """Where the mask failed all around, what is left is rarely clear."""
    missed, surely = (masked_mean(cells.float(), ground, SKY_CELLS) for cells in (rejected, sure))
    veiled = masked_mean(faint, ground & ~rejected, SKY_CELLS // 2) > FRINGE
    return ground & (surely > 0.03) & ((missed > 0.5) | ((missed > 0.1) & veiled))
