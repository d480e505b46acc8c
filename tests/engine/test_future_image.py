from datetime import timedelta

import numpy as np
import pytest
import torch

from kgvsf import InputError
from kgvsf.backtest import weather_skill as skill
from kgvsf.data.weather import Weather
from kgvsf.days import iso, today
from kgvsf.models.networks.image_model import ImageModel
from kgvsf.models.store import load_model, save_model
from tests.support import landscape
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


def test_a_scenario_is_refused_where_weather_has_no_skill(fake, forecast, tmp_path):
    deaf = load_model(ImageModel, None, torch.device("cpu"))
    network = type(deaf.network)(deaf.network.config)
    network.load_state_dict(deaf.network.state_dict())
    torch.nn.init.zeros_(network.kgvsf.weather_encoder.project.weight)
    save_model(tmp_path / "deaf", network, deaf.card)
    with pytest.raises(InputError, match=r"refused.*shuffled.*Adapt model to area"):
        forecast(
            fake,
            own_weather=heatwave_after("2022-01-01"),
            scenario="drier",
            model=tmp_path / "deaf",
        )
    assert not (tmp_path / "out.tif").exists()


@pytest.mark.parametrize("scenario", ["Hotter", "2019", "file"])
def test_a_scenario_gives_its_difference_from_the_normal_forecast(
    fake, forecast, tmp_path, monkeypatch, scenario
):
    monkeypatch.setattr(
        skill, "weather_skill", lambda *_: skill.WeatherSkill(9, 0.01, 0.02, 0.02, True)
    )
    scenario = (
        weather_file(tmp_path / "hot.csv", heatwave_after(AS_OF))
        if scenario == "file"
        else scenario
    )
    fields = {"own_weather": heatwave_after("2022-01-01"), "method": "network"}
    normal = forecast(fake, "a.tif", **fields)
    changed = forecast(fake, "b.tif", scenario=scenario, **fields)
    expected = (pixels(changed["output"]).astype(float) - pixels(normal["output"])) / 1e4
    assert abs(expected).max() > 0
    assert pixels(changed["difference"])[1:] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [("damp", "Unknown scenario"), ("2021", "year must lie"), ("wetter", "no weather")],
)
def test_impossible_scenarios(fake, forecast, scenario, message):
    with pytest.raises(InputError, match=message):
        forecast(fake, weather="none", scenario=scenario)
