from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely
from pyproj import Transformer

from kgvsf import KgvsfError, ServiceError
from kgvsf.data.weather import Weather
from kgvsf.days import today
from tests.support import landscape
from tests.support.files import layer, pixels, rows
from tests.support.landscape import NORTH, WEST
from tests.support.scenes import Product

DAYS = landscape.dates("2021-05-26", 7)
FILL = {"date": "2021-06-10", "weather": "none"}
PLACES = [
    landscape.grid(48, epsg, west, 5_599_920)
    for epsg, west in ((32631, 500_160), (32631, 650_160), (32632, 360_000))
]


def ndvi_at(place, day):
    _, _, red, nir, *_ = landscape.ground(place, day)[:, 12, 12].astype(float)
    return (nir - red) / (nir + red)


@pytest.fixture
def scattered(services):
    """One field in each of three tiles and two UTM zones."""
    for number, place in enumerate(PLACES):
        services.earth_search += [
            Product(day, place, tile=f"3{number}AAA", cloud=number == 1 and day == DAYS[3])
            for day in DAYS
        ]
    shapes = [place[:24, :24].extent.to_crs(4326).geom for place in PLACES]
    return layer(shapes, 4326, id=["A-1", "B-2", "=C"], status=[1, None, 3])


def test_every_kind_of_parcel_gets_a_row_without_its_edge_pixels(fake, run, tmp_path):
    def at(*corners):
        return shapely.Polygon([(WEST + x, NORTH - y) for x, y in corners])

    field = shapely.box(WEST + 160, NORTH - 320, WEST + 400, NORTH - 80)
    shapes = [
        field.buffer(4, join_style="mitre"),
        field.difference(field.centroid.buffer(50)),
        shapely.MultiPolygon(
            [at((170, 90), (250, 90), (250, 200)), at((300, 200), (390, 200), (390, 310))]
        ),
        at((170, 90), (390, 310), (390, 90), (170, 310)),
        field.centroid.buffer(1),
    ]
    fake.cloud("2021-06-10", np.indices(fake.shape)[1] > 60)
    result = run(
        "cloud-fill",
        imagery=fake.save(tmp_path / "cube.nc"),
        aoi=layer(shapes, name="abcde"),
        **FILL,
    )
    table = rows(result["parcel_table"])
    now, before = (ndvi_at(fake.grid[8:, 16:], date(2021, 6, day)) for day in (10, 5))
    assert [float(row["ndvi"]) for row in table] == pytest.approx([now] * 5, abs=0.012)
    assert float(table[0]["ndvi_change"]) == pytest.approx(now - before, abs=0.005)
    assert (table[0]["pixels"], table[0]["change_is"], table[0]["change_days"]) == (
        "484",
        "observed",
        "5",
    )
    assert [row["message"] for row in table] == [""] * 4 + ["too small to leave edge pixels out"]


def test_scattered_parcels_keep_their_ids_and_share_one_overview(scattered, run):
    result = run("cloud-fill", aoi=scattered, **FILL)
    about, _, _, values = pyogrio.raw.read(result["parcels"])
    table = dict(zip(about["fields"], values, strict=True))
    assert (table["id"].tolist(), table["kgvsf_status"].tolist()) == (
        ["A-1", "B-2", "=C"],
        ["done"] * 3,
    )
    assert table["ndvi"] == pytest.approx([ndvi_at(place, DAYS[3]) for place in PLACES], abs=0.02)
    assert table["change_is"].tolist() == ["observed", "modelled", "observed"]
    assert set(np.unique(pixels(result["quality"], "source"))) == {0, 1, 2}
    assert np.array_equal(
        pixels(result["quality"], "source") > 0, pixels(result["output"], "B02") > 0
    )


def test_a_failure_leaves_the_rest_and_a_rerun_does_only_that(scattered, services, run, tmp_path):
    services.fault = lambda path: 404 if "31AAA" in path else None
    with pytest.raises(
        KgvsfError, match=r"2 of 3 parcels have a result\. Features 1 failed.*HTTP 404"
    ):
        run("cloud-fill", aoi=scattered, **FILL)
    assert [row["kgvsf_status"] for row in rows(tmp_path / "out.parcels.csv")] == [
        "done",
        "failed",
        "done",
    ]
    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "out.parts").glob("*.tif")}
    services.fault = lambda path: None
    result = run("cloud-fill", aoi=scattered, **FILL)
    assert {row["kgvsf_status"] for row in rows(result["parcel_table"])} == {"done"}
    assert all(path.stat().st_mtime_ns == time for path, time in written.items())
    other = run("cloud-fill", aoi=scattered, date="2021-06-15", weather="none")
    assert {row["date"] for row in rows(other["parcel_table"])} == {"2021-06-15"}


def test_a_dead_service_is_not_tried_for_every_parcel(services, run, tmp_path):
    services.fault = lambda path: 503
    with pytest.raises(ServiceError, match="HTTP 503"):
        run(
            "cloud-fill",
            aoi=layer([shapely.Point(3 + n / 5, 50).buffer(0.001) for n in range(40)], 4326),
            **FILL,
        )
    assert len(services.log) <= 2 * 2 * 7  # places, catalogues, tries
    assert not list(tmp_path.iterdir())


def test_other_tasks_have_their_own_columns_and_share_weather_cells(
    scattered, services, run, tmp_path
):
    clear = rows(
        run("next-clear-date", aoi=scattered, as_of="2021-06-26", weather="none")["parcel_table"]
    )
    assert [row["likeliest_date"] for row in clear] == ["2021-06-30"] * 3
    assert "<td>2021-06-30</td><td>3</td>" in (tmp_path / "out.html").read_text()
    shapes = [shapely.Point(3 + step, 50).buffer(0.001) for step in (0, 0.001, 1)]
    soil = run(
        "soil-moisture",
        aoi=layer(shapes, 4326),
        imagery="none",
        weather="power",
        start="2021-06-01",
        end="2021-06-05",
    )
    assert all(0.05 < float(row["soil_moisture"]) < 0.5 for row in rows(soil["parcel_table"]))
    assert len(services.calls("/power")) == len(set(services.calls("/power"))) <= 2 * 32


def test_a_dry_run_estimates_and_touches_nothing(services, run, tmp_path):
    x, y = Transformer.from_crs(4326, 32631, always_xy=True).transform(3, 50)
    small, large = (
        run(
            "cloud-fill",
            aoi=[x, y, x + side, y + side],
            aoi_crs="EPSG:32631",
            date="2021-06-10",
            dry_run=True,
        )["estimate"]
        for side in (5000, 50_000)
    )
    assert 50 < small["download_mb"] < large["download_mb"] / 10
    assert 0 < small["weather_calls"] == large["weather_calls"]
    assert not services.log and not list(tmp_path.iterdir())


def test_a_cube_with_weather_costs_no_calls(fake, run, tmp_path):
    days = np.arange(18_700, 18_900)
    cube = fake.save(tmp_path / "cube.nc", weather=Weather.from_rows(days, landscape.climate(days)))
    result = run("cloud-fill", imagery=cube, date="2021-06-10", dry_run=True)
    assert result["estimate"]["weather_calls"] == 0


def test_a_series_gives_curves_and_ranks_observed_decline_apart_from_modelled(fake, run, tmp_path):
    west, east = fake.grid[8:32, 16:40], fake.grid[8:32, 64:88]
    fake.cloud("2021-08-19", np.indices(fake.shape)[1] > 56)
    result = run(
        "cloud-fill",
        imagery=fake.save(tmp_path / "cube.nc"),
        parcels=layer([east.extent.geom, west.extent.geom], name=["hidden", "<seen>"]),
        start="2021-07-20",
        end="2021-08-19",
        weather="none",
    )
    curve = [row for row in rows(result["parcel_dates"]) if row["name"] == "<seen>"]
    days = landscape.dates("2021-07-20", 4, step=10)
    assert [row["date"] for row in curve] == list(map(str, days))
    assert [float(row["ndvi"]) for row in curve] == pytest.approx(
        [ndvi_at(west, day) for day in days], abs=0.012
    )
    observed, modelled = Path(result["parcel_report"]).read_text().split("Modelled change")
    assert "<td>&lt;seen&gt;</td>" in observed and "<td>hidden</td>" in modelled


@pytest.mark.parametrize(("hours", "resumes"), [(8, True), (24, False)])
def test_a_mended_parcel_is_done_alone_but_the_next_night_starts_afresh(
    scattered, run, tmp_path, hours, resumes
):
    shape, scattered["features"][2]["geometry"] = scattered["features"][2]["geometry"], None
    with pytest.raises(KgvsfError, match="2 of 3 parcels"):
        run("cloud-fill", aoi=scattered, **FILL)
    journal = tmp_path / "out.parts" / "unfinished.txt"
    key, _, started, *done = journal.read_text().split()
    earlier = [str(today() - timedelta(1)), str(int(started) - 3600 * hours)]
    journal.write_text("\n".join([key, *earlier, *done, ""]))
    written = {path: path.stat().st_mtime_ns for path in journal.parent.glob("*.tif")}
    scattered["features"][2]["geometry"] = shape
    assert run("cloud-fill", aoi=scattered, **FILL)["verdict"] == "3 of 3 parcels have a result."
    assert {path.stat().st_mtime_ns == time for path, time in written.items()} == {resumes}
