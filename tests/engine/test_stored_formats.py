"""What each format version wrote still opens whole. The files in `tests/stored` never change."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from kgvsf.cli import main
from kgvsf.sources.imagery.netcdf_cube import NetcdfCube
from kgvsf.training.corpus import read_corpus
from tests.support import landscape
from tests.support.files import facts, pixels

FIRST = Path(__file__).parents[1] / "stored" / "1"
GRID = landscape.grid(72, west=500_160, north=5_600_160)
FAKE = landscape.FakeSeries(landscape.dates("2021-03-05", 8, step=30), GRID)
# The corpus was made from `field.nc`, and the model in `adapted` was adapted to it.
FIELD = landscape.FakeSeries(landscape.dates("2021-01-01", 30), landscape.grid(16))
FIELD.counts[:] = FIELD.truth[0] + 40 * np.arange(30)[:, None, None, None]
FIELD.cloud("2021-01-21", slice(4))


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


def test_a_corpus_of_format_1():
    (source,) = read_corpus(FIRST / "corpus")
    assert (source.name, source.weight, source.credit) == ("field", 2, "generated")
    (site,) = source.sites
    days = np.array(FIELD.days, "M8[D]").astype(int)
    assert np.array_equal(site.days, days)
    assert np.array_equal(site.counts.permute(2, 3, 0, 1), FIELD.counts)
    assert site.has_band.tolist() == [True] * 6
    assert not site.usable[:4, :, 4].any()
    assert site.usable[..., 5:].all()
    assert site.measured.tolist() == pytest.approx(1 - site.usable.numpy().mean((0, 1)))
    assert site.latitude == pytest.approx(50.55, abs=0.01)
    for name, values in landscape.climate(days).items():
        assert site.weather_on(days, [name])[:, 0] == pytest.approx(values, abs=1e-4)


def test_a_corpus_of_format_1_trains(tmp_path):
    options = ["--steps=12", "--batch=4", f"--output={tmp_path}"]
    assert main(["pretrain", f"--corpus={FIRST / 'corpus'}", *options]) == 0
    card = json.loads((tmp_path / "kgvsf.json").read_text())
    assert card["data"] == [{"name": "field", "weight": 2, "credit": "generated"}]
    assert card["losses"][-1]["forecast"] < 0.8 * card["losses"][1]["forecast"]


@pytest.mark.parametrize("how", ["named", "found"])
def test_an_adapted_model_of_format_1(run, tmp_path, monkeypatch, how):
    """A job finds it by its folders' names: digests of the grid, and of pixels of the imagery."""
    monkeypatch.setenv("KGVSF_HOME", str(tmp_path / "home"))
    request = {"date": "2021-06-15", "as_of": "2021-05-26", "method": "network"}
    if how == "named":
        (request["model"],) = FIRST.glob("adapted/*/*")
    else:
        shutil.copytree(FIRST / "adapted", tmp_path / "home" / "adapted")
    result = run("future-image", imagery=str(FIRST / "field.nc"), **request)
    assert facts(result)["model"]["adapted"]
    as_released = [2115.0, 2424.9, 2836.0, 3554.2, 4260.6, 3745.2]  # each band's mean
    assert pixels(result["output"]).mean((1, 2)) == pytest.approx(as_released, abs=1)
