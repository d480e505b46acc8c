import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from kgvsf import InputError
from kgvsf.models.prithvi_fill import load_prithvi
from kgvsf.training.gap_filling import cloud_shapes, draw_triple
from tests.support import landscape
from tests.support.files import facts, pixels
from tests.support.prithvi import save_checkpoint

DAY, CPU = "2021-06-10", torch.device("cpu")
TERRATORCH = os.environ.get("KGVSF_TERRATORCH_PYTHON")


@pytest.fixture
def cloud(fake):
    where = landscape.disc(fake.shape, 30, 30, 18)
    fake.cloud("2021-05-01", landscape.disc(fake.shape, 60, 60, 25))
    fake.cloud(DAY, where)
    return where


@pytest.fixture
def common(fake, cloud, tmp_path):
    return {"imagery": fake.save(tmp_path / "cube.nc"), "weather": "none", "method": "prithvi"}


def assert_only_cloud_is_replaced(result, fake, cloud):
    filled, given = pixels(result["output"]), fake.counts[fake.index(DAY)]
    far = ~landscape.disc(fake.shape, 30, 30, 30)  # the mask is widened around a cloud
    observed = pixels(result["quality"], "source") == 1
    assert observed[far].all()
    assert not observed[cloud].any()
    assert np.array_equal(filled[:, observed], given[:, observed])
    assert (filled[:, cloud] != given[:, cloud]).any(0).all()


@pytest.mark.parametrize("task", ["cloud-fill", "adapt"])
def test_it_never_runs_without_a_checkpoint(run, common, tmp_path, task):
    common |= {"date": DAY} if task == "cloud-fill" else {}
    with pytest.raises(InputError, match=r"do not come with the engine.*ibm-nasa-geospatial"):
        run(task, **common)
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="holds no Prithvi checkpoint"):
        run(task, model=tmp_path / "empty", **common)
    assert not (tmp_path / "out.tif").exists()


@pytest.mark.parametrize("damage", ["cut", "text", "incomplete", "objects", "nan"])
def test_a_damaged_checkpoint_is_named(tmp_path, damage):
    path = save_checkpoint(tmp_path)
    state = torch.load(path)
    if damage in ("cut", "text"):
        path.write_bytes(path.read_bytes()[:9000] if damage == "cut" else b"<html>Not found</html>")
    else:
        if damage == "incomplete":
            del state["encoder.norm.bias"]
        elif damage == "objects":
            state["encoder.pos_embed"] = tmp_path
        else:
            state["encoder.norm.bias"][3] = torch.nan
        torch.save(state, path)
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        load_prithvi(tmp_path, CPU)


def test_the_first_layout_loads_with_its_own_statistics(tmp_path):
    path = save_checkpoint(tmp_path, "model.pt", coordinates=False)
    second = load_prithvi(path, CPU).network
    torch.save({key.split(".", 1)[1]: value for key, value in torch.load(path).items()}, path)
    first = load_prithvi(path, CPU).network
    assert (first.config.version, second.config.version) == (1, 2)
    torch.testing.assert_close(first.state_dict(), second.state_dict())


def test_nothing_in_a_patch_that_touches_cloud_is_seen(tmp_path):
    network = load_prithvi(save_checkpoint(tmp_path), CPU).network
    counts, cloudy = 3000 * torch.rand(3, 6, 96, 700), torch.zeros(3, 96, 700, dtype=torch.bool)
    cloudy[1, 50, 50] = True

    def filled():
        return network.fill(counts, cloudy, torch.ones(3, 2), torch.zeros(2), 3)

    before = filled()
    assert before.shape == counts.shape
    counts[1, :, 48:96, 48:96] = 9000
    assert torch.equal(filled(), before)
    counts[1, :, :48, :48] = 9000
    assert not torch.equal(filled(), before)


def test_cloud_fill_replaces_only_cloud(run, common, fake, cloud, tmp_path):
    result = run("cloud-fill", date=DAY, model=save_checkpoint(tmp_path / "published"), **common)
    assert_only_cloud_is_replaced(result, fake, cloud)
    assert "Prithvi filled this" in Path(result["report"]).read_text()
    assert facts(result)["backtest"]["dates"]


def test_a_tuned_checkpoint_fills_better(run, common, fake, cloud, tmp_path, monkeypatch):
    monkeypatch.setattr("kgvsf.tasks.images.tuning.STEPS_A_DATE", 1)
    monkeypatch.setattr(
        "kgvsf.tasks.images.tuning.PRITHVI_RATE", 3e-3
    )  # random weights have far to go
    published = save_checkpoint(tmp_path / "published").parent
    adapted = run("adapt", "tuned", model=published, experiment="E2", **common)
    assert adapted["kept"], adapted["verdict"]
    assert json.loads((tmp_path / "tuned/prithvi.json").read_text())["adaptation"]["steps"] > 10

    errors = []
    for model in (published, tmp_path / "tuned"):
        result = run("cloud-fill", date=DAY, model=model, **common)
        assert_only_cloud_is_replaced(result, fake, cloud)
        miss = pixels(result["output"]).astype(int) - fake.truth[fake.index(DAY)]
        errors.append(abs(miss)[:, cloud].mean())
    assert errors[1] < errors[0]
    with pytest.raises(InputError, match="tuned on imagery after as_of"):
        run("cloud-fill", date=DAY, as_of=DAY, model=tmp_path / "tuned", **common)


@pytest.mark.parametrize(("all_frames", "patterns"), [(False, 1), (True, 7)])
def test_experiments_cover_the_middle_date_or_any(all_frames, patterns):
    usable = torch.ones(8, 8, 6, dtype=torch.bool)
    usable[:3, :, 2] = False
    site = SimpleNamespace(usable=usable, counts=torch.ones(8, 8, 6, 6), days=torch.arange(6))
    rng, shapes = np.random.default_rng(0), cloud_shapes(usable)
    triples = [draw_triple(site, shapes, 8, rng, all_frames=all_frames) for _ in range(60)]
    covered = {tuple(triple.covered.sum((1, 2)).tolist()) for triple in triples}
    assert (0, 24, 0) in covered
    assert len(covered) == patterns
    assert {day for triple in triples for day in triple.days} == {0, 1, 3, 4, 5}


@pytest.mark.skipif(
    not TERRATORCH, reason="KGVSF_TERRATORCH_PYTHON names no Python with terratorch"
)
@pytest.mark.parametrize("coordinates", [True, False])
def test_outputs_equal_terratorch(tmp_path, coordinates):
    script = Path(__file__).parents[1] / "support/terratorch_reference.py"
    subprocess.run([TERRATORCH, "-P", script, tmp_path, str(coordinates)], check=True)
    given, expected = torch.load(tmp_path / "answer")
    rebuilt = load_prithvi(tmp_path, CPU).network(*given)
    print(f"largest difference {(rebuilt - expected).abs().max():.1e}, spread {expected.std():.2f}")
    torch.testing.assert_close(rebuilt, expected, atol=1e-4, rtol=0)
