"""Read back what a job wrote."""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from shapely.geometry import mapping

from kgvsf.days import iso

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


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def layer(shapes, epsg=32631, **columns):
    """GeoJSON of shapely geometries in that CRS."""
    features = [
        {
            "type": "Feature",
            "geometry": shape and mapping(shape),
            "properties": {name: values[n] for name, values in columns.items()},
        }
        for n, shape in enumerate(shapes)
    ]
    return {
        "type": "FeatureCollection",
        "features": features,
        "crs": {"type": "name", "properties": {"name": f"EPSG:{epsg}"}},
    }


def saved(path, geojson):
    path.write_text(json.dumps(geojson))
    return path


def box_of(grid, rows=slice(None), columns=slice(None)):
    """The request fields that select those pixels."""
    return {"aoi": list(grid[rows, columns].boundingbox), "aoi_crs": f"EPSG:{grid.crs.epsg}"}


def daily_file(path, days, **columns):
    lines = [
        [iso(day), *("" if np.isnan(c[n]) else f"{c[n]:.4f}" for c in columns.values())]
        for n, day in enumerate(days)
    ]
    path.write_text("\n".join(",".join(line) for line in [["date", *columns], *lines]))
    return path


def column(result, name):
    return np.array([float(row[name]) for row in rows(result["table"])])
