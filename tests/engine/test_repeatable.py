"""A job's numbers depend on its request alone, and it leaves the caller's torch as it was."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_limits

from tests.support import landscape
from tests.support.files import pixels

JOBS = {
    "cloud-fill": {"date": "2021-05-31", "ndvi": True},
    "crop-map": {"start": "2021-05-01", "end": "2021-07-01"},
}


@pytest.fixture(autouse=True)
def torch_restored():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
    torch.set_default_dtype(torch.float32)


@pytest.fixture
def inputs(tmp_path):
    fake = landscape.FakeSeries(landscape.dates("2021-05-11", 9), landscape.grid((40, 600)))
    fake.cloud("2021-05-31", np.indices(fake.shape)[1] % 300 < 140)
    return {"imagery": fake.save(tmp_path / "cube.nc"), "weather": "none"}


@pytest.mark.parametrize("task", JOBS)
def test_every_raster_is_the_same_whatever_the_number_of_threads(task, inputs, run):
    def rasters(threads):
        with threadpool_limits(threads):
            torch.set_num_threads(threads)
            result = run(task, f"{threads}.tif", **JOBS[task], **inputs)
        return {role: pixels(path) for role, path in result.items() if str(path).endswith(".tif")}

    one, several = rasters(1), rasters(3)
    assert len(one) > 1
    np.testing.assert_equal(one, several)


def test_the_callers_settings_neither_matter_nor_change(inputs, run):
    usual = run("cloud-fill", "usual.tif", **JOBS["cloud-fill"], **inputs)
    torch.set_num_threads(5)
    torch.set_flush_denormal(False)
    torch.set_default_dtype(torch.float64)
    random_state = torch.get_rng_state()
    unusual = run("cloud-fill", "unusual.tif", **JOBS["cloud-fill"], **inputs)
    assert np.array_equal(pixels(usual["output"]), pixels(unusual["output"]))
    assert torch.get_num_threads() == 5 and torch.get_default_dtype() == torch.float64
    assert sys.float_info.min / 2 > 0
    assert torch.equal(torch.get_rng_state(), random_state)
    with ThreadPoolExecutor() as later:
        assert later.submit(torch.get_num_threads).result() == 5
