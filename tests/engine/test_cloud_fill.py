import csv
from pathlib import Path

import numpy as np
import pytest
import rasterio
from shapely.geometry import Point, mapping

from kgvsf import InputError, NoImageryError
from kgvsf.data.bands import BANDS
from kgvsf.tasks.images import rasters as layers
from tests.support import landscape
from tests.support.files import SHARED, box_of, facts, needs_shared, pixels

DAY = "2021-06-10"


@pytest.fixture
def fill(run, tmp_path):
    def fill(film, name="out.tif", saved=None, **fields):
        cube = film.save(tmp_path / "cube.nc", **saved or {})
        return run("cloud-fill", name, **{"imagery": cube, "weather": "none", "date": DAY} | fields)

    return fill


def miss(result, film, where=..., day=DAY):
    return abs(pixels(result["output"]).astype(int) - film.truth[film.index(day)])[:, where]


def test_clear_pixels_return_bit_for_bit_and_cloud_is_filled_and_marked(film, fill):
    cloud = landscape.disc(film.shape, 40, 40, 25)
    film.cloud(DAY, cloud)
    result = fill(film)
    image, source = pixels(result["output"]), pixels(result["quality"], "source")
    assert np.array_equal(source, 1 + cloud)
    assert np.array_equal(image[:, ~cloud], film.counts[film.index(DAY)][:, ~cloud])
    assert miss(result, film, cloud).mean() < 20
    assert np.array_equal(pixels(result["quality"], "age_days"), 5 * cloud)
    assert np.array_equal(pixels(result["quality"], "B04_error") > 0, cloud)


def test_the_output_is_a_described_cog_on_the_cubes_grid(film, fill):
    with rasterio.open(fill(film)["output"]) as raster:
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (raster.descriptions, raster.nodata, raster.dtypes[0]) == (BANDS, 0, "uint16")
        assert (raster.transform, raster.crs.to_epsg()) == (film.grid.affine, landscape.EPSG)
        assert raster.scales == (0.0001,) * 6
        assert raster.tags()["DATE"] == DAY
        assert raster.tags()["CREDITS"] == "Contains modified Copernicus Sentinel data 2021"


def test_the_fill_follows_what_only_the_clear_part_of_the_date_shows(film, fill):
    for images in (film.truth, film.counts):
        images[film.index(DAY)] = images[film.index(DAY)] * 1.12
    cloud = landscape.disc(film.shape, 48, 48, 30)
    film.cloud(DAY, cloud)
    assert miss(fill(film), film, cloud).mean() < 30  # a seam would be 200


def test_a_day_with_no_acquisition_is_wholly_modelled(film, fill):
    result = fill(film, date="2021-06-12")
    truth = landscape.ground(film.grid, landscape.dates("2021-06-12", 1)[0])
    assert abs(pixels(result["output"]).astype(int) - truth).mean() < 60
    assert (pixels(result["quality"], "source") == 2).all()
    assert (pixels(result["quality"], "age_days") == 2).all()


def test_intervals_hold_and_widen_with_the_gap(film, fill):
    film.cloud(DAY)
    short = fill(film, "short.tif")
    for day in landscape.dates("2021-05-21", 9):
        film.cloud(str(day))
    long = fill(film, "long.tif")
    widths = [pixels(result["quality"])[2:] for result in (short, long)]
    assert widths[1].mean() > 1.3 * widths[0].mean()
    assert (miss(short, film) <= widths[0]).mean() > 0.85


def test_tiled_equals_untiled(fill, monkeypatch):
    film = landscape.Film(landscape.dates("2021-05-11", 13), landscape.grid((150, 330)))
    film.cloud(DAY, landscape.disc(film.shape, 70, 130, 60))
    film.cloud(DAY, landscape.disc(film.shape, 64, 256, 14), masked=False)
    film.cloud("2021-06-05", landscape.disc(film.shape, 60, 190, 30), masked=False)
    whole = fill(film, "whole.tif")
    monkeypatch.setattr(layers, "CHIP", 64)
    tiled = fill(film, "tiled.tif")
    assert np.array_equal(*(pixels(r["quality"], "source", "age_days") for r in (whole, tiled)))
    for role in ("output", "quality"):
        difference = abs(pixels(whole[role]).astype(int) - pixels(tiled[role]))
        assert difference.max() <= 1  # a sum in another order may round the other way
        assert difference.mean() < 0.002


def test_nothing_after_as_of_is_used(film, fill):
    film.cloud(DAY, landscape.disc(film.shape, 40, 40, 25))
    honest = fill(film, "a.tif", as_of="2021-06-16")
    film.counts[film.index("2021-06-20") :] //= 2
    spoilt = fill(film, "b.tif", as_of="2021-06-16")
    assert all(np.array_equal(pixels(honest[r]), pixels(spoilt[r])) for r in ("output", "quality"))
    assert max(scene["date"] for scene in facts(honest)["scenes"]) == "2021-06-15"


def test_the_report_leads_with_the_backtest_and_stands_alone(film, fill):
    film.cloud(DAY)
    result = fill(film)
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
    result = fill(landscape.Film(landscape.dates("2021-06-05", 2, step=10)))
    assert result["verdict"].startswith("Too little history")
    assert pixels(result["quality"], "B02_error").min() > 0


@pytest.mark.parametrize(("method", "share"), [("anchor", 0), ("network", 1)])
def test_method_fixes_the_blend(film, fill, method, share):
    film.cloud(DAY)
    about = facts(fill(film, method=method))
    assert about["blend"]["network"] == share
    assert about["backtest"]["result_mae"] == pytest.approx(about["backtest"][f"{method}_mae"])


@pytest.mark.parametrize("bands", [("B02", "B03", "B04", "B08"), ("B8A", "B11", "B12")])
def test_the_output_has_the_bands_of_the_input(film, fill, bands):
    film.cloud(DAY, landscape.disc(film.shape, 40, 40, 25))
    result = fill(film, saved={"bands": bands})
    truth = film.truth[film.index(DAY), BANDS.index(bands[0])]
    assert abs(pixels(result["output"], *bands)[0].astype(int) - truth).mean() < 30


def test_a_polygon_crops_the_cube_and_blanks_what_is_outside(film, fill):
    circle = Point(landscape.WEST + 480, landscape.NORTH - 480).buffer(200)
    result = fill(film, aoi=mapping(circle), aoi_crs="EPSG:32631")
    image = pixels(result["output"])
    assert image.shape == (6, 40, 40)
    assert not image[:, 0, 0].any()
    assert pixels(result["quality"], "source")[0, 0] == 0
    assert np.array_equal(image[:, 20, 20], film.counts[film.index(DAY), :, 48, 48])
    assert not result["warnings"]


def test_an_area_of_one_pixel(film, fill):
    film.cloud(DAY)
    result = fill(film, **box_of(film.grid, slice(5, 6), slice(7, 8)))
    truth = film.truth[film.index(DAY), :, 5, 7]
    assert pixels(result["output"])[:, 0, 0] == pytest.approx(truth, rel=0.1)


def test_ground_never_seen_has_no_data_but_a_masked_roof_is_filled(film, fill):
    film.scl[:, 10:12, 10:12] = film.scl[:, 50:, 50:] = 9
    result = fill(film)
    source = pixels(result["quality"], "source")
    assert (source[10:12, 10:12] == 2).all()
    assert not source[60:, 60:].any()
    assert not pixels(result["output"])[:, 60:, 60:].any()
    assert "never seen clear" in result["warnings"][0]


def test_a_series_has_an_image_a_step_and_an_ndvi_band_for_each(film, fill):
    film.cloud(DAY)
    result = fill(film, date=None, start="2021-06-03", end="2021-06-20", step=7, ndvi=True)
    days = ["2021-06-03", DAY, "2021-06-17"]
    assert [Path(path).name for path in result["series"]] == [f"out.{day}.tif" for day in days]
    alone = pixels(fill(film, "alone.tif")["output"]).astype(float)
    assert np.array_equal(pixels(result["series"][1]), alone)
    assert np.array_equal(pixels(result["series"][2]), pixels(result["output"]))
    ndvi = pixels(result["ndvi"], *days)
    assert ndvi[1] == pytest.approx((alone[3] - alone[2]) / (alone[3] + alone[2]), abs=1e-6)
    rows = list(csv.DictReader(Path(result["table"]).read_text().splitlines()))
    assert [float(row["mean_ndvi"]) for row in rows] == pytest.approx(ndvi.mean((1, 2)), abs=1e-5)


def test_all_cloudy_no_scenes_and_no_bands_are_told_apart(film, fill, tmp_path):
    with pytest.raises(NoImageryError, match=r"no scenes.*runs from 2021-04-01 to 2021-08-24"):
        fill(film, date="2018-01-01")
    with pytest.raises(NoImageryError, match="outside"):
        fill(film, aoi=[10, 40, 10.1, 40.1])
    with pytest.raises(InputError, match="no bands"):
        fill(film, saved={"bands": ()})
    film.scl[:] = 9
    with pytest.raises(NoImageryError, match=r"All 30 passes.*cloudy"):
        fill(film)
    assert [path.name for path in tmp_path.iterdir()] == ["cube.nc"]


@needs_shared
def test_a_real_date_that_the_mask_calls_snow_is_replaced(run):
    cube = SHARED / "data/cubes/belgium-flanders-a.nc"
    result = run("cloud-fill", imagery=cube, date="2018-09-23")
    assert facts(result)["modelled_share"] > 0.99
    assert pixels(result["output"], "B02").mean() < 1200


def test_the_mixed_precision_of_a_gpu_changes_little(film, run, tmp_path, monkeypatch):
    request = {"imagery": film.save(tmp_path / "cube.nc"), "weather": "none", "date": "2021-06-12"}
    full = pixels(run("cloud-fill", "full.tif", method="network", **request)["output"])
    monkeypatch.setattr("kgvsf.device.has_bfloat16", lambda device: True)
    mixed = pixels(run("cloud-fill", method="network", **request)["output"])
    assert 0 < abs(mixed / full - 1).mean() < 0.001
