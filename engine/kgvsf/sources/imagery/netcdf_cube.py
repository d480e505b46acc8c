"""Read a cube from a NetCDF file."""

from contextlib import ExitStack
from pathlib import Path

from kgvsf.data.weather import VARIABLES
from kgvsf.errors import InputError
from kgvsf.netcdf import open_netcdf
from kgvsf.progress import Progress
from kgvsf.sources.imagery.dataset_cube import DatasetCube
from kgvsf.sources.imagery.settings import ImagerySettings


class NetcdfCube(DatasetCube):
    """It keeps the file open until it is closed."""

    def __init__(
        self, path: Path, settings: ImagerySettings | None = None, progress: Progress | None = None
    ) -> None:
        import xarray
        from xarray.backends import NetCDF4DataStore, StoreBackendEntrypoint

        self.path = path
        with ExitStack() as opened:
            try:
                file = opened.enter_context(open_netcdf(path))
            except OSError as error:
                raise _cannot_open(path, error) from error
            # Naming the engine's class spares xarray a search of all installed packages.
            dataset = xarray.open_dataset(
                NetCDF4DataStore(file),
                engine=StoreBackendEntrypoint,
                mask_and_scale=False,
                decode_times=False,
                decode_timedelta=False,
                cache=False,
            )
            settings = settings or ImagerySettings(str(path), is_remote=False)
            super().__init__(dataset, path.name, settings, progress or Progress())
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()


def has_weather(path: Path) -> bool:
    """Told from the names in the file's header, which takes no xarray and reads no values."""
    try:
        with open_netcdf(path) as file:
            return "day" in file.dimensions and not file.variables.keys().isdisjoint(VARIABLES)
    except OSError as error:
        raise _cannot_open(path, error) from error


def _cannot_open(path: Path, error: OSError) -> InputError:
    return InputError(
        f"Cannot open the cube {path}: {error.strerror}. "
        "Give a NetCDF file such as the fetch task writes."
    )
