import netCDF4
import pytest

from kgvsf.days import iso
from kgvsf.sources.ground.smap import read_smap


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
