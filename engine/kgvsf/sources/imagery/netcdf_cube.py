"""Read a cube from a NetCDF file."""

from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import pyproj
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from kgvsf.data.bands import BANDS, Sky, in_product_order, sky_from_scl
from kgvsf.data.cube import Acquisition, Cube
from kgvsf.data.cube_format import CUBE_FORMAT, DIMENSIONS
from kgvsf.data.weather import VARIABLES, Weather
from kgvsf.data.windows import Window, window_shape
from kgvsf.days import day_number
from kgvsf.errors import InputError
from kgvsf.netcdf import open_netcdf
from kgvsf.timing import timed


class NetcdfCube(Cube):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._opened = ExitStack()
        try:
            self._file = self._opened.enter_context(open_netcdf(path))
        except OSError as error:
            raise InputError(
                f"Cannot open the cube {path}: {error.strerror}. "
                "Give a NetCDF file such as the fetch task writes."
            ) from error
        try:
            self._describe()
        except BaseException:
            self.close()
            raise

    def read_sky(self, dates: Sequence[int], window: Window) -> NDArray[np.uint8]:
        scl, shape = self.read_scl(dates, window), (len(dates), *window_shape(window))
        sky = np.full(shape, Sky.UNKNOWN, np.uint8) if scl is None else sky_from_scl(scl)
        if "cloud" in self._file.variables:  # where it is known, it overrules SCL
            cloud = self._read("cloud", dates, window, missing=255)
            sky[(cloud == 0) & (sky != Sky.SNOW)] = Sky.CLEAR
            sky[cloud == 1] = Sky.CLOUD
        return sky

    def read_scl(self, dates: Sequence[int], window: Window) -> NDArray[np.uint8] | None:
        if "SCL" not in self._file.variables:
            return None
        return self._read("SCL", dates, window, missing=0).astype(np.uint8)

    def read_bands(self, dates: Sequence[int], window: Window) -> NDArray[np.uint16]:
        counts = np.empty((len(dates), len(self.bands), *window_shape(window)), np.uint16)
        for position, band in enumerate(self.bands):
            values = self._read(band, dates, window, missing=0)
            if values.dtype.kind == "f" and 0 < values.max(initial=0) < 10:
                raise self._invalid(f"{band} is not reflectance x 10000", "Multiply it by 10000")
            if values.dtype != np.uint16:
                values = np.where(values == 0, 0, values.round().clip(1, 65535))
            counts[:, position] = values
        return counts

    def close(self) -> None:
        self._opened.close()

    def _invalid(self, cause: str, remedy: str) -> InputError:
        return InputError(f"The cube {self.path} cannot be used: {cause}. {remedy}.")

    def _describe(self) -> None:
        file = self._file
        file.set_auto_maskandscale(False)
        if getattr(file, "kgvsf_cube_format", CUBE_FORMAT) > CUBE_FORMAT:
            raise self._invalid("a newer release wrote it", "Upgrade the engine")
        missing = [name for name in DIMENSIONS if name not in file.variables]
        if missing:
            raise self._invalid(f"it has no {missing[0]} coordinate", "Name them time, y and x")
        self.bands = in_product_order(file.variables)
        layers = [*self.bands, *(name for name in ("SCL", "cloud") if name in file.variables)]
        if not layers:
            raise self._invalid("it has no band and no mask", f"Name bands {', '.join(BANDS)}")
        for name in layers:
            if file[name].dimensions != DIMENSIONS:
                raise self._invalid(f"{name} is not laid out as time, y, x", "Transpose it")

        self.grid = self._grid(file[layers[0]])
        times = self._times("time")
        self._order = np.array(sorted(range(len(times)), key=times.__getitem__), np.int64)
        labels: dict[str, Any] = {
            n: file[n][:] for n in ("platform", "orbit", "scenes") if n in file.variables
        }
        self.acquisitions = [_acquisition(times[i], labels, i) for i in self._order]
        self.credits = tuple(str(getattr(file, "credits", "")).splitlines())
        self.weather = self._weather() if "day" in file.variables else None

    def _grid(self, layer: Any) -> GeoBox:
        mapping = self._file.variables.get(getattr(layer, "grid_mapping", "spatial_ref"))
        try:
            crs = pyproj.CRS.from_cf(vars(mapping) if mapping is not None else {})
        except (pyproj.exceptions.CRSError, KeyError) as error:
            raise self._invalid("it has no CRS", "Add a CF grid mapping with crs_wkt") from error
        stored = [float(v) for v in str(getattr(mapping, "GeoTransform", "")).split()]
        axes = []
        for name, place in (("x", 1), ("y", 5)):
            centres = self._file[name][:].astype(np.float64)
            if len(centres) < 2 and not (len(centres) and stored):
                raise self._invalid(f"it has under two pixels in {name}", "Give a larger cube")
            step = (
                (centres[-1] - centres[0]) / (len(centres) - 1)
                if len(centres) > 1
                else stored[place]
            )
            if not step or not np.allclose(np.diff(centres), step, rtol=0.1, atol=0):
                raise self._invalid(f"{name} is not evenly spaced", "Resample it to a regular grid")
            axes.append((len(centres), step, centres[0] - step / 2))
        (width, across, left), (height, down, top) = axes
        return GeoBox((height, width), Affine(across, 0, left, 0, down, top), crs.to_wkt())

    def _times(self, name: str) -> list[datetime]:
        variable = self._file[name]
        try:
            times: Any = netCDF4.num2date(
                variable[:],
                variable.units,
                getattr(variable, "calendar", "standard"),
                only_use_cftime_datetimes=False,
                only_use_python_datetimes=True,
            )
        except (AttributeError, ValueError, OverflowError) as error:
            remedy = "Give it units such as 'days since 2015-01-01'"
            raise self._invalid(f"{name} does not hold dates", remedy) from error
        return [datetime.combine(t.date(), t.time(), UTC) for t in np.ravel(times)]

    def _weather(self) -> Weather:
        columns = {}
        for name in VARIABLES:
            variable = self._file.variables.get(name)
            if variable is not None and variable.dimensions == ("day",):
                variable.set_auto_maskandscale(True)
                columns[name] = np.ma.filled(variable[:].astype(np.float32), np.nan)
        credits = tuple(str(getattr(self._file, "weather_credits", "")).splitlines())
        return Weather.from_rows([day_number(t) for t in self._times("day")], columns, credits)

    @timed("imagery")
    def _read(self, name: str, dates: Sequence[int], window: Window, missing: int) -> NDArray[Any]:
        variable = self._file[name]
        if not len(dates):
            return np.empty((0, *window_shape(window)), variable.dtype)
        try:
            values = np.stack([variable[(self._order[date], *window)] for date in dates])
        except (RuntimeError, OSError) as error:
            raise self._invalid(f"{name} is damaged ({error})", "Fetch or copy it again") from error
        absent = values == getattr(variable, "_FillValue", missing)
        if values.dtype.kind == "f":
            absent |= np.isnan(values)
        return np.where(absent, np.array(missing).astype(values.dtype), values)


def _acquisition(time: datetime, labels: dict[str, Any], index: int) -> Acquisition:
    found = {name: values[index] for name, values in labels.items() if np.ndim(values) == 1}
    return Acquisition(
        time,
        str(found.get("platform", "")) or None,
        int(found.get("orbit", 0)) or None,
        tuple(str(found.get("scenes", "")).split()),
    )
