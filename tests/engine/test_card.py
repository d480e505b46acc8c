"""Every task that computes on a device, on a pretend Apple GPU."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from kgvsf import Progress, device
from kgvsf.batching import in_parallel
from kgvsf.models.networks.spear import SpearNext
from kgvsf.models.store import load_model
from tests.support import landscape
from tests.support.card import PretendCard, RefusedError
from tests.support.files import layer, pixels
from tests.support.prithvi import save_checkpoint

GRID = landscape.grid((48, 144), west=500_160, north=5_600_160)  # two fields by six
FIELDS, PEAKS = landscape.fields(GRID)
SEASON = {"start": "2021-03-01", "end": "2021-09-30"}  # seven months, which three does not divide
CROPS = layer([f.centroid for f in FIELDS], crop=["early" if p < 175 else "late" for p in PEAKS])
JOBS = {
    "fill": ("cloud-fill", {"date": "2021-06-03"}),
    "prithvi": ("cloud-fill", {"date": "2021-06-03", "method": "prithvi"}),
    "forecast": ("future-image", {"date": "2021-08-10", "as_of": "2021-07-20"}),
    "crops": ("crop-map", SEASON | {"labels": CROPS}),
    "clusters": ("crop-map", SEASON),
    "embeddings": ("embeddings", SEASON),
    "regression": (
        "field-regression",
        SEASON | {"records": layer(FIELDS, value=PEAKS.tolist()), "value_field": "value"},
    ),
    "anomalies": ("anomalies", {"start": "2021-07-01", "end": "2021-08-15"}),
    "clear": ("next-clear-date", {"as_of": "2021-09-01"}),
    "soil": ("soil-moisture", {"start": "2021-06-01", "end": "2021-06-03", "weather": "power"}),
}


@pytest.fixture(scope="module")
def cube(tmp_path_factory):
    fake = landscape.FakeSeries(landscape.dates("2021-03-05", 20, step=10), GRID)
    fake.cloud("2021-06-03", landscape.disc(fake.shape, 24, 40, 20))
    return fake.save(tmp_path_factory.mktemp("card") / "cube.nc")


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    yield PretendCard()
    device.choose_device("cpu", Progress())


@pytest.mark.parametrize(
    "mistake",
    [
        lambda ones: ones + torch.ones(7),
        lambda ones: torch.ones(7)[ones > 0],
        lambda ones: ones.double(),
        lambda ones: ones.numpy(),
        lambda ones: ones.long().unique(),
        lambda ones: F.adaptive_avg_pool1d(ones[None], 3),
        lambda ones: in_parallel(torch.sum, [ones, ones]),
    ],
)
def test_the_pretend_card_refuses(card, mistake):
    with card, pytest.raises(RefusedError):
        mistake(torch.ones(7, device="mps"))


def test_auto_does_not_choose_an_apple_gpu(card):
    with card:
        assert device.choose_device("auto", Progress()).type == "cpu"
        assert device.choose_device("mps", Progress()).type == "mps"


@pytest.mark.parametrize("job", JOBS)
def test_a_job_gives_on_the_card_what_it_gives_on_the_cpu(card, cube, run, job, tmp_path):
    task, fields = JOBS[job]
    request = {"imagery": cube, "weather": "none"} | fields
    if job == "prithvi":
        request["model"] = save_checkpoint(tmp_path / "published")
    expected = run(task, "cpu.tif", device="cpu", **request)
    with card:
        result = run(task, "card.tif", device="mps", **request)
    assert card.calls > 100
    ours, theirs = (pixels(each["output"]).astype(float) for each in (result, expected))
    np.testing.assert_allclose(ours, theirs, rtol=0.01, atol=0.01)


def test_a_model_is_adapted_on_the_card(card, run, tmp_path):
    fake = landscape.FakeSeries(landscape.dates("2021-01-01", 36), landscape.grid(32))
    request = {"imagery": fake.save(tmp_path / "cube.nc"), "weather": "none", "minutes": 0.002}
    with card:
        result = run("adapt", "model", device="mps", **request)
    assert card.calls > 100 and "later dates that it never saw" in result["verdict"]


@pytest.mark.parametrize("count", [1, 2, 6, 7, 11])
def test_a_seasons_thirds_are_those_of_an_adaptive_pool(count):
    model = load_model(SpearNext, None, torch.device("cpu")).network
    values, months = torch.rand(4, count, 8), 612 + torch.arange(count)
    seen = torch.ones(4, count, dtype=torch.bool)
    contexts = model.contexts(model.pixel_encoder(values), seen, months, torch.tensor(0))
    pooled = F.adaptive_avg_pool1d(contexts.mT, 3).mT.flatten(1)
    torch.testing.assert_close(model.embed(values, months, False), pooled)
