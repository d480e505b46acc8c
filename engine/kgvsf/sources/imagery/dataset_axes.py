"""The grid, times and weather of an `xarray.Dataset`, whoever made it."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyproj
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from kgvsf.data.weather import VARIABLES, Weather
from kgvsf.days import day_number

if TYPE_CHECKING:
    import xarray

AXIS_NAMES = (("time", "t"), ("y", "lat", "latitude"), ("x", "lon", "longitude"))
UNEVENNESS = 0.1  # of a step; coordinates are often saved with few digits
SECONDS_A_DAY = 86_400
# Factor and shift from CF's units, by what a weather variable's name ends in.
_UNITS: dict[tuple[str, ...], dict[str, tuple[float, float]]] = {
    ("_c",): {"k": (1, -273.15), "kelvin": (1, -273.15), "degf": (5 / 9, -160 / 9)},
    ("_mm",): {
        "m": (1000, 0),
        "cm": (10, 0),
        "in": (25.4, 0),
        "inch": (25.4, 0),
        "kg m-2 s-1": (SECONDS_A_DAY, 0),
    },
    ("_u", "_v", "_ms"): {
        "km h-1": (1 / 3.6, 0),
        "km/h": (1 / 3.6, 0),
        "knot": (0.5144, 0),
        "mph": (0.44704, 0),
    },
    ("_hpa",): {"pa": (0.01, 0), "kpa": (10, 0)},
    ("_cover",): {"%": (0.01, 0), "percent": (0.01, 0)},
    ("_mj_m2",): {"j m-2": (1e-6, 0), "w m-2": (SECONDS_A_DAY / 1e6, 0), "kwh m-2": (3.6, 0)},
}


class UnusableError(Exception):
    """Its arguments are the cause and the remedy; the reader adds which cube it is."""


class Axes(NamedTuple):
    """What a dataset calls its dimensions."""

    time: str
    y: str
    x: str


def axes_of(dataset: "xarray.Dataset") -> Axes:
    """Each must have coordinates."""
    dimensions = {str(name).lower(): str(name) for name in dataset.dims if name in dataset.coords}
    found = []
    for names in AXIS_NAMES:
        known = [dimensions[name] for name in names if name in dimensions]
        if not known:
            raise UnusableError(f"it has no {names[0]} coordinate", "Name them time, y and x")
        found.append(known[0])
    return Axes(*found)


def grid_of(dataset: "xarray.Dataset", axes: Axes, layer: str) -> GeoBox:
    """That of one of its layers, in the order in which the pixels are stored."""
    variable = dataset.variables[layer]
    named = variable.attrs.get("grid_mapping") or variable.encoding.get("grid_mapping")
    mappings = [name for name in (named, "spatial_ref", "crs") if name in dataset.variables]
    mapping = dataset.variables[mappings[0]].attrs if mappings else {}
    transform = [float(number) for number in str(mapping.get("GeoTransform", "")).split()]
    steps = transform[1::4] or [0, 0]
    across, left = _step_and_edge(dataset, axes.x, steps[0])
    down, top = _step_and_edge(dataset, axes.y, steps[1])
    shape = dataset.sizes[axes.y], dataset.sizes[axes.x]
    crs = _crs(dataset, axes, mapping, variable.attrs)
    return GeoBox(shape, Affine(across, 0, left, 0, down, top), crs.to_wkt())


def times_of(dataset: "xarray.Dataset", name: str) -> list[datetime]:
    """In UTC, to the second."""
    remedy = "Give it units such as 'days since 2015-01-01'"
    try:
        values = _decoded(dataset, name)
    except (ValueError, OverflowError) as error:
        raise UnusableError(f"{name} does not hold dates", remedy) from error
    if values.dtype.kind != "M" or np.isnat(values).any():
        raise UnusableError(f"{name} does not hold dates", remedy)
    seconds = (values + np.timedelta64(500, "ms")).astype("M8[s]")
    return [time.replace(tzinfo=UTC) for time in seconds.tolist()]


def weather_of(dataset: "xarray.Dataset") -> Weather | None:
    """The variables on its `day` dimension, converted where they declare other units."""
    if "day" not in dataset.dims or "day" not in dataset.variables:
        return None
    columns = {}
    for name in VARIABLES:
        if name in dataset.variables and dataset.variables[name].dims == ("day",):
            columns[name] = _decoded(dataset, name).astype(np.float32)
            units = str(dataset.variables[name].attrs.get("units", "")).lower()
            known = next((table for ends, table in _UNITS.items() if name.endswith(ends)), {})
            if conversion := known.get(units.replace("**", "").replace("^", "")):
                columns[name] = columns[name] * conversion[0] + conversion[1]
    days = [day_number(time.date()) for time in times_of(dataset, "day")]
    credits = str(dataset.attrs.get("weather_credits", "")).splitlines()
    return Weather.from_rows(days, columns, credits)


def _decoded(dataset: "xarray.Dataset", name: str) -> NDArray[Any]:
    import xarray

    alone = xarray.Dataset({"values": dataset.variables[name].to_base_variable().copy(deep=False)})
    return xarray.decode_cf(alone, decode_timedelta=False, decode_coords=False)["values"].values


def _step_and_edge(dataset: "xarray.Dataset", name: str, stated_step: float) -> tuple[float, float]:
    places = dataset.variables[name].values.astype(np.float64)
    if len(places) < 2 and not (len(places) and stated_step):
        raise UnusableError(f"it has under two pixels in {name}", "Give a larger cube")
    step = (places[-1] - places[0]) / (len(places) - 1) if len(places) > 1 else stated_step
    if not step or not np.allclose(np.diff(places), step, rtol=UNEVENNESS, atol=0):
        raise UnusableError(f"{name} is not evenly spaced", "Resample it to a regular grid")
    # stackstac, which adds `epsg`, gives each pixel's corner unless it is told otherwise.
    in_steps = places[0] / step
    if "epsg" in dataset.variables and abs(in_steps - round(in_steps)) < 0.01:
        return step, places[0]
    return step, places[0] - step / 2


def _crs(
    dataset: "xarray.Dataset", axes: Axes, mapping: dict[str, Any], of_layer: dict[str, Any]
) -> pyproj.CRS:
    no_crs = UnusableError("it has no CRS", "Add a CF grid mapping with crs_wkt")
    named = dataset.attrs.get("crs")  # Xee's layers name the CRS that they were resampled from
    if not named and "epsg" in dataset.variables:
        named = int(np.ravel(dataset.variables["epsg"].values)[0])
    if not named and axes.x.lower() != "x":
        named = "EPSG:4326"
    try:
        if mapping.keys() & {"crs_wkt", "spatial_ref", "grid_mapping_name"}:
            return pyproj.CRS.from_cf(dict(mapping))
        return pyproj.CRS.from_user_input(named or of_layer["crs"])
    except (pyproj.exceptions.CRSError, KeyError) as error:
        raise no_crs from error
