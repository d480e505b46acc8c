"""A layer's attributes come back in the results as they went in."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pyogrio
import pytest
import shapely

from kgvsf import InputError
from kgvsf.outputs.vector_file import with_results, write_features
from kgvsf.sources.vectors.features import read_features
from tests.support import landscape
from tests.support.files import box_of, layer, rows, saved

GRID = landscape.grid(48)
PLOTS = [shapely.box(x, 5_599_700, x + 100, 5_599_800) for x in (500_050, 500_200)]
COLUMNS = {
    "parcel": [12345678901234901, None],
    "organic": [True, None],
    "area": [2.0, 3.0],
    "sown": ["2021-04-03", None],
    "visited": ["2021-05-06T07:08:09.250+02:00", "2021-05-07T10:00:00Z"],
    "noted": ["2021-05-06T07:08:09", None],
    "opens": ["07:30:00", None],
    "code": ["007", "008"],
}
TYPES = ["INTEGER", "BOOLEAN", "REAL", "DATE", "DATETIME", "DATETIME", "TEXT", "TEXT"]


@pytest.fixture
def fill(run, tmp_path):
    cube = landscape.FakeSeries(landscape.dates("2021-05-01", 6), GRID).save(tmp_path / "cube.nc")
    request = {"imagery": cube, "date": "2021-05-11", "weather": "none"}
    return lambda name="out.tif", **fields: run("cloud-fill", name, **request | fields)


def stored(path):
    """Each column's type and values, read without GDAL."""
    with closing(sqlite3.connect(path)) as database:
        (table,) = database.execute("SELECT table_name FROM gpkg_contents").fetchone()
        fields = database.execute("SELECT name, type FROM pragma_table_info(?)", [table]).fetchall()
        columns = zip(*database.execute(f'SELECT * FROM "{table}"'), strict=True)
    return {n: (kind, list(values)) for (n, kind), values in zip(fields, columns, strict=True)}


def rewritten(source, path):
    features = read_features(source)
    write_features(path, features.geometries, features.crs, with_results(features.columns, {}))
    return stored(path)


@pytest.mark.filterwarnings("ignore:Non-conformant")  # GDAL, of a time that is not in UTC
def test_types_and_values_survive_from_a_file_and_from_an_earlier_result(fill, tmp_path):
    first = fill(parcels=saved(tmp_path / "farm.geojson", layer(PLOTS, **COLUMNS)))
    for result in (first, fill("again.tif", parcels=first["parcels"])):
        found = stored(result["parcels"])
        assert [found[name][0] for name in COLUMNS] == TYPES
        assert {name: found[name][1] for name in COLUMNS} == COLUMNS
        row, blank = rows(result["parcel_table"])
        cells = [row[name] for name in ("parcel", "organic", "sown", "opens")]
        assert cells == ["12345678901234901", "True", "2021-04-03", "07:30:00"]
        assert blank["parcel"] == blank["organic"] == ""


def test_the_types_that_the_plugin_declares_survive_even_with_no_value(tmp_path):
    kinds = ["integer", "boolean", "real", "date", "datetime", "text"]
    sent = layer(PLOTS, **{kind: [None, None] for kind in kinds}, whole=[2, 3])
    sent["field_types"] = {kind: kind for kind in kinds} | {"whole": "real"}
    for source, name in ((sent, "a.gpkg"), (tmp_path / "a.gpkg", "b.gpkg")):
        found = rewritten(source, tmp_path / name)
        assert [found[kind] for kind in kinds] == [(k.upper(), [None, None]) for k in kinds]
        assert found["whole"] == ("REAL", [2, 3])


def test_lists_maps_and_huge_numbers_become_text(tmp_path):
    odd = {"crops": [["maïs", "rye"], None], "yields": [[1, 2], []], "owner": [{"a": 1}, None]}
    for number, source in enumerate([layer(PLOTS, **odd), tmp_path / "odd.geojson"]):
        saved(tmp_path / "odd.geojson", layer(PLOTS, **odd))
        found = rewritten(source, tmp_path / f"{number}.gpkg")
        assert {n: [text and json.loads(text) for text in found[n][1]] for n in odd} == odd
    found = rewritten(layer(PLOTS, id=[10**20 + 1, 1]), tmp_path / "huge.gpkg")
    assert found["id"] == ("TEXT", ["100000000000000000001", "1"])


def test_binary_and_single_precision_attributes(tmp_path):
    path = tmp_path / "farm.gpkg"
    pyogrio.raw.write(
        path, shapely.to_wkb(PLOTS), [np.float32([0.1, np.nan])], ["slope"], crs="EPSG:32631",
        geometry_type="Polygon", layer_options={"SPATIAL_INDEX": "NO"},
    )  # fmt: skip
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "ALTER TABLE farm ADD photo BLOB; UPDATE farm SET photo = x'00ff' WHERE fid = 1"
        )
    found = rewritten(path, tmp_path / "out.gpkg")
    assert (found["slope"][1], found["photo"][1]) == ([0.1, None], ["00ff", None])


def test_names_that_a_geopackage_cannot_tell_apart_are_numbered(tmp_path):
    own = {"Name": ["a", "b"], "name": ["c", "d"], "name_2": ["e", "f"], "kgvsf_fid": [1, 1]}
    found = rewritten(layer(PLOTS, **own), tmp_path / "out.gpkg")
    names = ["Name", "name_3", "name_2", "kgvsf_fid_2"]
    assert [found[name][1] for name in names] == list(own.values())


def test_messages_name_the_layer():
    features = read_features(layer(PLOTS, crop=[1, 2]) | {"name": "Fields"})
    with pytest.raises(InputError, match="The layer 'Fields' has no attribute 'yield'"):
        features.column("yield", "value_field")


@pytest.mark.parametrize("bound", ["box", "polygon", "imagery"])
def test_a_parcel_that_is_mostly_outside_says_so(fill, bound):
    aoi = {
        "box": box_of(GRID, columns=slice(0, 40)),
        "polygon": {"aoi": layer([GRID[:, :40].extent.geom | GRID[:2, :].extent.geom])},
        "imagery": {"aoi": layer([GRID.pad(60).extent.geom])},
    }[bound]
    edge = 500_480 if bound == "imagery" else 500_400
    beyond = shapely.box(edge - 50, 5_599_700, edge + 450, 5_599_800)
    whole, part = rows(fill(parcels=layer([PLOTS[0], beyond]), **aoi)["parcel_table"])
    assert whole["message"] == ""
    assert part["status"] == "done"
    assert part["message"].startswith("the result is of 10% of it")
