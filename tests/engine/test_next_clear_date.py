from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import torch

from kgvsf import InputError
from kgvsf.data.cube import Acquisition
from kgvsf.days import day_number, iso, today
from kgvsf.models.networks import lewm
from kgvsf.models.statistics.trees import Trees
from kgvsf.tasks.clear.chances import possible_futures
from kgvsf.tasks.clear.passes import coming_passes
from tests.support import landscape
from tests.support.files import box_of, facts, pixels, rows
from tests.support.scenes import Product

AS_OF = "2021-12-28"


def history(*slots):
    """Each slot is a platform, an orbit, a first day and a number of cycles."""
    return sorted(
        (
            Acquisition(datetime.fromisoformat(f"{day}T10:40").replace(tzinfo=UTC), platform, orbit)
            for platform, orbit, first, count in slots
            for day in landscape.dates(first, count, step=10)
        ),
        key=lambda acquisition: acquisition.time,
    )


def coming(past, first, days=10, latitude=50):
    start = day_number(date.fromisoformat(first))
    passes = coming_passes(past, np.ones(len(past)), (3, latitude), start, start + days - 1)
    return [(iso(one.day), one.platform, one.orbit) for one in passes]


def test_overlapping_orbits_and_satellites_that_join_or_leave():
    past = history(
        ("S2A", 51, "2024-09-03", 14),  # hands its slot to S2C
        ("S2C", 51, "2025-01-21", 3),
        ("S2B", 51, "2024-09-08", 16),
        ("S2B", 94, "2024-09-01", 17),
        ("S2A", 94, "2024-09-06", 6),  # gone since October
    )
    assert coming(past, "2025-02-11") == [
        ("2025-02-15", "S2B", 51),
        ("2025-02-18", "S2B", 94),
        ("2025-02-20", "S2C", 51),
    ]


def test_polar_night_has_no_pass_and_spring_brings_them_back():
    past = history((None, None, "2020-03-01", 25))
    assert coming(past, "2020-12-01", 40, latitude=69) == []
    assert len(coming(past, "2021-03-01", 30, latitude=69)) == 3


def test_neighbouring_passes_share_their_luck():
    futures = possible_futures(np.array([0, 1, 3, 5]), np.full(4, 0.3), 0)
    assert futures.mean(0) == pytest.approx(0.3, abs=0.001)
    assert 0.55 < futures.any(1).mean() < 1 - 0.7**4 - 0.04


def masks(tmp_path, years=3, clear_in=range(1, 13)):
    """A cube of masks alone; in the other months it is always overcast."""
    fake = landscape.FakeSeries(
        landscape.dates(f"{2022 - years}-01-01", 73 * years), landscape.grid(12)
    )
    chance = np.random.default_rng(0)
    for day in fake.days:
        if day.month not in clear_in or chance.random() < 0.2:
            fake.cloud(str(day))
    return fake.save(tmp_path / "masks.nc", bands=())


def test_the_odds_follow_the_areas_own_seasons(run, tmp_path):
    request = {"imagery": masks(tmp_path, clear_in=(11, 12, 1, 2, 3, 4)), "weather": "none"}
    winter, summer = (
        run("next-clear-date", f"{day}.tif", as_of=day, **request) for day in (AS_OF, "2021-07-01")
    )
    dry, wet = (
        [float(row["p_clear"]) for row in rows(result["table"])] for result in (winter, summer)
    )
    assert min(dry) > 2 * max(wet)
    assert winter["sure_by_date"] < "2022-01-28"
    assert summer["sure_by_date"] is None
    assert facts(winter)["backtest"]["brier"] < 0.25


def test_table_raster_and_calendar_agree(run, tmp_path):
    result = run(
        "next-clear-date", imagery=masks(tmp_path), weather="none", as_of=AS_OF, horizon=20
    )
    table = rows(result["table"])
    days = [row["date"] for row in table]
    assert days == ["2021-12-31", "2022-01-05", "2022-01-10", "2022-01-15"]
    assert sum(float(row["p_first_clear"]) for row in table) == pytest.approx(
        result["p_any_clear"], abs=1e-3
    )
    assert pixels(result["output"], *days)[:, 3, 3] == pytest.approx(
        [float(r["p_clear"]) for r in table], abs=1e-4
    )
    assert (pixels(result["output"], "days_to_clear") == 3).all()
    assert (result["likeliest_date"], table[0]["local_solar_time"], table[0]["basis"]) == (
        days[0],
        "11:02",
        "climatology",
    )
    assert Path(result["calendar"]).read_bytes().count(b"DTSTART:202") == 4
    assert "Reliability" in Path(result["report"]).read_text()


def test_a_users_weather_does_not_fade(run, tmp_path):
    lines = ["date,precip_mm,tmin_c,tmax_c", "2022-02-19,0,-2,14", "2022-02-24,18,4,6"]
    (tmp_path / "weather.csv").write_text("\n".join(lines))
    result = run(
        "next-clear-date",
        imagery=masks(tmp_path),
        weather=tmp_path / "weather.csv",
        as_of=AS_OF,
        horizon=60,
    )
    sunny, rainy = rows(result["table"])[-2:]
    assert float(sunny["p_clear"]) > 1.5 * float(rainy["p_clear"])
    assert rainy["basis"] == "given weather"


def test_a_short_history_is_said_and_no_pass_is_an_answer(run, tmp_path):
    request = {"imagery": masks(tmp_path, years=1), "weather": "none", "as_of": "2021-03-02"}
    assert "under a year of history" in run("next-clear-date", **request)["warnings"][0]
    result = run("next-clear-date", horizon=2, **request)
    assert result["verdict"].startswith("No pass is expected within 2 days")
    assert (rows(result["table"]), result["likeliest_date"]) == ([], None)


def test_live_it_reads_masks_only_fades_the_forecast_and_knows_partial_swaths(services, run):
    for back in range(4, 200, 5):
        half = (lambda x, y: x > landscape.WEST + 160) if back % 10 == 9 else None
        day = today() - timedelta(back)
        services.earth_search.append(
            Product(
                day,
                landscape.grid(32),
                cloud=back % 3 == 0,
                missing=half,
                platform="AB"[back % 10 == 9],
            )
        )
    result = run("next-clear-date", **box_of(landscape.grid(32)))
    table = rows(result["table"])
    assert {call.split("/")[-1] for call in services.calls(".tif")} == {"SCL.tif"}
    assert (table[0]["basis"], table[-1]["basis"]) == ("forecast", "climatology")
    assert (table[0]["satellite"], table[0]["coverage"], float(table[0]["p_clear"])) == (
        "S2B",
        "0.5",
        0,
    )
    chance = pixels(result["output"], table[0]["date"])
    assert chance[5, 5] > 0 == chance[5, 25]


def test_anomalies_rank_the_spoilt_date_first_and_show_where(fake, run, tmp_path):
    patch = landscape.disc(fake.shape, 30, 60, 20)
    fake.cloud("2021-06-10", patch, masked=False)
    fake.cloud("2021-07-10", patch)  # masked cloud is no anomaly
    result = run(
        "anomalies",
        imagery=fake.save(tmp_path / "cube.nc"),
        weather="none",
        start="2021-05-01",
        end="2021-08-01",
    )
    first, second = rows(result["table"])[:2]
    assert first["date"] == "2021-06-10"
    assert float(first["latent_error"]) > float(second["latent_error"])
    where = pixels(result["output"], "2021-06-10")
    assert where[patch].min() > 0.3
    assert where[80:].max() < 0.05
    assert np.isnan(pixels(result["output"], "2021-07-10")[patch]).all()


def test_lewms_paper_preset_has_its_size_and_predicts_from_the_past_only():
    model = lewm.Lewm(lewm.PRESETS["paper"]).eval()
    assert round(sum(part.numel() for part in model.parameters()) / 1e6, 1) == 18.0
    for block in model.predictor:
        torch.nn.init.normal_(block.modulation.weight, std=0.1)
    latents, steps = torch.randn(1, 10, 192), torch.randn(1, 10, 8)
    changed = torch.cat([latents[:, :6], -latents[:, 6:]], 1)
    assert torch.equal(model.predict(latents, steps)[:, :6], model.predict(changed, steps)[:, :6])


def test_sigreg_tells_a_gaussian_from_a_collapse():
    torch.manual_seed(0)
    latents = torch.randn(128, 3, 16)
    assert lewm.sigreg(latents) < 2
    assert lewm.sigreg(latents * 0) > 20


def test_stored_trees_predict_as_lightgbm_does():
    import lightgbm

    table = np.random.default_rng(0).normal(size=(500, 4)).astype(np.float32)
    target = table[:, 0] * table[:, 1] + table[:, 2]
    table[::7, 1] = np.nan
    (trees := Trees(20, 6)).grow(table, target, {})
    booster = lightgbm.train({"num_leaves": 6, "verbose": -1}, lightgbm.Dataset(table, target), 20)
    table[::5, 2] = np.nan  # a gap that training never showed
    assert trees(torch.tensor(table)).numpy() == pytest.approx(booster.predict(table), abs=1e-4)


def test_a_trip_counts_only_its_own_passes(run, tmp_path):
    request = {"imagery": masks(tmp_path), "weather": "none", "as_of": AS_OF}
    every = run("next-clear-date", "every.tif", **request)
    trip = run("next-clear-date", start="2022-01-08", end="2022-01-16", **request)
    assert [(row["date"], row["p_clear"]) for row in rows(trip["table"])] == [
        (row["date"], row["p_clear"]) for row in rows(every["table"])[2:4]
    ]
    assert trip["likeliest_date"] == "2022-01-10"
    assert float(rows(trip["table"])[0]["p_clear"]) < trip["p_any_clear"] < every["p_any_clear"]
    with pytest.raises(InputError, match="End later"):
        run("next-clear-date", start="2022-03-01", **request)
