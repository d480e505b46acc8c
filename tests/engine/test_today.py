"""The panel offers the computer's own date as today, and so must the engine."""

import time
from datetime import date, timedelta

import pytest

from kgvsf import InputError
from kgvsf.days import today
from kgvsf.tasks.registry import parse_request
from tests.support.files import rows

JOB = {"aoi": [3, 50, 3.01, 50.01], "output": "out.tif"}
pytestmark = pytest.mark.skipif(not hasattr(time, "tzset"), reason="the zone cannot be set")


@pytest.fixture(params=["EAST-14", "WEST+12"], autouse=True)
def zone(request):
    """At any hour, one of these two has another date than UTC."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("calendar", [date.today, today], ids=["local", "UTC"])
def test_today_can_be_filled_and_tomorrow_forecast(calendar):
    day = calendar()
    assert parse_request(JOB | {"task": "cloud-fill", "date": day}).as_of >= day
    for lead in (1, 180):
        ahead = day + timedelta(lead)
        request = parse_request(JOB | {"task": "future-image", "date": ahead})
        assert 1 <= (ahead - request.as_of).days <= 180


def test_as_of_is_the_local_day_unless_given():
    assert parse_request(JOB | {"task": "next-clear-date"}).as_of == date.today()
    with pytest.raises(InputError, match="Use future-image"):
        parse_request(JOB | {"task": "cloud-fill", "date": date.today() + timedelta(2)})


def test_a_forecast_made_today_has_the_weather_forecast(run):
    ahead = date.today() + timedelta(5)
    result = run("soil-moisture", aoi=JOB["aoi"], imagery="none", start=ahead, end=ahead)
    assert rows(result["table"])[0]["weather"] == "forecast"
