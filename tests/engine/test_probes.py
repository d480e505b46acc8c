import pytest
import shapely

from kgvsf import InputError, Progress
from kgvsf.sources.ground.probes import FarProbesError, read_probes
from tests.support.files import layer

DATES = [f"2021-06-{day}" for day in range(10, 20)]


def read(tmp_path, text, progress=None, name="probes.csv"):
    (tmp_path / name).write_text(text, "utf-8")
    return read_probes(tmp_path / name, (3, 50.5), 1, progress or Progress())


def test_bad_probes_are_named(tmp_path):
    rows = [f"{date},{25 if row in (2, 3) else 0.25}" for row, date in enumerate(DATES)]
    with pytest.raises(InputError, match="lines 4, 5: these are in percent"):
        read(tmp_path, "\n".join(["date,soil_moisture", *rows]))
    places = [shapely.Point(3, 50.5)] * 9 + [shapely.Point(5, 50.5)]
    points = layer(places, 4326, Date=DATES, soil_moisture=[-0.2] + [0.25] * 9)
    read_probes(points, (3, 50.5), 1, progress := Progress())
    assert "features 0: no soil holds" in progress.warnings[0]
    assert "features 9: over 10 km" in progress.warnings[1]


def test_probes_that_are_all_far_away_have_an_error_of_their_own(tmp_path):
    with pytest.raises(FarProbesError, match="over 10 km"):
        read(tmp_path, "date,soil_moisture,lon,lat\n2021-06-10,0.2,5,50.5")
    with pytest.raises(InputError) as refusal:
        read(tmp_path, "date,soil_moisture,lon,lat\n2021-06-10,-0.2,5,50.5")
    assert not isinstance(refusal.value, FarProbesError)
