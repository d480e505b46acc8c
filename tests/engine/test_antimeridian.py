"""A field on Taveuni, Fiji, across 180 degrees."""

import numpy as np
import pyproj
import pytest
import shapely

from kgvsf import InputError
from kgvsf.sources.vectors.area import read_area
from kgvsf.sources.vectors.cover import cover_of
from kgvsf.sources.vectors.features import read_features
from kgvsf.sources.vectors.parcel_pixels import core_pixels, in_pixel_units
from tests.support import landscape
from tests.support.files import layer, rows, saved

SOUTH, NORTH = -16.8, -16.795
FIELD = shapely.Polygon([(179.997, SOUTH), (-179.997, SOUTH), (-179.997, NORTH), (179.997, NORTH)])
WEST, EAST = shapely.box(179.997, SOUTH, 180, NORTH), shapely.box(-180, SOUTH, -179.997, NORTH)
HECTARES = abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(FIELD)[0]) / 1e4
GRID = landscape.grid(96, 32760, 819_300, 8_140_900)


@pytest.mark.parametrize(
    ("shapes", "epsg"),
    [
        ([FIELD], 4326),
        ([FIELD], 4720),
        ([shapely.MultiPolygon([WEST, EAST])], 4326),
        ([FIELD, EAST], 4326),
        ([shapely.box(179.997, SOUTH, 180.003, NORTH)], 4326),
    ],
    ids=["jump", "local datum", "split", "overlapping", "beyond 180"],
)
def test_an_area_is_as_small_as_it_is(shapes, epsg, tmp_path):
    for aoi in (layer(shapes, epsg), saved(tmp_path / "field.geojson", layer(shapes, epsg))):
        area = read_area(aoi, "EPSG:4326")
        grid = area.grid(area.zone())
        assert max(grid.shape.yx) < 70
        assert cover_of(area, grid).sum() / 100 == pytest.approx(HECTARES, rel=0.005)


def test_labels_and_records_get_the_fields_own_pixels():
    ring = FIELD.exterior.coords
    hole = [(179.999, -16.799), (-179.999, -16.799), (-179.999, -16.798), (179.999, -16.798)]
    features = read_features(layer([FIELD, shapely.Polygon(ring, [hole])], 4326))
    whole, holed = in_pixel_units(features, GRID)
    assert whole.area / 100 == pytest.approx(HECTARES, rel=0.005)
    assert holed.area / whole.area == pytest.approx(14 / 15, rel=0.001)
    assert len(core_pixels(whole, GRID.shape.yx)[0]) == pytest.approx(62 * 53, rel=0.02)


def test_a_projected_field_keeps_its_place_in_degrees():
    features = read_features(layer([GRID.extent.geom], 32760))
    assert shapely.centroid(features.to("EPSG:4326"))[0].x == pytest.approx(180, abs=0.002)


@pytest.mark.parametrize("edge", [100, 180])
def test_a_polygon_around_the_world_is_still_too_large(edge):
    area = read_area(layer([shapely.box(-edge, 0, edge, 0.01)], 4326), "EPSG:4326")
    assert area.geometry.bounds[::2] == (-edge, edge)
    with pytest.raises(InputError, match="limit is 250 km"):
        read_area(layer([shapely.box(-edge, 0, edge, 5)], 4326), "EPSG:4326").check_size()


def test_each_parcel_gets_its_row(run, tmp_path):
    cube = landscape.FakeSeries(landscape.dates("2021-05-01", 6), GRID).save(tmp_path / "cube.nc")
    parcels = layer([FIELD, WEST, shapely.MultiPolygon([WEST, EAST])], 4326)
    result = run("cloud-fill", imagery=cube, parcels=parcels, date="2021-05-11", weather="none")
    table = rows(result["parcel_table"])
    assert [row["message"] for row in table] == [""] * 3
    sizes = np.array([int(row["pixels"]) for row in table])
    assert sizes == pytest.approx([62 * 53, 30 * 53, 62 * 53], rel=0.03)
