"""Cubes in NetCDF files and in memory, as different tools make them."""

from datetime import UTC, date, datetime

import netCDF4
import numpy as np
import pytest
import xarray

from kgvsf import InputError
from kgvsf.data.bands import BANDS, Sky
from kgvsf.data.cube import Acquisition
from kgvsf.days import day_number, iso
from kgvsf.outputs.credits import cube_credits
from kgvsf.tasks.clear.passes import coming_passes
from tests.support import landscape
from tests.support.files import pixels
from tests.support.local import GRID, LEFT, dataset, even, read

DAY = {"date": "2021-06-12", "weather": "none"}
DAYS = landscape.dates("2023-06-01", 3)
COUNTS = np.stack([even(seed=seed) * ~LEFT.T for seed in range(3)])  # the top has no data
SCL = np.where(LEFT.T, 0, np.where(LEFT, 9, 4)).astype(np.uint8)
SKY = np.where(LEFT.T, Sky.NO_DATA, np.where(LEFT, Sky.CLOUD, Sky.CLEAR))
COMMON = dict(
    zip([*BANDS, "SCL"], ["blue", "green", "red", "nir08", "swir16", "swir22", "scl"], strict=True)
)


def test_a_cube_out_of_order_and_upside_down_gives_the_same_observations(fake, run, tmp_path):
    fake.days, fake.counts = fake.days[::-1], fake.counts[::-1, :, ::-1]
    fake.grid = fake.grid.flipy()
    result = run(
        "cloud-fill", imagery=fake.save(tmp_path / "cube.nc"), weather="none", date="2021-06-10"
    )
    assert np.array_equal(pixels(result["output"]), fake.counts[fake.index("2021-06-10")])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.renameVariable("spatial_ref", "other"), "no CRS"),
        (lambda file: file["time"].delncattr("units"), "does not hold dates"),
        (lambda file: file["x"].__setitem__(3, 0), "not evenly spaced"),
        (lambda file: file.setncattr("kgvsf_cube_format", 99), "newer release"),
    ],
)
def test_a_bad_cube_says_what_is_wrong(fake, run, tmp_path, spoil, message):
    with netCDF4.Dataset(fake.save(tmp_path / "cube.nc"), "a") as file:
        spoil(file)
    with pytest.raises(InputError, match=message):
        run("cloud-fill", imagery=tmp_path / "cube.nc", **DAY)


def plain():
    return dataset(COUNTS, DAYS, SCL)


def with_bands(values, **attributes):
    cube = dataset(values, DAYS, SCL)
    for band in BANDS:
        cube[band].attrs = attributes
    return cube


def packed():
    return with_bands(
        (COUNTS + 1000) * (COUNTS > 0), scale_factor=1e-4, add_offset=-0.1, _FillValue=np.uint16(0)
    )


def packed_around_zero():
    values = np.where(COUNTS > 0, COUNTS.astype(np.int16) * 2 - 1000, -32768).astype(np.int16)
    return with_bands(values, scale_factor=0.5, add_offset=500.0, _FillValue=np.int16(-32768))


def decoded():
    return xarray.decode_cf(packed())


def odc_stac():
    values = np.where(COUNTS > 0, COUNTS.astype(np.int16), -999)
    return with_bands(values, nodata=-999).rename(COMMON)


def openeo():
    return plain().astype(np.int16).rename(time="t", spatial_ref="crs")


def stackstac():
    cube = plain().rename(COMMON).drop_vars("spatial_ref")
    cube = cube.assign_coords(x=cube.x - 5, y=cube.y + 5, epsg=32631, platform="sentinel-2a")
    return cube.where(cube > 0).to_dataarray("band").transpose("time", ...).to_dataset(name="stack")


def xee():
    cube = plain().drop_vars("spatial_ref").rename(x="X", y="Y", B02="B2", B03="B3", B04="B4")
    return cube.where(cube > 0).transpose("time", "X", "Y").assign_attrs(crs="EPSG:32631")


@pytest.mark.parametrize("form", ["file", "memory", "dask"])
@pytest.mark.parametrize(
    "make", [plain, packed, packed_around_zero, decoded, odc_stac, openeo, stackstac, xee]
)
def test_every_tools_cube_reads_the_same(tmp_path, make, form):
    given = make()
    if form == "file":
        given.to_netcdf(given := tmp_path / "cube.nc")
    elif form == "dask":
        pytest.importorskip("dask.array")
        given = given.chunk(16)
    result = read(given)
    assert result.cube.grid == GRID
    assert result.dates == [str(day) for day in DAYS]
    assert np.array_equal(result.counts, COUNTS)
    assert np.array_equal(result.sky, [SKY] * 3)
    assert not result.warnings
    if form != "file":
        xarray.testing.assert_identical(given, make())


def test_a_dataset_is_read_by_window_and_left_open(tmp_path):
    plain().to_netcdf(tmp_path / "cube.nc")
    closed = []
    with xarray.open_dataset(tmp_path / "cube.nc", cache=False) as given:
        view = given.copy()
        view.set_close(lambda: closed.append(True))
        box = tuple(GRID[10:20, 12:30].boundingbox)
        result = read(view, aoi=box, aoi_crs="EPSG:32631")
    assert np.array_equal(result.counts, COUNTS[..., 10:20, 12:30])
    assert not closed


def test_longitude_and_latitude_need_no_crs():
    cube = plain().drop_vars("spatial_ref").rename(x="lon", y="lat")
    cube = cube.assign_coords(lon=3 + np.arange(32) * 1e-4, lat=50 + np.arange(32) * 1e-4)
    grid = read(cube.transpose("time", "lon", "lat")).cube.grid
    assert grid.crs.epsg == 4326
    assert grid.affine @ (0.5, 31.5) == pytest.approx((3, 50.0031))


@pytest.mark.parametrize("scl", [SCL * 0 + 4, None])
def test_tiles_of_one_pass_are_merged(scl):
    counts = np.stack([even(seed=seed) for seed in range(3)])
    halves = []
    for half, seconds in ((LEFT, 0), (~LEFT, 14)):
        times = np.array(DAYS, "M8[s]") + 38_400 + seconds
        halves.append(dataset(counts * half, times, None if scl is None else scl * half))
    result = read(xarray.concat(halves, "time"))
    assert np.array_equal(result.counts, counts)
    assert (result.sky == (Sky.UNKNOWN if scl is None else Sky.CLEAR)).all()


def test_several_cubes_are_read_together_or_refused(tmp_path):
    files = [tmp_path / "a.nc", tmp_path / "b.nc"]
    plain().isel(time=[1, 2]).to_netcdf(files[0])
    packed().isel(time=[0, 1]).to_netcdf(files[1])
    assert np.array_equal(read("", files=files).counts, COUNTS)
    for other, message in (
        (plain().isel(x=slice(1, None)), "different grids"),
        (plain().isel(y=slice(None, None, -1)), "different grids"),
        (plain().drop_vars("B02"), "different bands"),
    ):
        other.to_netcdf(files[1])
        with pytest.raises(InputError, match=message):
            read("", files=files)
    with pytest.raises(InputError, match="only scenes or only cubes"):
        read("", files=[files[0], tmp_path])


def test_what_is_not_read_is_named():
    cube = plain().drop_vars("SCL").assign(NDVI=plain().B04, QA60=plain().B04)
    result = read(cube)
    assert "Not used: NDVI, QA60." in result.log
    assert "no cloud mask" in result.warnings[0]


def test_cloud_in_percent_is_no_mask():
    with pytest.raises(InputError, match="holds 9, so it is not a mask"):
        read(plain().rename(SCL="cloud"))


def test_level_1c_is_refused():
    with pytest.raises(InputError, match="Level-1C"):
        read(plain().assign_attrs(level="L1C"))


def test_landsat_in_a_cube_is_read_as_landsat():
    names = [f"SR_B{number}" for number in range(2, 8)]
    numbers = np.rint((COUNTS / 1e4 + 0.2) / 2.75e-5) * (COUNTS > 0)
    earlier_release = plain().assign(platform=("time", ["L30"] * 3))
    earlier_release.attrs["credits"] = "Contains modified Copernicus Sentinel data 2023"
    for cube in (dataset(numbers, DAYS, None, names=names), earlier_release):
        result = read(cube)
        assert np.array_equal(result.counts, COUNTS)
        assert cube_credits(result.cube, [0]) == [
            "Landsat data 2023 courtesy of the U.S. Geological Survey"
        ]
    assert np.array_equal(result.sky[0], SKY)


def test_weather_is_converted_from_the_units_that_it_declares():
    cube = plain().assign_coords(day=np.array(DAYS[:1], "M8[ns]"))
    cube["tmax_c"] = "day", [293.15], {"units": "K"}
    cube["precip_mm"] = "day", [0.004], {"units": "m"}
    cube["tmin_c"] = "day", [95], {"scale_factor": 0.1}
    columns = read(cube).cube.weather.columns
    assert {name: float(values[0]) for name, values in columns.items()} == pytest.approx(
        {"tmin_c": 9.5, "tmax_c": 20, "precip_mm": 4}, abs=1e-4
    )


@pytest.mark.parametrize(
    ("time", "longitude", "expected"),
    [
        ("2023-01-11T22:37", 172, "2023-01-12"),
        ("2023-01-11T00:06", 150, "2023-01-11"),
        ("2023-01-11T19:00", -122, "2023-01-11"),
        ("2023-01-11T00:00", -100, "2023-01-11"),  # only a date
        ("2023-01-11T12:00", 179, "2023-01-11"),  # a date at noon
    ],
)
def test_a_pass_belongs_to_the_local_solar_day(time, longitude, expected):
    moment = datetime.fromisoformat(time).replace(tzinfo=UTC)
    assert iso(Acquisition(moment, longitude=longitude).day) == expected


def test_coming_passes_keep_the_local_day_and_the_time_in_utc():
    past = [
        Acquisition(datetime(2023, 1, day, 22, 37, tzinfo=UTC), "S2A", 29, longitude=172)
        for day in (1, 11)
    ]
    first = day_number(date(2023, 1, 13))
    (coming,) = coming_passes(past, np.ones(2), (172, -43), first, first + 10)
    assert iso(coming.day) == "2023-01-22"
    assert coming.time == datetime(2023, 1, 21, 22, 37, tzinfo=UTC)
