"""What each format version wrote still opens whole. The files in `tests/stored` never change."""

from contextlib import closing
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from kgvsf.sources.imagery.netcdf_cube import NetcdfCube
from tests.support import landscape
from tests.support.files import facts, pixels

FIRST = Path(__file__).parents[1] / "stored" / "1"
GRID = landscape.grid(72, west=500_160, north=5_600_160)
FAKE = landscape.FakeSeries(landscape.dates("2021-03-05", 8, step=30), GRID)


def test_a_cube_of_format_1():
    with closing(NetcdfCube(FIRST / "cube.nc")) as cube:
        assert cube.grid == GRID
        assert np.array_equal(cube.read_bands(range(8), cube.whole), FAKE.counts)
        assert cube.weather.last_day == 18_929


def test_a_classifier_of_format_1(run):
    season = {"imagery": str(FIRST / "cube.nc"), "start": "2021-03-01", "end": "2021-10-30"}
    result = run("crop-map", classifier=FIRST / "crops.classifier", **season)
    names = np.vectorize(lambda code: facts(result)["legend"][str(code)])
    centres = np.s_[12::24, 12::24]
    expected = np.char.add("crop ", landscape.crop_of(GRID)[centres].astype(str))
    assert np.array_equal(names(np.squeeze(pixels(result["output"], "class"))[centres]), expected)


def test_a_model_of_format_1(run, tmp_path):
    """The classifier holds a model folder's files, byte for byte."""
    (folder := tmp_path / "model").mkdir()
    for name, content in load_file(FIRST / "crops.classifier").items():
        if name.startswith("files/"):
            (folder / name.removeprefix("files/")).write_bytes(content.tobytes())
    day = landscape.dates("2021-06-18", 1)[0]
    result = run(
        "cloud-fill", imagery=str(FIRST / "cube.nc"), date=str(day), model=folder, method="network"
    )
    assert abs(pixels(result["output"]).astype(int) - landscape.ground(GRID, day)).mean() < 200
