"""The KG-VSF engine: Sentinel-2 and weather in, GeoTIFF layers out."""

import os
from typing import Any

from kgvsf import home
from kgvsf.errors import CancelledError, InputError, KgvsfError, NoImageryError, ServiceError
from kgvsf.progress import Progress
from kgvsf.runtime import runtime_explained
from kgvsf.sources.session import Session
from kgvsf.version import __version__

__all__ = [
    "CancelledError",
    "InputError",
    "KgvsfError",
    "NoImageryError",
    "Progress",
    "ServiceError",
    "__version__",
    "compute",
    "run",
]

# Read when torch loads. Threads that spin while they wait make a job ten times slower as soon as
# something else, such as QGIS drawing the map, uses a core.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def run(
    request: dict[str, Any], progress: Progress | None = None, *, weather_key: str | None = None
) -> dict[str, Any]:
    """Do one job. Returns the paths written, by role, the `verdict` and the `warnings`.

    `weather_key` is for Open-Meteo's paid service, in place of `KGVSF_OPEN_METEO_KEY`.
    """
    from kgvsf.jobs.runner import run_request

    with runtime_explained():
        return run_request(request, _session(progress, weather_key))


def compute(
    request: dict[str, Any], progress: Progress | None = None, *, weather_key: str | None = None
) -> dict[str, Any]:
    """Like `run`, with no `output`: rasters come as xarray Datasets, and tables as DataFrames."""
    from kgvsf.jobs.runner import compute_request

    with runtime_explained():
        return compute_request(request, _session(progress, weather_key))


def _session(progress: Progress | None, weather_key: str | None) -> Session:
    return Session(progress or Progress(), weather_key or home.weather_key())
