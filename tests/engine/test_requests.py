"""What is made from the requests: help, the plugin's file and the reference page. And their paths."""

import re
from pathlib import Path
from typing import Literal

import pytest
from pydantic import Field

import kgvsf
from kgvsf.cli import main
from kgvsf.request.base import Request
from kgvsf.request.presentation import About, Output
from kgvsf.tasks.description import fields_of
from kgvsf.tasks.registry import TASKS, parse_request
from scripts.generate import GENERATED, ROOT
from scripts.plugin_tasks import describe_task

FORECAST = {"task": "future-image", "date": "2021-07-01", "as_of": "2021-06-01", "output": "a.tif"}


def help_of(capsys, command):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.name)
def test_the_generated_files_are_current(path):
    assert path.read_text("utf-8") == GENERATED[path](), "Run: python -m scripts.generate"


@pytest.mark.parametrize("task", TASKS)
def test_a_request_names_only_fields_and_pages_that_exist(task):
    request = TASKS[task].request
    assert {*request.up_front, *request.unused} <= set(request.model_fields)
    assert {field.name for field in fields_of(request)} == set(request.model_fields)
    assert all(field.help for field in fields_of(request))
    assert (ROOT / "docs" / request.about.page.partition("#")[0]).exists()


def test_a_new_task_needs_only_its_request():
    class Frost(Request):
        task = "frost"
        about = About("Frost", "Crops and soil", ("cold",), "frost.md", "Maps frost.", "run it.")
        outputs = {  # noqa: RUF012
            "output": Output(None, "raster", "Frost"),
            "nights": Output(".nights.tif", "raster", "Nights"),
        }
        up_front = ("night_count",)
        night_count: int = Field(3, ge=1, le=9, description="in a row")
        crop: Literal["vine", "apple"] = Field(title="Kind of crop", description="what grows")

    described = describe_task(Frost)
    shown = [p for p in described["parameters"] if not p.get("is_advanced")]
    assert [p["name"] for p in shown] == ["EXTENT", "AOI", "CROP", "NIGHT_COUNT"]
    assert (shown[2]["choices"], shown[2]["is_required"]) == (("vine", "apple"), True)
    assert shown[3].items() >= {"kind": "integer", "label": "Night count", "default": 3}.items()
    assert shown[3]["limits"] == {"ge": 1, "le": 9}
    assert [output["role"] for output in described["outputs"]] == ["nights", "verdict"]


def test_help_has_choices_limits_and_required_fields_with_the_tasks_own_first(capsys):
    text = help_of(capsys, "crop-map")
    assert "[--aoi AREA] --start YYYY-MM-DD --end YYYY-MM-DD --output NAME.tif" in text
    assert "the first day (required)" in text
    assert "(2 to 40; default: 8)" in text
    assert "--device {auto,cpu,cuda,mps} where to compute; auto is an NVIDIA card" in text
    assert text.index("--labels") < text.index("shared fields") < text.index("--imagery")
    assert "--method {auto,anchor,network} " in help_of(capsys, "future-image")


def test_help_leaves_out_what_a_task_does_not_use_but_the_command_takes_it(capsys, monkeypatch):
    options = set(re.findall(r"--([a-z-]+)", help_of(capsys, "passes")))
    assert "exclude" in options
    assert not options & {"weather", "model", "device", "scheduler", "parcels"}
    monkeypatch.setattr(kgvsf, "run", lambda request, progress: request["device"])
    assert main(["passes", "--device", "cpu"]) == 0
    assert capsys.readouterr().out == '"cpu"\n'


@pytest.mark.parametrize(
    ("option", "value"),
    [("bands", "-,B02,B03"), ("bands", "-"), ("aoi", "-8,39,-7,40"), ("output", "-a.tif")],
)
def test_a_value_may_start_with_a_dash(monkeypatch, option, value):
    requests = []
    monkeypatch.setattr(kgvsf, "run", lambda request, progress: requests.append(request))
    assert main(["cloud-fill", "--ndvi", f"--{option}", value, "--dry-run"]) == 0
    assert (requests[0][option], requests[0]["ndvi"], requests[0]["dry_run"]) == (value, True, True)


def test_pretrain_gets_only_the_options_that_were_given(monkeypatch):
    calls = []
    monkeypatch.setattr("kgvsf.cli.training.run_pretrain", lambda **given: calls.append(given))
    assert main(["pretrain", "--corpus", "a", "--output", "b", "--seed", "0", "--no-head"]) == 0
    assert calls == [
        {"corpus": Path("a"), "output": Path("b"), "seed": 0, "head": False, "device": "auto"}
    ]


def test_corpus_passes_on_what_was_given_and_warns_of_what_does_not_apply(monkeypatch, capsys):
    calls = []

    def build_corpus(recipe, output, progress, *, data="the default"):
        calls.append((recipe, data))

    monkeypatch.setattr("kgvsf.training.ingest.build_corpus", build_corpus)
    assert main(["corpus", "--recipe", "a.toml", "--output", "b", "--count", "5"]) == 0
    assert calls == [(Path("a.toml"), "the default")]
    assert "--count has no effect" in capsys.readouterr().err


def test_every_command_explains_a_missing_windows_runtime(monkeypatch, capsys):
    def fail(**options):
        error = OSError("cannot load c10.dll")
        error.winerror = 126
        raise error

    monkeypatch.setattr("kgvsf.cli.training.run_evaluate", fail)
    assert main(["evaluate", "cube.nc"]) == 1
    assert "Visual C++ Redistributable" in capsys.readouterr().err


def test_texts_that_name_files_become_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    paths = [tmp_path / name for name in ("cube.nc", "station.csv", "dry.csv")]
    for path in paths:
        path.touch()
    texts = {"imagery": "cube.nc", "weather": "~/station.csv", "scenario": Path("dry.csv")}
    request = parse_request(FORECAST | texts)
    assert [request.imagery, request.weather, request.scenario] == list(map(str, paths))
    assert request.input_files() == paths
    assert request.input_files(without=["weather"]) == paths[::2]


@pytest.mark.parametrize(
    "texts",
    [
        {"imagery": "auto", "weather": "power", "scenario": "Drier"},
        {"imagery": "https://example.org/v1", "weather": "none", "scenario": "2018"},
    ],
)
def test_a_keyword_is_no_path_even_if_a_file_has_its_name(tmp_path, monkeypatch, texts):
    monkeypatch.chdir(tmp_path)
    for name in ("auto", "power", "none", "Drier", "2018"):
        Path(name).touch()
    request = parse_request(FORECAST | texts)
    assert request.model_dump(include=set(texts)) == texts
    assert request.input_files() == []


def test_a_mistyped_keyword_stays_as_typed_for_its_message():
    assert parse_request(FORECAST | {"scenario": "dryer"}).scenario == "dryer"


def test_a_vector_path_keeps_its_layer_name_and_its_file_is_an_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layers = {"aoi": "farm.gpkg|layername=1,2", "parcels": "farm.gpkg|layername=Fields 2021"}
    request = parse_request(FORECAST | layers | {"files": ["a.tif", "b.tif"]})
    assert request.parcels == tmp_path / "farm.gpkg|layername=Fields 2021"
    names = ("farm.gpkg", "farm.gpkg", "a.tif", "b.tif")
    assert request.input_files() == [tmp_path / name for name in names]


def test_a_table_may_name_its_sheet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("station.xlsx").touch()
    request = parse_request(FORECAST | {"weather": "station.xlsx|layername=2021"})
    assert request.weather == str(tmp_path / "station.xlsx|layername=2021")
    assert request.input_files() == [tmp_path / "station.xlsx"]


def test_indices_are_read_in_any_case_and_an_unknown_one_lists_the_rest():
    request = parse_request(FORECAST | {"indices": "NBR, ndmi", "ndvi": True})
    assert request.wanted_indices == ["ndvi", "ndmi", "nbr"]
    with pytest.raises(kgvsf.InputError, match=r"'green' is unknown\. Choose from: ndvi, ndmi"):
        parse_request(FORECAST | {"indices": ["green"]})
