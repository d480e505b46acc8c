"""The map of the next clear date. Cloud is judged over the area, so only swaths tell pixels apart."""

from collections.abc import Sequence

import numpy as np

from kgvsf.data.bands import Sky
from kgvsf.data.cube import Cube
from kgvsf.data.windows import CHIP, tiles
from kgvsf.days import iso
from kgvsf.outputs import styles
from kgvsf.outputs.raster import Raster, RasterSpec
from kgvsf.sources.vectors.area import pixels_in
from kgvsf.tasks.clear.forecast import PassForecast
from kgvsf.tasks.context import Job

AS_LIKELY_AS_NOT = 0.5
KEY_BITS = 62  # of an integer that tells which swaths cover a pixel; there are far fewer swaths


def odds_raster(job: Job, cube: Cube, forecast: PassForecast, credits: Sequence[str]) -> Raster:
    """`days_to_clear`, and then each pass's chance of being clear."""
    spec = RasterSpec(
        ["days_to_clear", *map(iso, forecast.days)],
        "float32",
        np.nan,
        styles.band_style(styles.DAYS_TO_CLEAR),
        tags={
            "DATE": iso(job.as_of),
            "CREDITS": "; ".join(credits),
            "NOTE": "days until a clear image is as likely as not",
        },
        categorical=True,
        quantity="p_clear",
    )
    # Each swath is taken from a past acquisition that had it.
    swaths = sorted({coming.like for coming in forecast.passes})
    swath_of_pass = np.array([swaths.index(coming.like) for coming in forecast.passes], np.int64)
    is_partial = np.isin(swaths, [coming.like for coming in forecast.passes if coming.coverage < 1])
    bits = 1 << np.arange(len(swaths), dtype=np.int64) % KEY_BITS

    draft = job.scratch.raster(cube.grid, spec)
    for window in job.progress.track("Writing the map", tiles(cube.whole, CHIP)):
        sky = cube.read_sky(swaths, window)
        # Beside a mask, `unknown` is how a cube marks what lay outside the swath.
        outside = (sky == Sky.NO_DATA) | ((sky == Sky.UNKNOWN) & is_partial[:, None, None])
        keys = np.tensordot(bits, ~outside, 1)
        inside = pixels_in(job.area, cube.grid[window])
        layers = np.full((len(spec.names), *keys.shape), np.nan, np.float32)
        for key in np.unique(keys):
            counted = ~outside[:, keys == key][swath_of_pass, 0]
            day = forecast.day_when(AS_LIKELY_AS_NOT, counted)
            wait = np.nan if day is None else day - job.as_of
            layers[:, (keys == key) & inside] = np.r_[wait, forecast.sky_chance * counted][:, None]
        draft.write(window, layers)
    return draft.finish()
