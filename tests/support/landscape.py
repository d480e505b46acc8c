"""A generated countryside whose true reflectance is known at any place and day."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox
from pyproj import Transformer

from kgvsf.data.bands import BANDS
from kgvsf.data.cube import Acquisition
from kgvsf.data.weather import Weather
from kgvsf.outputs.cube_file import cube_file

SOIL = np.array([900, 1200, 1600, 2300, 3000, 2500])
LEAF = np.array([300, 550, 300, 4200, 1800, 850])
EPSG, WEST, NORTH = 32631, 500_000, 5_600_000


def grid(size=96, epsg=EPSG, west=WEST, north=NORTH, pixel=10):
    shape = (size, size) if isinstance(size, int) else size
    return GeoBox(shape, Affine(pixel, 0, west, 0, -pixel, north), epsg)


def centres(box, epsg=None):
    x, y = box.affine @ tuple(np.indices(box.shape.yx)[::-1] + 0.5)
    if epsg in (None, box.crs.epsg):
        return x, y
    return Transformer.from_crs(box.crs.epsg, epsg, always_xy=True).transform(x, y)


def scatter(x, y, size, salt=0):
    """A number from 0 to 1 for each square of `size` metres."""
    key = (x // size).astype(np.int64) * 73_856_093 ^ (y // size).astype(np.int64) * 19_349_663
    return ((key + salt * 83_492_791) * 2_654_435_761 >> 12) % 4096 / 4096


def ground(box, day, epsg=None, bands=slice(None)):
    """(band, y, x) counts: fields of 240 m, each with a season of its own."""
    x, y = centres(box, epsg)
    peak = 130 + 90 * scatter(x, y, 240)
    green = np.exp(-(((day.timetuple().tm_yday - peak) / 60) ** 2))
    texture = 0.9 + 0.1 * scatter(x, y, 20, 1) + 0.1 * scatter(x, y, 60, 2)
    mixed = SOIL[bands, None, None] * (1 - green) + LEAF[bands, None, None] * green
    return (mixed * texture).round().astype(np.uint16)


def crop_of(box, epsg=None):
    """1, 2 or 3: the fields that peak early, midway and late."""
    return (1 + 3 * scatter(*centres(box, epsg), 240)).astype(np.uint8)


def fields(box):
    """The whole fields of a grid, as polygons, and the day of year on which each peaks."""
    west, south, east, north = box.boundingbox
    x, y = (
        np.arange(-(-low // 240) * 240, high - 239, 240)
        for low, high in ((west, east), (south, north))
    )
    x, y = (axis.ravel() for axis in np.meshgrid(x, y))
    return list(shapely.box(x, y, x + 240, y + 240)), 130 + 90 * scatter(x + 1, y + 1, 240)


def disc(shape, row, column, radius):
    rows, columns = np.indices(shape)
    return np.hypot(rows - row, columns - column) < radius


def dates(first, count, step=5):
    return [date.fromisoformat(first) + timedelta(step * n) for n in range(count)]


class FakeSeries:
    """An image series that a test can spoil before saving it as a cube."""

    def __init__(self, days, box=None):
        self.days, self.grid = list(days), box or grid()
        self.truth = np.stack([ground(self.grid, day) for day in self.days])
        noise = np.random.default_rng(0).normal(1, 0.01, self.truth.shape)
        self.counts = (self.truth * noise).round().astype(np.uint16)
        self.scl = np.full(self.counts[:, 0].shape, 4, np.uint8)
        self.shape = self.scl.shape[1:]

    def index(self, day):
        return self.days.index(date.fromisoformat(day))

    def cloud(self, day, where=..., masked=True):
        self.counts[self.index(day)][:, where] = 6000
        if masked:
            self.scl[self.index(day)][where] = 9

    def save(self, path, bands=BANDS, mask=True, weather=None):
        passes = [
            Acquisition(datetime(d.year, d.month, d.day, 10, 50, tzinfo=UTC)) for d in self.days
        ]
        window = slice(0, self.shape[0]), slice(0, self.shape[1])
        with cube_file(path, self.grid, passes, weather or Weather(), []) as cube:
            for index in range(len(self.days)):
                for band in bands:
                    values = self.counts[index, BANDS.index(band.replace("B08", "B8A"))]
                    cube.write(band, index, window, values)
                if mask:
                    cube.write("SCL", index, window, self.scl[index])
        return str(path)


def climate(days):
    """Daily weather for day numbers: a seasonal temperature, and rain on some days."""
    days = np.asarray(days)
    mean = 11 - 8 * np.cos(days / 365.25 * 2 * np.pi - 0.3) + 6 * scatter(days, days, 3) - 3
    rain = np.maximum(0, scatter(days, days, 1, 5) - 0.6) * 25
    return {"tmin_c": mean - 4, "tmax_c": mean + 4, "tmean_c": mean, "precip_mm": rain}
