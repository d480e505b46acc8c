"""Read EarthNet2021 and GreenEarthNet minicubes. Their licences forbid commercial use."""

import re
from datetime import date
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import netCDF4
import numpy as np
import torch

from kgvsf.data.bands import REFLECTANCE_SCALE, Sky
from kgvsf.data.weather import Weather
from kgvsf.days import day_number
from kgvsf.errors import InputError
from kgvsf.netcdf import open_netcdf
from kgvsf.screening.stack import Stack

_LATITUDE_BANDS = "CDEFGHJKLMNPQRSTUVWX"
_EOBS = {"rr": "precip_mm", "pp": "pressure_hpa", "tg": "tmean_c", "tn": "tmin_c", "tx": "tmax_c"}


def is_minicube(path: Path) -> bool:
    if path.suffix != ".nc" or not path.is_file():
        return path.suffix == ".npz"
    try:
        with open_netcdf(path) as file:
            return "s2_B02" in file.variables
    except OSError:  # the reader of ordinary cubes says what is wrong with it
        return False


def read_minicube(path: Path) -> tuple[Stack, Weather]:
    try:
        return _earthnet(path) if path.suffix == ".npz" else _green_earthnet(path)
    except (OSError, KeyError, IndexError, ValueError, EOFError, BadZipFile) as error:
        raise InputError(
            f"{path} is not a whole minicube under its original name ({error}). Download it again."
        ) from error


def _earthnet(path: Path) -> tuple[Stack, Weather]:
    """Images come every fifth day from the fifth; weather is daily and scaled to the unit range."""
    band, start = re.findall(r"\d\d([A-Z])[A-Z]{2}_(\d{4}-\d\d-\d\d)_", path.name)[0]
    with np.load(path) as file:
        images = file["highresdynamic"].transpose(3, 2, 0, 1)
        daily = file["mesodynamic"][39:41, 39:41].astype(float).mean((0, 1))
    first, (rain, pressure, *temperatures) = day_number(date.fromisoformat(start)), daily
    values = [50 * rain, 200 * pressure + 900, *(100 * scaled - 50 for scaled in temperatures)]
    weather = Weather.from_rows(
        first + np.arange(len(rain)), dict(zip(_EOBS.values(), values, strict=True))
    )
    days = first + 4 + 5 * np.arange(len(images))
    return _stack(
        images[:, :4], images[:, -1] != 0, days, 8 * _LATITUDE_BANDS.index(band) - 76
    ), weather


def _green_earthnet(path: Path) -> tuple[Stack, Weather]:
    with open_netcdf(path) as file:

        def values(name: str) -> np.ndarray:
            variable = file[name]
            return np.moveaxis(
                np.ma.filled(variable[:].astype(float), np.nan),
                variable.dimensions.index("time"),
                0,
            )

        times: Any = netCDF4.num2date(file["time"][:], file["time"].units)
        days = np.array([day_number(date(t.year, t.month, t.day)) for t in times])
        images = np.stack([values(f"s2_{band}") for band in ("B02", "B03", "B04", "B8A")], 1)
        cloud = values("s2_dlmask" if "s2_dlmask" in file.variables else "s2_mask") != 0
        weather = Weather.from_rows(
            days, {ours: values(f"eobs_{theirs}") for theirs, ours in _EOBS.items()}
        )
        taken = np.isfinite(images).any((1, 2, 3))
        return _stack(
            images[taken], cloud[taken], days[taken], float(file["lat"][:].mean())
        ), weather


def _stack(images: np.ndarray, cloud: np.ndarray, days: np.ndarray, latitude: float) -> Stack:
    """From (time, 4, y, x) reflectance."""
    counts = (
        (np.nan_to_num(images.astype(np.float32)).clip(0, 3) * REFLECTANCE_SCALE)
        .round()
        .astype(np.int16)
    )
    sky = np.select([(counts == 0).any(1), cloud], [Sky.NO_DATA, Sky.CLOUD], Sky.CLEAR).astype(
        np.uint8
    )
    counts = np.pad(counts, [(0, 0), (0, 2), (0, 0), (0, 0)])
    return Stack(
        torch.tensor(counts), torch.tensor(sky), torch.tensor(days), torch.arange(6) < 4, latitude
    )
