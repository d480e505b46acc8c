"""The services' replies: small ones written in their shape, and recorded ones where present."""

import json

import numpy as np
import pytest

from kgvsf.data.bands import BANDS
from kgvsf.sources.imagery.scenes import group_passes, is_sentinel2_l2a, parse_item
from kgvsf.sources.weather.services import parse_open_meteo, parse_power
from tests.support.files import SHARED, needs_shared
from tests.support.replies import REPLIES

RECORDED = {
    "collection 1": "earthsearch_item_c1_2025",
    "collection 1, a page": "earthsearch_items_c1_2024",
    "legacy, shifted": "earthsearch_item_legacy_2025",
    "legacy, baseline 0.01": "earthsearch_item_legacy_2018_baseline0001",
    "legacy, reprocessed": "earthsearch_item_legacy_2019_sequence1",
    "legacy, 2021": "earthsearch_item_legacy_2021",
    "legacy, just before baseline 4": "earthsearch_item_legacy_20220122",
    "legacy, baseline 4, shifted": "earthsearch_item_legacy_20220130_flag_true",
    "legacy, baseline 4, in doubt": "earthsearch_item_legacy_20220226_flag_false",
    "planetary computer": "planetarycomputer_items_2024",
    "planetary computer, before baseline 4": "planetarycomputer_search_2019_trimmed",
    "mixed levels": "earthsearch_search_mixed_2025_page2",
    "data space": "cdse_search_s2c_2026",
    "open-meteo, all null": "openmeteo_forecast_daily_all_null_2023",
    "open-meteo, daily": "openmeteo_archive_daily_2023",
    "open-meteo, wind": "openmeteo_forecast_wind_2026",
    "nasa power": "nasapower_daily_ag_utc_csv",
}


def recorded(name):
    return json.loads((SHARED / f"reference/recorded/{RECORDED[name]}.json").read_text("utf-8"))


@pytest.fixture(params=["written", pytest.param("recorded", marks=needs_shared)])
def reply(request):
    return recorded if request.param == "recorded" else REPLIES.get


@pytest.fixture
def scenes(reply):
    def scenes(name):
        items = reply(name).get("features") or [reply(name)]
        wanted = [item for item in items if is_sentinel2_l2a(item)]
        return [parse_item(item, "https://catalogue.test") for item in wanted]

    return scenes


@pytest.mark.parametrize(
    ("name", "offset"),
    [
        ("collection 1", 1000),
        ("collection 1, a page", 1000),
        ("legacy, shifted", 0),
        ("legacy, baseline 0.01", 0),
        ("legacy, reprocessed", 0),
        ("legacy, 2021", 0),
        ("legacy, just before baseline 4", 0),
        ("legacy, baseline 4, shifted", 0),
        ("legacy, baseline 4, in doubt", None),
        ("planetary computer", 1000),
        ("planetary computer, before baseline 4", 0),
    ],
)
def test_items(scenes, name, offset):
    assert scenes(name)
    for scene in scenes(name):
        assert scene.offset == offset
        assert {*BANDS, "SCL"} <= set(scene.assets)
        assert all(band in scene.assets[band] for band in BANDS)
        assert scene.platform in ("S2A", "S2B", "S2C")
        assert 1 <= scene.orbit <= 143
        assert scene.epsg % 100 == int(scene.tile[:2])
        assert scene.bounds[2] - scene.bounds[0] == 109_800


def test_other_missions_and_level_1c_are_left_out(reply, scenes):
    name = "mixed levels"
    wanted = [item["id"] for item in reply(name)["features"] if item["collection"].endswith("l2a")]
    assert 0 < len(wanted) < len(reply(name)["features"])
    assert [scene.name for scene in scenes(name)] == wanted


def test_one_product_in_two_collections_is_one_pass(scenes):
    both = scenes("collection 1") + scenes("legacy, shifted")
    assert len(group_passes(both, 0)) == 1


def test_assets_that_need_a_login_are_not_offered(scenes):
    assert not scenes("data space")[0].assets


def test_open_meteo_nulls_stay_missing(reply):
    assert not parse_open_meteo(reply("open-meteo, all null"))
    answer = reply("open-meteo, daily")
    assert parse_open_meteo(answer).columns["tmax_c"] == pytest.approx(
        answer["daily"]["temperature_2m_max"]
    )


def test_open_meteo_wind_in_knots(reply):
    answer = reply("open-meteo, wind")
    wind = parse_open_meteo(answer).columns
    assert wind["wind_speed_ms"][0] == pytest.approx(
        np.mean(answer["hourly"]["wind_speed_10m"][:24]) * 0.5144, rel=1e-3
    )
    assert np.hypot(wind["wind_u"][0], wind["wind_v"][0]) < wind["wind_speed_ms"][0]


def test_nasa_power(reply):
    body = reply("nasa power")["body"]
    header, first = (line.split(",") for line in body.partition("-END HEADER-")[2].split()[:2])
    assert parse_power(body).columns["tmean_c"][0] == pytest.approx(
        float(first[header.index("T2M")])
    )
