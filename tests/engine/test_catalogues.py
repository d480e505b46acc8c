import json
import random
from datetime import date

import numpy as np
import pytest
from pyproj import Transformer

from kgvsf import InputError, NoImageryError, ServiceError
from kgvsf.data.bands import BANDS
from tests.support import landscape
from tests.support.files import box_of, facts, pixels
from tests.support.landscape import WEST
from tests.support.scenes import AREA, DAY, LEGACY, Product, truth
from tests.support.services import Services


@pytest.mark.parametrize(
    ("catalogue", "product"),
    [
        ("earth_search", {}),
        (
            "earth_search",
            LEGACY | {"baseline": "03.00", "stored_offset": 0, "offset_applied": False},
        ),
        ("earth_search", LEGACY | {"stored_offset": 0, "offset_applied": True}),
        (
            "earth_search",
            LEGACY | {"baseline": "04.00", "stored_offset": 0, "offset_applied": False},
        ),
        (
            "earth_search",
            LEGACY | {"baseline": "04.00", "stored_offset": 1000, "offset_applied": False},
        ),
        ("planetary", LEGACY | {"baseline": "02.12", "stored_offset": 0}),
        ("planetary", LEGACY | {"baseline": "04.00"}),
    ],
)
def test_every_source_gives_the_same_reflectance(services, fetch, catalogue, product):
    getattr(services, catalogue).append(Product(DAY, **product))
    counts, cube, warnings = fetch()
    assert np.array_equal(counts, truth()[None])
    assert (cube.grid.affine, cube.bands, warnings) == (AREA.affine, BANDS, [])
    assert (cube.acquisitions[0].platform, cube.acquisitions[0].orbit) == ("S2A", 51)


@pytest.mark.parametrize(
    "options", [{"compress": "deflate"}, {"compress": "zstd"}, {"compress": "none"}]
)
def test_other_layouts_read_the_same(services, fetch, options):
    services.earth_search.append(Product(DAY, options=options | {"blocksize": 128}))
    assert np.array_equal(fetch()[0][0], truth())


def test_a_block_is_fetched_only_as_far_as_needed_and_extended_later(services, fetch):
    big = landscape.grid(1024)
    services.earth_search.append(
        Product(DAY, big, options={"compress": "deflate", "predictor": 2, "blocksize": 1024})
    )
    assert np.array_equal(fetch(big[:50, 900:])[0][0], truth(big[:50, 900:]))
    assert services.bytes_served < 0.25 * sum(map(len, services.files.values()))
    assert np.array_equal(fetch(big[600:, :40])[0][0], truth(big[600:, :40]))


def test_split_and_repeated_products_make_one_observation(services, fetch):
    services.earth_search += [
        Product(DAY, missing=lambda x, y: x > WEST + 700),
        Product(DAY, missing=lambda x, y: x < WEST + 600, part=1),
        Product(DAY, baseline="04.00", brightness=1.2),
    ]
    assert np.array_equal(fetch()[0], truth()[None])


def test_two_utm_zones_meet_on_one_grid(services, fetch):
    (x, y), (x2, y2) = (
        np.round(Transformer.from_crs(4326, epsg, always_xy=True).transform(5.999, 50), -2)
        for epsg in (32631, 32632)
    )
    services.earth_search += [
        Product(DAY, landscape.grid((200, 100), 32631, x - 1000, y + 1000), tile="31UGR"),
        Product(
            DAY, landscape.grid(200, 32632, x2 - 500, y2 + 1000), tile="32UKA", ground_epsg=32631
        ),
    ]
    area = landscape.grid(60, 32631, x - 400, y + 300)
    counts, cube, _ = fetch(area)
    assert cube.grid.affine == area.affine
    assert np.array_equal(counts[0, :, :, :40], truth(area)[:, :, :40])
    assert counts.min() > 0
    assert (
        counts[0, 2, :, 40:] == truth(area)[2, :, 40:]
    ).mean() > 0.6  # the nearest pixel of the other zone


@pytest.mark.parametrize(
    ("box", "epsg"),
    [([179.998, -16.802, -179.998, -16.798], 32701), ([-58.002, -34.002, -57.998, -33.998], 32721)],
)
def test_the_antimeridian_and_the_southern_hemisphere(services, fetch, box, epsg):
    x, y = np.round(Transformer.from_crs(4326, epsg, always_xy=True).transform(box[0], box[3]), -2)
    services.earth_search.append(Product(DAY, landscape.grid(128, epsg, x - 400, y + 400)))
    services.earth_search.append(Product(date(2021, 6, 9), landscape.grid(64, 32660), tile="60XXX"))
    counts, cube, _ = fetch(box, start="2021-06-09")
    assert max(cube.grid.shape) < 50
    assert np.array_equal(counts, truth(cube.grid)[None])


def test_bands_of_overcast_scenes_are_never_downloaded(catalogue, run):
    overcast = [product.name for product in catalogue.earth_search if product.cloud is True]
    run("fetch", "cube.nc", start="2021-04-01", end="2021-08-01", weather="none", **box_of(AREA))
    run("cloud-fill", date=DAY, weather="none", **box_of(AREA))
    assert {path.split("/")[-1] for name in overcast for path in catalogue.calls(name)} == {
        "SCL.tif"
    }


def test_catalogue_cache_and_fetched_cube_give_the_same_map(catalogue, run):
    request = {"date": DAY, "weather": "none", **box_of(AREA)}
    first = run("cloud-fill", "a.tif", imagery=catalogue.stac, **request)
    assert abs(pixels(first["output"]).astype(int) - truth()).mean() < 15
    assert facts(first)["modelled_share"] == 0.5
    catalogue.log.clear()
    again = run("cloud-fill", "b.tif", **request)
    assert not catalogue.calls(".tif")
    cube = run(
        "fetch", "cube.nc", start="2021-03-01", end="2021-09-01", weather="none", **box_of(AREA)
    )
    catalogue.log.clear()
    local = run("cloud-fill", "c.tif", imagery=cube["output"], **request)
    assert not catalogue.log
    for other in (again, local):
        assert all(
            np.array_equal(pixels(first[r]), pixels(other[r])) for r in ("output", "quality")
        )


def test_the_second_catalogue_fills_gaps_without_doubling_passes(services, fetch):
    days = landscape.dates("2023-06-01", 10)
    services.earth_search += [Product(day) for day in days[:3]]
    services.planetary += [Product(day, **LEGACY) for day in days]
    counts, *_ = fetch(start=days[0], end=days[-1])
    assert np.array_equal(counts, [truth(day=day) for day in days])
    assert not services.calls("/signed/S2A_31UES_20230601")
    services.log.clear()
    fetch(start=days[0], end=days[2])
    assert not services.calls("/pc/")


def test_an_outage_falls_back_and_says_so(services, fetch):
    services.planetary.append(Product(DAY, **LEGACY))
    services.fault = lambda path: 503 if path.startswith("/es") else None
    counts, _, warnings = fetch()
    assert np.array_equal(counts[0], truth())
    assert "HTTP 503" in warnings[0]


def test_a_link_that_expires_midway_is_signed_again(services, fetch):
    def expire(path):
        if "B04" in path:
            services.token = "sig=second"

    services.planetary.append(Product(DAY, **LEGACY))
    services.fault = expire
    assert np.array_equal(fetch()[0][0], truth())


def test_pages_shrink_until_the_server_copes(catalogue, fetch):
    catalogue.largest_page = 12
    assert len(fetch(start="2021-03-01", end="2021-09-01")[0]) == 33


def test_passing_faults_do_not_change_a_pixel(catalogue, fetch, monkeypatch, tmp_path):
    period = {"start": "2021-05-01", "end": "2021-07-01"}
    clean, chance = fetch(**period)[0], random.Random(1)
    monkeypatch.setenv("KGVSF_HOME", str(tmp_path / "cold"))
    catalogue.fault = lambda path: (
        chance.choice([503, 429, "cut"]) if chance.random() < 0.1 else None
    )
    assert np.array_equal(fetch(**period)[0], clean)


@pytest.mark.parametrize(("layer", "fault"), [("B04", 429), ("SCL", 503), ("B11", "cut")])
def test_a_passing_fault_that_lasts_is_an_error_never_cloud_and_is_not_remembered(
    catalogue, run, tmp_path, layer, fault
):
    product = next(p for p in catalogue.earth_search if p.day == DAY)
    name = f"/cogs/{product.name}/{layer}.tif"
    request = {"date": DAY, "weather": "none", **box_of(AREA)}
    catalogue.fault = lambda path: fault if path == name else None
    with pytest.raises(ServiceError, match=f"{layer}.tif"):
        run("cloud-fill", **request)
    assert not list(tmp_path.iterdir())
    catalogue.fault, catalogue.files = lambda path: None, {}
    assert facts(run("cloud-fill", **request))["modelled_share"] == 0.5


def test_items_without_bands_or_with_local_links_are_skipped(services, fetch, tmp_path):
    def point_at_a_file(item):
        if "20210612" in item["id"]:
            item["assets"]["red"]["href"] = (tmp_path / "red.tif").as_uri()
        return item

    services.earth_search += [
        Product(DAY),
        Product(date(2021, 6, 11), layers=()),
        Product(date(2021, 6, 12)),
    ]
    services.edit_item = point_at_a_file
    counts, _, warnings = fetch(end="2021-06-12")
    assert np.array_equal(counts, truth()[None])
    assert len(warnings) == 2


def test_a_catalogue_with_no_masks(services, run):
    services.earth_search += [
        Product(d, layers=BANDS, cloud=d == DAY) for d in landscape.dates("2021-05-21", 9)
    ]
    result = run("cloud-fill", date=DAY, weather="none", **box_of(AREA))
    assert abs(pixels(result["output"]).astype(int) - truth()).mean() < 60


def test_no_scenes_no_service_and_too_large_each_have_their_message(services, fetch, tmp_path):
    with pytest.raises(NoImageryError, match="no scenes of this area"):
        fetch()
    with pytest.raises(InputError, match="limit is 250 km"):
        fetch([0, 40, 10, 50])
    (closed := Services()).close()
    with pytest.raises(ServiceError, match=r"Cannot reach 127\.0\.0\.1"):
        fetch(imagery=closed.stac)
    assert not list(tmp_path.iterdir())


def test_a_login_in_the_address_reaches_no_output(catalogue, run, tmp_path):
    run(
        "cloud-fill",
        date=DAY,
        imagery=catalogue.stac.replace("://", "://me:hunter2@"),
        **box_of(AREA),
    )
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.iterdir())
    assert json.loads((tmp_path / "out.json").read_text())["request"]["imagery"] == catalogue.stac
