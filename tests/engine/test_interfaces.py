"""Requests, the command line, batch and the pipe protocol."""

import json
import subprocess
import sys
import threading
from datetime import timedelta

import pytest

import kgvsf
from kgvsf.cli import main
from kgvsf.days import today
from tests.support import landscape
from tests.support.files import KGVSF, box_of, pixels

FILL = {"task": "cloud-fill", "aoi": [3, 50, 3.01, 50.01], "date": "2021-06-10"}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"date": "2014-01-01"}, "before the Sentinel-2 archive"),
        ({"date": str(today() + timedelta(9))}, "Use future-image"),
        ({"task": "future-image", "date": str(today() + timedelta(181))}, "too far ahead"),
        ({"task": "future-image"}, "Use cloud-fill"),
        ({"as_of": "2999-01-01"}, "in the future"),
        ({"date": "10/06/2021"}, "YYYY-MM-DD"),
        ({"date": 20210610}, "YYYY-MM-DD"),
        ({"date": None}, "either date, or start and end"),
        ({"date": None, "start": "2021-06-10", "end": "2021-06-01"}, "before start"),
        ({"aoi": None}, "no area"),
        ({"aoi": [3, 50, 2, 51]}, "is empty"),
        ({"aoi": [3, 50, 4]}, "four numbers"),
        ({"aoi": [500000, 5600000, 501000, 5601000]}, "do not fit its CRS"),
        ({"aoi": {"type": "Point", "coordinates": [3, 50]}}, "no polygon"),
        ({"aoi": {"type": "Polygon"}}, "not valid GeoJSON"),
        ({"aoi": "fields.gpkg"}, "no file"),
        ({"imagery": "cube.nc"}, "not a file"),
        ({"imagery": __file__}, "Cannot open the cube"),
        ({"colour": "red"}, "no field 'colour'"),
        ({"task": "paint"}, "Unknown task"),
        ({"output": "map.png"}, "must end in .tif"),
        ({"output": f"{__file__}/map.tif"}, "Cannot write"),
    ],
)
def test_bad_input_has_its_own_message_and_leaves_nothing(tmp_path, services, fields, message):
    with pytest.raises(kgvsf.InputError, match=message):
        kgvsf.run(FILL | {"output": tmp_path / "new" / "out.tif"} | fields)
    assert not list(tmp_path.iterdir())
    assert not services.log


def test_help_and_input_errors_never_import_torch(tmp_path):
    script = (
        "import sys; from kgvsf.cli import main\n"
        "code = main(['cloud-fill', '--date=2021-06-10', '--imagery=none.nc', '--output=a.tif'])\n"
        "sys.exit(code + 10 * ('torch' in sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 2


def test_exit_codes_and_a_box_west_of_greenwich(services, tmp_path, capsys):
    job = [
        "cloud-fill",
        "--aoi",
        "-8.6,39.2,-8.59,39.21",
        "--date",
        "2021-06-10",
        "--output",
        str(tmp_path / "a.tif"),
    ]
    assert main(job) == 2
    assert "no scenes" in capsys.readouterr().err
    services.fault = lambda path: 500
    assert main(job) == 1
    assert "HTTP 500" in capsys.readouterr().err


def test_batch_goes_on_after_a_failure(fake, tmp_path):
    good = {"task": "cloud-fill", "date": "2021-06-12", "imagery": fake.save(tmp_path / "cube.nc")}
    good |= {"weather": "none", "output": "Área de teste (1)/mapa.tif"}
    (tmp_path / "jobs.jsonl").write_text(
        f"{{oops\n{json.dumps(good | {'date': 'soon'})}\n\n{json.dumps(good)}\n"
    )
    answer = subprocess.run(
        [KGVSF, "batch", "jobs.jsonl"], cwd=tmp_path, capture_output=True, text=True
    )
    lines = [json.loads(line) for line in answer.stdout.splitlines()]
    assert [(line["line"], line["status"]) for line in lines] == [
        (1, "input"),
        (2, "input"),
        (4, "done"),
    ]
    assert answer.returncode == 1
    assert "Device: " in answer.stderr
    assert pixels(tmp_path / good["output"]).min() > 0


@pytest.fixture
def engine():
    with subprocess.Popen(
        [KGVSF, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        assert json.loads(process.stdout.readline())["protocol"] == 1
        yield process
        process.kill()


def send(engine, **message):
    print(json.dumps(message), file=engine.stdin, flush=True)


def outcome(engine):
    return next(
        event for event in map(json.loads, engine.stdout) if event["event"] in ("result", "error")
    )


def stall_downloads(services):
    started, release = threading.Event(), threading.Event()
    services.fault = lambda path: (
        (started.set(), release.wait(20), None)[-1] if "B04" in path else None
    )
    return started, release


def test_the_engine_survives_an_error_and_a_cancel(catalogue, engine, tmp_path):
    request = FILL | box_of(landscape.grid(32)) | {"output": str(tmp_path / "out.tif")}
    send(engine, id=1, request=request | {"date": "soon"})
    assert outcome(engine)["kind"] == "input"
    started, release = stall_downloads(catalogue)
    send(engine, id=2, request=request)
    assert started.wait(60)
    send(engine, id=2, cancel=True)
    assert outcome(engine)["kind"] == "cancelled"
    assert not list(tmp_path.iterdir())
    release.set()
    send(engine, id=3, request=request)
    assert outcome(engine)["result"]["output"] == request["output"]


def test_the_engine_dies_with_its_parent_and_leaves_nothing(catalogue, engine, tmp_path):
    started, release = stall_downloads(catalogue)
    send(
        engine,
        id=1,
        request=FILL | box_of(landscape.grid(32)) | {"output": str(tmp_path / "out.tif")},
    )
    assert started.wait(60)
    engine.stdin.close()
    engine.wait(15)
    release.set()
    assert not list(tmp_path.iterdir())
