"""The KG-VSF engine: Sentinel-2 and weather in, GeoTIFF layers out."""

import os
from typing import Any

from kgvsf.errors import CancelledError, InputError, KgvsfError, NoImageryError, ServiceError
from kgvsf.progress import Progress
from kgvsf.runtime import runtime_explained
from kgvsf.version import __version__

__all__ = [
    "CancelledError",
    "InputError",
    "KgvsfError",
    "NoImageryError",
    "Progress",
    "ServiceError",
    "__version__",
    "run",
]

# Read when torch loads. Threads that spin while they wait make a job ten times slower as soon as
# something else, such as QGIS drawing the map, uses a core.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def run(request: dict[str, Any], progress: Progress | None = None) -> dict[str, Any]:
    """Do one job. Returns the paths written, by role, and the `warnings`."""
    from kgvsf.jobs.runner import run_request

    with runtime_explained():
        return run_request(request, progress or Progress())
