import csv

import numpy as np
import pytest
import torch

from kgvsf.backtest.trials import Gap
from kgvsf.cli import main
from kgvsf.models.networks.cgan import Cgan
from tests.support import landscape
from tests.support.prithvi import save_checkpoint


@pytest.fixture
def fake():
    return landscape.FakeSeries(landscape.dates("2021-04-01", 30), landscape.grid(32))


def corpus_of(fake, folder):
    fake.save(folder / "site.nc")
    (folder / "recipe.toml").write_text('source = [{ path = "site.nc" }]')
    recipe, corpus = folder / "recipe.toml", folder / "corpus"
    assert main(["corpus", f"--recipe={recipe}", f"--data={folder}", f"--output={corpus}"]) == 0
    return corpus


def table(capsys, *arguments):
    assert main(["evaluate", *map(str, arguments)]) == 0
    rows = csv.DictReader(capsys.readouterr().out.splitlines())
    return {tuple(row.values())[:4]: {k: float(row[k]) for k in list(row)[4:]} for row in rows}


def test_scores_are_the_true_errors(fake, tmp_path, capsys):
    # Steady growth: interpolation is exact, and the last image falls behind by a known amount.
    fake.counts[:] = fake.counts[0] + 4 * np.arange(30)[:, None, None, None]
    scores = table(capsys, fake.save(tmp_path / "site.nc"))
    assert {key[3] for key in scores} == {"baseline", "anchor", "network"}
    assert {key[2] for key in scores if key[0] == "fill"} == {"up to 10", "over 10"}
    exact = scores["fill", "all", "up to 10", "baseline"]
    assert (exact["mae"], exact["ssim"], exact["ndvi_error"]) == pytest.approx((0, 1, 0), abs=2e-4)
    for lead in (10, 30, 60):
        late = scores["forecast", "all", str(lead), "baseline"]
        assert late["mae"] == pytest.approx(4 * lead / 5 / 10_000)


def test_rivals_are_scored_on_the_same_gaps(fake, tmp_path, capsys, monkeypatch):
    fake.cloud("2021-04-11", slice(2))
    fake.cloud("2021-05-01", slice(19))
    monkeypatch.setattr("kgvsf.training.evaluate.GAPS", {"fill": (Gap(1, 1),)})
    corpus, prithvi = corpus_of(fake, tmp_path), save_checkpoint(tmp_path / "published")
    scores = table(
        capsys, tmp_path / "site.nc", "--cgan", corpus, "--cgan-steps=25", "--prithvi", prithvi
    )
    gaps = {key[:3] for key in scores if key[0] == "fill"}
    assert {gap[1] for gap in gaps} == {"all", "under half", "over half"}
    for gap in gaps:
        base, cgan, random = (scores[*gap, name] for name in ("baseline", "cgan", "prithvi"))
        assert base["cases"] == cgan["cases"] == random["cases"]
        assert base["mae"] < cgan["mae"] < random["mae"]


def test_what_cannot_be_scored_is_refused(fake, tmp_path, capsys):
    corpus = corpus_of(landscape.FakeSeries(fake.days[:2], fake.grid), tmp_path)
    short = str(tmp_path / "site.nc")
    assert main(["evaluate", short]) != 0
    assert "too few clear dates" in capsys.readouterr().err
    assert main(["evaluate", short, f"--cgan={corpus}"]) != 0
    assert "three clean dates" in capsys.readouterr().err
    fake.scl[:] = 9
    assert main(["evaluate", fake.save(tmp_path / "overcast.nc")]) != 0
    assert "too few clear dates" in capsys.readouterr().err


def test_each_side_of_the_gan_learns_from_its_own_loss():
    torch.manual_seed(0)
    model, counts = Cgan(), 3000 * torch.rand(2, 3, 6, 20, 22)
    hidden = torch.rand(2, 3, 20, 22) < 0.3
    assert torch.equal(model(counts, hidden) != counts, hidden[:, :, None].expand_as(counts))
    for name in ("critic", "fooling", "mse"):
        model.zero_grad()
        model.losses(counts, hidden, hidden)[name].backward()
        moved = {n.startswith("critics") for n, p in model.named_parameters() if p.grad is not None}
        assert moved == {name == "critic"}
