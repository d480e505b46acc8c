"""Surface soil moisture at one place from SMAP files that the user has downloaded."""

import re
from datetime import date
from pathlib import Path

import numpy as np
import pyproj

from kgvsf.days import day_number
from kgvsf.errors import InputError
from kgvsf.netcdf import open_netcdf
from kgvsf.sources.ground.probes import Readings

# The global EASE-Grid 2.0 reaches this many metres from its centre.
EASE_EAST, EASE_NORTH = 17_367_530.45, 7_314_540.83
_LEVEL_4, _LEVEL_3 = "Geophysical_Data", "Soil_Moisture_Retrieval_Data_AM"


def read_smap(folder: Path, lon: float, lat: float) -> Readings:
    """From SPL4SMGP, SPL3SMP or SPL3SMP_E; Level 3 retrievals count only if of recommended quality."""
    x, y = pyproj.Transformer.from_crs(4326, 6933, always_xy=True).transform(lon, lat)
    days, values = [], []
    for path in sorted(folder.glob("SMAP_L[34]_*.h5")):
        try:
            with open_netcdf(path) as file:
                layer = (
                    file[_LEVEL_4]["sm_surface"]
                    if _LEVEL_4 in file.groups
                    else file[_LEVEL_3]["soil_moisture"]
                )
                cell = (
                    int((1 - y / EASE_NORTH) / 2 * layer.shape[0]),
                    int((1 + x / EASE_EAST) / 2 * layer.shape[1]),
                )
                doubtful = (
                    _LEVEL_3 in file.groups
                    and np.ma.filled(file[_LEVEL_3]["retrieval_qual_flag"][cell], 1) & 1
                )
                value = float(np.ma.filled(layer[cell], np.nan))
            day = day_number(date.fromisoformat(re.findall(r"_(\d{8})[T_]", path.name)[0]))
        except (OSError, IndexError, KeyError, ValueError) as error:
            raise InputError(
                f"{path.name} is not a whole SPL4SMGP or SPL3SMP file. Download it again, or "
                "remove it."
            ) from error
        if 0 <= value <= 1 and not doubtful:
            days.append(day)
            values.append(value)
    if not days:
        raise InputError(
            f"{folder} has no SMAP_L3 or SMAP_L4 file with a good value here. Check the folder, "
            "or leave smap out."
        )
    return Readings(np.array(days), np.array(values), np.full((len(days), 2), np.nan))
