"""Bands that no network takes are filled and forecast, and change nothing else."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import rasterio
import torch
from hypothesis import given
from hypothesis import strategies as st

from kgvsf import InputError
from kgvsf.data.bands import BANDS, EXTRA_BANDS, filled_slots, in_product_order
from kgvsf.data.cube import Acquisition
from kgvsf.data.weather import Weather
from kgvsf.models.networks.image_model import ImageModel
from kgvsf.models.networks.kgvsf import PRESETS
from kgvsf.models.networks.spear import SpearNext
from kgvsf.models.store import SHIPPED, load_model, save_model
from kgvsf.outputs.cube_file import cube_file
from tests.support import landscape
from tests.support.files import facts, pixels
from tests.support.prithvi import save_checkpoint

CPU = torch.device("cpu")
TEN = (*BANDS, "B05", "B06", "B07", "B08")
GRID = landscape.grid(48)
PATCH = landscape.disc((48, 48), 24, 24, 13)
DAY = "2021-06-10"
ERRORS = [f"{band}_error" for band in TEN]


def with_red_edge(six):
    """(..., 10, y, x): mixtures of red and near infrared, with a lasting pattern of their own."""
    red, nir = six[..., 2:3, :, :], six[..., 3:4, :, :]
    share = np.array([0.25, 0.7, 0.9, 0.97])[:, None, None]
    pattern = 0.85 + 0.3 * landscape.scatter(*landscape.centres(GRID), 30, 7)
    return np.concatenate([six, (red * (1 - share) + nir * share) * pattern], -3).round()


class TenBands:
    """Clear from April to August, but for a cloud on `DAY` and an overcast 20 June."""

    def __init__(self):
        fake = landscape.FakeSeries(landscape.dates("2021-04-01", 15, step=10), GRID)
        self.days, self.at = fake.days, fake.index(DAY)
        self.truth = with_red_edge(fake.truth)
        self.truth[self.at, 6:] *= 1.1  # only the day's own clear part shows this
        noise = np.random.default_rng(0).normal(1, 0.01, self.truth.shape)
        self.counts = (self.truth * noise).round().astype(np.uint16)
        self.scl = fake.scl
        for at, where in ((self.at, PATCH), (self.at + 1, ...)):
            self.counts[at][:, where] = 6000
            self.scl[at][where] = 9

    def save(self, path, bands=TEN):
        passes = [Acquisition(datetime(d.year, d.month, d.day, 11, tzinfo=UTC)) for d in self.days]
        window = slice(0, 48), slice(0, 48)
        with cube_file(path, GRID, passes, Weather(), []) as cube:
            for at in range(len(passes)):
                cube.write("SCL", at, window, self.scl[at])
                for band in bands:
                    cube.write(band, at, window, self.counts[at, TEN.index(band)])
        return {"imagery": str(path), "weather": "none"}


@pytest.fixture
def ten():
    return TenBands()


def descriptions(path):
    with rasterio.open(path) as raster:
        return raster.descriptions


@pytest.mark.parametrize(
    ("task", "fields"),
    [
        ("cloud-fill", {"date": DAY}),
        ("cloud-fill", {"date": "2021-06-20"}),
        ("future-image", {"date": "2021-08-09", "as_of": "2021-07-30"}),
    ],
    ids=["partly hidden", "overcast", "forecast"],
)
def test_the_six_bands_and_the_backtest_are_those_of_a_six_band_cube(
    ten, run, tmp_path, task, fields
):
    ten.counts[3, 6] = 0  # holes in the extra bands must not reach the six
    ten.counts[5:9, 7, :10] = 0
    ten.counts[6, 9, 20:30] = 40_000
    six = run(task, "six.tif", **ten.save(tmp_path / "six.nc", BANDS), **fields)
    wide = run(task, "ten.tif", **ten.save(tmp_path / "ten.nc"), **fields)
    assert descriptions(wide["output"]) == TEN
    assert descriptions(wide["quality"]) == ("source", "age_days", *ERRORS)
    assert np.array_equal(pixels(wide["output"], *BANDS), pixels(six["output"]))
    same = ("age_days", *ERRORS[:6])
    assert np.array_equal(pixels(wide["quality"], *same), pixels(six["quality"], *same))
    for key in ("blend", "backtest", "verdict"):
        assert facts(wide)[key] == facts(six)[key]
    assert len(facts(wide)["backtest"]["dates"]) >= 3
    assert pixels(wide["output"]).min() > 0


def test_the_clear_part_of_the_day_corrects_the_extra_bands(ten, run, tmp_path):
    result = run("cloud-fill", **ten.save(tmp_path / "ten.nc"), date=DAY)
    image = pixels(result["output"])[6:].astype(int)
    error = pixels(result["quality"], *ERRORS[6:])
    observed = pixels(result["quality"], "source") == 1
    assert observed.mean() > 0.5
    assert np.array_equal(image[:, observed], ten.counts[ten.at, 6:][:, observed])
    assert not error[:, observed].any()
    assert error[:, PATCH].min() > 0
    assert abs(image / ten.truth[ten.at, 6:] - 1)[:, PATCH].mean() < 0.02  # 0.09 without


def test_each_extra_band_gets_an_interval_for_its_own_errors(ten, run, tmp_path):
    ten.counts[:, 7] = ten.counts[:, 7] * np.random.default_rng(1).normal(1, 0.2, ten.scl.shape)
    result = run(
        "cloud-fill", **ten.save(tmp_path / "ten.nc"), date="2021-07-20", exclude="2021-07-20"
    )
    misses = abs(pixels(result["output"]).astype(int) - ten.counts[11])[6:]
    error = pixels(result["quality"], *ERRORS[6:])
    assert error[1].mean() > 1.7 * error[2].mean()
    assert ((misses <= error).mean((1, 2)) > 0.7).all()
    assert misses[2:].mean() < 0.04 * ten.counts[11, 8:].mean()


@pytest.mark.parametrize("dates", [[7], slice(None)], ids=["on the day", "on every date"])
def test_a_hole_in_an_extra_band_is_filled_and_marked(ten, run, tmp_path, dates):
    ten.truth[ten.at, 6:] /= 1.1
    ten.counts[ten.at, 6:] = ten.counts[ten.at, 6:] / 1.1
    ten.counts[dates, 7, :4] = 0
    result = run("cloud-fill", **ten.save(tmp_path / "ten.nc"), date=DAY)
    image = pixels(result["output"]).astype(int)
    source, age, *errors = pixels(result["quality"])
    assert (source[:4] == 2).all()
    assert (source[44:] == 1).all()
    assert not age[:4].any()
    assert np.array_equal(np.delete(image, 7, 0)[:, :4], np.delete(ten.counts[ten.at], 7, 0)[:, :4])
    assert [bool(error[:4].any()) for error in errors] == [band == "B06" for band in TEN]
    misses = abs(image[7] - ten.truth[ten.at, 7])[:4]
    assert (misses <= errors[7][:4]).mean() > 0.8
    assert misses.mean() < (50 if dates == [7] else 300)


def test_an_extra_band_with_no_data_at_all_stays_empty(ten, run, tmp_path):
    ten.counts[:, 8] = 0
    result = run("cloud-fill", **ten.save(tmp_path / "ten.nc"), date=DAY)
    image = pixels(result["output"])
    assert not image[8].any()
    assert np.delete(image, 8, 0).min() > 0
    assert any("no clear value of B07" in warning for warning in result["warnings"])


@pytest.mark.parametrize(
    ("task", "fields"),
    [("crop-map", {"clusters": 3}), ("anomalies", {})],
    ids=["clusters", "anomalies"],
)
def test_other_tasks_ignore_the_extra_bands(ten, run, tmp_path, task, fields):
    ten.counts[2:5, 6:, :20] = 0
    fields = fields | {"start": "2021-04-01", "end": "2021-08-20"}
    six = run(task, "six.tif", **ten.save(tmp_path / "six.nc", BANDS), **fields)
    wide = run(task, "ten.tif", **ten.save(tmp_path / "ten.nc"), **fields)
    assert np.array_equal(pixels(wide["output"]), pixels(six["output"]), equal_nan=True)


@pytest.mark.parametrize(
    ("available", "expected"),
    [
        ("B08 B07 B06 B05 B12 B11 B8A B04 B03 B02 B01", " ".join(TEN)),
        ("B02 B03 B04 B05 B08 B11 B12", "B02 B03 B04 B08 B11 B12 B05"),
        ("B05 B06 B07 B8A B11 B12", "B8A B11 B12 B05 B06 B07"),
        ("B05 B06", ""),
    ],
)
def test_the_order_of_a_cubes_bands(available, expected):
    assert in_product_order(available.split()) == tuple(expected.split())


@given(st.sets(st.sampled_from(TEN)))
def test_every_band_of_a_cube_has_one_slot(available):
    bands = in_product_order(available)
    filled = filled_slots(BANDS + EXTRA_BANDS, bands)
    assert list(filled.values()) == list(range(len(bands)))


def test_a_model_that_the_first_release_adapted_is_found_among_extra_bands(
    run, tmp_path, monkeypatch
):
    stored = Path(__file__).parents[1] / "stored" / "1"
    monkeypatch.setenv("KGVSF_HOME", str(tmp_path / "home"))
    shutil.copytree(stored / "adapted", tmp_path / "home" / "adapted")
    cube = shutil.copyfile(stored / "field.nc", tmp_path / "field.nc")
    with netCDF4.Dataset(cube, "a") as file:
        for band in EXTRA_BANDS:
            file.createVariable(band, "u2", ("time", "y", "x"))[:] = file["B8A"][:]
            file[band].grid_mapping = file["B8A"].grid_mapping
    result = run("future-image", imagery=str(cube), date="2021-06-15", as_of="2021-05-26")
    assert descriptions(result["output"]) == TEN
    assert facts(result)["model"]["adapted"]


def test_prithvi_fills_only_the_six(ten, run, tmp_path):
    fields = {"date": DAY, "method": "prithvi", "model": save_checkpoint(tmp_path)}
    result = run("cloud-fill", **ten.save(tmp_path / "ten.nc"), **fields)
    assert descriptions(result["output"]) == BANDS
    assert pixels(result["output"]).min() > 0


def test_a_card_names_its_bands_and_one_without_them_means_the_six(tmp_path):
    save_model(tmp_path, load_model(ImageModel, None, CPU).network, {})
    path = tmp_path / "kgvsf.json"
    card = json.loads(path.read_text())
    assert (card.pop("bands"), card["format"]) == (list(BANDS), 1)
    assert json.loads((SHIPPED / "lewm.json").read_text())["bands"] == list(BANDS[:4])
    path.write_text(json.dumps(card))
    assert load_model(ImageModel, tmp_path, CPU).network.bands == BANDS


def test_a_card_with_bands_that_its_network_cannot_take_is_refused(tmp_path):
    save_model(tmp_path, load_model(SpearNext, None, CPU).network, {})
    path = tmp_path / "spear.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"bands": BANDS[::-1]}))
    with pytest.raises(InputError, match="cannot give it the bands B12 B11"):
        load_model(SpearNext, tmp_path, CPU)


def test_a_network_gets_the_further_bands_that_its_card_names(ten, run, tmp_path):
    network = ImageModel(PRESETS["small"], (*BANDS, "B06"))  # untrained, it returns the anchor
    torch.nn.init.constant_(network.head.change.bias[6:], 2)
    (folder := tmp_path / "model").mkdir()
    save_model(folder, network, {})
    fields = ten.save(tmp_path / "ten.nc") | {"date": "2021-07-15", "method": "network"}
    ratio = pixels(run("cloud-fill", model=folder, **fields)["output"]) / ten.truth[10:12].mean(0)
    assert ratio[7].mean() > 1.4
    assert ratio[:6].mean() == pytest.approx(1, abs=0.05)
