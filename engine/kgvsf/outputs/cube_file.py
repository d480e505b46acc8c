"""Write a cube as NetCDF, window by window."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from kgvsf.data.bands import Sky
from kgvsf.data.cube import Acquisition
from kgvsf.data.cube_format import CUBE_FORMAT, DIMENSIONS, SKY_LAYER
from kgvsf.data.weather import Weather
from kgvsf.data.windows import Window
from kgvsf.errors import KgvsfError
from kgvsf.netcdf import open_netcdf
from kgvsf.timing import timed

CHUNK = 256  # pixels a side
CHUNK_CACHE_BYTES = 1 << 20
UNKNOWN_CLOUD = 255
_FILLS = {"cloud": UNKNOWN_CLOUD, SKY_LAYER: int(Sky.NO_DATA)}
_LONG_NAMES = {
    "SCL": "Level-2A scene classification",
    "cloud": "0 clear, 1 cloud or shadow, 255 unknown",
    SKY_LAYER: "0 clear, 1 snow, 2 no mask, 3 cloud or shadow, 4 no data",
}


class CubeWriter:
    """Fills the layers of an open cube file, each of which is made when first written."""

    def __init__(self, file: netCDF4.Dataset) -> None:
        self._file = file

    @timed("writing")
    def write(self, layer: str, time_index: int, window: Window, values: NDArray[Any]) -> None:
        """`values` are (y, x): counts for a band, or scene classes for `SCL`."""
        if layer not in self._file.variables:
            chunks = [1, *(min(CHUNK, len(self._file[axis])) for axis in "yx")]
            variable = self._file.createVariable(
                layer,
                values.dtype,
                DIMENSIONS,
                "zlib",
                complevel=1,
                chunksizes=chunks,
                fill_value=_FILLS.get(layer, 0),
            )
            variable.grid_mapping = "spatial_ref"
            variable.long_name = _LONG_NAMES.get(
                layer, "reflectance x 10000, offset removed, 0 no data"
            )
            variable.set_var_chunk_cache(size=CHUNK_CACHE_BYTES)
        self._file[layer][(time_index, *window)] = values

    def write_sky(self, time_index: int, window: Window, sky: NDArray[np.uint8]) -> None:
        """The mask, from `Sky` states of (y, x)."""
        cloud = np.select([sky <= Sky.SNOW, sky == Sky.CLOUD], [0, 1], UNKNOWN_CLOUD)
        self.write("cloud", time_index, window, cloud.astype(np.uint8))
        self.write(SKY_LAYER, time_index, window, sky)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "NetCDF" not in str(error):
            raise
        raise KgvsfError(
            f"Cannot write the cube ({error}). Check the free space on its disk."
        ) from error


@contextmanager
def cube_file(
    path: Path,
    grid: GeoBox,
    acquisitions: Sequence[Acquisition],
    weather: Weather,
    credits: Sequence[str],
) -> Iterator[CubeWriter]:
    """A new cube with its coordinates and weather, whose layers are still to be written."""
    with _explained(), open_netcdf(path, "w") as file:
        file.setncatts(
            {
                "Conventions": "CF-1.8",
                "kgvsf_cube_format": CUBE_FORMAT,
                "credits": "\n".join(credits),
            }
        )

        def add(name: str, dimension: str, values: Any, **attributes: Any) -> None:
            array = np.asarray(values)
            if dimension not in file.dimensions:
                file.createDimension(dimension, len(array))
            variable = file.createVariable(
                name, str if array.dtype.kind == "U" else array.dtype, (dimension,)
            )
            variable.setncatts(attributes)
            variable[:] = array

        add(
            "time",
            "time",
            [int(a.time.timestamp()) for a in acquisitions],
            units="seconds since 1970-01-01",
        )
        add("platform", "time", [a.platform or "" for a in acquisitions])
        add(
            "orbit",
            "time",
            [a.orbit or 0 for a in acquisitions],
            long_name="relative orbit, 0 unknown",
        )
        add("scenes", "time", [" ".join(a.scenes) for a in acquisitions])
        crs = grid.crs.proj  # type: ignore[union-attr]
        axes = {axis["axis"].lower(): axis for axis in crs.cs_to_cf()}
        for name, coordinate in zip("yx", grid.coordinates.values(), strict=True):
            add(name, name, coordinate.values, **axes[name])
        corner = " ".join(map(repr, grid.affine.to_gdal()))
        file.createVariable("spatial_ref", "i4").setncatts(crs.to_cf() | {"GeoTransform": corner})
        if weather:
            file.weather_credits = "\n".join(weather.credits)
            add("day", "day", weather.days, units="days since 1970-01-01")
            for name, values in weather.columns.items():
                add(name, "day", values)
        yield CubeWriter(file)
