from datetime import timedelta

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from kgvsf import InputError, Progress
from kgvsf.data.weather import Weather
from kgvsf.days import iso, today
from kgvsf.sources.weather.as_of import WeatherAsOf
from kgvsf.sources.weather.scenario import Scenario
from tests.support import landscape, rain_model
from tests.support.files import box_of, facts, pixels
from tests.support.scenes import Product

AS_OF, DAY = "2021-06-20", "2021-07-10"
DAYS = np.arange(*np.array(["2019-01-01", "2022-01-01"], "M8[D]").astype(int))


@pytest.fixture
def forecast(run, tmp_path):
    def forecast(fake, name="out.tif", own_weather=None, **fields):
        cube = fake.save(tmp_path / "cube.nc", weather=own_weather)
        return run("future-image", name, **{"imagery": cube, "date": DAY, "as_of": AS_OF} | fields)

    return forecast


def weather_file(path, weather):
    rows = [
        [iso(d), *(f"{c[i]:.2f}" for c in weather.columns.values())]
        for i, d in enumerate(weather.days)
    ]
    path.write_text("\n".join(",".join(row) for row in [["date", *weather.columns], *rows]))
    return path


def heatwave_after(day):
    columns = landscape.climate(DAYS)
    later = np.datetime64(day).astype(int) < DAYS
    return Weather.from_rows(DAYS, {name: values + 15 * later for name, values in columns.items()})


def test_a_forecast_is_all_modelled_and_beats_repeating_the_last_image(fake, forecast):
    result = forecast(fake, weather="none")
    truth = fake.truth[fake.index(DAY)].astype(int)
    assert (
        abs(pixels(result["output"]) - truth).mean()
        < abs(fake.counts[fake.index(AS_OF)] - truth).mean()
    )
    assert (pixels(result["quality"], "source") == 2).all()
    assert (pixels(result["quality"], "age_days") == 20).all()
    assert "repeating the last clear image" in result["verdict"]


def test_neither_images_nor_the_cubes_weather_after_as_of_are_used(fake, forecast):
    honest = forecast(fake, "a.tif", Weather.from_rows(DAYS, landscape.climate(DAYS)))
    fake.counts[fake.index(AS_OF) + 1 :] //= 2
    spoilt = forecast(fake, "b.tif", heatwave_after(AS_OF))
    assert all(np.array_equal(pixels(honest[r]), pixels(spoilt[r])) for r in ("output", "quality"))
    assert facts(honest)["backtest"] == facts(spoilt)["backtest"]
    assert facts(honest)["weather"] == {"source": "cube", "members": 2}


def test_later_rows_of_a_users_weather_are_taken_as_given(fake, forecast, tmp_path):
    results = [
        forecast(
            fake,
            f"{n}.tif",
            method="network",
            weather=weather_file(tmp_path / "w.csv", heatwave_after(day)),
        )
        for n, day in enumerate((AS_OF, "2021-12-01"))
    ]
    assert not np.array_equal(*(pixels(result["output"]) for result in results))
    assert facts(results[0])["weather"] == {"source": "file", "members": 1}
    assert "upper bound" in (tmp_path / "0.html").read_text()


def test_earlier_years_carry_a_forecast_through_half_a_year(forecast):
    fake = landscape.FakeSeries(landscape.dates("2018-01-05", 130, step=10), landscape.grid(48))
    result = forecast(fake, weather="none", as_of="2021-01-15", date="2021-07-08")
    truth = fake.truth[fake.index("2021-07-08")].astype(int)
    persistence = abs(fake.counts[fake.index("2021-01-09")] - truth).mean()
    assert abs(pixels(result["output"]) - truth).mean() < 0.2 * persistence
    assert facts(result)["blend"]["seasonal"] > 0.7


def test_intervals_widen_with_lead_time(fake, forecast):
    near, far = (
        forecast(fake, f"{d}.tif", weather="none", date=d) for d in ("2021-06-25", "2021-08-19")
    )
    assert pixels(far["quality"])[2:].mean() > 1.5 * pixels(near["quality"])[2:].mean()


def test_a_live_forecast_uses_the_weather_forecast_and_then_past_years(services, run):
    days = [today() - timedelta(back) for back in range(2, 90, 5)]
    services.earth_search += [Product(day, landscape.grid(64)) for day in days]
    result = run("future-image", date=today() + timedelta(40), **box_of(landscape.grid(32)))
    assert facts(result)["weather"] == {"source": "service", "members": 5}
    assert services.calls("/meteo/forecast")
    assert "Open-Meteo" in facts(result)["credits"][1]


@pytest.fixture
def rainy(fake, tmp_path):
    """The fields of a forecast by a model that follows rain, on bare ground that does so too."""
    # Wet and dry spells take turns, so the last image before a forecast never tells which it is.
    weather = landscape.climate(DAYS) | {"precip_mm": 4.0 * (DAYS // 20 % 2)}
    rows = np.array(fake.days, "M8[D]").astype(int) - DAYS[0]
    brightness = 1 - rain_model.DARKENING * rain_model.wetness(weather["precip_mm"])[rows]
    fake.counts[:] = fake.counts[0] * brightness[:, None, None, None]
    model = rain_model.save_rain_model(tmp_path / "model")
    return {"own_weather": Weather.from_rows(DAYS, weather), "model": model}


def test_a_scenario_is_given_where_weather_has_skill(fake, rainy, forecast):
    result = forecast(fake, scenario="Wetter", **rainy)
    skill = facts(result)["weather_skill"]
    assert skill["helps"]
    assert skill["observed"] < 0.9 * min(skill["muted"], skill["shuffled"])
    assert (pixels(result["difference"])[1:] < 0).all()


@pytest.mark.parametrize("method", ["auto", "network"])
def test_a_scenario_is_refused_where_the_ground_ignores_the_weather(
    fake, rainy, forecast, tmp_path, method
):
    fake.counts[:] = fake.counts[0]
    with pytest.raises(InputError, match=r"refused.*shuffled.*Adapt model to area"):
        forecast(fake, scenario="drier", method=method, **rainy)
    assert not (tmp_path / "out.tif").exists()


def test_a_scenario_is_refused_where_the_model_ignores_the_weather(fake, rainy, forecast):
    weights = load_file(rainy["model"] / "kgvsf.safetensors")
    weights["kgvsf.weather_encoder.project.weight"][:] = 0
    save_file(weights, rainy["model"] / "kgvsf.safetensors")
    with pytest.raises(InputError, match="no skill from weather"):
        forecast(fake, scenario="drier", method="network", **rainy)


@pytest.mark.parametrize("scenario", ["drier", "2019", "file"])
def test_a_scenario_gives_its_difference_from_the_normal_forecast(
    fake, rainy, forecast, tmp_path, scenario
):
    if scenario == "file":
        scenario = weather_file(tmp_path / "stormy.csv", heatwave_after(AS_OF))
    normal = forecast(fake, "a.tif", method="network", **rainy)
    changed = forecast(fake, "b.tif", method="network", scenario=scenario, **rainy)
    expected = (pixels(changed["output"]).astype(float) - pixels(normal["output"])) / 1e4
    assert abs(expected).max() > 0
    assert pixels(changed["difference"])[1:] == pytest.approx(expected, abs=1e-6)


def test_a_hotter_scenario_changes_the_temperatures_and_not_the_rain():
    weather = WeatherAsOf(Weather.from_rows(DAYS, landscape.climate(DAYS)), DAYS[-1], "file")
    (hotter,) = Scenario("Hotter", DAYS[-11], DAYS[-1], Progress()).members(weather)
    names = ["tmin_c", "tmax_c", "precip_mm"]
    change = hotter.on(names, DAYS[-11:]) - weather.known.on(names, DAYS[-11:])
    assert change == pytest.approx(np.array([[0, 0, 0]] + [[3, 3, 0]] * 10), abs=1e-5)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [("damp", "Unknown scenario"), ("2021", "year must lie"), ("wetter", "no weather")],
)
def test_impossible_scenarios(fake, forecast, scenario, message):
    with pytest.raises(InputError, match=message):
        forecast(fake, weather="none", scenario=scenario)
