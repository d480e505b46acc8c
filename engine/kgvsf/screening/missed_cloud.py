"""Screen each image against its own time series.

Cloud, haze and shadow come and go, while harvest, felling and flood stay or have a spectrum of
their own. So a place is suspect only where it departs from both the dates before and the dates
after, in the way that cloud or shadow would. The tests run on cells of 2 x 2 pixels.

Constants that end in `_CELLS` or `_PIXELS` are radii, shares are of such a square, and levels are
in reflectance.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from kgvsf.batching import in_parallel
from kgvsf.data.bands import BANDS, GREEN, NIR, REFLECTANCE_SCALE, SWIR1, Sky
from kgvsf.data.filters import block_sum, box_sum, dilate, masked_mean, repeat_blocks
from kgvsf.screening.evidence import (
    BLUE_LEVEL,
    HAZE,
    TEXTURE,
    TRAITS,
    Evidence,
    both_sides,
    detail_lost,
    traits_of,
    weigh_evidence,
)

SCREEN_BANDS = BANDS
CELL = 2  # pixels across
REACH = 64  # pixels of surroundings that a verdict needs
STRIP_SIZE = 6000  # cells that are compared at once, to stay in the processor's cache
GROUP_SIZE = 60_000  # cells times dates that are described at once
ROUNDS = 2  # the second no longer compares with what the first rejected
SKY_CELLS = 12  # within it, places share their sky

# A lone masked speck is usually a bright roof, and says nothing about its surroundings.
BANK_CELLS = 2
BANK_COUNT = 15  # masked cells within that radius
EDGE_CELLS = 3
GLARE_EVIDENCE = 1.1
LONE_SHADOW_DOUBT = 1.25
POINT_EVIDENCE = 1.5  # needed where there are no surroundings to ask

# How rejection spreads.
CORE_COUNT = 4  # strong cells among nine
FRINGE = 0.35  # this share of full evidence is enough beside known cloud
WIDESPREAD_CELLS = 8
WIDESPREAD_SHARE = 0.25
ENCLOSED_CELLS = 4
ENCLOSED_SHARE = 0.6
SURELY_MISSED_SHARE = 0.03
PARTLY_MISSED_SHARE = 0.1
MOSTLY_MISSED_SHARE = 0.5

PLAIN_CLOUD_HAZE = 0.05  # above the cell's clearest date
PLAIN_CLOUD_BLUE = 0.15
SNOW_MOST_SWIR = 0.25
SNOW_LEAST_BRIGHTNESS = 0.15  # of green and NIR
SNOW_GREEN_TO_SWIR = 2
FROST_CELLS = 4  # from snow
ICE_DETAIL_LOST = 0.5  # of full evidence
ICE_MOST_TEXTURE = -3.5
ICE_AMID_CLOUD_SHARE = 0.4
ICE_LEAST_SWIR = 0.1  # small crystals absorb less than snow

MASK_FRINGE_PIXELS = 10
MASK_FRINGE_SHARE = 0.02
NEAR_MISSED_PIXELS = 16
NEAR_MISSED_SHARE = 0.15


class _Cells(NamedTuple):
    seen: Tensor  # (time, y, x): the mask left a pixel of it open
    traits: Tensor  # (time, trait, y, x)
    white: Tensor  # (time, y, x): it looks like snow
    swir: Tensor  # (time, y, x) reflectance


def screen(counts: Tensor, has_band: Tensor, sky: Tensor, days: Tensor) -> Tensor:
    """Return `sky` with missed cloud marked, and `UNKNOWN` resolved to clear, snow or cloud.

    `counts` is reflectance x 10000 of `SCREEN_BANDS` as (time, band, y, x), `has_band` (band,),
    `sky` (time, y, x) and `days` (time,), ascending.
    """
    cells = _describe(counts, has_band, sky)
    seen = cells.seen
    cloud_bank = box_sum(_cells_with(sky, Sky.CLOUD).float(), BANK_CELLS) >= BANK_COUNT
    ice_cloud = _ice_cloud(cells, cloud_bank, days)
    snow = cells.white & ~ice_cloud
    unmasked_cloud = _plain_cloud(cells.traits, seen) & _cells_with(sky, Sky.UNKNOWN) & ~snow
    certain = ice_cloud | unmasked_cloud

    near_cloud = dilate(cloud_bank | certain, SKY_CELLS)
    cloud_edge = dilate(cloud_bank, EDGE_CELLS)
    rejected = certain
    for _ in range(ROUNDS):
        found = _evidence_in_strips(cells.traits, seen & ~snow & ~rejected, days, has_band)
        shadow = torch.where(near_cloud, found.shadow, found.shadow / LONE_SHADOW_DOUBT)
        evidence = torch.maximum(found.veil, shadow)
        at_edge = cloud_edge & found.glaring
        evidence = torch.where(at_edge, evidence.clamp_min(GLARE_EVIDENCE), evidence)
        snow = snow | (found.frosted & dilate(snow, FROST_CELLS))
        ground = seen & ~snow & ~dilate(found.flooded & seen, 1)
        evidence *= ground
        rejected = _grow(evidence, certain, cloud_bank, seen) & ~snow
    sure = rejected & seen & ((evidence > 1) | certain)
    rejected |= _between_missed_clouds(rejected, sure, found.faint, ground)
    # The displaced bands at a cloud's edge leave specks of any colour, even that of snow.
    cloud_around = masked_mean((rejected | cloud_bank).float(), seen | cloud_bank, ENCLOSED_CELLS)
    rejected |= (cloud_around > ENCLOSED_SHARE) & dilate(sure, EDGE_CELLS)

    # A cell that lost every date to its surroundings gets its least suspect one back.
    suspicion = torch.where(seen & ~certain, evidence, torch.inf)
    rejected &= ~((suspicion == suspicion.amin(0)) & (suspicion < 1) & (rejected | ~seen).all(0))
    states = torch.where(rejected, Sky.CLOUD, torch.where(snow, Sky.SNOW, Sky.CLEAR)).to(sky.dtype)
    by_pixel = repeat_blocks(states, CELL, (sky.shape[1], sky.shape[2]))
    return torch.where(sky <= Sky.UNKNOWN, by_pixel, sky)


def screen_points(counts: Tensor, has_band: Tensor, seen: Tensor, days: Tensor) -> Tensor:
    """Which values of unconnected pixel series, (time, band, 1, series), show snow-free ground."""
    cells = counts / REFLECTANCE_SCALE
    traits = traits_of(cells, cells, seen, has_band)
    snow = _looks_like_snow(cells, has_band, torch.zeros_like(seen))
    usable = seen & ~snow & ~_plain_cloud(traits, seen)
    found = weigh_evidence(traits, usable, days, has_band)
    return usable & ((torch.maximum(found.veil, found.shadow) < POINT_EVIDENCE) | found.flooded)


def among_missed_cloud(delivered: Tensor, screened: Tensor) -> Tensor:
    """Ground of one (y, x) date that lies under or near cloud which its mask did not even touch.

    Such cloud thins out slowly, so what passed beside it is no model of a clear sky.
    """
    offered = delivered <= Sky.SNOW
    masked = delivered == Sky.CLOUD
    masked_around = masked_mean(masked.float(), offered | masked, MASK_FRINGE_PIXELS)
    is_fringe = masked_around > MASK_FRINGE_SHARE
    missed = offered & (screened == Sky.CLOUD) & ~is_fringe
    return offered & (masked_mean(missed.float(), offered, NEAR_MISSED_PIXELS) > NEAR_MISSED_SHARE)


def _cells_with(sky: Tensor, state: Sky) -> Tensor:
    return block_sum((sky == state).float(), CELL) > 0


def _describe(counts: Tensor, has_band: Tensor, sky: Tensor) -> _Cells:
    open_sky = sky <= Sky.UNKNOWN
    count = block_sum(open_sky.float(), CELL)
    seen = count > 0
    traits = count.new_empty(len(sky), TRAITS, *seen.shape[1:])
    white = _cells_with(sky, Sky.SNOW)
    swir = torch.empty_like(count)

    def describe(times: slice) -> None:
        cells = block_sum(counts[times] * open_sky[times, None].float(), CELL)
        cells /= REFLECTANCE_SCALE * count[times, None].clamp_min(1)
        smooth = masked_mean(cells, count[times, None], 1)
        traits[times] = traits_of(cells, smooth, seen[times], has_band)
        swir[times] = smooth[:, SWIR1]
        white[times] = _looks_like_snow(smooth, has_band, white[times]) & seen[times]

    step = max(1, GROUP_SIZE // seen[0].numel())
    in_parallel(describe, [slice(first, first + step) for first in range(0, len(sky), step)])
    return _Cells(seen, traits, white, swir)


def _evidence_in_strips(
    traits: Tensor, trusted: Tensor, days: Tensor, has_band: Tensor
) -> Evidence:
    rows = max(1, STRIP_SIZE // trusted.shape[2])

    def weigh(top: int) -> Evidence:
        strip = slice(top, top + rows)
        return weigh_evidence(traits[:, :, strip], trusted[:, strip], days, has_band)

    strips = in_parallel(weigh, range(0, trusted.shape[1], rows))
    return Evidence(*(torch.cat(parts, 1) for parts in zip(*strips, strict=True)))


def _looks_like_snow(cells: Tensor, has_band: Tensor, labelled: Tensor) -> Tensor:
    if not has_band[SWIR1]:
        return labelled
    green = cells[:, GREEN]
    swir = cells[:, SWIR1]
    is_bright = (green > SNOW_LEAST_BRIGHTNESS) & (cells[:, NIR] > SNOW_LEAST_BRIGHTNESS)
    return (swir < SNOW_MOST_SWIR) & (labelled | (is_bright & (green > SNOW_GREEN_TO_SWIR * swir)))


def _ice_cloud(cells: _Cells, cloud_bank: Tensor, days: Tensor) -> Tensor:
    """Ice cloud looks like snow but does not last, and hides all detail or lies amid cloud."""
    if not cells.white.any():
        return cells.white
    texture = cells.traits[:, TEXTURE]
    past, future = both_sides(torch.stack([cells.white.float(), texture], 1), cells.seen, days)
    white_before, texture_before = past.nearest.unbind(1)
    white_after, texture_after = future.nearest.unbind(1)
    alone = (white_before == 0) & (white_after == 0)
    lost = detail_lost(cells.traits, torch.minimum(texture_before, texture_after))
    featureless = (lost > ICE_DETAIL_LOST) & (texture < ICE_MOST_TEXTURE)
    cloud_around = masked_mean(cloud_bank.float(), cells.seen | cloud_bank, SKY_CELLS)
    amid_cloud = (cloud_around > ICE_AMID_CLOUD_SHARE) & (cells.swir > ICE_LEAST_SWIR)
    return cells.white & alone & (featureless | amid_cloud)


def _plain_cloud(traits: Tensor, seen: Tensor) -> Tensor:
    """Far whiter than on the cell's clearest date. This works through weeks of unbroken cloud."""
    haze = traits[:, HAZE]
    clearest = torch.where(seen, haze, torch.inf).amin(0)
    return seen & (haze > clearest + PLAIN_CLOUD_HAZE) & (traits[:, BLUE_LEVEL] > PLAIN_CLOUD_BLUE)


def _grow(evidence: Tensor, certain: Tensor, cloud_bank: Tensor, seen: Tensor) -> Tensor:
    """Clouds fade out: take in their fringes, and the gaps in a sky that is full of them."""
    strong = (evidence > 1) | certain
    core = strong & (box_sum(strong.float(), 1) >= CORE_COUNT)
    rejected = core | ((evidence > FRINGE) & dilate(core | cloud_bank, EDGE_CELLS))
    widespread = masked_mean(rejected.float(), seen, WIDESPREAD_CELLS) > WIDESPREAD_SHARE
    return dilate(rejected, 1) | (widespread & (evidence > -FRINGE))


def _between_missed_clouds(rejected: Tensor, sure: Tensor, faint: Tensor, ground: Tensor) -> Tensor:
    """Where the mask failed all around, what is left is rarely clear."""
    missed = masked_mean(rejected.float(), ground, SKY_CELLS)
    surely = masked_mean(sure.float(), ground, SKY_CELLS)
    veiled = masked_mean(faint, ground & ~rejected, SKY_CELLS // 2) > FRINGE
    overcast = (missed > MOSTLY_MISSED_SHARE) | ((missed > PARTLY_MISSED_SHARE) & veiled)
    return ground & (surely > SURELY_MISSED_SHARE) & overcast
