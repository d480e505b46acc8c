import netCDF4
import numpy as np
import pyproj
import pytest

from kgvsf import InputError
from kgvsf.days import iso
from kgvsf.sources.ground.smap import read_smap
from tests.support import landscape


def test_smap_files_are_read_at_the_right_cell(tmp_path):
    for name, value in (
        ("20210601T013000", 0.2),
        ("20210601T133000", 0.3),
        ("20210602T013000", -9999),
    ):
        with netCDF4.Dataset(tmp_path / f"SMAP_L4_SM_gph_{name}_Vv8010_001.h5", "w") as file:
            file.createDimension("y", 1624), file.createDimension("x", 3856)
            cells = file.createGroup("Geophysical_Data").createVariable(
                "sm_surface", "f4", ("y", "x"), "zlib", fill_value=-9999
            )
            cells[811, 1928] = value  # just north-east of latitude and longitude 0
    days, values = read_smap(tmp_path, 0.04, 0.03).daily()
    assert (list(map(iso, days)), values.tolist()) == (["2021-06-01"], [pytest.approx(0.25)])


def subset(path, layout, cell_metres):
    """Cells around the equator's origin, each holding 0.5 + row / 10 + column / 100."""
    x = (np.arange(4) - 1.5) * cell_metres
    y = (1.5 - np.arange(3)) * cell_metres
    lon, lat = pyproj.Transformer.from_crs(6933, 4326, always_xy=True).transform(*np.meshgrid(x, y))
    lon[0, 0] = lat[0, 0] = -9999
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("y", 3), file.createDimension("x", 4)
        if "_L4_" in path.name:
            group = file.createGroup("Geophysical_Data")
            moisture = group.createVariable("sm_surface", "f4", ("y", "x"))
        else:
            group = file.createGroup("Soil_Moisture_Retrieval_Data_AM")
            moisture = group.createVariable("soil_moisture", "f4", ("y", "x"))
            group.createVariable("retrieval_qual_flag", "u2", ("y", "x"))[:] = 8
        moisture[:] = 0.5 + np.arange(3)[:, None] / 10 + np.arange(4) / 100
        moisture.valid_max = np.float32(0.5)
        if layout == "metres":
            file.createVariable("x", "f8", ("x",))[:] = x
            file.createVariable("y", "f8", ("y",))[:] = y
        if layout == "degrees":
            group.createVariable("longitude", "f4", ("y", "x"))[:] = lon
            group.createVariable("latitude", "f4", ("y", "x"))[:] = lat


@pytest.mark.parametrize(
    ("name", "layout", "cell_metres"),
    [
        ("SMAP_L3_SM_P_20210601_R19240_001_subsetted.h5", "degrees", 36_032),
        ("1234_SMAP_L3_SM_P_E_20210601_R19240_001_subsetted.nc4", "degrees", 9008),
        ("SMAP_L4_SM_gph_20210601T013000_Vv8010_001.nc4", "metres", 9008),
    ],
)
def test_a_subset_is_located_by_its_own_coordinates(tmp_path, name, layout, cell_metres):
    subset(tmp_path / name, layout, cell_metres)
    assert read_smap(tmp_path, 0.01, 0.01).values == pytest.approx([0.62])
    assert read_smap(tmp_path, -0.01, -0.01).values == pytest.approx([0.71])
    with pytest.raises(InputError, match="good value here"):
        read_smap(tmp_path, 2.1 * cell_metres / 96_486, 0.01)  # just east of the last column
    subset(tmp_path / name, "none", cell_metres)
    with pytest.raises(InputError, match="has no coordinates"):
        read_smap(tmp_path, 0.01, 0.01)


def test_files_of_another_place_are_refused_however_little_imagery_there_is(run, tmp_path):
    (folder := tmp_path / "smap").mkdir()
    subset(folder / "SMAP_L3_SM_P_E_20210601_R19240_001.h5", "degrees", 9008.055)
    imagery = landscape.FakeSeries(landscape.dates("2021-06-01", 2)).save(tmp_path / "cube.nc")
    period = {"start": "2021-06-01", "end": "2021-06-06"}
    with pytest.raises(InputError, match="SMAP"):
        run("soil-moisture", imagery=imagery, weather="power", smap=folder, **period)
