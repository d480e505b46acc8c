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
from tests.support.files import SHARED, needs_shared, pixels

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
