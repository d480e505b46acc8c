"""Scenes that are listed but cannot be read, that lie elsewhere than declared, or are excluded."""

from datetime import date

import numpy as np
import pytest
from rasterio.io import MemoryFile

from kgvsf import ServiceError
from kgvsf.data.bands import BANDS
from kgvsf.data.windows import tiles
from kgvsf.days import day_number, iso
from kgvsf.sources.imagery.losses import Losses, without_lost_scenes
from kgvsf.sources.imagery.settings import ImagerySettings
from kgvsf.sources.imagery.source import Imagery
from kgvsf.sources.session import Session
from tests.support import landscape
from tests.support.files import box_of, facts, pixels, rows
from tests.support.scenes import AREA, DAY, LEGACY, Product, truth

DAYS = landscape.dates("2021-05-31", 5)
PERIOD = {"start": DAYS[0], "end": DAYS[-1]}
OTHERS = [day for day in DAYS if day != DAY]
FILL = {"date": DAY, "weather": "none", **box_of(AREA)}


@pytest.fixture
def five(services):
    services.earth_search += [Product(day) for day in DAYS]
    return services


def spoil(services, layer, how, day=DAY):
    product = next(p for p in services.earth_search if p.day == day)
    name, content = f"/cogs/{product.name}/{layer}.tif", bytearray(product.cog(layer))
    if isinstance(how, int):
        services.fault = lambda path: how if path == name else None
        return product
    with MemoryFile(bytes(content)) as file, file.open() as raster:
        last_row = (raster.height - 1) // 128
        block = int(raster.get_tag_item(f"BLOCK_OFFSET_0_{last_row}", "TIFF", bidx=1))
    if how == "block":
        content[block + 20 : block + 60] = bytes(range(40))
    spoilt = {"header": b"<VRTDataset/>" * 99, "short": content[: block + 9], "block": content}
    services.files[name] = bytes(spoilt[how])
    return product


@pytest.mark.parametrize(
    ("layer", "how"),
    [
        ("SCL", 404),
        ("B04", 409),
        ("B12", 410),
        ("B11", "header"),
        ("B02", "block"),
        ("B03", "short"),
    ],
)
def test_a_lost_scene_is_left_out_by_name_and_tried_again_by_the_next_job(five, fetch, layer, how):
    product = spoil(five, layer, how)
    counts, cube, warnings = fetch(**PERIOD)
    assert cube.days.tolist() == [day_number(day) for day in OTHERS]
    assert np.array_equal(counts, [truth(day=day) for day in OTHERS])
    assert len(warnings) == 1
    assert f"{product.name} of 2021-06-10" in warnings[0] and layer in warnings[0]
    five.fault, five.files = lambda path: None, {}
    counts, _, warnings = fetch(**PERIOD)
    assert np.array_equal(counts, [truth(day=day) for day in DAYS])
    assert not warnings


@pytest.mark.parametrize("second_is_lost", [False, True])
def test_a_lost_scene_is_taken_whole_from_another_catalogue(five, fetch, second_is_lost):
    five.planetary += [Product(day, **LEGACY, brightness=1.1) for day in DAYS]
    five.earth_search.append(Product(DAY, **LEGACY, stored_offset=0, offset_applied=True))
    spoil(five, "B04", "header")
    five.fault = lambda path: 404 if second_is_lost and "/signed/" in path else None
    counts, _, warnings = fetch(**PERIOD)
    expected = [truth(day=day) for day in DAYS]
    if not second_is_lost:
        expected[2] = (truth() * 1.1).astype(np.uint16)
    assert np.array_equal(counts, expected)
    assert not warnings


@pytest.mark.parametrize(("day", "how"), [(DAY, 404), (date(2021, 6, 15), "block")])
def test_a_fill_that_loses_a_band_is_the_fill_without_that_date(catalogue, run, day, how):
    product = spoil(catalogue, "B04", how, day)
    lost = run("cloud-fill", "a.tif", **FILL)
    catalogue.earth_search.remove(product)
    never_listed = run("cloud-fill", "b.tif", **FILL)
    for role in ("output", "quality"):
        assert np.array_equal(pixels(lost[role]), pixels(never_listed[role]))
    assert facts(lost)["scenes"] == facts(never_listed)["scenes"]
    assert any(product.name in warning for warning in lost["warnings"])


def test_a_lost_mask_is_not_cloud_in_the_history(five, run):
    spoil(five, "SCL", 404)
    table = rows(run("passes", "passes.csv", **PERIOD, **box_of(AREA))["output"])
    assert {float(row["cloud_share"]) for row in table} == {0}
    seen = [row["date"] for row in table if float(row["missing_share"]) < 1]
    assert seen == [str(day) for day in OTHERS]


def test_damage_in_a_later_chip_takes_the_scene_from_all_chips(five):
    spoil(five, "B04", "block")
    settings = ImagerySettings("auto", True, tuple(AREA.boundingbox), "EPSG:32631")
    losses = Losses()

    def dates_in_each_chip():
        with Imagery(settings, Session(), losses) as imagery:
            cube = imagery.cube([(day_number(DAYS[0]), day_number(DAYS[-1]))])
            chips = [cube.read_bands(range(len(cube.days)), w) for w in tiles(cube.whole, 20)]
        return {int(chip.all((1, 2, 3)).sum()) for chip in chips}

    assert without_lost_scenes(dates_in_each_chip, losses) == {4}
    losses = Losses()
    with pytest.raises(ServiceError, match="set exclude to 2021-06-10"):
        dates_in_each_chip()


@pytest.mark.parametrize(("gone", "overcast"), [("_202106", 0), ("B04", 0), ("B04", 9)])
def test_with_most_scenes_gone_the_job_fails(five, fetch, tmp_path, gone, overcast):
    five.earth_search += [Product(d, cloud=True) for d in landscape.dates("2021-06-25", overcast)]
    five.fault = lambda path: 404 if gone in path else None
    with pytest.raises(ServiceError, match=r"scenes are missing or damaged.*HTTP 404") as caught:
        fetch(start=DAYS[0], end="2021-09-01")
    assert caught.value.status == 404
    assert not list(tmp_path.iterdir())


def test_an_item_with_some_bands_does_not_hide_a_whole_copy(services, fetch):
    some = (*BANDS[3:], "SCL")
    services.earth_search += [Product(d, layers=some) if d == DAY else Product(d) for d in DAYS]
    services.planetary += [Product(day, **LEGACY) for day in DAYS]
    counts, _, warnings = fetch(**PERIOD)
    assert np.array_equal(counts, [truth(day=day) for day in DAYS])
    assert not warnings


@pytest.mark.parametrize(("code", "has_bounds"), [(32731, 1), (32632, 1), (99, 1), (32731, 0)])
def test_the_files_overrule_a_wrong_crs_in_their_items(five, fetch, code, has_bounds):
    def misplace(item):
        item["properties"]["proj:epsg"] = code
        for asset in [] if has_bounds else item["assets"].values():
            del asset["proj:shape"]
        return item

    five.edit_item = misplace
    counts, cube, _ = fetch(**PERIOD)
    assert cube.grid.affine == AREA.affine
    assert np.array_equal(counts, [truth(day=day) for day in DAYS])


@pytest.mark.parametrize("source", ["catalogue", "cube", "folder"])
def test_excluded_dates_are_not_read_and_a_stray_one_is_named(five, fetch, run, tmp_path, source):
    imagery = "auto"
    if source == "cube":
        imagery = run("fetch", "all.nc", **PERIOD, **box_of(AREA), weather="none")["output"]
    if source == "folder":
        (imagery := tmp_path / "scenes").mkdir()
        for product in five.earth_search:
            for layer in product.layers:
                content = b"damaged" if product.day == DAY else product.cog(layer)
                (imagery / f"{product.day}_{layer}.tif").write_bytes(content)
    five.log.clear()
    counts, cube, warnings = fetch(
        start=DAYS[1], end=DAYS[-1], imagery=str(imagery), offset=1000 if source == "folder" else None,
        exclude=[DAYS[0], DAY, "2021-06-11", "2020-01-01"],
    )  # fmt: skip
    assert [iso(day) for day in cube.days] == [str(day) for day in OTHERS[1:]]
    assert np.array_equal(counts, [truth(day=day) for day in OTHERS[1:]])
    assert [warning[:24] for warning in warnings] == [
        "exclude names 2020-01-01",
        "exclude names 2021-06-11",
    ]
    assert not five.calls("_20210610_")


def test_excluding_the_day_to_fill_gives_a_modelled_image(catalogue, run):
    result = run("cloud-fill", exclude=[DAY], **FILL)
    assert facts(result)["modelled_share"] == 1
    assert abs(pixels(result["output"]).astype(int) - truth()).mean() < 60
    assert not catalogue.calls("_20210610_")
