import csv
from pathlib import Path

import numpy as np
import pytest
import rasterio
from shapely.geometry import Point, mapping

from kgvsf import InputError, NoImageryError
from kgvsf.data.bands import BANDS
from kgvsf.tasks import chips
from tests.support import landscape
from tests.support.files import SHARED, box_of, facts, needs_shared, pixels

DAY = "2021-06-10"


@pytest.fixture
def fill(run, tmp_path):
    def fill(fake, name="out.tif", saved=None, **fields):
        cube = fake.save(tmp_path / "cube.nc", **saved or {})
        return run("cloud-fill", name, **{"imagery": cube, "weather": "none", "date": DAY} | fields)

    return fill


def miss(result, fake, where=..., day=DAY):
    return abs(pixels(result["output"]).astype(int) - fake.truth[fake.index(day)])[:, where]


def test_clear_pixels_return_bit_for_bit_and_cloud_is_filled_and_marked(fake, fill):
    cloud = landscape.disc(fake.shape, 40, 40, 25)
    fake.cloud(DAY, cloud)
    result = fill(fake)
    image, source = pixels(result["output"]), pixels(result["quality"], "source")
    assert np.array_equal(source, 1 + cloud)
    assert np.array_equal(image[:, ~cloud], fake.counts[fake.index(DAY)][:, ~cloud])
    assert miss(result, fake, cloud).mean() < 20
    assert np.array_equal(pixels(result["quality"], "age_days"), 5 * cloud)
    assert np.array_equal(pixels(result["quality"], "B04_error") > 0, cloud)


def test_the_output_is_a_described_cog_on_the_cubes_grid(fake, fill):
    with rasterio.open(fill(fake)["output"]) as raster:
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (raster.descriptions, raster.nodata, raster.dtypes[0]) == (BANDS, 0, "uint16")
        assert (raster.transform, raster.crs.to_epsg()) == (fake.grid.affine, landscape.EPSG)
        assert raster.scales == (0.0001,) * 6
        assert raster.tags()["DATE"] == DAY
        assert raster.tags()["CREDITS"] == "Contains modified Copernicus Sentinel data 2021"


def test_the_fill_follows_what_only_the_clear_part_of_the_date_shows(fake, fill):
    for images in (fake.truth, fake.counts):
        images[fake.index(DAY)] = images[fake.index(DAY)] * 1.12
    cloud = landscape.disc(fake.shape, 48, 48, 30)
    fake.cloud(DAY, cloud)
    assert miss(fill(fake), fake, cloud).mean() < 30  # a seam would be 200


def test_a_day_with_no_acquisition_is_wholly_modelled(fake, fill):
    result = fill(fake, date="2021-06-12")
    truth = landscape.ground(fake.grid, landscape.dates("2021-06-12", 1)[0])
    assert abs(pixels(result["output"]).astype(int) - truth).mean() < 60
    assert (pixels(result["quality"], "source") == 2).all()
    assert (pixels(result["quality"], "age_days") == 2).all()


def test_intervals_hold_and_widen_with_the_gap(fake, fill):
    fake.cloud(DAY)
    short = fill(fake, "short.tif")
    for day in landscape.dates("2021-05-21", 9):
        fake.cloud(str(day))
    long = fill(fake, "long.tif")
    widths = [pixels(result["quality"])[2:] for result in (short, long)]
    assert widths[1].mean() > 1.3 * widths[0].mean()
    assert (miss(short, fake) <= widths[0]).mean() > 0.85


def test_tiled_equals_untiled(fill, monkeypatch):
    fake = landscape.FakeSeries(landscape.dates("2021-05-11", 13), landscape.grid((150, 330)))
    fake.cloud(DAY, landscape.disc(fake.shape, 70, 130, 60))
    fake.cloud(DAY, landscape.disc(fake.shape, 64, 256, 14), masked=False)
    fake.cloud("2021-06-05", landscape.disc(fake.shape, 60, 190, 30), masked=False)
    whole = fill(fake, "whole.tif")
    monkeypatch.setattr(chips, "CHIP", 64)
    tiled = fill(fake, "tiled.tif")
    assert np.array_equal(*(pixels(r["quality"], "source", "age_days") for r in (whole, tiled)))
    for role in ("output", "quality"):
        difference = abs(pixels(whole[role]).astype(int) - pixels(tiled[role]))
        assert difference.max() <= 1  # a sum in another order may round the other way
        assert difference.mean() < 0.002


def test_nothing_after_as_of_is_used(fake, fill):
    fake.cloud(DAY, landscape.disc(fake.shape, 40, 40, 25))
    honest = fill(fake, "a.tif", as_of="2021-06-16")
    fake.counts[fake.index("2021-06-20") :] //= 2
    spoilt = fill(fake, "b.tif", as_of="2021-06-16")
    assert all(np.array_equal(pixels(honest[r]), pixels(spoilt[r])) for r in ("output", "quality"))
    assert max(scene["date"] for scene in facts(honest)["scenes"]) == "2021-06-15"


def test_the_report_leads_with_the_backtest_and_stands_alone(fake, fill):
    fake.cloud(DAY)
    result = fill(fake)
    backtest, html = facts(result)["backtest"], Path(result["report"]).read_text("utf-8")
    gain = abs(1 - backtest["result_mae"] / backtest["baseline_mae"])
    assert result["verdict"].startswith(f"{gain:.0%} ")
    assert result["verdict"].endswith(
        f"than interpolation on {len(backtest['dates'])} hidden dates here."
    )
    assert DAY not in [trial["day"] for trial in backtest["dates"]]
    assert html.index(result["verdict"]) < html.index("<img")
    assert html.count('src="data:image/png') == html.count("src=") == 4


def test_too_little_history_is_said(fill):
    result = fill(landscape.FakeSeries(landscape.dates("2021-06-05", 2, step=10)))
    assert result["verdict"].startswith("Too little history")
    assert pixels(result["quality"], "B02_error").min() > 0


@pytest.mark.parametrize(("method", "share"), [("anchor", 0), ("network", 1)])
def test_method_fixes_the_blend(fake, fill, method, share):
    fake.cloud(DAY)
    about = facts(fill(fake, method=method))
    assert about["blend"]["network"] == share
    assert about["backtest"]["result_mae"] == pytest.approx(about["backtest"][f"{method}_mae"])


@pytest.mark.parametrize("bands", [("B02", "B03", "B04", "B08"), ("B8A", "B11", "B12")])
def test_the_output_has_the_bands_of_the_input(fake, fill, bands):
    fake.cloud(DAY, landscape.disc(fake.shape, 40, 40, 25))
    result = fill(fake, saved={"bands": bands})
    truth = fake.truth[fake.index(DAY), BANDS.index(bands[0])]
    assert abs(pixels(result["output"], *bands)[0].astype(int) - truth).mean() < 30


def test_a_polygon_crops_the_cube_and_blanks_what_is_outside(fake, fill):
    circle = Point(landscape.WEST + 480, landscape.NORTH - 480).buffer(200)
    result = fill(fake, aoi=mapping(circle), aoi_crs="EPSG:32631")
    image = pixels(result["output"])
    assert image.shape == (6, 40, 40)
    assert not image[:, 0, 0].any()
    assert pixels(result["quality"], "source")[0, 0] == 0
    assert np.array_equal(image[:, 20, 20], fake.counts[fake.index(DAY), :, 48, 48])
    assert not result["warnings"]


def test_an_area_of_one_pixel(fake, fill):
    fake.cloud(DAY)
    result = fill(fake, **box_of(fake.grid, slice(5, 6), slice(7, 8)))
    truth = fake.truth[fake.index(DAY), :, 5, 7]
    assert pixels(result["output"])[:, 0, 0] == pytest.approx(truth, rel=0.1)


def test_ground_never_seen_has_no_data_but_a_masked_roof_is_filled(fake, fill):
    fake.scl[:, 10:12, 10:12] = fake.scl[:, 50:, 50:] = 9
    result = fill(fake)
    source = pixels(result["quality"], "source")
    assert (source[10:12, 10:12] == 2).all()
    assert not source[60:, 60:].any()
    assert not pixels(result["output"])[:, 60:, 60:].any()
    assert "never seen clear" in result["warnings"][0]


def test_a_series_has_an_image_a_step_and_an_ndvi_band_for_each(fake, fill):
    fake.cloud(DAY)
    result = fill(fake, date=None, start="2021-06-03", end="2021-06-20", step=7, ndvi=True)
    days = ["2021-06-03", DAY, "2021-06-17"]
    assert [Path(path).name for path in result["series"]] == [f"out.{day}.tif" for day in days]
    alone = pixels(fill(fake, "alone.tif")["output"]).astype(float)
    assert np.array_equal(pixels(result["series"][1]), alone)
    assert np.array_equal(pixels(result["series"][2]), pixels(result["output"]))
    ndvi = pixels(result["ndvi"], *days)
    assert ndvi[1] == pytest.approx((alone[3] - alone[2]) / (alone[3] + alone[2]), abs=1e-6)
    rows = list(csv.DictReader(Path(result["table"]).read_text().splitlines()))
    assert [float(row["mean_ndvi"]) for row in rows] == pytest.approx(ndvi.mean((1, 2)), abs=1e-5)


def test_all_cloudy_no_scenes_and_no_bands_are_told_apart(fake, fill, tmp_path):
    with pytest.raises(NoImageryError, match=r"no scenes.*runs from 2021-04-01 to 2021-08-24"):
        fill(fake, date="2018-01-01")
    with pytest.raises(NoImageryError, match="outside"):
        fill(fake, aoi=[10, 40, 10.1, 40.1])
    with pytest.raises(InputError, match="no bands"):
        fill(fake, saved={"bands": ()})
    fake.scl[:] = 9
    with pytest.raises(NoImageryError, match=r"All 30 passes.*cloudy"):
        fill(fake)
    assert [path.name for path in tmp_path.iterdir()] == ["cube.nc"]


@needs_shared
def test_a_real_date_that_the_mask_calls_snow_is_replaced(run):
    cube = SHARED / "data/cubes/belgium-flanders-a.nc"
    result = run("cloud-fill", imagery=cube, date="2018-09-23")
    assert facts(result)["modelled_share"] > 0.99
    assert pixels(result["output"], "B02").mean() < 1200


def test_the_mixed_precision_of_a_gpu_changes_little(fake, run, tmp_path, monkeypatch):
    request = {"imagery": fake.save(tmp_path / "cube.nc"), "weather": "none", "date": "2021-06-12"}
    full = pixels(run("cloud-fill", "full.tif", method="network", **request)["output"])
    monkeypatch.setattr("kgvsf.device.has_bfloat16", lambda device: True)
    mixed = pixels(run("cloud-fill", method="network", **request)["output"])
    assert 0 < abs(mixed / full - 1).mean() < 0.001
