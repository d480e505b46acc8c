import shutil
from datetime import date

import numpy as np
import pytest

from kgvsf import InputError
from kgvsf.data.bands import BANDS
from tests.support import landscape
from tests.support.files import box_of, pixels
from tests.support.scenes import Product, encode

GRID = landscape.grid(48)
DAYS = landscape.dates("2021-05-21", 9)
REQUEST = {"date": "2021-06-10", "weather": "none"}


def products(**options):
    def west(x, y):
        return x < landscape.WEST + 200

    return [Product(day, GRID, cloud=west if day == DAYS[4] else None, **options) for day in DAYS]


def stacked(product):
    return np.stack(
        [
            v if v.shape == GRID.shape else v.repeat(2, 0).repeat(2, 1)
            for _, v in map(product.values, product.layers)
        ]
    ).astype(np.uint16)


def safe_folders(folder):
    for product in products():
        product.save_safe(folder)
    return {}


def safe_zips(folder):
    for product in products(stored_offset=0):
        root = product.save_safe(folder)
        shutil.make_archive(root.with_suffix(""), "zip", folder, root.name)
        shutil.rmtree(root)
    return {}


def by_band(folder):
    for product in products(stored_offset=0):
        (folder / f"{product.day:%Y%m%d}").mkdir()
        for layer in product.layers:
            (folder / f"{product.day:%Y%m%d}/{layer.lower().replace('b0', 'b')}.TIF").write_bytes(
                product.cog(layer)
            )
    return {}


def described_floats(folder):
    for product in products(stored_offset=0):
        values = (stacked(product) / np.array([1e4] * 6 + [1])[:, None, None]).astype(np.float32)
        (folder / f"farm {product.day}.tif").write_bytes(encode(GRID, values, product.layers))
    return {"imagery": None, "files": sorted(folder.iterdir())}


def undescribed(folder):
    for product in products():
        (folder / f"{product.day:%d-%m-%Y}.tif").write_bytes(encode(GRID, stacked(product)))
    return {"bands": "blue,green,red,B8A,B11,B12,SCL", "date_format": "%d-%m-%Y", "offset": 1000}


@pytest.mark.parametrize("save", [safe_folders, safe_zips, by_band, described_floats, undescribed])
def test_local_and_downloaded_copies_give_the_same_map(services, run, tmp_path, save):
    services.earth_search += products()
    downloaded = run("cloud-fill", "downloaded.tif", **REQUEST, **box_of(GRID))
    services.log.clear()
    (folder := tmp_path / "Área de teste (1)").mkdir()
    local = run("cloud-fill", **{"imagery": folder} | REQUEST | save(folder))
    assert all(
        np.array_equal(pixels(local[role]), pixels(downloaded[role]))
        for role in ("output", "quality")
    )
    assert not services.log


@pytest.mark.parametrize(
    ("left_out", "message"),
    [("bands", "which bands"), ("date_format", "the date of")],
)
def test_what_is_ambiguous_is_asked_for(run, tmp_path, left_out, message):
    stated = undescribed(tmp_path) | {left_out: None}
    with pytest.raises(InputError, match=f"{message}.*[sS]et {left_out}"):
        run("cloud-fill", imagery=tmp_path, **REQUEST, **stated)


def test_level_1c_and_a_damaged_file_are_refused(run, tmp_path):
    with pytest.raises(InputError, match="is Level-1C"):
        run("cloud-fill", imagery=Product(DAYS[0], GRID).save_safe(tmp_path / "c", "1C"), **REQUEST)
    (tmp_path / "d").mkdir()
    by_band(tmp_path / "d")
    victim = tmp_path / "d/20210610/b4.TIF"
    victim.write_bytes(victim.read_bytes()[:-600])
    with pytest.raises(InputError, match=r"b4\.TIF: it is damaged"):
        run("cloud-fill", imagery=tmp_path / "d", **REQUEST)


def test_a_result_saved_among_the_scenes_is_not_taken_for_one(run, tmp_path):
    by_band(tmp_path)
    first = pixels(
        run("cloud-fill", "filled 2021-06-11.tif", imagery=tmp_path, **REQUEST)["output"]
    )
    assert np.array_equal(
        pixels(run("cloud-fill", "filled 2021-06-11.tif", imagery=tmp_path, **REQUEST)["output"]),
        first,
    )
    with pytest.raises(InputError, match="is an input"):
        run("cloud-fill", "20210610/b4.TIF", imagery=tmp_path, **REQUEST)


def test_hls_landsat_and_sentinel_share_one_series(run, tmp_path):
    coarse = landscape.grid(32, pixel=30)
    for number, day in enumerate(DAYS):
        sensor, names = (
            ("L30", ["B02", "B03", "B04", "B05", "B06", "B07"])
            if number % 2 == 0
            else ("S30", BANDS)
        )
        stem = f"HLS.{sensor}.T31UES.{day:%Y%j}T104510.v2.0"
        for name, values in zip(names, landscape.ground(coarse, day).astype(np.int16), strict=True):
            (tmp_path / f"{stem}.{name}.tif").write_bytes(encode(coarse, values, nodata=-9999))
        fmask = np.where((np.arange(32) < 8) & (day == DAYS[4]), 0b1000010, 0b1000000).astype(
            np.uint8
        )
        (tmp_path / f"{stem}.Fmask.tif").write_bytes(
            encode(coarse, np.tile(fmask, (32, 1)), nodata=255)
        )
    result = run("cloud-fill", imagery=tmp_path, **REQUEST)
    assert np.array_equal(
        pixels(result["output"], *BANDS)[..., 8:],
        landscape.ground(coarse, date(2021, 6, 10))[..., 8:],
    )
    assert (pixels(result["quality"], "source")[:, :8] == 2).all()
