import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from kgvsf import CancelledError, NoImageryError, Progress
from kgvsf.cli import main
from kgvsf.data.weather import Weather
from kgvsf.training.pretrain import pretrain
from tests.support import landscape
from tests.support.files import KGVSF, facts, pixels


@pytest.fixture
def corpus(fake, tmp_path):
    days = np.arange(18_600, 18_900)
    fake.save(tmp_path / "site.nc", weather=Weather.from_rows(days, landscape.climate(days)))
    (tmp_path / "recipe.toml").write_text('source = [{ path = "site.nc", credit = "generated" }]')
    arguments = [
        "--recipe",
        tmp_path / "recipe.toml",
        "--data",
        tmp_path,
        "--output",
        tmp_path / "corpus",
    ]
    assert main(["corpus", *map(str, arguments)]) == 0
    return tmp_path / "corpus"


def test_pretraining_learns_and_its_folder_is_a_model(corpus, run, tmp_path):
    folder = tmp_path / "model"
    assert (
        main(["pretrain", f"--corpus={corpus}", f"--output={folder}", "--steps=60", "--batch=4"])
        == 0
    )
    card = json.loads((folder / "kgvsf.json").read_text())
    assert set(card["losses"][0]) == {"image", "weather", "series"}
    assert card["losses"][-1]["forecast"] < 0.7 * card["losses"][1]["forecast"]
    assert card["data"] == [{"name": "site", "weight": 1.0, "credit": "generated"}]
    request = {"imagery": tmp_path / "site.nc", "date": "2021-06-12", "method": "network"}
    own, shipped = run("cloud-fill", "a.tif", model=folder, **request), run("cloud-fill", **request)
    assert not np.array_equal(pixels(own["output"]), pixels(shipped["output"]))


def test_an_interrupted_run_resumes_to_the_same_weights(corpus, tmp_path):
    class Impatient(Progress):
        def show(self, stage, done, total):
            if done > total / 2:
                self.cancelled.set()

    def train(name, progress, seed=0):
        pretrain(
            corpus, tmp_path / name, progress, torch.device("cpu"), steps=10, batch=2, seed=seed
        )
        return (tmp_path / name / "kgvsf.safetensors").read_bytes()

    with pytest.raises(CancelledError):
        train("resumed", Impatient())
    left = {path.name[:10] for path in (tmp_path / "resumed").iterdir()}
    assert left == {"checkpoint", "logs"}
    assert (
        train("resumed", Progress())
        == train("straight", Progress())
        != train("other", Progress(), 1)
    )


def trained(corpus, folder, *options, network="kgvsf"):
    common = [f"--corpus={corpus}", f"--output={folder}", f"--network={network}"]
    assert main(["pretrain", *common, *options]) == 0
    return json.loads((folder / f"{network}.json").read_text())


def logged(folder, name):
    return [event.value for event in EventAccumulator(str(folder / "logs")).Reload().Scalars(name)]


@pytest.mark.parametrize(
    ("network", "steps", "batch", "phases"),
    [
        ("kgvsf", 8, 1, [["image", "weather", "series"]]),
        ("lewm", 8, 4, [["prediction", "sigreg"]]),
        ("spear", 40, 4, [["pixel"], ["forecast"]]),
    ],
)
def test_the_papers_presets_learn(corpus, tmp_path, network, steps, batch, phases):
    options = "--preset=paper", f"--steps={steps}", f"--batch={batch}"
    trained(corpus, tmp_path / "model", *options, network=network)
    for losses in phases:
        curve = np.sum([logged(tmp_path / "model", f"loss/{name}") for name in losses], 0)
        assert np.mean(curve[-2:]) < 0.9 * np.mean(curve[:2])


@pytest.mark.parametrize("network", ["kgvsf", "lewm", "spear"])
def test_mixed_precision_follows_full_precision(corpus, tmp_path, network):
    full, mixed = (
        trained(corpus, tmp_path / p, f"--precision={p}", "--steps=3", "--batch=4", network=network)
        for p in ("float32", "bfloat16")
    )
    assert mixed["losses"] != full["losses"]
    for ours, exact in zip(mixed["losses"], full["losses"], strict=True):
        assert ours == pytest.approx(exact, rel=0.1, abs=0.02)


def test_each_variant_trains_other_weights(corpus, tmp_path):
    variants = [f"--objective={name}" for name in ("kg-vsf", "mm-vsf", "sm-vsf", "mm-mr", "sm-mr")]
    variants += ["--single-phase", "--no-head", "--mask-ratio=0", "--mask-ratio=0.75"]
    variants += ["--weather=muted", "--weather=shuffled"]
    weights = set()
    for option in variants:
        trained(corpus, tmp_path / option, option, "--steps=2", "--batch=2")
        weights.add((tmp_path / option / "kgvsf.safetensors").read_bytes())
    assert len(weights) == len(variants)


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_share_one_run(corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [Path(KGVSF).with_name("torchrun"), "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    launch += [f"--master-port={port}", "--no-python", KGVSF, "pretrain", f"--corpus={corpus}"]
    options = "--steps=10", "--batch=2", "--device=cpu"
    subprocess.run([*launch, f"--output={tmp_path / 'two'}", *options], check=True, timeout=200)
    one = trained(corpus, tmp_path / "one", *options)
    two = json.loads((tmp_path / "two/kgvsf.json").read_text())
    assert two["training"] == one["training"] | {"processes": 2}
    assert len(logged(tmp_path / "two", "loss/forecast")) == 9  # by the first process alone
    # Both start alike; then the second process's batches count too.
    assert two["losses"][0] == pytest.approx(one["losses"][0], abs=1e-3)
    first, second = (load_file(tmp_path / name / "kgvsf.safetensors") for name in ("one", "two"))
    assert max((first[name] - second[name]).abs().max() for name in first) > 1e-3


def test_an_adapted_model_is_kept_reused_and_never_used_ahead_of_its_time(run, tmp_path):
    # Steady growth of one band, which the shipped model cannot know of.
    fake = landscape.FakeSeries(landscape.dates("2021-01-01", 36), landscape.grid(32))
    growth = np.exp(0.012 * np.arange(36))[:, None, None]
    fake.counts[:] = fake.counts[0]
    fake.counts[:, 4] = fake.counts[:, 4] * growth
    common = {"imagery": fake.save(tmp_path / "cube.nc"), "weather": "none"}
    adapted = run("adapt", "model", minutes=0.15, **common)
    assert adapted["kept"], adapted["verdict"]
    trained_on = json.loads((tmp_path / "model/kgvsf.json").read_text())["adaptation"]["dates"]

    later = facts(run("future-image", date="2021-07-10", as_of="2021-06-25", **common))
    assert later["model"]["adapted"]
    assert min(trial["day"] for trial in later["backtest"]["dates"]) > max(trained_on)

    weaker = run("adapt", "weaker", minutes=0.005, **common)
    assert not weaker["kept"]
    assert facts(weaker)["before"] == facts(adapted)["after"]

    early = {"date": "2021-04-10", "as_of": "2021-04-01", **common}
    assert not facts(run("future-image", **early))["model"]["adapted"]
    named = run("future-image", model=tmp_path / "model", **early)
    assert not facts(named)["model"]["adapted"]
    assert "after as_of" in named["warnings"][0]

    fake.counts += 7  # the same place in other imagery
    fake.save(tmp_path / "cube.nc")
    assert not facts(run("future-image", date="2021-07-10", as_of="2021-06-25", **common))["model"][
        "adapted"
    ]


def test_a_model_that_is_no_better_is_not_kept(fake, run, tmp_path):
    result = run(
        "adapt", "model", imagery=fake.save(tmp_path / "cube.nc"), weather="none", minutes=1e-9
    )
    assert not result["kept"]
    assert result["verdict"] in Path(result["report"]).read_text()
    assert not (tmp_path / "model/kgvsf.safetensors").exists()


def test_adapting_needs_history(run, tmp_path):
    cube = landscape.FakeSeries(landscape.dates("2021-01-01", 5)).save(tmp_path / "cube.nc")
    with pytest.raises(NoImageryError, match="needs 12 dates"):
        run("adapt", "model", imagery=cube, weather="none")
    assert not (tmp_path / "model").exists()


def test_the_learning_rate_is_an_option_that_divergence_names(corpus, tmp_path, capsys):
    command = ["pretrain", f"--corpus={corpus}", f"--output={tmp_path}", "--steps=4", "--batch=2"]
    assert main([*command, "--learning-rate=3e30"]) == 1
    assert "run again with --learning-rate 1e+30" in capsys.readouterr().err
    assert main([*command, "--learning-rate=0.0002"]) == 0
    assert json.loads((tmp_path / "kgvsf.json").read_text())["training"]["rate"] == 0.0002


def test_a_recipe_in_another_encoding_is_refused(tmp_path, capsys):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text('source = [{ path = "site.nc", credit = "Météo" }]', "cp1252")
    assert main(["corpus", f"--recipe={recipe}", f"--output={tmp_path / 'corpus'}"]) == 2
    assert "Save it as UTF-8" in capsys.readouterr().err
