"""Generated imagery as users have it on disk, and a quick way to read it back."""

from datetime import date
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from kgvsf.data.bands import BANDS
from kgvsf.days import iso
from kgvsf.progress import Progress
from kgvsf.sources.imagery.settings import ImagerySettings
from kgvsf.sources.imagery.source import Imagery
from kgvsf.sources.session import Session
from tests.support import landscape
from tests.support.scenes import encode

GRID = landscape.grid(32)
JUNE = date(2023, 6, 11)
PLANTS = (400, 680, 500, 3600, 1900, 1000)
SAND = (1700, 2500, 3400, 4100, 5400, 4900)
LEFT = np.tile(np.arange(32) < 8, (32, 1))


class Log(Progress):
    def __init__(self):
        super().__init__()
        self.lines = []

    def say(self, level, message):
        self.lines.append(message)


def even(spectrum=PLANTS, seed=0):
    """(band, y, x) counts of one kind of ground."""
    noise = np.random.default_rng(seed).integers(-30, 30, (len(spectrum), 32, 32))
    return (np.array(spectrum)[:, None, None] + noise).astype(np.uint16)


def save(path, values, descriptions=None, nodata=None, grid=GRID):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(encode(grid, values, descriptions, nodata))


def save_bands(folder, pattern, images, names=BANDS, **options):
    for name, image in zip(names, images, strict=True):
        save(folder / pattern.format(name), image, **options)


def dataset(counts, days, scl=4, grid=GRID, names=BANDS):
    """Of (time, band, y, x) values, as the contract for cubes has it."""
    import xarray

    counts = np.asarray(counts)
    layers = dict(zip(names, counts.swapaxes(0, 1), strict=True))
    if scl is not None:
        layers["SCL"] = np.broadcast_to(np.uint8(scl), counts[:, 0].shape).copy()
    y, x = (axis.values for axis in grid.coordinates.values())
    coordinates = {"time": np.array(days, "M8[ns]"), "y": y, "x": x}
    coordinates["spatial_ref"] = ((), 0, {"crs_wkt": grid.crs.wkt})
    return xarray.Dataset({k: (("time", "y", "x"), v) for k, v in layers.items()}, coordinates)


def read(imagery, **stated):
    """All of a folder, a cube or a dataset."""
    if hasattr(imagery, "data_vars"):
        stated["dataset"] = imagery
        imagery = "dataset"
    settings = ImagerySettings(str(imagery), is_remote=False, **stated)
    log = Log()
    with Imagery(settings, Session(log)) as opened:
        cube = opened.cube([(0, 99_999)])
        everything = range(len(cube.days)), cube.whole
        return SimpleNamespace(
            cube=cube,
            dates=[iso(day) for day in cube.days],
            counts=cube.read_bands(*everything),
            sky=cube.read_sky(*everything),
            scl=cube.read_scl(*everything),
            log="\n".join(log.lines),
            warnings=log.warnings,
        )
