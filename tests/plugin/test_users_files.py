"""Layers reach the engine as GeoJSON, and their files must be as safe as on the command line."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import shapely

from tests.support import landscape
from tests.support.files import layer, saved

GRID = landscape.grid(72, west=500_160, north=5_600_160)
FIELDS, PEAKS = landscape.fields(GRID)
CROPS = ["late" if peak > 175 else "early" for peak in PEAKS]
CUBE = Path(__file__).parents[1] / "stored/1/cube.nc"
SEASON = {"IMAGERY": CUBE, "START": "2021-03-01", "END": "2021-10-30"}


@pytest.mark.parametrize("output", ["fields.tif", "fields.csv"])
def test_a_job_never_overwrites_its_own_layer(profile, tmp_path, output):
    table = tmp_path / "fields.csv"
    shapes = [
        f'"{shapely.to_wkt(field)}",{crop}' for field, crop in zip(FIELDS, CROPS, strict=True)
    ]
    table.write_text(text := "\n".join(["WKT,crop", *shapes]))
    source = f"delimitedtext://{table.as_uri()}?wktField=WKT&crs=EPSG:32631"
    if output.endswith(".csv"):
        answer = profile.call("passes", AOI=source, OUTPUT=tmp_path / output, **SEASON)
    else:
        labels = {"LABELS": source, "LABEL_FIELD": "crop"}
        answer = profile.call("cropmap", OUTPUT=tmp_path / output, **labels, **SEASON)
    assert answer.returncode == 1
    assert "fields.csv is an input of this job" in answer.stderr
    assert {path: path.read_text() for path in tmp_path.iterdir()} == {table: text}


def test_a_filled_in_sample_outlives_the_run_that_it_validates(profile, tmp_path):
    labels = saved(tmp_path / "labels.geojson", layer(FIELDS, crop=CROPS, owner=["private"] * 9))
    job = SEASON | {"LABELS": labels, "LABEL_FIELD": "crop", "SAMPLE_SIZE": 20}
    sample = profile.run("cropmap", OUTPUT=tmp_path / "crops.tif", **job)["SAMPLE"]
    with closing(sqlite3.connect(sample)) as database, database:
        for function in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):
            database.create_function(function, 1, lambda shape: 0)
        database.execute("UPDATE 'crops.sample' SET reference = 'late'")
    again = profile.run("cropmap", OUTPUT=tmp_path / "crops.tif", VALIDATION=sample, **job)
    with closing(sqlite3.connect(sample)) as database:
        assert set(database.execute("SELECT reference FROM 'crops.sample'")) == {("late",)}
    assert Path(again["SAMPLE"]).name == "crops.sample.new.gpkg"
    assert "adjusted_hectares" in Path(again["TABLE"]).read_text()
    assert "private" not in (tmp_path / "crops.json").read_text()
