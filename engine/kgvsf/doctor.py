"""A self-test, and the facts that a bug report needs."""

import os
import platform
import shutil
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import kgvsf
from kgvsf.days import day_number, today
from kgvsf.home import adapted_folder, cache_folder, log_folder, weather_key
from kgvsf.logs import without_secrets
from kgvsf.progress import Progress
from kgvsf.runtime import runtime_explained
from kgvsf.sources.session import Session

LIBRARIES = ("torch", "numpy", "rasterio", "pyproj", "shapely", "netCDF4", "pydantic")


def examine(*, offline: bool, clear_cache: bool) -> tuple[list[str], bool]:
    """Lines to show, and whether the engine itself works; a service that is down does not count."""
    if clear_cache:
        shutil.rmtree(cache_folder(), ignore_errors=True)
    size = sum(path.stat().st_size for path in cache_folder().rglob("*") if path.is_file())
    lines = [
        f"Engine: {kgvsf.__version__}, Python {platform.python_version()}, "
        f"{platform.platform()}, {os.cpu_count()} cores",
        "Libraries: " + ", ".join(f"{name} {version(name)}" for name in LIBRARIES),
        f"Cache: {size / 1e6:.0f} MB in {cache_folder()}",
        f"Adapted models: {len(list(adapted_folder().glob('*/*')))} in {adapted_folder()}",
        f"Logs: {log_folder()}",
        "Variables set: "
        + (
            ", ".join(
                sorted(
                    n for n in os.environ if n.startswith("KGVSF_") or n.lower().endswith("_proxy")
                )
            )
            or "none"
        ),
    ]
    own = [_tried("Reprojection", _reproject), _tried("Models", _models)]
    services = [] if offline else [_tried(name, check) for name, check in _services().items()]
    return [*lines, *(line for line, _ in own + services)], all(passed for _, passed in own)


def _tried(name: str, check: Callable[[], Any]) -> tuple[str, bool]:
    try:
        with runtime_explained():
            return f"{name}: ok {check() or ''}".strip(), True
    except Exception as error:
        return without_secrets(f"{name}: FAILED. {error}"), False


def _reproject() -> str:
    import pyproj
    import rasterio.warp

    (by_gdal,), _ = rasterio.warp.transform("EPSG:4326", "EPSG:32631", [3], [50])
    by_proj, _ = pyproj.Transformer.from_crs(4326, 32631, always_xy=True).transform(3, 50)
    if not round(by_gdal) == round(by_proj) == 500_000:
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

    device = choose_device("auto", progress := Progress())
    for kind in (ImageModel, Lewm, Odds, SoilModel, SpearNext):
        load_model(kind, None, device)
    return " ".join([f"(device {device.type})", *progress.warnings])


def _services() -> dict[str, Callable[[], None]]:
    from kgvsf.sources.imagery.search import public_catalogues
    from kgvsf.sources.vectors.area import read_area
    from kgvsf.sources.weather.services import WeatherService

    place = read_area((5, 52, 5.01, 52.01), "EPSG:4326")
    day = day_number(today()) - 12
    earth_search, planetary, _ = public_catalogues(Session())

    def weather(power: bool) -> None:
        WeatherService(5, 52, Session(own := Progress(), weather_key()), power_first=power).weather(
            day, day
        )
        if own.warnings:
            raise ValueError(own.warnings[0])

    return {
        "Earth Search": lambda: earth_search.search(place, (day, day)).clear(),
        "Planetary Computer": lambda: planetary.search(place, (day, day)).clear(),
        "Open-Meteo": lambda: weather(False),
        "NASA POWER": lambda: weather(True),
    }
