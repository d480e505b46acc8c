"""A field that is set and has no effect gives a warning."""

import pytest

from kgvsf.tasks.registry import parse_request

PERIOD = {"start": "2021-04-01", "end": "2021-09-01"}
NEEDED = {
    "cloud-fill": {"date": "2021-06-01"},
    "next-clear-date": {"as_of": "2021-06-01"},
    "adapt": {"output": "model"},
    "fetch": {**PERIOD, "output": "cube.nc"},
    "passes": {**PERIOD, "output": "passes.csv"},
}
BOX = "3,50,3.1,50.1"
ONE_FEATURE = {"type": "FeatureCollection", "features": [{}]}
TWO_FEATURES = {"type": "FeatureCollection", "features": [{}, {}]}


def warnings_of(task, **fields):
    needed = NEEDED.get(task, PERIOD)
    return parse_request({"task": task, "output": "out.tif", **needed, **fields}).idle_fields()


@pytest.mark.parametrize(
    ("task", "fields", "idle"),
    [
        ("anomalies", {"imagery": "a.nc", "scheduler": "x", "bands": "x"}, "bands scheduler"),
        ("cloud-fill", {"bands": "B02", "offset": 0}, "bands offset"),
        ("cloud-fill", {"imagery": "https://example.org/v1", "date_format": "%Y"}, "date_format"),
        ("cloud-fill", {"scale": 0.5, "offset": 1000}, "scale"),
        ("cloud-fill", {"imagery": "https://example.org/v1", "scale": 1, "offset": 0}, ""),
        ("cloud-fill", {"imagery": "a.nc", "scale": 1, "offset": 0}, ""),
        ("cloud-fill", {"imagery": "scenes", "bands": "B02", "offset": 0, "scale": 1}, ""),
        ("cloud-fill", {"files": ["a.tif"], "scale": 1}, ""),
        ("cloud-fill", {"files": ["a.tif"], "imagery": "a.nc", "scale": 1}, "imagery"),
        ("cloud-fill", {"step": 5}, "step"),
        ("cloud-fill", {"date": None, **PERIOD, "step": 5}, ""),
        ("cloud-fill", {"aoi": BOX, "aoi_crs": "EPSG:32631", "scheduler": "x"}, ""),
        ("cloud-fill", {"aoi_crs": "EPSG:32631"}, "aoi_crs"),
        ("cloud-fill", {"aoi": "farm.gpkg", "aoi_crs": "EPSG:32631"}, "aoi_crs"),
        ("crop-map", {"labels": "a.gpkg", "label_field": "crop", "clusters": 5}, "clusters"),
        ("crop-map", {"classifier": "a.classifier", "clusters": 5}, "clusters"),
        ("crop-map", {"label_field": "crop", "clusters": 5, "scheduler": "x"}, "label_field"),
        ("soil-moisture", {"aoi": BOX, "scheduler": "x"}, "scheduler"),
        ("soil-moisture", {"aoi": ONE_FEATURE, "scheduler": "x"}, "scheduler"),
        ("soil-moisture", {"aoi": TWO_FEATURES, "scheduler": "x"}, ""),
        ("soil-moisture", {"parcels": "a.gpkg", "scheduler": "x"}, ""),
        ("soil-moisture", {"parcels": "a.gpkg", "aoi": BOX, "scheduler": "x"}, "scheduler"),
        ("soil-moisture", {"imagery": "none", "exclude": "2021-06-01"}, "exclude"),
        ("next-clear-date", {"horizon": 9, "end": "2021-06-20"}, "horizon"),
        ("next-clear-date", {"horizon": 9}, ""),
        ("adapt", {"experiment": "E2"}, "experiment"),
        ("adapt", {"experiment": "E2", "method": "prithvi"}, ""),
        ("fetch", {"device": "cpu", "weather": "power"}, "device"),
        ("passes", {"device": "cpu", "weather": "power"}, "weather device"),
    ],
)
def test_the_fields_with_no_effect_are_named(task, fields, idle):
    assert [warning.split()[0] for warning in warnings_of(task, **fields)] == idle.split()


def test_a_default_that_is_sent_does_not_count_as_set():
    assert warnings_of("cloud-fill", step=10.0, aoi_crs="EPSG:4326", bands="") == []
    assert warnings_of("passes", device="auto", weather="auto", exclude=[]) == []


def test_a_warning_says_why():
    assert warnings_of("anomalies", imagery="a.nc", bands="x", scheduler="x") == [
        "bands has no effect: it describes your own scene files, and the imagery is a cube.",
        "scheduler has no effect: anomalies does not use it.",
    ]
