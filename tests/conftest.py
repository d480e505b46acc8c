import pytest
from hypothesis import settings

import kgvsf
from kgvsf.sources import web
from tests.support import landscape
from tests.support.scenes import Product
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
    yield running
    running.close()


@pytest.fixture
def run(tmp_path):
    def run(task, name="out.tif", **fields):
        return kgvsf.run({"task": task, "output": tmp_path / name, **fields})

    return run


@pytest.fixture
def film():
    """Clear from 1 April to 24 August 2021."""
    return landscape.Film(landscape.dates("2021-04-01", 30))


@pytest.fixture
def catalogue(services):
    """A summer on Earth Search: every third pass overcast, and the west of 10 June under cloud."""
    for number, day in enumerate(landscape.dates("2021-03-22", 33)):
        cloud = (
            (lambda x, y: x < landscape.WEST + 700) if str(day) == "2021-06-10" else number % 3 == 0
        )
        services.earth_search.append(Product(day, cloud=cloud, platform="AB"[number % 2]))
    return services
