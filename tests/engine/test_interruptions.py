import json
import random
import subprocess
import time

import numpy as np
import pytest
import torch

import kgvsf
from kgvsf.batching import GPU_PIXELS
from kgvsf.tasks.images import cloud_fill
from tests.support import landscape
from tests.support.files import KGVSF, pixels

AREA = [
    "--aoi",
    ",".join(map(str, landscape.grid(160).boundingbox)),
    "--aoi-crs",
    "EPSG:32631",
    "--weather",
    "none",
]


def fetch(output):
    return [
        KGVSF,
        "fetch",
        *AREA,
        "--start",
        "2021-03-01",
        "--end",
        "2021-09-01",
        "--output",
        output,
    ]


def fill(output):
    return [KGVSF, "cloud-fill", *AREA, "--date", "2021-06-10", "--output", output]


def test_twenty_kills_leave_nothing_corrupt(catalogue, tmp_path, monkeypatch):
    def timed(command):
        start = time.monotonic()
        subprocess.run(command, check=True, capture_output=True)
        return time.monotonic() - start

    outputs = tmp_path / "outputs"
    jobs = [fetch(outputs / "cube.nc"), fill(outputs / "map.tif")]
    timed(jobs[0])  # the look-alike makes its files on first use
    monkeypatch.setenv("KGVSF_HOME", str(tmp_path / "timing"))
    seconds = [timed(job) for job in jobs]
    before, chance = {path: path.read_bytes() for path in outputs.iterdir()}, random.Random(0)
    for kill in range(20):
        monkeypatch.setenv("KGVSF_HOME", str(tmp_path / f"home-{kill // 4}"))
        with subprocess.Popen(
            jobs[kill % 2], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            time.sleep(chance.uniform(0.2, 1) * seconds[kill % 2])
            process.kill()
        assert {path: path.read_bytes() for path in outputs.glob("[!.]*")} == before
    time.sleep(2)  # a staging folder younger than this is taken to be alive
    for job in jobs:
        timed(job)
    assert {path: path.read_bytes() for path in outputs.iterdir()} == before


@pytest.mark.parametrize("job", [fetch, fill])
def test_a_full_disk_is_an_error_and_keeps_the_earlier_result(catalogue, tmp_path, job):
    import resource

    output = tmp_path / ("cube.nc" if job is fetch else "map.tif")
    output.write_bytes(b"earlier")
    limit = resource.RLIMIT_FSIZE, (40_000, 40_000)
    answer = subprocess.run(
        job(output), preexec_fn=lambda: resource.setrlimit(*limit), capture_output=True, text=True
    )
    assert answer.returncode == 1
    assert "disk" in answer.stderr.splitlines()[-1]
    assert [(path, path.read_bytes()) for path in tmp_path.iterdir()] == [(output, b"earlier")]


def test_two_runs_share_one_cache_and_one_folder(catalogue, tmp_path):
    runs = [subprocess.Popen(fill(tmp_path / f"{n}.tif"), stdout=subprocess.PIPE) for n in range(2)]
    first, second = (pixels(json.loads(run.communicate()[0])["output"]) for run in runs)
    assert np.array_equal(first, second)


def test_a_gpu_out_of_memory_shrinks_the_batch_and_then_gives_way(fake, tmp_path, monkeypatch):
    tried, real = [], cloud_fill.run

    def starved(request, job):
        tried.append((request.device, GPU_PIXELS.get()))
        result = real(request, job)
        if request.device != "cpu":
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return result

    monkeypatch.setattr(cloud_fill, "run", starved)
    request = {"imagery": fake.save(tmp_path / "cube.nc"), "weather": "none", "date": "2021-06-12"}
    result = kgvsf.run({"task": "cloud-fill", "output": tmp_path / "a.tif", **request})
    assert tried == [("auto", 65_536), ("auto", 4096), ("cpu", 4096)]
    assert result["warnings"][1] == "The GPU ran out of memory. Going on with the CPU."
