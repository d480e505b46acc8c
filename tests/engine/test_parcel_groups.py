"""What holds for one area must hold, or be said, for scattered parcels too."""

import numpy as np
import pytest
import shapely

from kgvsf import InputError
from kgvsf.days import iso
from tests.support import landscape
from tests.support.files import layer, rows
from tests.support.scenes import Product

PARCELS = layer([shapely.Point(lon, 50).buffer(0.001) for lon in (3, 5)], 4326)
SOIL = {"aoi": PARCELS, "imagery": "none", "weather": "power"}
SOIL |= {"start": "2021-06-01", "end": "2021-06-30", "as_of": "2021-06-30"}
DAYS = np.arange(*np.array(["2021-04-01", "2021-07-01"], "M8[D]").astype(int))


def probes(path, header="", cells=""):
    lines = [f"{iso(day)},{0.44 + day % 5 / 200}{cells}" for day in DAYS]
    path.write_text("\n".join([f"date,soil_moisture{header}", *lines]))
    return path


def test_a_probe_calibrates_its_own_group_and_not_a_far_one(run, tmp_path):
    plain = rows(run("soil-moisture", "plain.tif", **SOIL)["parcel_table"])
    result = run("soil-moisture", probes=probes(tmp_path / "p.csv", ",lon,lat", ",3,50"), **SOIL)
    near, far = rows(result["parcel_table"])
    assert float(near["soil_moisture"]) == pytest.approx(0.45, abs=0.03)
    assert far["soil_moisture"] == plain[1]["soil_moisture"]
    assert any(w.startswith("In 1 of 2 groups of parcels: No probe") for w in result["warnings"])


def test_readings_with_no_place_are_not_spread_over_far_parcels(run, tmp_path):
    with pytest.raises(InputError, match=r"143 km apart.*lon and lat"):
        run("soil-moisture", probes=probes(tmp_path / "p.csv"), **SOIL)


def test_a_groups_old_image_is_told_in_the_verdict_of_all(services, run):
    places = [landscape.grid(48, west=west) for west in (500_160, 650_160)]
    for number, (place, first) in enumerate(zip(places, ("2021-05-06", "2021-01-05"), strict=True)):
        days = landscape.dates(first, 7)
        services.earth_search += [Product(day, place, tile=f"3{number}AAA") for day in days]
    fields = layer([place[:24, :24].extent.geom for place in places])
    result = run("cloud-fill", aoi=fields, date="2021-06-10", as_of="2021-06-10", weather="none")
    assert result["verdict"].startswith(
        "2 of 2 parcels have a result. 1 of 2 groups have a caution"
    )
