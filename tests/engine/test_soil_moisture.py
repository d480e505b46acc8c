import re
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from kgvsf import InputError, ServiceError
from kgvsf.days import today
from kgvsf.models.statistics.stations import Stations, climate_of
from tests.support import landscape
from tests.support.files import column, daily_file, facts, pixels, rows

BOX = [3.0, 50.5, 3.004, 50.504]
DAYS = np.arange(*np.array(["2018-01-01", "2022-01-01"], "M8[D]").astype(int))
WEATHER = landscape.climate(DAYS)
YEAR = {"start": "2021-01-01", "end": "2021-12-31"}


@pytest.fixture
def soil(run, tmp_path):
    def soil(name="out.tif", weather=WEATHER, **fields):
        weather = (
            daily_file(tmp_path / "weather.csv", DAYS, **weather)
            if isinstance(weather, dict)
            else weather
        )
        return run(
            "soil-moisture",
            name,
            **{"aoi": BOX, "imagery": "none", "weather": weather} | YEAR | fields,
        )

    return soil


def test_rain_wets_drought_dries_and_the_map_is_the_table(soil, services):
    drought = (DAYS[-200] <= DAYS) & (DAYS[-130] > DAYS)
    result = soil(
        weather=WEATHER | {"precip_mm": WEATHER["precip_mm"] * ~drought + 40 * (DAYS[-130] == DAYS)}
    )
    moisture, percentile = column(result, "soil_moisture"), column(result, "percentile")
    assert moisture[-131] < moisture[-201] - 0.05
    assert moisture[-129] > moisture[-131] + 0.05
    assert percentile[-131] < 10
    assert (column(result, "low") < moisture).all() and (moisture < column(result, "high")).all()
    assert pixels(result["output"])[:, 2, 2] == pytest.approx(moisture, abs=1e-4)
    assert not services.log


def test_missing_rain_is_not_zero_and_widens_the_interval(soil):
    gap = (DAYS[-200] <= DAYS) & (DAYS[-160] > DAYS)
    whole, unknown, dry = (
        soil(f"{n}.tif", WEATHER | {"precip_mm": np.where(gap, fill, WEATHER["precip_mm"])})
        for n, fill in enumerate((WEATHER["precip_mm"], np.nan, 0))
    )
    assert column(unknown, "soil_moisture")[-161] > column(dry, "soil_moisture")[-161] + 0.02
    # Upwards, since the lower end stops at zero.
    wide, usual = (column(r, "high") - column(r, "soil_moisture") for r in (unknown, whole))
    assert wide[-161] > usual[-161]
    assert "Rain is unknown on 2021-06-15" in unknown["warnings"][-1]


def test_probes_set_level_and_dynamics_in_either_unit_and_only_up_to_as_of(soil, tmp_path):
    plain = soil("plain.tif", start="2020-01-01")
    truth = 0.08 + 0.5 * column(plain, "soil_moisture")
    spoilt = np.where(np.arange(731) < 366, truth, 0.6)
    results = [
        soil(
            f"{unit}.tif",
            probes=daily_file(tmp_path / "probes.csv", DAYS[-731:], soil_moisture=values * unit),
            as_of="2020-12-31",
            end="2021-06-01",
        )
        for unit, values in ((1, truth), (100, spoilt))
    ]
    assert abs(column(results[0], "soil_moisture") - truth[366:518]).mean() < 0.005
    assert column(results[0], "soil_moisture") == pytest.approx(
        column(results[1], "soil_moisture"), abs=2e-4
    )
    assert (column(results[0], "high") - column(results[0], "low")).mean() < 0.12
    assert (
        facts(results[0])["backtest"]["calibrated"]
        < 0.3 * facts(results[0])["backtest"]["weather_only"]
    )


def test_a_recent_reading_corrects_the_next_days_and_then_fades(soil, tmp_path):
    usual = column(soil("plain.tif", start="2020-01-01"), "soil_moisture")
    irrigated = usual[:547] + 0.08 * (np.arange(547) > 543)
    result = soil(
        probes=daily_file(tmp_path / "probes.csv", DAYS[-731:-184], soil_moisture=irrigated),
        start="2021-07-01",
    )
    extra = column(result, "soil_moisture") - usual[547:]
    assert extra[0] > 0.06
    assert abs(extra[100:]).max() < 0.02


def test_a_live_forecast_runs_on_through_past_years_and_history_is_fetched_once(soil, services):
    period = {"start": today() - timedelta(5), "end": today() + timedelta(110), "weather": "auto"}
    result = soil(**period)
    assert [row["weather"] for row in rows(result["table"])] == ["observed"] * 6 + [
        "forecast"
    ] * 15 + ["past years"] * 95
    assert facts(result)["history_years"] > 29
    services.log.clear()
    soil(**period)
    assert len(services.log) <= 3
    services.fault = lambda path: 400
    with pytest.raises(ServiceError):
        soil(aoi=[9, 45, 9.004, 45.004], **period)


def test_frozen_ground_is_flagged_and_no_weather_is_refused(soil):
    cold = {name: values - 12 * name.endswith("_c") for name, values in WEATHER.items()}
    frozen = column(soil(weather=cold), "frozen")
    assert frozen[:30].all() and not frozen[180:220].any()
    with pytest.raises(InputError, match="no weather for 2024"):
        soil(start="2024-01-01", end="2024-02-01")


def test_imagery_gives_a_flagged_wetness_layer_and_is_used_only_if_it_helps(soil, tmp_path):
    fake = landscape.FakeSeries(landscape.dates("2020-06-01", 46, step=10), landscape.grid(72))
    fake.counts[:, 5, :24, :24] = (
        fake.counts[:, 5, :24, :24] * 0.75
    )  # damp soil is darker in the SWIR
    fake.counts[:, :, 60:, 60:] = np.array([500, 600, 400, 200, 100, 80])[:, None, None]
    request = {
        "imagery": fake.save(tmp_path / "cube.nc"),
        "aoi": None,
        "end": "2021-08-28",
        "as_of": "2021-08-28",
    }
    usual = column(
        soil("plain.tif", start="2020-06-01", end="2021-08-28", aoi=[3, 50.55, 3.004, 50.554]),
        "soil_moisture",
    )
    days = DAYS[-579 : -579 + len(usual)]
    green = np.exp(-(((days % 365.25 - 175) / 60) ** 2))
    noise = np.random.default_rng(0).normal(0, 0.01, len(days))
    results = [
        soil(
            f"{n}.tif",
            probes=daily_file(tmp_path / "p.csv", days, soil_moisture=usual + extra),
            **request,
        )
        for n, extra in enumerate((noise, 0.1 * np.roll(green, 45)))
    ]
    assert not facts(results[0])["imagery"]["used"]
    assert facts(results[1])["imagery"]["weather_only"] > 0
    wetness, flag = pixels(results[0]["wetness"], "relative_wetness", "flag")
    assert np.nanmean(wetness[:24, :24]) > np.nanmean(wetness[24:, :48]) + 0.2
    assert (flag[60:, 60:] == 3).all() and np.isnan(wetness[60:, 60:]).all()
    assert facts(results[0])["wetness"] == "not validated against probes"


def test_the_probe_that_dries_against_the_weather_is_listed_first(soil, tmp_path):
    course, days = column(soil("plain.tif"), "soil_moisture")[:200], DAYS[-365:-165]
    drying = course + 0.08 - 0.06 * (days > days[-8])
    probes = daily_file(
        tmp_path / "probes.csv",
        np.tile(days, 2),
        soil_moisture=np.r_[course - 0.03, drying],
        lon=np.repeat([3.001, 3.003], 200),
        lat=np.full(400, 50.502),
    )
    report = Path(soil(probes=probes)["report"]).read_text()
    listed = re.findall(r"<td>(3\.00\d)00, .*<td>([-+][\d.]+)</td></tr>", report)
    assert [place for place, _ in listed] == ["3.003", "3.001"]
    assert [float(departure) for _, departure in listed] == pytest.approx([-0.06, 0], abs=0.005)


def test_stations_correct_the_level_only_nearby_and_with_a_year_of_rain():
    rng, stations = np.random.default_rng(0), Stations()
    lon, lat, climates = (
        rng.uniform(-110, -80, 60),
        rng.uniform(30, 45, 60),
        rng.normal(size=(60, 4)),
    )
    stations.remember(np.c_[np.where(lon < -95, 0.1, 0.4), lon, lat, climates])
    climate = np.array([0, 0, np.nan, 0])
    west, east, abroad = (stations.corrected(0.25, (x, 38), climate) for x in (-105, -85, 10))
    assert west < 0.2 < 0.3 < east and abroad == 0.25
    assert stations.corrected(0.25, (-105, 38), climate_of(np.ones((300, 5)))) == 0.25


def test_readings_from_before_the_weather_are_counted_in_a_warning(soil, tmp_path):
    days = np.arange(DAYS[0] - 100, DAYS[0] + 300)
    probes = daily_file(tmp_path / "probes.csv", days, soil_moisture=0.3 + days % 7 / 100)
    warnings = soil(probes=probes)["warnings"]
    assert any(warning.startswith("100 of 400 probe readings are left out") for warning in warnings)
