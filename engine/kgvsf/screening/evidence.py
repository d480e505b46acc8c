"""How far each cell departs from its own earlier and later dates, as cloud or shadow would make it.

Tensors are (time, y, x) over cells unless they say otherwise. Levels are in reflectance, and rises
and falls of a band are in its logarithm.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from kgvsf.data.bands import BLUE, GREEN, NIR, RED, SWIR1, SWIR2
from kgvsf.data.filters import masked_mean

TRAITS = 7
HAZE, BLUE_LEVEL, TEXTURE, LOG_GREEN, LOG_RED, LOG_NIR, LOG_SWIR = range(TRAITS)
LOG_FLOOR = 0.01  # added before a logarithm
# Soil brightens along blue = 0.6 x red or below; cloud and haze brighten above that line.
SOIL_LINE = 0.6

TEXTURE_CELLS = 4  # the radius over which detail is averaged
TEXTURE_FLOOR = 0.05  # added to the level that detail is measured against
TEXTURE_SEEN_SHARE = 0.7  # with less of that radius seen, the texture is not known
NO_TEXTURE = 8.0  # above any real value, so that a minimum passes over it

# What counts as full evidence.
HAZE_RISE = 0.011
SHADOW_DROP = 0.3  # of NIR
TEXTURE_DROP = 1.0
BRIGHT_GROUND_ALLOWANCE = 0.08  # of its blue: the atmospheric correction is less steady there
BARED_SOIL_RISE = 0.1  # of SWIR; it halves the evidence of haze
# Harvest and fire also darken the NIR, but not the red and the SWIR with it.
SHADOW_WITHOUT_RED = 0.5  # the most evidence if the red did not fall
RED_SHADOW_WEIGHT = 2
SWIR_SHADOW_WEIGHT = 1.5

# With no recent date on one side, real change cannot be told by its lasting: ask for more.
ONE_SIDED_DAYS = 60
ONE_SIDED_DOUBT = 1.7
# Over weeks the sun sinks, and the shadows of trees and hills grow. From the first of these gaps
# to the second, the evidence needed for shadow doubles.
SAME_SUN_DAYS = 10
OTHER_SUN_DAYS = 50

WATER_LOG_NIR = -2  # at most
WATER_GREEN_DROP = 0.3  # at most
FROST_BLUE_RISE = 0.01  # in reflectance
FROST_RED_TO_SWIR = 3  # thin snow raises the red this many times as much as the SWIR
GLARE_RISE = 0.4  # of green and red, at the very edge of a cloud


class Evidence(NamedTuple):
    """Signs of cloud; among the numbers, 1 is enough alone."""

    veil: Tensor
    shadow: Tensor
    faint: Tensor  # haze and lost detail together; counts only among missed clouds
    glaring: Tensor  # counts only at a cloud's edge, where displaced bands hide the haze
    flooded: Tensor  # water could explain it
    frosted: Tensor  # thin snow could


class Side(NamedTuple):
    """The trusted dates on one side of each date."""

    median: Tensor  # (time, trait, y, x) of the nearest three
    nearest: Tensor  # (time, trait, y, x)
    days_away: Tensor  # of the nearest; infinite if there is none


def traits_of(cells: Tensor, smooth: Tensor, seen: Tensor, has_band: Tensor) -> Tensor:
    """What the tests compare, (time, trait, y, x), from (time, band, y, x) reflectances."""
    haze = smooth[:, BLUE] - SOIL_LINE * smooth[:, RED]
    contrast = (cells - smooth)[:, [RED, NIR]].abs()
    detail = (contrast / (smooth[:, [RED, NIR]] + TEXTURE_FLOOR)).sum(1)
    texture = (masked_mean(detail, seen, TEXTURE_CELLS) + LOG_FLOOR).log()
    seen_share = masked_mean(seen.float(), torch.ones_like(seen[0]), TEXTURE_CELLS)
    texture.masked_fill_(seen_share < TEXTURE_SEEN_SHARE, NO_TEXTURE)
    swir = SWIR2 if has_band[SWIR2] else SWIR1
    logs = (smooth[:, [GREEN, RED, NIR, swir]] + LOG_FLOOR).log()
    return torch.cat([torch.stack([haze, smooth[:, BLUE], texture], 1), logs], 1)


def detail_lost(traits: Tensor, texture: Tensor) -> Tensor:
    """Evidence that detail was lost since that texture; 0 if either is not known."""
    known = torch.maximum(texture, traits[:, TEXTURE]) < NO_TEXTURE / 2
    return (texture - traits[:, TEXTURE]) * known / TEXTURE_DROP


def both_sides(traits: Tensor, trusted: Tensor, days: Tensor) -> tuple[Side, Side]:
    """Past and future. A side with no trusted date takes the other's; with neither, the date's."""
    past = _looking_back(traits, trusted, days)
    backwards = _looking_back(traits.flip(0), trusted.flip(0), -days.flip(0))
    future = Side(*(part.flip(0) for part in backwards))
    no_past = past.days_away.isinf().float()[:, None]
    no_future = future.days_away.isinf().float()[:, None]
    for earlier, later in ((past.median, future.median), (past.nearest, future.nearest)):
        later.lerp_(earlier.lerp(traits, no_past), no_future)
        earlier.lerp_(later, no_past)
    return past, future


def _looking_back(traits: Tensor, trusted: Tensor, days: Tensor) -> Side:
    first = second = third = torch.zeros_like(traits[0])
    medians = torch.empty_like(traits)
    lasts = torch.empty_like(traits)
    good = trusted.float()
    has_three = (good.cumsum(0) - good >= 3).float()
    for at, values in enumerate(traits):  # by weights of 0 or 1, far faster than by `where`
        median = third.clamp(torch.minimum(first, second), torch.maximum(first, second))
        torch.lerp(first, median, has_three[at], out=medians[at])
        lasts[at] = first
        third = third.lerp(second, good[at])
        second = second.lerp(first, good[at])
        first = first.lerp(values, good[at])
    seen_on = torch.where(trusted, days[:, None, None].float(), -torch.inf).roll(1, 0)
    seen_on[0] = -torch.inf
    return Side(medians, lasts, days[:, None, None] - seen_on.cummax(0).values)


def weigh_evidence(traits: Tensor, trusted: Tensor, days: Tensor, has_band: Tensor) -> Evidence:
    """Compare each date's (time, trait, y, x) traits with the `trusted` dates around it."""
    past, future = both_sides(traits, trusted, days)
    highest = torch.maximum(past.median, future.median)
    lowest = past.median.minimum(past.nearest).minimum(future.median).minimum(future.nearest)
    rise = traits - highest
    drop = lowest - traits

    haze_limit = HAZE_RISE + BRIGHT_GROUND_ALLOWANCE * highest[:, BLUE_LEVEL]
    haze = torch.minimum(rise[:, HAZE], rise[:, BLUE_LEVEL]) / haze_limit
    haze = torch.where(rise[:, LOG_SWIR] > BARED_SOIL_RISE, haze / 2, haze)
    blur = detail_lost(traits, lowest[:, TEXTURE])
    usual_texture = torch.minimum(past.median[:, TEXTURE], future.median[:, TEXTURE])

    is_one_sided = torch.maximum(past.days_away, future.days_away) > ONE_SIDED_DAYS
    doubt = torch.where(is_one_sided, ONE_SIDED_DOUBT, 1.0)
    gap = torch.minimum(past.days_away, future.days_away).clamp(SAME_SUN_DAYS, OTHER_SUN_DAYS)
    sun_doubt = 1 + (gap - SAME_SUN_DAYS) / (OTHER_SUN_DAYS - SAME_SUN_DAYS)

    frosted = rise[:, BLUE_LEVEL] > FROST_BLUE_RISE
    frosted &= rise[:, LOG_SWIR] < rise[:, LOG_RED] / FROST_RED_TO_SWIR
    return Evidence(
        veil=torch.maximum(haze / doubt.sqrt(), blur / doubt),
        shadow=_shadow(drop, has_band) / (doubt * sun_doubt),
        faint=haze.clamp_min(0) + detail_lost(traits, usual_texture).clamp_min(0),
        glaring=torch.minimum(rise[:, LOG_GREEN], rise[:, LOG_RED]) > GLARE_RISE,
        flooded=_flooded(traits, drop),
        frosted=frosted & has_band[SWIR1],
    )


def _shadow(drop: Tensor, has_band: Tensor) -> Tensor:
    shadow = drop[:, LOG_NIR] / SHADOW_DROP
    if has_band[RED]:
        by_red = SHADOW_WITHOUT_RED + RED_SHADOW_WEIGHT * drop[:, LOG_RED] / SHADOW_DROP
        shadow = torch.minimum(shadow, by_red)
    if has_band[SWIR1]:
        shadow = torch.minimum(shadow, SWIR_SHADOW_WEIGHT * drop[:, LOG_SWIR] / SHADOW_DROP)
    return shadow


def _flooded(traits: Tensor, drop: Tensor) -> Tensor:
    nir = traits[:, LOG_NIR]
    is_water = (nir < traits[:, LOG_GREEN]) & (nir < WATER_LOG_NIR)
    return is_water & (drop[:, LOG_GREEN] < WATER_GREEN_DROP) & (drop[:, LOG_NIR] > SHADOW_DROP)
