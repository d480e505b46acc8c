"""Surface soil moisture at one place from SMAP files that the user has downloaded."""

import datetime as dt
import re
from pathlib import Path

import netCDF4
import numpy as np
import pyproj

from kgvsf.days import day_number
from kgvsf.errors import InputError
from kgvsf.netcdf import open_netcdf
from kgvsf.progress import Progress
from kgvsf.sources.ground.readings import Readings

# The global EASE-Grid 2.0 reaches this many metres from its centre.
EASE_EAST = 17_367_530.45
EASE_NORTH = 7_314_540.83
COARSE_SHAPE = (406, 964)  # 36 km
FINE_SHAPE = (1624, 3856)  # 9 km
NOT_RECOMMENDED = 1  # a bit of the quality flag
SUFFIXES = (".h5", ".hdf5", ".he5", ".nc4", ".nc")

Cell = tuple[int, int]  # row and column

_LEVEL_3 = "Soil_Moisture_Retrieval_Data_AM"
_LAYERS = {"Geophysical_Data": "sm_surface", _LEVEL_3: "soil_moisture"}
_DEGREES = (("longitude", "latitude"), ("cell_lon", "cell_lat"), ("lon", "lat"))
_FILE_NAME = re.compile(r"SMAP_L[34]_.*?(\d{8})[T_.]")


def read_smap(folder: Path, lon: float, lat: float, progress: Progress | None = None) -> Readings:
    """From SPL4SMGP, SPL3SMP or SPL3SMP_E files, global or cut to a region.

    Level 3 retrievals count only if they are of recommended quality.
    """
    to_ease = pyproj.Transformer.from_crs(4326, 6933, always_xy=True)
    paths = [
        path
        for path in sorted(folder.rglob("*SMAP_L[34]_*"))
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")
    ]
    days = []
    values = []
    for path in paths:
        try:
            day = day_number(dt.date.fromisoformat(_FILE_NAME.findall(path.name)[0]))
            with open_netcdf(path) as file:
                value = _value_at(file, path.name, (lon, lat), to_ease)
        except (OSError, IndexError, KeyError, ValueError) as error:
            raise InputError(
                f"{path.name} is not a readable SPL4SMGP or SPL3SMP file, with sm_surface or with "
                "soil_moisture and retrieval_qual_flag. Download it again, or remove it."
            ) from error
        if 0 <= value <= 1:
            days.append(day)
            values.append(value)
    if not days:
        raise InputError(
            f"{folder} has no SMAP_L3 or SMAP_L4 file with a good value here. Check the folder, "
            "or leave smap out."
        )
    if progress:
        progress.info(f"SMAP: {len(days)} of {len(paths)} files have a good value here.")
    return Readings.of_one_probe(np.array(days), np.array(values))


def _value_at(
    file: netCDF4.Dataset, name: str, place: tuple[float, float], to_ease: pyproj.Transformer
) -> float:
    """In m3/m3. NaN or a fill value if the file has no good one there."""
    # Masking would also drop wet soil, which lies above the files' `valid_max`.
    file.set_auto_mask(False)
    group = file.groups[next((group for group in _LAYERS if group in file.groups), _LEVEL_3)]
    layer = group[_LAYERS[group.name]]
    shape = layer.shape[-2:]
    x, y = to_ease.transform(*place)
    if shape in (COARSE_SHAPE, FINE_SHAPE):
        cell = _global_cell(x, y, shape)
    else:
        is_coarse = group.name == _LEVEL_3 and "_P_E_" not in name
        axes = _axes({**file.variables, **group.variables}, shape, to_ease)
        if axes is None:
            raise InputError(
                f"{name} is cut to a region, but has no coordinates. Order it again with latitude "
                "and longitude, or x and y."
            )
        cell = _subset_cell(x, y, *axes, COARSE_SHAPE if is_coarse else FINE_SHAPE)
    if cell is None:
        return np.nan
    if (
        group.name == _LEVEL_3
        and int(group["retrieval_qual_flag"][..., *cell].item()) & NOT_RECOMMENDED
    ):
        return np.nan
    return float(layer[..., *cell].item())


def _global_cell(x: float, y: float, shape: tuple[int, ...]) -> Cell | None:
    if abs(y) >= EASE_NORTH:
        return None
    row = int((1 - y / EASE_NORTH) / 2 * shape[0])
    column = int((1 + x / EASE_EAST) / 2 * shape[1]) % shape[1]
    return row, column


def _axes(
    variables: dict[str, "netCDF4.Variable[np.float64]"],
    shape: tuple[int, ...],
    to_ease: pyproj.Transformer,
) -> tuple[np.ndarray, np.ndarray] | None:
    """The x of each column and the y of each row, in metres. NaN where the file does not say."""
    if all(name in variables for name in "xy"):
        x = variables["x"][:]
        y = variables["y"][:]
        if (y.shape, x.shape) == (shape[:1], shape[1:]) and abs(x).max() > 360:
            return x, y
    for names in _DEGREES:
        if all(name in variables for name in names):
            lon, lat = (np.ma.masked_outside(variables[name][:], -360, 360) for name in names)
            if lon.ndim > 1:  # Level 3 has fill values outside the day's swaths
                lon = lon.reshape(shape).mean(0)
                lat = lat.reshape(shape).mean(1)
            x = to_ease.transform(lon.filled(np.nan), np.zeros(len(lon)))[0]
            y = to_ease.transform(np.zeros(len(lat)), lat.filled(np.nan))[1]
            return x, y
    return None


def _subset_cell(
    x: float, y: float, xs: np.ndarray, ys: np.ndarray, global_shape: tuple[int, int]
) -> Cell | None:
    """The cell whose centre is within half a cell of the place."""
    reach = 1.001 * EASE_EAST / global_shape[1]  # with room for rounding
    across = np.nan_to_num(abs(xs - x), nan=np.inf)
    down = np.nan_to_num(abs(ys - y), nan=np.inf)
    if max(across.min(), down.min()) > reach:
        return None
    return int(down.argmin()), int(across.argmin())
