import os
import signal

import numpy as np
import pytest
import shapely
from distributed import LocalCluster

import kgvsf
from tests.support import landscape
from tests.support.files import layer, pixels, rows, saved


@pytest.fixture
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as two:
        yield two


def test_workers_give_the_same_pixels_even_if_one_is_killed(cluster, tmp_path):
    class Saboteur(kgvsf.Progress):
        def show(self, stage, done, total):
            if stage.startswith(("Image", "Classifying")) and done == 1 and not killed:
                killed.append(cluster.workers[0].pid)
                os.kill(killed[0], signal.SIGKILL)

    fake, killed = (
        landscape.FakeSeries(landscape.dates("2021-05-11", 9), landscape.grid((40, 2100))),
        [],
    )
    fake.cloud("2021-05-31", np.indices(fake.shape)[1] % 300 < 150)
    common = {"imagery": fake.save(tmp_path / "cube.nc"), "weather": "none"}
    for job in (
        {"task": "cloud-fill", "date": "2021-05-31"},
        {"task": "crop-map", "start": "2021-05-01", "end": "2021-07-01"},
    ):
        alone = kgvsf.run(job | common | {"output": tmp_path / "alone.tif"})
        shared = kgvsf.run(
            job
            | common
            | {"output": tmp_path / "shared.tif", "scheduler": cluster.scheduler_address},
            Saboteur(),
        )
        assert np.array_equal(pixels(alone["output"]), pixels(shared["output"]))
    assert killed


def test_groups_of_parcels_go_to_workers(cluster, run):
    parcels = layer([shapely.Point(lon, 50).buffer(0.001) for lon in (3, 4, 5)], 4326)
    request = {
        "aoi": parcels,
        "imagery": "none",
        "weather": "power",
        "start": "2021-06-01",
        "end": "2021-06-03",
    }
    alone = run("soil-moisture", "a.tif", **request)
    shared = run("soil-moisture", "b.tif", scheduler=cluster.scheduler_address, **request)
    assert [r["soil_moisture"] for r in rows(alone["parcel_table"])] == [
        r["soil_moisture"] for r in rows(shared["parcel_table"])
    ]


def test_workers_get_the_fit_and_need_no_labels(cluster, run, tmp_path):
    fake = landscape.FakeSeries(landscape.dates("2021-04-01", 14, 10), landscape.grid((72, 600)))
    shapes, peaks = landscape.fields(fake.grid)
    crops = np.where(peaks < 175, "early", "late").tolist()
    labels = saved(tmp_path / "labels.geojson", layer(shapes, crop=crops))
    job = {"imagery": fake.save(tmp_path / "cube.nc"), "weather": "none", "labels": labels}
    job |= {"task": "crop-map", "label_field": "crop", "start": "2021-04-01", "end": "2021-08-20"}
    alone = run(name="alone.tif", **job)

    class RemovesLabels(kgvsf.Progress):
        def show(self, stage, done, total):
            if stage.startswith("Classifying"):
                labels.unlink(missing_ok=True)

    job |= {"output": tmp_path / "shared.tif", "scheduler": cluster.scheduler_address}
    shared = kgvsf.run(job, RemovesLabels())
    assert not labels.exists()
    assert np.array_equal(pixels(alone["output"]), pixels(shared["output"]))


def test_workers_find_inputs_that_are_named_from_the_current_folder(
    cluster, fake, tmp_path, monkeypatch
):
    fake.save(tmp_path / "cube.nc")
    monkeypatch.chdir(tmp_path)
    job = {"task": "cloud-fill", "imagery": "cube.nc", "weather": "none", "date": "2021-06-10"}
    result = kgvsf.run(job | {"output": "out.tif", "scheduler": cluster.scheduler_address})
    assert np.array_equal(pixels(result["output"]), fake.counts[fake.index("2021-06-10")])


def test_a_workers_warning_reaches_the_result(cluster, run):
    parcels = layer([shapely.box(lon, 50, lon + 0.5, 50.001) for lon in (3, 5)], 4326)
    result = run(
        "soil-moisture",
        aoi=parcels,
        imagery="none",
        weather="power",
        start="2021-06-01",
        end="2021-06-03",
        scheduler=cluster.scheduler_address,
    )
    assert result["warnings"][0].startswith("In 2 of 2 groups of parcels: The area spans several")
