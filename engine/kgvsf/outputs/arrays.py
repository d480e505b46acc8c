"""A task's values as xarray and pandas objects, for Python users."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from odc.geo.xr import xr_coords

from kgvsf.netcdf import open_netcdf
from kgvsf.outputs.raster import Raster
from kgvsf.outputs.report import Report
from kgvsf.outputs.result import DataTable, Value, VectorLayer


def in_memory(value: Value) -> xr.Dataset | pd.DataFrame | str | bytes:
    """Something that needs neither a file nor the job's scratch space."""
    if isinstance(value, Raster):
        return _as_dataset(value)
    if isinstance(value, dict):
        images = [_as_dataset(raster) for raster in value.values()]
        times = pd.DatetimeIndex(list(value), name="time")
        return xr.concat(images, times, data_vars="all", combine_attrs="drop_conflicts")
    if isinstance(value, DataTable):
        return _as_frame(value)
    if isinstance(value, VectorLayer):
        frame = pd.DataFrame({name: _exactly(list(c)) for name, c in value.columns.items()})
        frame.insert(len(frame.columns), "geometry", value.geometries, allow_duplicates=True)
        frame.attrs["crs"] = value.crs
        return frame
    if isinstance(value, Path):
        with open_netcdf(value) as file:
            cube = xr.open_dataset(xr.backends.NetCDF4DataStore(file), decode_coords="all")
            cube.set_close(None)
            return cube.load()
    return value.html() if isinstance(value, Report) else value


def _as_dataset(raster: Raster) -> xr.Dataset:
    """A variable for each band. Bands that are named by a date make one, along `time`."""
    spec = raster.spec
    bands = raster.read()
    scales = spec.scales or [1] * len(bands)
    dated = [re.fullmatch(r"\d{4}-\d\d-\d\d", name) is not None for name in spec.names]
    dataset = xr.Dataset(coords=xr_coords(raster.grid, dims=("y", "x")), attrs=dict(spec.tags))
    for name, band, scale, is_dated in zip(spec.names, bands, scales, dated, strict=True):
        if not is_dated:
            dataset[name] = ("y", "x"), _scaled(band, scale, spec.nodata)
    if any(dated):
        dataset.coords["time"] = pd.DatetimeIndex(np.compress(dated, spec.names))
        dataset[spec.quantity] = ("time", "y", "x"), bands[dated]
    for variable in dataset.data_vars.values():
        variable.encoding["grid_mapping"] = "spatial_ref"
    return dataset


def _scaled(band: np.ndarray, scale: float, nodata: float | None) -> np.ndarray:
    if scale == 1:
        return band
    return np.where(band == nodata, np.float32(np.nan), band * np.float32(scale))


def _as_frame(table: DataTable) -> pd.DataFrame:
    columns = list(zip(*table.rows, strict=True)) or [()] * len(table.header)
    return pd.DataFrame(
        {name: _exactly(list(cells)) for name, cells in zip(table.header, columns, strict=True)}
    )


def _exactly(cells: list[object]) -> pd.Series:
    """Whole numbers beside a missing one would turn into floats, and long ids would change."""
    has_gaps = any(cell is None for cell in cells)
    kinds = {type(cell) for cell in cells if cell is not None}
    return pd.Series(pd.array(cells) if has_gaps and kinds == {int} else cells)
