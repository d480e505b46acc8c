from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kgvsf import InputError, Progress
from kgvsf.data.weather import Weather
from kgvsf.days import day_number, today
from kgvsf.home import weather_key
from kgvsf.models.networks.weather_encoder import WEATHER_SCALES
from kgvsf.sources.session import Session
from kgvsf.sources.weather.as_of import WeatherAsOf, load_weather
from kgvsf.sources.weather.table import read_weather_csv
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


def read(tmp_path, text, progress=None):
    (tmp_path / "weather.csv").write_bytes(text.encode())
    return read_weather_csv(tmp_path / "weather.csv", progress or Progress())


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    separator=st.sampled_from([",", ";", "\t"]),
    spelling=st.sampled_from(
        ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y%m%d", "%d %b %Y", "%Y-%m-%d 00:00"]
    ),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    top=st.sampled_from(["", "\ufeff", "Météo, été 2021\n\n"]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    order=st.sampled_from([1, -1]),
)
def test_a_table_reads_the_same_however_it_is_saved(
    tmp_path, separator, spelling, case, top, ending, order
):
    mark = "." if separator == "," else ","
    rows = [[f"{date(2021, 3, day):{spelling}}", f"-{day}{mark}5", "é"] for day in range(10, 15)][
        ::order
    ]
    lines = [separator.join(row) for row in [[case("date"), case("tmin_c"), "note"], *rows]]
    weather = read(tmp_path, top + ending.join(lines))
    assert weather.start == day_number(date(2021, 3, 10))
    assert weather.columns["tmin_c"].tolist() == [-10.5, -11.5, -12.5, -13.5, -14.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "date,tmin_c\n01/02/2021,3\n01/03/2021,4",
            "line 2: in '01/02/2021' either the day or the month",
        ),
        ("date,tmin_c\n2021-02-30,3", "line 2: '2021-02-30' is not a date"),
        ("date,tmin_c\n2021-02,3", "is not a date"),
        ("date,tmin_c\n2021-02-01,warm", "line 2: tmin_c is 'warm'"),
        ("date,tmin_c\n2021-02-01,3,5", "more cells"),
        ("date,tmin_c\n2021-02-01,3\n2021-02-01,4", "lines 2 and 3"),
        ("date,tmin_c\n2021-02-01,280\n2021-02-02,281", "degrees Celsius"),
        ("date,humidity\n2021-02-01,3", "no known column"),
        ("when,tmin_c\n2021-02-01,3", "no header"),
    ],
)
def test_a_table_in_doubt_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_gaps_and_lone_outliers_are_named_and_stay_missing(tmp_path):
    text = (
        "date,tmax_c,precip_mm\n2021-03-01,9,1\n2021-03-02,55,\n2021-03-03,8,-999\n2021-03-05,9,0"
    )
    weather = read(tmp_path, text, progress := Progress())
    assert np.isnan(weather.columns["precip_mm"]).tolist() == [False, True, True, True, False]
    assert np.isnan(weather.columns["tmax_c"][1])
    assert progress.warnings == [
        "weather.csv has no row for 2021-03-04.",
        "weather.csv has no precip_mm for 2021-03-02, 2021-03-03.",
        "weather.csv: ignored an implausible tmax_c on 2021-03-02.",
    ]


OPEN_METEO_DOWNLOAD = """latitude,longitude,elevation,utc_offset_seconds,timezone,timezone_abbreviation
50.8,3.0,20.0,0,GMT,GMT

time,temperature_2m (°F)
2021-02-01T00:00,40

time,temperature_2m_max (°F),precipitation_sum (inch),wind_speed_10m_mean (km/h)
2021-02-01,50,0.5,18
"""
POWER_DOWNLOAD = (
    "-BEGIN HEADER-\r\nDates (month/day/year): 02/01/2021\r\n-END "
    "HEADER-\r\n{}T2M_MAX,PRECTOTCORR,WS10M\r\n{}10,12.7,5\r\n"
)


@pytest.mark.parametrize(
    "text",
    [
        OPEN_METEO_DOWNLOAD,
        POWER_DOWNLOAD.format("YEAR,DOY,", "2021,32,"),
        POWER_DOWNLOAD.format("YEAR,MO,DY,", "2021,2,1,"),
    ],
)
def test_the_services_own_downloads_are_read_as_they_come(tmp_path, text):
    weather = read(tmp_path, text)
    assert weather.start == day_number(date(2021, 2, 1))
    assert weather.table(["tmax_c", "precip_mm", "wind_speed_ms"], weather.start, 1)[
        0
    ] == pytest.approx([10, 12.7, 5])
