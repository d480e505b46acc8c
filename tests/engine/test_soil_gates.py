"""When imagery enters the soil moisture estimate, and where its interval is widened."""

import numpy as np
import pytest
import torch

from kgvsf.days import iso
from kgvsf.models.networks.soil import SoilModel
from kgvsf.models.store import load_model
from tests.support import landscape
from tests.support.files import box_of, column, daily_file, facts

DAYS = np.arange(*np.array(["2018-01-01", "2022-01-01"], "M8[D]").astype(int))
SHOWN = DAYS[-540:]  # the days of the imagery, and of the results
PROBED = 450  # the probes are read on this many of them
GRID = landscape.grid(32)
IRRIGATED = np.random.default_rng(1).random(len(SHOWN) // 30).repeat(30) < 0.5
IRRIGATION = 0.08  # m3/m3


@pytest.fixture
def soil(run, tmp_path):
    weather = daily_file(tmp_path / "weather.csv", DAYS, **landscape.climate(DAYS))
    period = {"start": iso(SHOWN[0]), "end": iso(SHOWN[-1]), "as_of": iso(SHOWN[-1]), "step": 90}

    def soil(name, **fields):
        defaults = {"imagery": "none", "weather": weather, **box_of(GRID), **period}
        return run("soil-moisture", name, **defaults | fields)

    return soil


@pytest.fixture
def irrigated(soil, tmp_path):
    """The true moisture of a field that is watered in some months, and a file of its probes."""
    truth = column(soil("rainfed.tif"), "soil_moisture") + IRRIGATION * IRRIGATED
    return truth, daily_file(tmp_path / "probes.csv", SHOWN[:PROBED], soil_moisture=truth)


def bare_field(path, dark):
    """Images of every tenth day, darker on the days that are `dark`."""
    fake = landscape.FakeSeries(landscape.dates(iso(SHOWN[0]), len(SHOWN) // 10, step=10), GRID)
    fake.counts[:] = fake.counts[0] * np.where(dark[::10], 0.8, 1)[:, None, None, None]
    return fake.save(path)


def test_imagery_that_shows_irrigation_improves_the_estimate(soil, irrigated, tmp_path):
    truth, probes = irrigated
    without = soil("without.tif", probes=probes)
    result = soil("with.tif", probes=probes, imagery=bare_field(tmp_path / "cube.nc", IRRIGATED))
    test = facts(result)["imagery"]
    assert test["used"]
    assert test["with_imagery"] < 0.7 * test["weather_only"]
    plain_error, error = (
        abs(column(each, "soil_moisture") - truth)[PROBED:].mean() for each in (without, result)
    )
    assert error < 0.7 * plain_error


def test_imagery_that_shows_something_else_changes_nothing(soil, irrigated, tmp_path):
    _, probes = irrigated
    unrelated = np.arange(len(SHOWN)) // 10 % 3 == 0
    without = soil("without.tif", probes=probes)
    result = soil("with.tif", probes=probes, imagery=bare_field(tmp_path / "cube.nc", unrelated))
    assert not facts(result)["imagery"]["used"]
    assert np.array_equal(column(result, "soil_moisture"), column(without, "soil_moisture"))


@pytest.mark.parametrize(("lon", "factor"), [(-120, 1), (3, 2.2), (125, 2.2)])
def test_the_level_is_less_sure_outside_north_america(soil, lon, factor):
    """At one latitude and in one weather, only the level's error differs from place to place."""

    def expected_error(lon):
        result = soil(f"{lon}.tif", aoi=[lon, 45, lon + 0.004, 45.004], aoi_crs="EPSG:4326")
        return (column(result, "high") - column(result, "soil_moisture")) / 1.85

    level_error = load_model(SoilModel, None, torch.device("cpu")).network.level_error.item()
    added_variance = np.median(expected_error(lon) ** 2 - expected_error(-100) ** 2)
    assert np.sqrt(1 + added_variance / level_error**2) == pytest.approx(factor, abs=0.02)
