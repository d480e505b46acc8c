"""A `model` is used or refused, never passed over."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from kgvsf import InputError, Progress, run
from kgvsf.cli import main
from kgvsf.home import adapted_folder
from kgvsf.models.prithvi_fill import load_prithvi
from kgvsf.models.store import SHIPPED
from kgvsf.sources.imagery.netcdf_cube import NetcdfCube
from kgvsf.tasks.images.adapted import grid_key
from tests.support import landscape
from tests.support.files import box_of, facts, layer
from tests.support.prithvi import save_checkpoint

DAY, SEASON = {"date": "2021-06-10"}, {"start": "2021-04-01", "end": "2021-08-01"}
PLACE = box_of(landscape.grid())
RECORDS = {"records": layer([landscape.grid().extent.geom], t=[1]), "value_field": "t"}


def holding(folder, network):
    folder.mkdir(parents=True)
    for path in SHIPPED.glob(f"{network}.*"):
        shutil.copy(path, folder)
    return folder


@pytest.fixture
def cube(tmp_path):
    fake = landscape.FakeSeries(landscape.dates("2021-05-01", 10), landscape.grid(32))
    return fake.save(tmp_path / "cube.nc")


@pytest.mark.parametrize(
    ("task", "fields", "held", "needed"),
    [
        ("cloud-fill", DAY, "soil", "kgvsf"),
        ("future-image", DAY | {"as_of": "2021-06-01"}, "lewm", "kgvsf"),
        ("adapt", {}, "odds", "kgvsf"),
        ("crop-map", SEASON, "soil", "kgvsf or spear"),
        ("embeddings", SEASON, "kgvsf", "spear"),
        ("embeddings", SEASON | {"network": "kgvsf"}, "spear", "kgvsf"),
        ("field-regression", SEASON | RECORDS, "kgvsf", "spear"),
        ("anomalies", SEASON, "kgvsf", "lewm"),
        ("next-clear-date", {}, "kgvsf", "odds or lewm"),
        ("soil-moisture", SEASON, "spear", "soil or kgvsf"),
        ("soil-moisture", SEASON | {"imagery": "none"}, "kgvsf", "soil"),
    ],
)
def test_a_folder_of_no_use_is_refused_before_any_download(
    run, services, tmp_path, task, fields, held, needed
):
    with pytest.raises(InputError, match=f"holds only {held}, and {task} needs {needed}\\."):
        run(task, model=holding(tmp_path / "model", held), **PLACE, **fields)
    assert not services.log


def test_jobs_that_take_no_network_refuse_a_model(run, tmp_path):
    common = PLACE | SEASON | {"model": holding(tmp_path / "model", "kgvsf")}
    with pytest.raises(InputError, match="classifier brings its own networks"):
        run("crop-map", classifier=tmp_path / "june.classifier", **common)
    with pytest.raises(InputError, match="fetch uses no network"):
        run("fetch", "cube.nc", **common)


def test_evaluate_refuses_it_too(cube, tmp_path, capsys):
    assert main(["evaluate", cube, f"--model={holding(tmp_path / 'model', 'soil')}"]) == 2
    assert "holds only soil, and evaluate needs kgvsf" in capsys.readouterr().err


def test_a_folder_with_some_of_the_networks_says_which(cube, tmp_path):
    said = []
    progress = Progress()
    progress.say = lambda level, message: said.append(message)
    folder = holding(tmp_path / "model", "spear")
    request = {"task": "crop-map", "imagery": cube, "weather": "none", "clusters": 2, **SEASON}
    run(request | {"model": folder, "output": tmp_path / "out.tif"}, progress)
    assert f"Using the shipped kgvsf and spear from {folder}." in said


def test_prithvi_needs_its_method(run, tmp_path):
    checkpoint = save_checkpoint(tmp_path / "published")
    for model in (checkpoint, checkpoint.parent):
        with pytest.raises(InputError, match=r"holds only prithvi.*Set method to prithvi"):
            run("cloud-fill", model=model, **PLACE, **DAY)


def test_prithvi_600m_is_refused_by_name(run, tmp_path):
    refusal = r"14-pixel patches \(600M\).*tiny, 100M and 300M work"
    repository = "ibm-nasa-geospatial/Prithvi-EO-2.0-600M-TL"
    with pytest.raises(InputError, match=refusal):
        run("cloud-fill", method="prithvi", model=repository, **PLACE, **DAY)
    path = save_checkpoint(tmp_path / "published")
    state = torch.load(path, weights_only=True)
    torch.save(state | {"encoder.patch_embed.proj.weight": torch.zeros(32, 6, 1, 14, 14)}, path)
    with pytest.raises(InputError, match=refusal):
        load_prithvi(path, torch.device("cpu"))


@pytest.mark.parametrize("damage", ["weights", "card"])
def test_a_damaged_adapted_model_is_passed_over_with_a_warning(run, cube, damage):
    opened = NetcdfCube(Path(cube))
    folder = holding(adapted_folder() / grid_key(opened) / "2021-05-20_0123", "kgvsf")
    opened.close()
    if damage == "weights":
        (folder / "kgvsf.safetensors").write_bytes(b"cut short")
    else:
        card = json.loads((folder / "kgvsf.json").read_text())
        (folder / "kgvsf.json").write_text(json.dumps(card | {"adaptation": {}}))
    result = run("cloud-fill", imagery=cube, weather="none", **DAY)
    assert not facts(result)["model"]["adapted"]
    assert any(f"in {folder}, cannot be loaded" in warning for warning in result["warnings"])
