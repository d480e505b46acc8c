"""Vector files, the cache, and outputs that must never be half-written."""

import os
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely

from kgvsf import InputError
from kgvsf.outputs.report import Report, Table
from kgvsf.sources.cache import Cache
from tests.support import landscape
from tests.support.files import pixels

DAY = {"date": "2021-06-12", "weather": "none"}


def test_the_area_may_be_a_vector_file_with_an_invalid_polygon(fake, run, tmp_path):
    corners = np.array([(100, -100), (500, -400), (500, -100), (100, -400)])
    bowtie = shapely.Polygon(corners + np.array([landscape.WEST, landscape.NORTH]))
    path = tmp_path / "área.gpkg"
    pyogrio.raw.write(
        path, shapely.to_wkb([bowtie]), [], [], geometry_type="Polygon", crs="EPSG:32631"
    )
    image = pixels(
        run("cloud-fill", imagery=fake.save(tmp_path / "cube.nc"), aoi=path, **DAY)["output"], "B02"
    )
    assert image.shape == (30, 40)
    assert image[15, [2, 37]].all()
    assert not image[2, 20]


def test_an_output_never_replaces_an_input(fake, run, tmp_path):
    cube, table = fake.save(tmp_path / "cube.nc"), tmp_path / "out.csv"
    table.write_text(text := "date,tmin_c\n2021-06-01,4\n")
    with pytest.raises(InputError, match="is an input"):
        run("fetch", "cube.nc", imagery=cube, start="2021-05-01", end="2021-06-01")
    with pytest.raises(InputError, match="is an input"):
        run("cloud-fill", imagery=cube, weather=table, start="2021-06-01", end="2021-06-02")
    assert table.read_text() == text


def test_a_failure_while_publishing_leaves_the_earlier_result_whole(
    fake, run, tmp_path, monkeypatch
):
    cube = fake.save(tmp_path / "cube.nc")
    run("cloud-fill", imagery=cube, **DAY)
    before, replace = {path: path.read_bytes() for path in tmp_path.iterdir()}, Path.replace

    def refuse_the_report(source, target):
        if target == tmp_path / "out.html" and source.read_bytes() != before[target]:
            raise PermissionError(13, "Permission denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refuse_the_report)
    with pytest.raises(InputError, match="Permission denied"):
        run("cloud-fill", imagery=cube, weather="none", date="2021-07-02")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_cache_drops_what_was_used_longest_ago_and_ignores_damage():
    cache = Cache("test", limit_bytes=350)
    for age, key in enumerate("abc"):
        cache.put(key, key.encode() * 100)
        os.utime(cache._path(key), (age, age))
    assert cache.get("a") == b"a" * 100
    cache.put("d", b"d" * 100)
    assert [key for key in "abcd" if cache.get(key)] == ["a", "c", "d"]
    cache._path("d").write_bytes(cache._path("d").read_bytes()[:-1])
    assert cache.get("d") is None


def test_users_text_stays_text_in_a_report():
    text = "<script>alert(1)</script>"
    html = Report(
        text, text, [text], [text], tables=[Table(text, [text], [[text]])], credits=[text]
    ).html()
    assert "<script>" not in html
    assert html.count("&lt;script&gt;") == 9
