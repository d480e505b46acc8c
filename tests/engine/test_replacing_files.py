"""A job replaces only its own unchanged files and the output that was named."""

import json
import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import rasterio
import shapely

import kgvsf
from kgvsf import InputError, KgvsfError
from kgvsf.outputs.files import OutputFiles
from kgvsf.tasks.registry import parse_request
from tests.support import landscape
from tests.support.files import facts, layer, pixels, rows, saved

GRID = landscape.grid(72, west=500_160, north=5_600_160)
FIELDS, PEAKS = landscape.fields(GRID)
LABELS = layer(FIELDS, crop=["late" if peak > 175 else "early" for peak in PEAKS])
CUBE = {"imagery": str(Path(__file__).parents[1] / "stored/1/cube.nc")}
FILL = CUBE | {"date": "2021-06-18"}
SEASON = CUBE | {"start": "2021-03-01", "end": "2021-10-30"}
CROPS = SEASON | {"labels": LABELS, "sample_size": 20}
FIRST_RELEASE = Path(__file__).parents[1] / "stored/1/outputs"


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit(geopackage, statement):
    """As QGIS does: through a log that is merged only once the layer is closed."""
    database = sqlite3.connect(geopackage)
    for function in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):
        database.create_function(function, 1, lambda shape: 0)
    database.execute("PRAGMA journal_mode = WAL")
    with database:
        database.execute(statement)
    return closing(database)


def references(geopackage):
    with closing(sqlite3.connect(geopackage)) as database:
        return {row[0] for row in database.execute('SELECT reference FROM "out.sample"')}


@pytest.mark.parametrize("name", ["out.csv", "out.json", "out.html", "out.qml", "out.wetness.tif"])
def test_someone_elses_file_is_a_refusal_before_any_work(run, tmp_path, services, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"would replace .*{name}"):
        run("soil-moisture", aoi=[3, 50, 3.01, 50.01], start="2021-06-01", end="2021-06-09")
    assert contents(tmp_path) == {tmp_path / name: b"mine"}
    assert not services.log


def test_files_that_a_job_does_not_write_are_not_in_its_way(run, tmp_path):
    mine = ["out.csv", "out.gpkg", "out.ndvi.tif", "out.backup.tif", "out.tif"]
    for name in mine:
        (tmp_path / name).write_text("mine")
    for _ in range(2):
        assert run("cloud-fill", **FILL)["warnings"] == []
    assert [(tmp_path / name).read_bytes() == b"mine" for name in mine] == [True] * 4 + [False]


@pytest.mark.parametrize(
    "request_",
    [
        {"task": "cloud-fill", **SEASON, "step": 200, "parcels": LABELS},
        {"task": "future-image", **FILL, "as_of": "2021-06-05", "ndvi": True},
        {"task": "crop-map", **CROPS},
        {"task": "soil-moisture", **SEASON},
        {"task": "next-clear-date", **CUBE, "as_of": "2021-10-02", "parcels": LABELS},
        {"task": "anomalies", **SEASON},
        {"task": "embeddings", **SEASON},
    ],
    ids=lambda request: request["task"],
)
def test_the_files_that_are_checked_beforehand_are_those_written(request_, tmp_path):
    request_ = request_ | {"output": tmp_path / "out.tif"}
    kgvsf.run(request_)
    request = parse_request(request_)
    files = OutputFiles(request)
    outputs = request.planned_outputs().values()
    planned = [".json", *(ending for output in outputs for ending in files.endings_of(output))]
    assert {f"out{ending}" for ending in planned} == set(names(tmp_path)) - {"out.tif.aux.xml"}


def test_a_rerun_leaves_no_unchanged_file_of_the_earlier_run(run, tmp_path):
    run("cloud-fill", **SEASON, step=200, parcels=LABELS)
    with rasterio.open(tmp_path / "out.ndvi.tif") as shown:
        shown.stats()
    with edit(tmp_path / "out.parcels.gpkg", "UPDATE gpkg_contents SET min_x = 0"):
        pass
    assert run("crop-map", **SEASON, clusters=2)["warnings"] == []
    assert names(tmp_path) == [
        *("out.confidence.qml", "out.confidence.tif", "out.csv", "out.html", "out.json"),
        *("out.qml", "out.tif", "out.tif.aux.xml"),
    ]


def test_what_the_user_changed_is_kept_and_the_new_one_goes_beside_it(run, tmp_path):
    run("crop-map", **CROPS)
    (tmp_path / "out.qml").write_text("my style")
    with edit(tmp_path / "out.sample.gpkg", "UPDATE 'out.sample' SET reference = 'late'"):
        for _ in range(2):
            result = run("crop-map", **CROPS)
            assert result["sample"] == str(tmp_path / "out.sample.new.gpkg")
            assert result["warnings"] == facts(result)["warnings"]
            assert [warning.split(",")[0] for warning in result["warnings"]] == [
                "Kept out.qml",
                "Kept out.sample.gpkg",
            ]
    assert references(tmp_path / "out.sample.gpkg") == {"late"}
    assert references(result["sample"]) == {None}
    assert "paletted" in (tmp_path / "out.new.qml").read_text()

    assert "does not belong" in run("cloud-fill", **FILL)["warnings"][1]
    assert (tmp_path / "out.qml").read_text() == "my style"
    assert [name for name in names(tmp_path) if "sample" in name] == ["out.sample.gpkg"]
    (tmp_path / "out.qml").unlink()
    run("cloud-fill", **FILL)
    assert [name for name in names(tmp_path) if "qml" in name] == ["out.qml", "out.quality.qml"]


def test_a_changed_raster_keeps_its_style_and_an_edited_provenance_stays(run, tmp_path):
    run("cloud-fill", **FILL, ndvi=True)
    with rasterio.open(tmp_path / "out.ndvi.tif", "r+", IGNORE_COG_LAYOUT_BREAK="YES") as raster:
        raster.update_tags(note="mine")
    saved(tmp_path / "out.json", json.loads((tmp_path / "out.json").read_text()) | {"note": 1})
    for _ in range(2):
        result = run("cloud-fill", **FILL, ndvi=True)
    assert [name for name in names(tmp_path) if "new" in name] == [
        "out.ndvi.new.qml",
        "out.ndvi.new.tif",
        "out.new.json",
    ]
    assert (Path(result["ndvi"]).name, facts(result)["date"]) == ("out.ndvi.new.tif", "2021-06-18")
    assert json.loads((tmp_path / "out.json").read_text())["note"] == 1


def test_class_names_typed_into_the_attribute_table_are_kept_but_statistics_are_not(run, tmp_path):
    table = tmp_path / "out.tif.aux.xml"
    run("crop-map", **SEASON, clusters=2)
    with rasterio.open(tmp_path / "out.tif") as shown:
        shown.stats()
    assert run("crop-map", **SEASON, clusters=2)["warnings"] == []
    table.write_text(table.read_text().replace("Cluster 1", "Barley"))
    assert "out.tif.aux.old.xml" in run("crop-map", **SEASON, clusters=3)["warnings"][0]
    assert "Barley" in (tmp_path / "out.tif.aux.old.xml").read_text()
    assert "Barley" not in table.read_text()


def test_a_file_of_ours_that_the_job_reads_stays(run, tmp_path):
    first = run("crop-map", **CROPS, parcels=LABELS)
    before = contents(tmp_path)
    again = run("crop-map", **SEASON, classifier=first["classifier"], parcels=first["parcels"])
    assert all(
        Path(first[r]).read_bytes() == before[Path(first[r])] for r in ("classifier", "parcels")
    )
    assert again["parcels"] == str(tmp_path / "out.parcels.new.gpkg")


def test_a_file_that_appears_during_the_job_is_kept(tmp_path):
    class Saver(kgvsf.Progress):
        def show(self, stage, done, total):
            (tmp_path / "out.html").write_text("mine")

    result = kgvsf.run({"task": "cloud-fill", "output": tmp_path / "out.tif", **FILL}, Saver())
    assert (tmp_path / "out.html").read_text() == "mine"
    assert result["report"] == str(tmp_path / "out.new.html")


def test_a_cube_and_its_map_can_share_a_name_week_after_week(run, tmp_path):
    for _ in range(2):
        cube = run("fetch", "farm.nc", **SEASON)["output"]
        assert run("cloud-fill", "farm.tif", imagery=cube, date="2021-06-18")["warnings"] == []
    before = names(tmp_path)
    run("fetch", "farm.nc", **SEASON)
    run("passes", "farm.csv", **SEASON)
    assert names(tmp_path) == sorted([*before, "farm.csv"])


def test_a_deleted_provenance_does_not_make_our_files_strangers(run, tmp_path):
    run("cloud-fill", **FILL, ndvi=True)
    (tmp_path / "out.json").unlink()
    assert run("cloud-fill", **FILL)["warnings"] == []
    assert not [name for name in names(tmp_path) if "ndvi" in name]


def test_a_provenance_cannot_name_files_elsewhere(run, tmp_path):
    provenance = facts(run("cloud-fill", **FILL))
    (tmp_path / "out.d").mkdir()
    victims = [tmp_path / "other.html", tmp_path / "outline.html"]
    for victim in victims:
        shutil.copy(tmp_path / "out.html", victim)
    provenance["files"] |= dict.fromkeys(
        [".d/../other.html", "line.html"], provenance["files"][".html"]
    )
    saved(tmp_path / "out.json", provenance)
    run("cloud-fill", **FILL)
    assert all(victim.exists() for victim in victims)


@pytest.fixture
def first_release(tmp_path):
    """A crop map by version 0.1.0 over its own cloud fill, whose files it left."""
    shutil.copytree(FIRST_RELEASE, tmp_path, dirs_exist_ok=True)
    shutil.copy(FIRST_RELEASE.parent / "crops.classifier", tmp_path / "out.classifier")
    for path in tmp_path.iterdir():
        os.utime(path, (1e9, 1e9))
    return tmp_path


def test_outputs_of_the_first_release_count_as_ours(first_release, run):
    (first_release / "out.ics").write_text("mine")
    assert run("cloud-fill", **FILL)["warnings"] == []
    assert names(first_release) == [
        *("out.html", "out.ics", "out.json", "out.qml"),
        *("out.quality.qml", "out.quality.tif", "out.tif"),
    ]


def test_changed_outputs_of_the_first_release_are_kept(first_release, run):
    sample, table = first_release / "out.sample.gpkg", first_release / "out.csv"
    with edit(sample, "UPDATE 'out.sample' SET reference = 'late'"):
        pass
    os.utime(sample, (1e9, 1e9))  # as in a copy of the folder, whose times tell nothing
    table.write_text(table.read_text() + "my total\n")
    result = run("crop-map", **CROPS)
    assert references(sample) == {"late"}
    assert table.read_text().endswith("my total\n")
    assert [Path(result[role]).name for role in ("table", "sample", "label_next")] == [
        "out.new.csv",
        "out.sample.new.gpkg",
        "out.label-next.gpkg",
    ]


@pytest.mark.parametrize("renames", [2, 8])
def test_a_kill_while_publishing_never_mixes_two_runs(run, tmp_path, renames):
    run("cloud-fill", **FILL)
    old = contents(tmp_path)
    script = (
        "import json, os, pathlib, sys, kgvsf\n"
        "replace, done = pathlib.Path.replace, []\n"
        "def dying(source, target):\n"
        f"    os._exit(9) if len(done) == {renames} else done.append(replace(source, target))\n"
        "pathlib.Path.replace = dying\n"
        "kgvsf.run(json.loads(sys.argv[1]))"
    )
    job = {"task": "future-image", "as_of": "2021-06-05", "output": str(tmp_path / "out.tif")}
    assert subprocess.run([sys.executable, "-c", script, json.dumps(job | FILL)]).returncode == 9
    assert not (tmp_path / "out.tif").exists()
    run("passes", "other.csv", **SEASON)
    assert names(tmp_path) == sorted(["other.csv", *(path.name for path in old)])
    is_old = [(tmp_path / n).read_bytes() == old[tmp_path / n] for n in ("out.tif", "out.html")]
    assert is_old == [renames == 2] * 2


@pytest.mark.skipif(os.name == "nt", reason="Windows has access lists in place of modes")
def test_files_wait_in_a_folder_with_ordinary_permissions(tmp_path):
    """On Windows a file keeps the access list of the folder that it was made in."""
    modes = set()

    class Watcher(kgvsf.Progress):
        def show(self, stage, done, total):
            modes.update(stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob(".*"))

    kgvsf.run({"task": "cloud-fill", "output": tmp_path / "out.tif", **FILL}, Watcher())
    (ordinary := tmp_path / "ordinary").mkdir()
    assert modes == {stat.S_IMODE(ordinary.stat().st_mode)}


def test_the_provenance_holds_no_attributes(run):
    owned = layer(FIELDS, owner=["private"] * len(FIELDS), crop=["a", "b", "c"] * 3)
    result = run("crop-map", **SEASON, aoi=owned, labels=owned, label_field="crop", parcels=owned)
    assert "private" not in Path(result["provenance"]).read_text()
    assert facts(result)["request"]["labels"]["features"] == len(FIELDS)


def sites(*longitudes):
    return layer([shapely.Point(lon, 50).buffer(0.001) for lon in longitudes], 4326)


SOIL = {"imagery": "none", "weather": "power", "start": "2021-06-01", "end": "2021-06-03"}


def test_parts_of_an_earlier_run_go_and_the_users_files_among_them_stay(run, tmp_path):
    run("soil-moisture", aoi=sites(3, 4, 5), **SOIL)
    (notes := tmp_path / "out.parts" / "notes.txt").write_text("mine")
    parts = run("soil-moisture", aoi=sites(3, 6), **SOIL)["parts"]
    stems = {path.name.split(".")[0] for path in notes.parent.iterdir()}
    assert stems == {"notes", *(Path(part).stem for part in parts)}
    run("soil-moisture", aoi=sites(3), **SOIL)
    assert names(notes.parent) == ["notes.txt"]


def test_if_all_groups_fail_the_users_files_among_the_parts_stay(run, tmp_path, services):
    (tmp_path / "out.parts").mkdir()
    (notes := tmp_path / "out.parts" / "notes.txt").write_text("mine")
    services.fault = lambda path: 400
    with pytest.raises(KgvsfError):
        run("soil-moisture", aoi=sites(3, 4), **SOIL)
    assert contents(tmp_path) == {notes: b"mine"}


def test_warnings_of_groups_reach_the_result(run, services):
    services.fault = lambda path: 400 if "meteo" in path else None
    result = run("soil-moisture", aoi=sites(3, 4), **SOIL | {"weather": "auto"})
    assert result["warnings"][0].startswith("In 2 of 2 groups of parcels: Using NASA POWER")
    assert result["warnings"] == facts(result)["warnings"]


@pytest.mark.parametrize("change", ["nothing", "the cube", "a part"])
def test_resuming_notices_what_changed(run, tmp_path, change):
    """The cube shares the output's stem, and its copy keeps the size and the time."""
    fake = landscape.FakeSeries(landscape.dates("2021-05-26", 5), GRID)
    far = shapely.box(530_000, 5_600_000, 530_100, 5_600_100)
    cube = Path(fake.save(tmp_path / "out.nc"))

    def attempt():
        with pytest.raises(KgvsfError, match="1 of 2 parcels"):
            run(
                "cloud-fill",
                imagery=cube,
                parcels=layer([FIELDS[0], far]),
                date="2021-06-05",
                weather="none",
            )
        row = rows(tmp_path / "out.parcels.csv")[0]
        return tmp_path / row["raster"], (tmp_path / row["raster"]).stat().st_mtime_ns

    part, written = attempt()
    if change == "the cube":
        shutil.copy2(shutil.copy2(cube, tmp_path / "copy"), cube)
    if change == "a part":
        part.with_suffix(".quality.tif").unlink()
    assert (attempt()[1] == written) == (change == "nothing")
    assert pixels(part.with_suffix(".quality.tif"), "source").max() == 1
