"""A self-test, and the facts that a bug report needs."""

import os
import platform
import shutil
from collections.abc import Callable
from importlib.metadata import version
from typing import NamedTuple

import kgvsf
from kgvsf.days import day_number, today
from kgvsf.home import adapted_folder, cache_folder, log_folder, weather_key
from kgvsf.logs import without_secrets
from kgvsf.progress import Progress
from kgvsf.runtime import runtime_explained
from kgvsf.sources.session import Session

LIBRARIES = ("torch", "numpy", "rasterio", "pyproj", "shapely", "netCDF4", "pydantic")
CENTRAL_EASTING = 500_000  # in metres, of a UTM zone's central meridian
TEST_LONGITUDE = 5
TEST_LATITUDE = 52
TEST_BOX_DEGREES = 0.01
ARCHIVE_DELAY_DAYS = 12  # by then every service has a day


class _Finding(NamedTuple):
    line: str
    passed: bool


def examine(*, offline: bool, clear_cache: bool) -> tuple[list[str], bool]:
    """Lines to show, and whether the engine itself works; a service that is down does not count."""
    if clear_cache:
        shutil.rmtree(cache_folder(), ignore_errors=True)
    size = sum(path.stat().st_size for path in cache_folder().rglob("*") if path.is_file())
    variables = [
        name for name in os.environ if name.startswith("KGVSF_") or name.lower().endswith("_proxy")
    ]
    lines = [
        f"Engine: {kgvsf.__version__}, Python {platform.python_version()}, "
        f"{platform.platform()}, {os.cpu_count()} cores",
        "Libraries: " + ", ".join(f"{name} {version(name)}" for name in LIBRARIES),
        f"Cache: {size / 1e6:.0f} MB in {cache_folder()}",
        f"Adapted models: {len(list(adapted_folder().glob('*/*')))} in {adapted_folder()}",
        f"Logs: {log_folder()}",
        f"Variables set: {', '.join(sorted(variables)) or 'none'}",
    ]
    own = [_tried("Reprojection", _reproject), _tried("Models", _models)]
    lines += [finding.line for finding in own]
    if not offline:
        lines += [_tried(name, check).line for name, check in _services().items()]
    return lines, all(finding.passed for finding in own)


def _tried(name: str, check: Callable[[], str | None]) -> _Finding:
    try:
        with runtime_explained():
            return _Finding(f"{name}: ok {check() or ''}".strip(), passed=True)
    except Exception as error:
        return _Finding(without_secrets(f"{name}: FAILED. {error}"), passed=False)


def _reproject() -> str:
    import pyproj
    import rasterio.warp

    # 3 degrees east is the central meridian of zone 31.
    (by_gdal,), _ = rasterio.warp.transform("EPSG:4326", "EPSG:32631", [3], [50])
    by_proj, _ = pyproj.Transformer.from_crs(4326, 32631, always_xy=True).transform(3, 50)
    if not round(by_gdal) == round(by_proj) == CENTRAL_EASTING:
        raise ValueError("A known point came out wrong. Unset PROJ_LIB and PROJ_DATA.")
    return f"(GDAL {rasterio.__gdal_version__})"


def _models() -> str:
    from kgvsf.device import choose_device
    from kgvsf.models.networks.image_model import ImageModel
    from kgvsf.models.networks.lewm import Lewm
    from kgvsf.models.networks.odds import Odds
    from kgvsf.models.networks.soil import SoilModel
    from kgvsf.models.networks.spear import SpearNext
    from kgvsf.models.store import load_model

    progress = Progress()
    device = choose_device("auto", progress)
    for kind in (ImageModel, Lewm, Odds, SoilModel, SpearNext):
        load_model(kind, None, device)
    return " ".join([f"(device {device.type})", *progress.warnings])


def _services() -> dict[str, Callable[[], None]]:
    from kgvsf.sources.imagery.catalogue import Catalogue
    from kgvsf.sources.imagery.search import public_catalogues
    from kgvsf.sources.vectors.area import read_area
    from kgvsf.sources.weather.services import WeatherService

    east = TEST_LONGITUDE + TEST_BOX_DEGREES
    north = TEST_LATITUDE + TEST_BOX_DEGREES
    place = read_area((TEST_LONGITUDE, TEST_LATITUDE, east, north), "EPSG:4326")
    day = day_number(today()) - ARCHIVE_DELAY_DAYS
    earth_search, planetary, _ = public_catalogues(Session())

    def search(catalogue: Catalogue) -> None:
        catalogue.search(place, (day, day))

    def weather(*, power_first: bool) -> None:
        progress = Progress()
        session = Session(progress, weather_key())
        service = WeatherService(TEST_LONGITUDE, TEST_LATITUDE, session, power_first=power_first)
        service.weather(day, day)
        if progress.warnings:  # it fell back to the other service
            raise ValueError(progress.warnings[0])

    return {
        "Earth Search": lambda: search(earth_search),
        "Planetary Computer": lambda: search(planetary),
        "Open-Meteo": lambda: weather(power_first=False),
        "NASA POWER": lambda: weather(power_first=True),
    }
