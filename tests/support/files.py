"""Read back what a job wrote."""

import json
import sys
from pathlib import Path

import pytest
import rasterio

KGVSF = str(Path(sys.executable).with_name("kgvsf"))
SHARED = Path(__file__).parents[3] / "shared"
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the real data in ../shared is absent"
)


def pixels(path, *names):
    with rasterio.open(path) as raster:
        values = raster.read([raster.descriptions.index(name) + 1 for name in names] or None)
    return values[0] if len(names) == 1 else values


def facts(result):
    return json.loads(Path(result["provenance"]).read_text("utf-8"))


def box_of(grid, rows=slice(None), columns=slice(None)):
    """The request fields that select those pixels."""
    return {"aoi": list(grid[rows, columns].boundingbox), "aoi_crs": f"EPSG:{grid.crs.epsg}"}
