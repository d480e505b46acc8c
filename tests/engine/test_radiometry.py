"""Scale, offset and no data: the right value, or a refusal whose remedy gives it."""

import re
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgvsf import InputError
from kgvsf.data.bands import BANDS
from kgvsf.sources.imagery.encoding import Encoding
from tests.support import landscape
from tests.support.files import box_of
from tests.support.local import JUNE, LEFT, SAND, dataset, even, read, save, save_bands
from tests.support.scenes import AREA, DAY, LEGACY, Product, truth

SUMMER = landscape.dates("2023-06-01", 12)


def series(spectrum=None, count=12):
    return np.stack(
        [even(spectrum, seed) if spectrum else even(seed=seed) for seed in range(count)]
    )


def esa_files(folder, day, counts, scl=4):
    pattern = f"T31UES_{day:%Y%m%d}T104021_{{}}_10m.tif"
    save_bands(folder, pattern, [*counts, np.full((32, 32), scl, np.uint8)], (*BANDS, "SCL"))


@pytest.mark.parametrize("stated", [{}, {"offset": 1000}, {"scale": 1e-4}])
@pytest.mark.parametrize("lifted", [[1, 1, 1, 1], [0, 0, 1, 1], [1, 0, 1, 1], [0, 1, 0, 0]])
def test_a_folder_loses_the_offset_only_where_it_has_it(tmp_path, stated, lifted):
    counts = series(count=4)
    days = [date(2021, 6, 1), date(2021, 6, 11), date(2023, 6, 1), JUNE]
    for day, images, has_offset in zip(days, counts, lifted, strict=True):
        esa_files(tmp_path, day, images + np.uint16(1000 * has_offset))
    assert np.array_equal(read(tmp_path, **stated).counts, counts)


def test_bright_ground_is_asked_about_and_each_answer_is_taken(tmp_path):
    esa_files(tmp_path, JUNE, even(SAND) + 1000, scl=5)
    with pytest.raises(InputError, match=r"carries the offset.*Set offset"):
        read(tmp_path)
    assert np.array_equal(read(tmp_path, offset=1000).counts[0], even(SAND))
    assert np.array_equal(read(tmp_path, offset=0).counts[0], even(SAND) + 1000)


def test_bright_ground_across_2022_keeps_its_earlier_dates(tmp_path):
    esa_files(tmp_path, date(2021, 6, 1), even(SAND), scl=5)
    esa_files(tmp_path, JUNE, even(SAND) + 1000, scl=5)
    assert np.array_equal(read(tmp_path, offset=1000).counts, [even(SAND)] * 2)


def test_the_products_name_settles_bright_ground(tmp_path):
    for day, baseline, offset in ((date(2021, 6, 1), 300, 0), (date(2021, 6, 11), 500, 1000)):
        product = tmp_path / f"S2A_MSIL2A_{day:%Y%m%d}T104021_N0{baseline}_R008_T31UES_X"
        esa_files(product, day, even(SAND) + offset, scl=5)
    assert np.array_equal(read(tmp_path).counts, [even(SAND)] * 2)


@pytest.mark.parametrize("stated", [{}, {"offset": 0}])
@pytest.mark.parametrize("as_floats", [False, True])
@pytest.mark.parametrize("dates", [slice(None), slice(6, None), slice(None, None, 3)])
def test_a_cube_with_the_offset_left_in_is_refused_and_the_remedy_works(dates, as_floats, stated):
    stored = series()
    stored[dates] += 1000
    cube = dataset(stored / 1e4 if as_floats else stored, SUMMER)
    with pytest.raises(InputError, match="Set offset to 1000"):
        read(cube, **stated)
    assert np.array_equal(read(cube, offset=1000).counts, series())


def test_a_step_between_dates_shows_the_offset_on_bare_ground():
    stored = series(SAND)
    stored[6:] += 1000
    with pytest.raises(InputError, match="Set offset to 1000"):
        read(dataset(stored, SUMMER, scl=5))
    assert np.array_equal(read(dataset(stored, SUMMER, scl=5), offset=1000).counts, series(SAND))


@pytest.mark.parametrize(
    "spectrum",
    [
        SAND,
        (5200, 5800, 6200, 6400, 4000, 2500),
        (250, 300, 150, 60, 40, 35),
        (8500,) * 4 + (900, 800),
    ],
    ids=["sand", "salt", "lake", "snow"],
)
@pytest.mark.parametrize("scl", [None, 5])
def test_odd_but_real_ground_is_left_alone(spectrum, scl):
    result = read(dataset(series(spectrum), SUMMER, scl))
    assert np.array_equal(result.counts, series(spectrum))
    assert "offset" not in result.log


def test_missed_haze_is_not_taken_for_the_offset(tmp_path):
    counts = series()
    counts[5] = counts[5] * 0.82 + 1100
    for day, images in zip(SUMMER, counts, strict=True):
        save_bands(tmp_path, f"{day}_{{}}.tif", images)
    assert np.array_equal(read(tmp_path).counts, counts)
    assert np.array_equal(read(dataset(counts, SUMMER)).counts, counts)


@pytest.mark.parametrize("factor", [6.5535, 0.1, 0.01])
@pytest.mark.parametrize("stated", [{}, {"scale": 1e-4, "offset": 0}])
def test_a_wrong_scale_is_refused_and_the_one_suggested_works(factor, stated):
    cube = dataset(series() * factor, SUMMER)
    with pytest.raises(InputError, match="Set scale") as refusal:
        read(cube, **stated)
    scale = float(re.search(r"probably (\S+)\. ", str(refusal.value))[1])
    assert np.array_equal(read(cube, scale=scale).counts, series())


def test_dates_of_another_scale_are_named_and_can_be_excluded():
    stored = series().astype(float)
    stored[3] *= 6.5535
    with pytest.raises(InputError, match=r"2023-06-16.*exclude"):
        read(dataset(stored, SUMMER))
    kept = read(dataset(stored, SUMMER), exclude=[SUMMER[3]]).counts
    assert np.array_equal(kept, np.delete(series(), 3, 0))


def test_an_offset_that_was_subtracted_twice_is_refused():
    with pytest.raises(InputError, match="negative reflectance"):
        read(dataset(series() / 1e4 - 0.1, SUMMER))


@pytest.mark.parametrize("marker", [-np.inf, np.nan, -3.4e38, 9.97e36, -9999])
@pytest.mark.parametrize("unit", [1.0, 1e-4])
def test_undeclared_markers_are_no_data(tmp_path, marker, unit):
    values = np.where(LEFT, marker, even() * unit).astype(np.float32)
    save(tmp_path / "2023-06-11.tif", values, BANDS)
    assert np.array_equal(read(tmp_path).counts[0], even() * ~LEFT)
    assert np.array_equal(read(dataset([values], [JUNE])).counts[0], even() * ~LEFT)


@given(st.integers(1, 20_000), st.sampled_from([0, 1000]), st.sampled_from(["u2", "i2", "f4"]))
def test_whole_numbers_and_floats_give_the_same_counts(count, offset, dtype):
    stored = np.array([0, count + offset, max(1, offset - 5)], dtype)
    assert Encoding(offset=offset).counts(stored).tolist() == [0, count, 1]


def test_a_catalogue_that_declares_an_offset_it_has_removed_is_overruled(services, fetch):
    services.earth_search.append(Product(DAY, stored_offset=0))
    counts, _, warnings = fetch()
    assert np.array_equal(counts[0], truth())
    assert "declares an offset" in warnings[0]


def test_a_catalogue_that_hides_the_offset_is_refused_and_the_remedy_works(services, fetch):
    days = landscape.dates("2021-06-05", 4)
    services.earth_search += [Product(day, offset_applied=True, **LEGACY) for day in days]
    period = {"start": days[0], "end": days[-1]}
    with pytest.raises(InputError, match="Set offset to 1000"):
        fetch(**period)
    assert np.array_equal(fetch(**period, offset=1000)[0], [truth(day=day) for day in days])


def test_a_dark_winter_scene_keeps_its_declared_offset(services, run):
    class Winter(Product):
        def values(self, layer):
            box, values = super().values(layer)
            level = {"B02": 750, "B03": 1020, "B04": 940, "B8A": 1550, "B11": 1300, "B12": 1120}
            return box, np.full_like(values, level.get(layer, 4))

    services.earth_search.append(Winter(DAY))
    result = run("fetch", "cube.nc", start=DAY, end=DAY, weather="none", **box_of(AREA))
    assert read(result["output"], scale=1e-4).counts[0, :, 0, 0].tolist() == [
        1,
        20,
        1,
        550,
        300,
        120,
    ]
    assert not result["warnings"]


def test_a_sliver_of_a_swath_is_scaled_like_the_rest():
    stored = np.zeros((1, 6, 100, 100))
    stored[..., 1:33, 1] = even()[..., 0] / 1e4
    counts = read(dataset(stored, [JUNE], grid=landscape.grid(100))).counts
    assert np.array_equal(counts[0, :, 1:33, 1], even()[..., 0])
