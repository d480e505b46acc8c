"""The packaged plugin, in an empty profile, through real `qgis_process`."""

import json
import signal
import subprocess
import threading
from datetime import date
from pathlib import Path

import numpy as np
import pytest
import rasterio

from tests.support import landscape
from tests.support.files import SHARED, layer, needs_shared, pixels, rows, saved
from tests.support.scenes import Product

AREA = landscape.grid(40, west=landscape.WEST + 500)


def extent(box, epsg):
    bounds = box.extent.to_crs(epsg).boundingbox
    return f"{bounds.left},{bounds.right},{bounds.bottom},{bounds.top} [EPSG:{epsg}]"


@pytest.mark.parametrize("epsg", [32631, 3857])
def test_cloud_fill_of_an_extent(profile, catalogue, tmp_path, epsg):
    output = tmp_path / "Área de teste (1)" / "mapa.tif"
    result = profile.run("cloudfill", EXTENT=extent(AREA, epsg), DATE="2021-06-10", OUTPUT=output)
    with rasterio.open(result["OUTPUT"]) as raster:
        assert raster.bounds == pytest.approx(tuple(AREA.boundingbox), abs=10 * (epsg == 3857))
        grid = landscape.grid(raster.shape, west=raster.bounds.left, north=raster.bounds.top)
    truth = landscape.ground(grid, date(2021, 6, 10))
    assert abs(pixels(output).astype(int) - truth)[:, 1:].mean() < 20
    assert {1, 2} <= set(np.unique(pixels(result["QUALITY"], "source")))
    assert result["VERDICT"] in Path(result["REPORT"]).read_text()


def test_fetch_polygons_then_forecast_and_adapt_from_the_cube(profile, catalogue, tmp_path):
    field = AREA.extent.centroid.buffer(150).to_crs(4326)
    (tmp_path / "field.geojson").write_text(json.dumps(field.json))
    where = {"AOI": tmp_path / "field.geojson"}
    cube = profile.run(
        "fetch",
        IMAGERY=catalogue.stac,
        START="2021-03-01",
        END="2021-09-01",
        OUTPUT=tmp_path / "cube.nc",
        **where,
    )
    catalogue.log.clear()
    where["IMAGERY"] = cube["OUTPUT"]
    result = profile.run(
        "futureimage",
        DATE="2021-07-20",
        AS_OF="2021-07-01",
        NDVI=True,
        OUTPUT=tmp_path / "a.tif",
        **where,
    )
    ndvi = pixels(result["NDVI"])[0]
    assert np.isnan(ndvi[0, 0])
    assert 0.1 < ndvi[15, 15] < 1
    adapted = profile.run("adapt", MINUTES=0.02, OUTPUT=tmp_path / "model", **where)
    assert adapted["VERDICT"].startswith("Kept" if adapted["KEPT"] else "Not kept")
    assert not catalogue.log


@needs_shared
@pytest.mark.parametrize(
    ("algorithm", "as_of"), [("cloudfill", "2018-12-01"), ("futureimage", "2018-05-10")]
)
def test_real_imagery(profile, tmp_path, algorithm, as_of):
    cube = SHARED / "data/cubes/belgium-flanders-a.nc"
    result = profile.run(
        algorithm, IMAGERY=cube, DATE="2018-06-03", AS_OF=as_of, OUTPUT=tmp_path / "a.tif"
    )
    assert 200 < np.median(pixels(result["OUTPUT"], "B02")) < 1200


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"EXTENT": "3,3.1,50,50.1"}, "The extent has no CRS"),
        ({}, "There are no scenes"),
        ({"DATE": "2010-01-01"}, "before the Sentinel-2 archive"),
        ({"OUTPUT": f"{__file__}/a.tif"}, "Cannot write"),
    ],
)
def test_an_error_is_one_message_and_a_failing_exit(profile, tmp_path, inputs, message):
    inputs = {
        "EXTENT": extent(AREA, 4326),
        "DATE": "2021-06-10",
        "OUTPUT": tmp_path / "a.tif",
    } | inputs
    answer = profile.call("cloudfill", **inputs)
    assert answer.returncode == 1
    assert message in answer.stderr
    assert "Traceback" not in answer.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "There is no engine at"),
        ("echo broken library >&2; exit 7", "exit code 7. broken library"),
    ],
)
def test_a_missing_or_broken_engine(profile, tmp_path, monkeypatch, script, message):
    monkeypatch.setenv("KGVSF_ENGINE", str(engine := tmp_path / "kgvsf"))
    if script:
        engine.write_text(f"#!/bin/sh\n{script}\n")
        engine.chmod(0o755)
    answer = profile.call(
        "cloudfill", EXTENT=extent(AREA, 4326), DATE="2021-06-10", OUTPUT=tmp_path / "a.tif"
    )
    assert answer.returncode == 1
    assert message in answer.stderr


def test_ctrl_c_cancels_and_leaves_nothing(profile, catalogue, tmp_path):
    started, release = threading.Event(), threading.Event()
    catalogue.fault = lambda path: (
        (started.set(), release.wait(30), None)[-1] if "B04" in path else None
    )
    inputs = [f"EXTENT={extent(AREA, 4326)}", "DATE=2021-06-10", f"OUTPUT={tmp_path / 'a.tif'}"]
    command = [profile.program, "--json", "run", "kgvsf:cloudfill", "--", *inputs]
    with subprocess.Popen(
        command, env=profile.environment(), stderr=subprocess.PIPE, text=True
    ) as process:
        assert started.wait(60)
        process.send_signal(signal.SIGINT)
        assert "Cancelled" in process.communicate(timeout=15)[1]
    release.set()
    assert process.returncode != 0
    assert not list(tmp_path.iterdir())


def test_crops_embeddings_and_field_regression(profile, tmp_path):
    fake = landscape.FakeSeries(
        landscape.dates("2021-03-05", 12, step=20),
        landscape.grid(120, west=500_160, north=5_600_160),
    )
    fields, peaks = landscape.fields(fake.grid)
    parcels = saved(
        tmp_path / "fields.geojson",
        layer(fields, peak=peaks.tolist(), crop=["late" if p > 175 else "early" for p in peaks]),
    )
    common = {
        "IMAGERY": fake.save(tmp_path / "cube.nc"),
        "WEATHER": "none",
        "START": "2021-03-01",
        "END": "2021-10-30",
    }
    crops = profile.run(
        "cropmap",
        LABELS=parcels,
        LABEL_FIELD="crop",
        AOI=parcels,
        OUTPUT=tmp_path / "a.tif",
        **common,
    )
    table = rows(tmp_path / "a.parcels.csv")
    assert np.mean([row["crop"] == row["kgvsf_crop"] for row in table]) > 0.9
    assert Path(crops["CLASSIFIER"]).exists()
    assert (
        pixels(profile.run("embeddings", OUTPUT=tmp_path / "b.tif", **common)["PREVIEW"]).min() > 0
    )
    profile.run(
        "fieldregression", RECORDS=parcels, VALUE_FIELD="peak", OUTPUT=tmp_path / "c.tif", **common
    )
    assert pixels(tmp_path / "c.tif")[0, -12, 12] == pytest.approx(peaks[0], abs=4)


def test_soil_next_clear_date_and_anomalies(profile, fake, tmp_path):
    fake.cloud("2021-06-10", masked=False)
    (tmp_path / "probes.csv").write_text("Date;Soil moisture\n14.06.2021;31,5\n")
    cube, period = fake.save(tmp_path / "cube.nc"), {"START": "2021-05-01", "END": "2021-07-01"}
    soil = profile.run(
        "soilmoisture",
        IMAGERY=cube,
        PROBES=tmp_path / "probes.csv",
        OUTPUT=tmp_path / "a.tif",
        **period,
    )
    assert pixels(soil["OUTPUT"], "2021-06-14") == pytest.approx(0.315, abs=0.01)
    clear = profile.run(
        "nextcleardate", IMAGERY=cube, AS_OF="2021-08-25", HORIZON=10, OUTPUT=tmp_path / "b.tif"
    )
    assert clear["LIKELIEST_DATE"] == "2021-08-29"
    assert (
        rows(profile.run("anomalies", IMAGERY=cube, OUTPUT=tmp_path / "c.tif", **period)["TABLE"])[
            0
        ]["date"]
        == "2021-06-10"
    )


def test_500_parcels_in_one_call_with_three_failures_and_a_rerun(profile, services, tmp_path):
    places = [
        landscape.grid(96, epsg, west, 5_599_920)
        for epsg, west in ((32631, 500_160), (32632, 360_000), (32631, 650_160))
    ]
    shapes = []
    for number, (place, count) in enumerate(zip(places, (250, 247, 3), strict=True)):
        services.earth_search += [
            Product(day, place, tile=f"3{number}AAA") for day in landscape.dates("2021-05-26", 7)
        ]
        shapes += [
            place[n // 16 * 6 :, n % 16 * 6 :][:6, :6].extent.to_crs(4326).geom
            for n in range(count)
        ]
    (folder := tmp_path / "Área de teste (1)").mkdir()
    inputs = {
        "AOI": saved(folder / "talhões.geojson", layer(shapes, 4326, código=range(1000, 1500))),
        "DATE": "2021-06-12",
        "OUTPUT": folder / "mapa.tif",
    }
    services.fault = lambda path: 404 if "32AAA" in path else None
    answer = profile.call("cloudfill", **inputs)
    assert answer.returncode == 1
    assert "497 of 500 parcels have a result" in answer.stderr
    assert [row["código"] for row in rows(folder / "mapa.parcels.csv") if not row["ndvi"]] == [
        "1497",
        "1498",
        "1499",
    ]
    services.fault, services.log = lambda path: None, []
    profile.run("cloudfill", **inputs)
    assert all(row["status"] == "done" for row in rows(folder / "mapa.parcels.csv"))
    assert all("32AAA" in call for call in services.calls(".tif"))
