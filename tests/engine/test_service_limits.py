"""Services that ration their answers, or leave values out."""

import threading
from datetime import date
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest

from kgvsf import CancelledError, Progress, ServiceError
from kgvsf.days import day_number
from kgvsf.sources import web
from kgvsf.sources.ground import cropland
from kgvsf.sources.session import Session
from kgvsf.sources.vectors.area import read_area
from kgvsf.sources.weather.services import WeatherService
from tests.support.scenes import DAY, LEGACY, Product, truth

TOKEN_LIMIT = {"statusCode": 429, "message": "Rate limit is exceeded. Try again in 23 seconds."}
YEAR = day_number(date(2020, 1, 1)), day_number(date(2020, 12, 31))


@pytest.mark.parametrize(("body", "headers"), [(TOKEN_LIMIT, {}), ({}, {"Retry-After": "23"})])
def test_the_token_limit_is_waited_out_and_the_token_kept(services, fetch, waits, body, headers):
    services.planetary += [Product(DAY, **LEGACY), Product(date(2021, 6, 15), **LEGACY)]
    services.fault = lambda path: (
        (429, body, headers) if "token" in path and sum(waits) < 46 else None
    )
    assert np.array_equal(fetch()[0][0], truth())
    fetch(day="2021-06-15")
    assert (len(waits), len(services.calls("token"))) == (2, 3)


def test_tokens_that_stay_refused_lead_to_the_other_catalogue(services, fetch, waits):
    services.planetary.append(Product(DAY, **LEGACY))
    services.fault = lambda path: (429, TOKEN_LIMIT, {}) if "token" in path else None
    with pytest.raises(ServiceError, match="HTTP 429"):
        fetch()
    assert 60 < sum(waits) <= 90
    services.earth_search.append(Product(DAY, **LEGACY, stored_offset=0, offset_applied=True))
    assert np.array_equal(fetch()[0][0], truth())


def test_a_wait_is_announced_and_can_be_cancelled(services):
    class Impatient(Progress):
        def say(self, level, message):
            self.said = message
            self.cancelled.set()

    services.fault = lambda path: (429, TOKEN_LIMIT, {})
    with pytest.raises(CancelledError):
        web.request(services.url, progress := Impatient())
    assert progress.said.startswith("Waiting 24 seconds")
    assert len(services.log) == 1


def test_a_search_that_times_out_asks_for_less(catalogue, fetch, monkeypatch):
    answer, over = catalogue.answer, threading.Event()

    def slow_for_large_pages(path, query, body):
        if body.get("limit", 0) > 50:
            over.wait()
        return answer(path, query, body)

    catalogue.answer = slow_for_large_pages
    monkeypatch.setattr(web, "TIMEOUTS", (6, 1))
    try:
        assert len(fetch()[0]) == 1
    finally:
        over.set()


def test_many_places_stay_within_open_meteos_minute(services, waits):
    spent = []

    def count(path):
        query = dict(parse_qsl(urlsplit(path).query))
        days = (
            date.fromisoformat(query["end_date"]) - date.fromisoformat(query["start_date"])
        ).days
        spent.append((web.now(), len(query["daily"].split(",")) / 10 * (days + 1) / 14))

    services.fault = count
    for place in range(4):
        service = WeatherService(place, 50, Session(progress := Progress()), for_soil=True)
        service.weather(day_number(date(1991, 1, 1)), YEAR[1])
        assert not progress.warnings
    assert sum(weight for _, weight in spent) > 1500
    assert max(sum(w for t, w in spent if start <= t < start + 60) for start, _ in spent) <= 600
    assert 120 < sum(waits) < 190


@pytest.mark.parametrize(
    ("window", "credit", "waited"),
    [("Minutely", "Open-Meteo", [61]), ("Hourly", "POWER", []), ("Daily", "POWER", [])],
)
def test_only_the_limit_of_a_minute_is_waited_out(services, waits, window, credit, waited):
    refusal = 429, {"error": True, "reason": f"{window} API request limit exceeded."}, {}
    services.fault = lambda path: refusal if "meteo" in path and not waits else None
    assert credit in WeatherService(3, 50, Session()).weather(*YEAR).credits[0]
    assert waits == waited
    assert len(services.calls("meteo")) == 1 + len(waited)


@pytest.mark.parametrize("prefix", ["shortwave", "temperature"])
def test_a_year_with_a_null_column_is_asked_for_again(services, prefix):
    def blank(answer):
        daily = answer["daily"]
        daily |= {name: [None] * len(daily["time"]) for name in daily if name.startswith(prefix)}
        return answer

    services.edit_weather = blank
    WeatherService(3, 50, Session(progress := Progress())).weather(*YEAR)
    warned = any("no temperature for 366 days" in warning for warning in progress.warnings)
    assert warned == (prefix == "temperature")
    services.edit_weather = lambda answer: answer
    for _ in range(2):
        weather = WeatherService(3, 50, Session()).weather(*YEAR)
    assert np.isfinite(weather.table(["solar_mj_m2", "tmin_c"], YEAR[0], 366)).all()
    assert len(services.log) == 2


@pytest.mark.parametrize("is_picture", [False, True])
def test_the_cropland_layer_is_classes_never_a_picture(services, is_picture):
    services.cropland[2021] = lambda box: np.full(box.shape.yx, 5, np.uint8)
    services.cropland[2023] = lambda box: np.ones((3 if is_picture else 1, *box.shape.yx), np.uint8)
    area = read_area((-93.01, 42, -93, 42.01), "EPSG:4326")
    with cropland.cropland_layer(area, 2023, 2023, Session()) as (raster, year):
        assert (year, np.median(raster.read(1))) == ((2021, 5) if is_picture else (2023, 1))
