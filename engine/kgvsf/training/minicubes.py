"""Read EarthNet2021 and GreenEarthNet minicubes. Their licences forbid commercial use."""

import re
from datetime import date
from pathlib import Path
from zipfile import BadZipFile

import netCDF4
import numpy as np
import torch

from kgvsf.data.bands import BANDS, REFLECTANCE_SCALE, Sky
from kgvsf.data.weather import Weather
from kgvsf.days import day_number
from kgvsf.errors import InputError
from kgvsf.netcdf import open_netcdf
from kgvsf.screening.stack import Stack

MINICUBE_BANDS = ("B02", "B03", "B04", "B8A")
MAX_REFLECTANCE = 3
_EOBS = {"rr": "precip_mm", "pp": "pressure_hpa", "tg": "tmean_c", "tn": "tmin_c", "tx": "tmax_c"}

# EarthNet2021. Its files' names give the latitude only as the letter of a Sentinel-2 tile.
_LATITUDES = dict(zip("CDEFGHJKLMNPQRSTUVWX", range(-76, 84, 8), strict=True))
_IMAGE_INTERVAL_DAYS = 5  # and the first image is on the fifth day
_WEATHER_CELLS = slice(39, 41)  # those over the images
_WEATHER_SCALING = {  # factor and offset from the unit range, in the order of its channels
    "precip_mm": (50, 0),
    "pressure_hpa": (200, 900),
    "tmean_c": (100, -50),
    "tmin_c": (100, -50),
    "tmax_c": (100, -50),
}


def is_minicube(path: Path) -> bool:
    """Whether the file is meant to be one of either kind."""
    if path.suffix != ".nc" or not path.is_file():
        return path.suffix == ".npz"
    try:
        with open_netcdf(path) as file:
            return "s2_B02" in file.variables
    except OSError:  # the reader of ordinary cubes says what is wrong with it
        return False


def read_minicube(path: Path) -> tuple[Stack, Weather]:
    """Its images, not yet screened, and its daily weather."""
    try:
        return _earthnet(path) if path.suffix == ".npz" else _green_earthnet(path)
    except (OSError, KeyError, IndexError, ValueError, EOFError, BadZipFile) as error:
        raise InputError(
            f"{path} is not a whole minicube under its original name ({error}). Download it again."
        ) from error


def _earthnet(path: Path) -> tuple[Stack, Weather]:
    letter, iso_date = re.findall(r"\d\d([A-Z])[A-Z]{2}_(\d{4}-\d\d-\d\d)_", path.name)[0]
    first = day_number(date.fromisoformat(iso_date))
    with np.load(path) as file:
        layers = file["highresdynamic"].transpose(3, 2, 0, 1)  # (time, layer, y, x)
        scaled = file["mesodynamic"][_WEATHER_CELLS, _WEATHER_CELLS].astype(float).mean((0, 1))
    columns = {
        name: factor * values + offset
        for (name, (factor, offset)), values in zip(_WEATHER_SCALING.items(), scaled, strict=True)
    }
    weather = Weather.from_rows(first + np.arange(scaled.shape[1]), columns)
    days = first - 1 + _IMAGE_INTERVAL_DAYS * np.arange(1, len(layers) + 1)
    images = layers[:, : len(MINICUBE_BANDS)]
    cloud = layers[:, -1] != 0
    return _stack(images, cloud, days, _LATITUDES[letter]), weather


def _green_earthnet(path: Path) -> tuple[Stack, Weather]:
    with open_netcdf(path) as file:

        def by_time(name: str) -> np.ndarray:
            values = np.ma.filled(file[name][:].astype(float), np.nan)
            return np.moveaxis(values, file[name].dimensions.index("time"), 0)

        times = np.asarray(netCDF4.num2date(file["time"][:], file["time"].units))
        days = np.array([day_number(date(time.year, time.month, time.day)) for time in times])
        images = np.stack([by_time(f"s2_{band}") for band in MINICUBE_BANDS], 1)
        cloud = by_time("s2_dlmask" if "s2_dlmask" in file.variables else "s2_mask") != 0
        columns = {ours: by_time(f"eobs_{theirs}") for theirs, ours in _EOBS.items()}
        latitude = float(file["lat"][:].mean())
    has_image = np.isfinite(images).any((1, 2, 3))
    stack = _stack(images[has_image], cloud[has_image], days[has_image], latitude)
    return stack, Weather.from_rows(days, columns)


def _stack(images: np.ndarray, cloud: np.ndarray, days: np.ndarray, latitude: float) -> Stack:
    """From (time, band, y, x) reflectance in `MINICUBE_BANDS`, and a (time, y, x) cloud mask."""
    reflectance = np.nan_to_num(images.astype(np.float32)).clip(0, MAX_REFLECTANCE)
    measured = (reflectance * REFLECTANCE_SCALE).round().astype(np.int16)
    sky = np.select([(measured == 0).any(1), cloud], [Sky.NO_DATA, Sky.CLOUD], Sky.CLEAR)
    counts = np.zeros((len(days), len(BANDS), *sky.shape[1:]), np.int16)
    counts[:, [BANDS.index(band) for band in MINICUBE_BANDS]] = measured
    return Stack(
        counts=torch.tensor(counts),
        sky=torch.tensor(sky.astype(np.uint8)),
        days=torch.tensor(days),
        has_band=torch.tensor([band in MINICUBE_BANDS for band in BANDS]),
        latitude=latitude,
    )
