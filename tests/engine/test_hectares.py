"""Areas and sample points of a crop map count only what lies inside the polygons."""

from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from shapely.affinity import rotate

from kgvsf.sources.vectors.area import Area
from kgvsf.sources.vectors.cover import cover_of
from kgvsf.tasks.crops.class_map import _lowest_keys, _with_random_keys
from tests.support import landscape
from tests.support.files import facts, layer, pixels, rows

GRID = landscape.grid(48, west=500_160, north=5_600_160)
GROUND_SCALE = 0.9996**2  # of UTM's areas, on its central meridian


def square(x, y, side, angle):
    return rotate(shapely.box(x - side / 2, y - side / 2, x + side / 2, y + side / 2), angle)


PLOTS = [
    square(500_243 + 101 * column, 5_600_087 - 103 * row, 55, 7 + 20 * row + column)
    for row in range(4)
    for column in range(4)
]
AREA = shapely.union_all(PLOTS)


@pytest.fixture
def crop_map(run, tmp_path):
    fake = landscape.FakeSeries(landscape.dates("2021-03-05", 8, step=30), GRID)
    request = {"imagery": fake.save(tmp_path / "cube.nc"), "weather": "none", "aoi": layer([AREA])}
    request |= {"start": "2021-03-01", "end": "2021-10-30"}
    return lambda name="out.tif", **fields: run("crop-map", name, **request | fields)


def points_of(path):
    return shapely.from_wkb(pyogrio.raw.read(path)[2])


@given(st.floats(0, 480), st.floats(0, 480), st.floats(12, 300), st.sampled_from([0, 13, 45]))
def test_covered_shares_add_up_to_the_polygon(east, south, side, angle):
    x, y = 500_160 + east, 5_600_160 - south
    shape = square(x, y, side, angle) - square(x, y, side / 3, angle)
    cover = cover_of(Area(shape, GRID.crs.proj, is_box=False), GRID)
    assert 100 * cover.sum() == pytest.approx(shape.intersection(GRID.extent.geom).area, rel=0.005)


def test_small_rotated_fields_have_their_own_hectares_and_hold_every_point(crop_map, tmp_path):
    centres = [plot.centroid for plot in PLOTS]
    labels = layer(centres, crop=["wheat" if c.x < 500_400 else "maize" for c in centres])
    result = crop_map(labels=labels, sample_size=150)
    true = AREA.area / 1e4 / GROUND_SCALE
    mapped = sum(float(row["pixel_count_hectares"]) for row in rows(result["table"]))
    assert mapped == pytest.approx(true, abs=0.015)
    table = ElementTree.parse(tmp_path / "out.tif.aux.xml")
    counts = [float(row[-1].text) for row in table.iter("Row")]
    assert sum(counts) == pytest.approx(AREA.area / 100, rel=0.001)
    sample, suggested = points_of(result["sample"]), points_of(result["label_next"])
    assert (len(sample) > 100, len(suggested)) == (True, 20)
    assert shapely.contains(AREA, [*sample, *suggested]).all()

    # In a pixel that the field touches, and so on the map, but not in the field.
    stray = PLOTS[0].buffer(0.05).exterior.interpolate(20)
    filled = layer([stray, *sample], reference=["oats"] + ["wheat"] * len(sample))
    checked = crop_map("checked.tif", labels=labels, validation=filled)
    adjusted = {row["class"]: row["adjusted_hectares"] for row in facts(checked)["hectares"]}
    assert adjusted == pytest.approx({"maize": 0, "wheat": true, "unknown": 0}, abs=0.01)
    assert "Validation feature 0 is outside the area, and is left out." in checked["warnings"]


def test_a_pixel_is_drawn_in_proportion_to_its_part_inside():
    mask = np.ones((200, 200), bool)
    cover = np.repeat([1, 0.25], mask.size // 2)
    drawn = _lowest_keys(_with_random_keys((slice(0, 200),) * 2, mask, cover), 1000)
    assert (drawn[:, 1] >= 100).mean() == pytest.approx(0.2, abs=0.04)


def test_an_anomaly_weighs_an_edge_pixel_by_its_part_inside(run, tmp_path):
    fake = landscape.FakeSeries(landscape.dates("2021-05-01", 8), GRID)
    fake.counts[4, :, :, 11:] //= 2  # the neighbour's, but for a hundredth of a pixel
    field = shapely.box(500_160, 5_599_680, 500_270.1, 5_600_160)
    period = {"start": "2021-05-01", "end": "2021-06-05", "weather": "none"}
    result = run("anomalies", imagery=fake.save(tmp_path / "cube.nc"), aoi=layer([field]), **period)
    surprise = pixels(result["output"], "2021-05-21")
    weights = np.broadcast_to([1] * 11 + [0.01], surprise.shape)
    (row,) = (row for row in rows(result["table"]) if row["date"] == "2021-05-21")
    expected = np.sqrt(np.average(surprise**2, weights=weights))
    assert float(row["pixel_error"]) == pytest.approx(expected, abs=0.001)


def test_class_names_are_one_in_any_encoding_and_break_no_xml(crop_map, tmp_path):
    names = ["Ma\u00efs", "Mai\u0308s", "bell\x07pepper", "bell\x07pepper"] * 4
    result = crop_map(labels=layer([plot.centroid for plot in PLOTS], crop=names))
    assert set(facts(result)["legend"].values()) == {"Ma\u00efs", "bell\x07pepper", "unknown"}
    for name in ("out.qml", "out.tif.aux.xml"):
        text = ElementTree.tostring(ElementTree.parse(tmp_path / name).getroot(), "unicode")
        assert "bell\N{REPLACEMENT CHARACTER}pepper" in text
    assert "\x07" not in (tmp_path / "out.html").read_text("utf-8")
