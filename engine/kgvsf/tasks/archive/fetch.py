"""Fetch: imagery and weather of an area as one cube, for later jobs with no network."""

from functools import partial

import numpy as np

from kgvsf.data.bands import Sky
from kgvsf.data.cube import centre_of
from kgvsf.data.windows import tiles, window_shape
from kgvsf.days import day_number, iso
from kgvsf.outputs.credits import data_credits
from kgvsf.outputs.cube_file import cube_file
from kgvsf.outputs.files import OutputFiles
from kgvsf.progress import Progress
from kgvsf.sources.imagery.losses import without_lost_scenes
from kgvsf.tasks.archive.request import Fetch
from kgvsf.tasks.context import (
    load_weather,
    losses_of,
    open_imagery,
)

WINDOW = 1024
PIXELS_A_READ = 8_000_000
USEFUL_SHARE = 0.02  # of a window; on a cloudier date only its mask is kept
WEATHER_LEAD_IN = 365


def run(request: Fetch, output_files: OutputFiles, progress: Progress) -> None:
    without_lost_scenes(partial(_fetch, request, output_files, progress), losses_of(progress))


def _fetch(request: Fetch, output_files: OutputFiles, progress: Progress) -> None:
    known_losses = losses_of(progress).count
    first, last = day_number(request.start), day_number(min(request.end, request.as_of))
    with open_imagery(request, progress) as imagery:
        cube = imagery.cube([(first, last)])
        if not len(cube.days):
            raise imagery.nothing_found(first, last)
        period = first - WEATHER_LEAD_IN, last
        weather = load_weather(
            request, cube.weather, centre_of(cube.grid), period, progress
        ).known.between(*period)
        credits = data_credits(cube.days, cube.credits)
        clear, shown = np.zeros(len(cube.days)), np.zeros(len(cube.days), bool)
        at_once = max(1, PIXELS_A_READ // int(np.prod(window_shape(tiles(cube.whole, WINDOW)[0]))))
        pieces = [
            (window, range(start, min(start + at_once, len(cube.days))))
            for window in tiles(cube.whole, WINDOW)
            for start in range(0, len(cube.days), at_once)
        ]
        with cube_file(
            output_files.stage(), cube.grid, cube.acquisitions, weather, credits
        ) as writer:
            for band in cube.bands:  # even if every date is overcast
                writer.write(band, 0, (slice(0, 1), slice(0, 1)), np.zeros((1, 1), np.uint16))
            for window, dates in progress.track("Writing the cube", pieces):
                sky, scl = cube.read_sky(dates, window), cube.read_scl(dates, window)
                for position, date in enumerate(dates):
                    writer.write_sky(date, window, sky[position])
                    if scl is not None:
                        writer.write("SCL", date, window, scl[position])
                visible = sky <= Sky.UNKNOWN
                clear[dates] += visible.sum((1, 2))
                covered = (sky != Sky.NO_DATA).sum((1, 2))
                useful = [
                    dates[i] for i in np.flatnonzero(visible.sum((1, 2)) > USEFUL_SHARE * covered)
                ]
                shown[useful] = True
                for date, images in zip(useful, cube.read_bands(useful, window), strict=True):
                    for band, image in zip(cube.bands, images, strict=True):
                        writer.write(band, date, window, image)
                if dates.stop == len(cube.days) and losses_of(progress).count > known_losses:
                    return  # to start again, with a cube that does not list the lost scenes
    if not shown.any():
        progress.warn("Every pass is overcast, so the cube holds cloud masks only.")
    progress.info(f"{len(cube.days)} passes, {shown.sum()} of them with visible ground.")
    passes = [
        {
            "date": iso(day),
            "clear_share": round(count / np.prod(cube.grid.shape.yx), 3),
            "names": a.scenes,
        }
        for day, count, a in zip(cube.days, clear, cube.acquisitions, strict=True)
    ]
    output_files.write_provenance(
        {"scenes": passes, "warnings": progress.warnings, "credits": [*credits, *weather.credits]}
    )
