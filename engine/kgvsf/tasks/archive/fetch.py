"""Fetch: imagery and weather of an area as one cube, for later jobs with no network."""

import numpy as np
from numpy.typing import NDArray

from kgvsf.data.bands import Sky
from kgvsf.data.cube import Cube
from kgvsf.data.windows import Window, tiles, window_shape
from kgvsf.days import day_number, iso
from kgvsf.outputs.credits import cube_credits
from kgvsf.outputs.cube_file import CubeWriter, cube_file
from kgvsf.outputs.result import Result
from kgvsf.request.period import FIRST_IMAGE
from kgvsf.tasks.archive.request import Fetch
from kgvsf.tasks.context import Job

WINDOW = 1024
PIXELS_A_READ = 8_000_000
USEFUL_SHARE = 0.02  # of a window; on a cloudier date only its mask is kept
WEATHER_LEAD_IN = 365
# However early a start is, weather is wanted only for days that can have imagery.
EARLIEST_DAY = day_number(FIRST_IMAGE)


def run(request: Fetch, job: Job) -> Result:
    """The cube is built in the job's scratch space, for it may be far larger than memory."""
    first = day_number(request.start)
    last = min(day_number(request.end), job.as_of)
    cube = job.scenes((first, last))
    period = max(first, min(EARLIEST_DAY, int(cube.days[0]))) - WEATHER_LEAD_IN, last
    weather = job.weather(cube, period).known.between(*period)
    credits = cube_credits(cube, range(len(cube.days)))

    path = job.scratch.file("cube.nc")
    clear_pixels = np.zeros(len(cube.days))
    has_bands = np.zeros(len(cube.days), bool)
    with cube_file(path, cube.grid, cube.acquisitions, weather, credits) as writer:
        for band in cube.bands:  # even if every date is overcast
            writer.write(band, 0, (slice(0, 1), slice(0, 1)), np.zeros((1, 1), np.uint16))
        for window, time_indices in job.progress.track("Writing the cube", _pieces(cube)):
            clear, useful = _copy(cube, window, time_indices, writer)
            clear_pixels[time_indices] += clear
            has_bands[useful] = True
            if time_indices.stop == len(cube.days):  # all dates have been tried
                job.restart_if_scenes_were_lost()

    if not has_bands.any():
        job.progress.warn("Every pass is overcast, so the cube holds cloud masks only.")
    job.progress.info(f"{len(cube.days)} passes, {has_bands.sum()} of them with visible ground.")
    shares = (clear_pixels / np.prod(cube.grid.shape.yx)).round(3).tolist()
    passes = [
        {"date": iso(day), "clear_share": share, "names": acquisition.scenes}
        for day, share, acquisition in zip(cube.days, shares, cube.acquisitions, strict=True)
    ]
    facts = {"scenes": passes, "credits": [*credits, *weather.credits]}
    return Result({"output": path}, facts=facts)


def _pieces(cube: Cube) -> list[tuple[Window, range]]:
    """Windows, each with as many acquisitions as are read at once."""
    windows = tiles(cube.whole, WINDOW)
    at_once = max(1, PIXELS_A_READ // int(np.prod(window_shape(windows[0]))))
    every = range(len(cube.days))
    return [(window, every[at : at + at_once]) for window in windows for at in every[::at_once]]


def _copy(
    cube: Cube, window: Window, time_indices: range, writer: CubeWriter
) -> tuple[NDArray[np.int64], list[int]]:
    """Returns each acquisition's number of clear pixels, and those whose bands were kept."""
    sky = cube.read_sky(time_indices, window)
    scl = cube.read_scl(time_indices, window)
    for position, time_index in enumerate(time_indices):
        writer.write_sky(time_index, window, sky[position])
        if scl is not None:
            writer.write("SCL", time_index, window, scl[position])
    clear = (sky <= Sky.UNKNOWN).sum((1, 2))
    covered = (sky != Sky.NO_DATA).sum((1, 2))
    useful = [time_indices[position] for position in np.flatnonzero(clear > USEFUL_SHARE * covered)]
    for time_index, images in zip(useful, cube.read_bands(useful, window), strict=True):
        for band, image in zip(cube.bands, images, strict=True):
            writer.write(band, time_index, window, image)
    return clear, useful
