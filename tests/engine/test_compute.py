"""Results as xarray and pandas objects."""

import tempfile

import numpy as np
import odc.geo.xr  # noqa: F401  (gives datasets their `odc`)
import pandas as pd
import pytest
import shapely
import xarray as xr

import kgvsf
from kgvsf.data.bands import BANDS
from tests.support import landscape
from tests.support.files import layer, pixels, rows

DAY = "2021-06-10"
SEASON = {"start": "2021-04-01", "end": "2021-08-24"}


@pytest.fixture
def cube(fake, tmp_path):
    fake.cloud(DAY, landscape.disc(fake.shape, 30, 60, 20))
    return {"imagery": fake.save(tmp_path / "cube.nc"), "weather": "none"}


def test_an_image_is_the_files_reflectance_on_the_same_grid(cube, fake, run):
    written = run("cloud-fill", date=DAY, ndvi=True, **cube)
    result = kgvsf.compute({"task": "cloud-fill", "date": DAY, "ndvi": True, **cube})
    image = result["output"]
    assert tuple(image.data_vars) == BANDS
    assert image.odc.geobox == fake.grid
    assert image.to_array().values == pytest.approx(pixels(written["output"]) / 10_000, abs=1e-6)
    assert np.array_equal(result["quality"]["source"], pixels(written["quality"], "source"))
    assert result["quality"]["source"].sel(x=500_605, y=5_599_695) == 2
    assert set(result) == set(written)
    assert result["verdict"] == written["verdict"]
    assert result["report"].lstrip().lower().startswith("<!doctype html")


def test_it_leaves_no_file(cube, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.chdir(scratch)
    result = kgvsf.compute({"task": "cloud-fill", "date": DAY, **cube})
    assert not list(scratch.iterdir())
    assert 0 < result["output"]["B04"].mean() < 1
    assert "scratch" not in str(result["provenance"])


def test_a_series_lies_along_time(cube):
    series = {"start": "2021-06-05", "end": "2021-06-15", "step": 5, "ndvi": True}
    result = kgvsf.compute({"task": "cloud-fill", **series, **cube})
    dates = pd.date_range("2021-06-05", periods=3, freq="5D")
    assert result["series"].indexes["time"].equals(dates)
    assert result["ndvi"].indexes["time"].equals(dates)
    modelled = (result["series_quality"]["source"] == 2).sum(["y", "x"])
    assert modelled[1] > 1000 > modelled[0]
    image = result["series"].sel(time=DAY)
    ndvi = (image["B8A"] - image["B04"]) / (image["B8A"] + image["B04"])
    assert result["ndvi"]["ndvi"].sel(time=DAY).values == pytest.approx(ndvi.values, abs=1e-4)


def test_outside_the_area_reflectance_is_nan_and_not_zero(cube, fake):
    disc = fake.grid.extent.geom.centroid.buffer(200)
    image = kgvsf.compute({"task": "cloud-fill", "date": DAY, "aoi": layer([disc]), **cube})
    red = image["output"]["B04"]
    assert np.isnan(red[0, 0]) and red.min() > 0


def test_parcels_are_a_frame_with_their_shapes_and_exact_ids(cube, fake, run):
    shapes = landscape.fields(fake.grid)[0][:3]
    job = {"date": DAY, "aoi": layer(shapes, id=[2**60 + 1, None, 7]), **cube}
    table = kgvsf.compute({"task": "cloud-fill", **job})["parcels"]
    assert (table["id"][0], table["id"].isna().tolist()) == (2**60 + 1, [False, True, False])
    assert shapely.equals(table["geometry"].values, shapes).all()
    written = rows(run("cloud-fill", **job)["parcel_table"])
    assert table["ndvi"].tolist() == [float(row["ndvi"]) for row in written]


def test_soil_moisture_has_a_table_and_a_map_of_the_same_days():
    place = {"aoi": [3, 50, 3.004, 50.004], "imagery": "none", "weather": "power"}
    result = kgvsf.compute({"task": "soil-moisture", **place, **SEASON})
    course = result["output"]["soil_moisture"].median(["y", "x"])
    assert course.indexes["time"].equals(pd.date_range(*SEASON.values()))
    assert course.values == pytest.approx(result["table"]["soil_moisture"], abs=1e-4)


@pytest.mark.parametrize(
    "job",
    [
        {"task": "crop-map", "clusters": 3, **SEASON},
        {"task": "anomalies", **SEASON},
        {"task": "embeddings", **SEASON},
        {"task": "next-clear-date", "as_of": "2021-08-25"},
        {"task": "future-image", "date": "2021-08-30", "as_of": "2021-08-25"},
        {"task": "fetch", **SEASON},
    ],
    ids=lambda job: job["task"],
)
def test_each_task_gives_a_dataset_on_the_cubes_grid(cube, fake, job):
    output = kgvsf.compute(job | cube)["output"]
    assert isinstance(output, xr.Dataset)
    assert output.odc.geobox == fake.grid


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"output": "a.tif"}, "writes no file"),
        ({"aoi": [3, 50, 3.6, 50.4], "task": "embeddings", "date": None, **SEASON}, "2000 MB"),
        ({"task": "cloud-fil"}, "Unknown task"),
    ],
)
def test_refusals_come_before_any_download(services, fields, message):
    job = {"task": "cloud-fill", "aoi": [3, 50, 3.01, 50.01], "date": DAY}
    with pytest.raises(kgvsf.InputError, match=message):
        kgvsf.compute(job | fields)
    assert not services.log


def test_imagery_may_be_a_dataset_or_an_array_of_bands(cube):
    job = {"task": "cloud-fill", "date": DAY, **cube}
    expected = kgvsf.compute(job)["output"]
    dataset = xr.load_dataset(cube["imagery"], decode_coords="all")[[*BANDS, "SCL"]]
    for imagery in (dataset, dataset.to_array("band")):
        xr.testing.assert_equal(kgvsf.compute(job | {"imagery": imagery})["output"], expected)
