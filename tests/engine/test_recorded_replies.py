"""Real answers of the services."""

import json

import numpy as np
import pytest

from kgvsf.data.bands import BANDS
from kgvsf.sources.imagery.scenes import group_passes, is_sentinel2_l2a, parse_item
from kgvsf.sources.weather.services import parse_open_meteo, parse_power
from tests.support.files import SHARED, needs_shared

pytestmark = needs_shared


def reply(name):
    return json.loads((SHARED / f"reference/recorded/{name}.json").read_text("utf-8"))


def scenes(name):
    items = reply(name).get("features") or [reply(name)]
    return [parse_item(item, "https://catalogue.test") for item in items if is_sentinel2_l2a(item)]


@pytest.mark.parametrize(
    ("name", "offset"),
    [
        ("earthsearch_item_c1_2025", 1000),
        ("earthsearch_items_c1_2024", 1000),
        ("earthsearch_item_legacy_2025", 0),
        ("earthsearch_item_legacy_2018_baseline0001", 0),
        ("earthsearch_item_legacy_2019_sequence1", 0),
        ("earthsearch_item_legacy_2021", 0),
        ("earthsearch_item_legacy_20220122", 0),
        ("earthsearch_item_legacy_20220130_flag_true", 0),
        ("earthsearch_item_legacy_20220226_flag_false", None),
        ("planetarycomputer_items_2024", 1000),
        ("planetarycomputer_search_2019_trimmed", 0),
    ],
)
def test_real_items(name, offset):
    for scene in scenes(name):
        assert scene.offset == offset
        assert {*BANDS, "SCL"} <= set(scene.assets)
        assert all(band in scene.assets[band] for band in BANDS)
        assert scene.platform in ("S2A", "S2B", "S2C")
        assert 1 <= scene.orbit <= 143
        assert scene.epsg % 100 == int(scene.tile[:2])
        assert scene.bounds[2] - scene.bounds[0] == 109_800


def test_other_missions_and_level_1c_are_left_out():
    name = "earthsearch_search_mixed_2025_page2"
    wanted = [item["id"] for item in reply(name)["features"] if item["collection"].endswith("l2a")]
    assert 0 < len(wanted) < len(reply(name)["features"])
    assert [scene.name for scene in scenes(name)] == wanted


def test_one_product_in_two_collections_is_one_pass():
    both = scenes("earthsearch_item_c1_2025") + scenes("earthsearch_item_legacy_2025")
    assert len(group_passes(both, 0)) == 1


def test_assets_that_need_a_login_are_not_offered():
    assert not scenes("cdse_search_s2c_2026")[0].assets


def test_open_meteo_nulls_stay_missing():
    assert not parse_open_meteo(reply("openmeteo_forecast_daily_all_null_2023"))
    answer = reply("openmeteo_archive_daily_2023")
    assert parse_open_meteo(answer).columns["tmax_c"] == pytest.approx(
        answer["daily"]["temperature_2m_max"]
    )


def test_open_meteo_wind_in_knots():
    answer = reply("openmeteo_forecast_wind_2026")
    wind = parse_open_meteo(answer).columns
    assert wind["wind_speed_ms"][0] == pytest.approx(
        np.mean(answer["hourly"]["wind_speed_10m"][:24]) * 0.5144, rel=1e-3
    )
    assert np.hypot(wind["wind_u"][0], wind["wind_v"][0]) < wind["wind_speed_ms"][0]


def test_nasa_power():
    body = reply("nasapower_daily_ag_utc_csv")["body"]
    header, first = (line.split(",") for line in body.partition("-END HEADER-")[2].split()[:2])
    assert parse_power(body).columns["tmean_c"][0] == pytest.approx(
        float(first[header.index("T2M")])
    )
