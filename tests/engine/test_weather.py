from datetime import timedelta

import numpy as np
import pytest

from kgvsf import InputError, Progress
from kgvsf.data.weather import Weather
from kgvsf.days import day_number, today
from kgvsf.home import weather_key
from kgvsf.models.networks.weather_encoder import WEATHER_SCALES
from kgvsf.sources.session import Session
from kgvsf.sources.weather.as_of import WeatherAsOf, load_weather
from tests.support.landscape import climate

NOW = day_number(today())


def weather_as_of(first, last, progress=None, as_of=None):
    session = Session(progress or Progress(), weather_key())
    return load_weather(
        "auto", day_number(as_of or today()), None, (3.04, 50.81), (first, last), session
    )


def test_archive_gap_and_forecast_join_with_every_variable_that_a_model_uses():
    weather = weather_as_of(NOW - 40, NOW + 60).known
    table = weather.table(list(WEATHER_SCALES), NOW - 40, 56)
    assert np.isfinite(table).all()
    assert weather.last_day == NOW + 15
    assert weather.columns["precip_mm"] == pytest.approx(
        climate(weather.days)["precip_mm"], abs=0.01
    )
    assert weather.columns["wind_u"] == pytest.approx(2)  # the mean vector, not the mean speed
    assert weather.columns["cloud_cover"] == pytest.approx(0.5)


def test_settled_years_are_cached_and_recent_days_are_not(services):
    weather_as_of(NOW - 800, NOW)
    first = len(services.log)
    services.log.clear()
    weather_as_of(NOW - 800, NOW)
    assert 0 < len(services.log) < first
    assert all("latitude=50.8&longitude=3.0" in call for call in services.log)


def test_a_past_as_of_gets_no_later_weather():
    assert weather_as_of(NOW - 90, NOW, as_of=today() - timedelta(30)).known.last_day == NOW - 30


def test_nasa_power_stands_in_and_its_fill_value_is_not_rain(services):
    services.fault = lambda path: 429 if "meteo" in path else None
    weather = weather_as_of(NOW - 20, NOW, progress := Progress()).known
    assert weather.last_day == NOW - 3
    assert np.nanmin(weather.columns["precip_mm"]) == 0
    assert "NASA POWER" in progress.warnings[0]


def test_with_no_service_the_job_goes_on_and_the_key_is_not_shown(services, monkeypatch):
    monkeypatch.setenv("KGVSF_OPEN_METEO_KEY", "hunter2")
    services.fault = lambda path: 400
    assert not weather_as_of(NOW - 20, NOW, progress := Progress()).known
    assert "apikey=hunter2" in services.log[0]
    assert progress.warnings[0].startswith("Going on without weather")
    assert "hunter2" not in progress.warnings[0]


def test_past_years_carry_on_from_the_forecast_and_a_backtest_gets_the_same_lead():
    days = np.arange(1000, 2017)
    known = WeatherAsOf(Weather.from_rows(days, {"tmean_c": days}), 2000, "service")
    ends = [member.table(["tmean_c"], 2016, 2)[:, 0].tolist() for member in known.members(2060)]
    assert ends == [[2016, 2017 - 365], [2016, 2017 - 730]]
    assert known.rewound(1500).known.last_day == 1516


def cube_weather(progress=None, **changed):
    days = np.arange(18_000, 18_400)
    own = Weather.from_rows(days, climate(days) | changed)
    session = Session(progress or Progress(), None)
    return load_weather("auto", 18_400, own, (3, 51), (18_000, 18_400), session).known


def test_a_cubes_weather_gets_the_checks_of_a_table():
    usual = climate(np.arange(18_000, 18_400))
    unchanged = cube_weather(progress := Progress())
    assert not progress.warnings
    assert all((unchanged.columns[name] == np.float32(usual[name])).all() for name in usual)
    for name, values in {
        "tmax_c": usual["tmax_c"] + 273.15,
        "tmin_c": usual["tmin_c"] * 1.8 + 32,
        "precip_mm": usual["precip_mm"] / 1000,
        "solar_mj_m2": np.linspace(1, 8, 400),
    }.items():
        with pytest.raises(InputError, match=f"cube's weather: {name} .* another unit"):
            cube_weather(**{name: values})
    rain = np.where(np.arange(400) < 200, -9999, usual["precip_mm"])
    assert np.isnan(cube_weather(progress, precip_mm=rain).columns["precip_mm"]).sum() == 200
    assert "implausible precip_mm" in progress.warnings[0]
