import time
from contextlib import closing
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import kgvsf
from kgvsf.sources import web
from kgvsf.sources.imagery import catalogue as stac
from kgvsf.sources.imagery.netcdf_cube import NetcdfCube
from kgvsf.sources.weather import services as weather_services
from kgvsf.sources.weather.pace import Pace
from tests.support import landscape
from tests.support.files import box_of
from tests.support.scenes import AREA, DAY, Product
from tests.support.services import Services, addresses

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def services(monkeypatch, tmp_path_factory):
    """Every test has a home of its own, and every service is on this machine."""
    running = Services()
    for name, value in addresses(running.url).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("KGVSF_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(web, "FIRST_PAUSE", 0.005)
    monkeypatch.setattr(stac, "_tokens", {})
    monkeypatch.setattr(weather_services, "_pace", Pace())
    yield running
    running.close()


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The long waits for services, in seconds. They move the clock on and take no time."""
    skipped, really_sleep = [], web.sleep

    def sleep(seconds, progress):
        if seconds >= web.NOTICEABLE_SECONDS:
            skipped.append(seconds)
        really_sleep(seconds if seconds < web.NOTICEABLE_SECONDS else 0, progress)

    monkeypatch.setattr(web, "sleep", sleep)
    monkeypatch.setattr(web, "now", lambda: time.monotonic() + sum(skipped))
    return skipped


@pytest.fixture(autouse=True)
def tiny_floats():
    """Training rounds them to zero for the whole thread, which hypothesis refuses to run under."""
    yield
    torch.set_flush_denormal(False)


@pytest.fixture
def run(tmp_path):
    def run(task, name="out.tif", **fields):
        return kgvsf.run({"task": task, "output": tmp_path / name, **fields})

    return run


@pytest.fixture
def fetch(run):
    """Fetches a cube, and returns its bands, the closed cube and the warnings."""

    def fetch(area=AREA, day=DAY, **fields):
        where = box_of(area) if hasattr(area, "crs") else {"aoi": area}
        result = run(
            "fetch", "cube.nc", **{"start": day, "end": day, "weather": "none"} | where | fields
        )
        with closing(NetcdfCube(Path(result["output"]))) as cube:
            counts = cube.read_bands(range(len(cube.days)), cube.whole)
        return counts, cube, result["warnings"]

    return fetch


@pytest.fixture
def fake():
    """Clear from 1 April to 24 August 2021."""
    return landscape.FakeSeries(landscape.dates("2021-04-01", 30))


@pytest.fixture
def catalogue(services):
    """A summer on Earth Search: every third pass overcast, and the west of 10 June under cloud."""
    for number, day in enumerate(landscape.dates("2021-03-22", 33)):
        cloud = (
            (lambda x, y: x < landscape.WEST + 700) if str(day) == "2021-06-10" else number % 3 == 0
        )
        services.earth_search.append(Product(day, cloud=cloud, platform="AB"[number % 2]))
    return services
