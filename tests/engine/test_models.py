import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kgvsf import InputError, Progress
from kgvsf.backtest import choice
from kgvsf.data.series import Pixels, Series
from kgvsf.device import choose_device, moved_to
from kgvsf.models.networks.image_model import ImageModel
from kgvsf.models.networks.kgvsf import PRESETS, to_patches, uniform_mask
from kgvsf.models.statistics.anchor import baseline, seasonal_anchor, temporal_anchor
from kgvsf.models.statistics.same_day import robust_ridge
from kgvsf.models.store import load_model, save_model

CPU = torch.device("cpu")


def embeddings(model, images, weather):
    days = torch.tensor([[10, 20, 30, 40, 50, 60]])
    usable = torch.ones(images.shape[:-1], dtype=torch.bool)
    tokens = model.encode_images(*to_patches(images, usable, torch.ones(1, 6, dtype=torch.bool)))
    conditions = model.conditions(
        model.weather_encoder(weather), torch.tensor([0]), days, torch.tensor([50.0])
    )
    return model.encode_series(tokens, conditions)[0]


@pytest.mark.parametrize("preset", ["shipped", "paper"])
def test_no_later_image_or_weather_changes_an_earlier_embedding(preset):
    torch.manual_seed(0)
    model = (
        load_model(ImageModel, None, CPU).network
        if preset == "shipped"
        else ImageModel(PRESETS[preset])
    )
    side = model.config.view
    images = torch.rand(1, side, side, 6, 6) / 3
    weather = 10 * torch.rand(1, 70, len(model.config.weather))
    later_images, later_weather = images.clone(), weather.clone()
    later_images[:, :, :, 3:] /= 2
    later_weather[:, 31:] += 9
    first = embeddings(model.kgvsf, images, weather)
    for changed in (
        embeddings(model.kgvsf, later_images, weather),
        embeddings(model.kgvsf, images, later_weather),
    ):
        assert torch.equal(first[:3], changed[:3])
        assert not torch.allclose(first[3], changed[3])


def test_an_earlier_image_reaches_later_embeddings():
    model = load_model(ImageModel, None, CPU).network.kgvsf
    images = torch.rand(1, 32, 32, 6, 6)
    weather = torch.rand(1, 70, 2)
    earlier = images.clone()
    earlier[:, :, :, 0] /= 4
    assert not torch.allclose(
        embeddings(model, images, weather)[5], embeddings(model, earlier, weather)[5]
    )


@given(st.sampled_from([(6, 16, 0.5), (6, 256, 0.5), (4, 16, 0.75)]), st.integers(0, 1000))
def test_masking_is_uniform_in_space_and_time(shape, seed):
    times, patches, ratio = shape
    torch.manual_seed(seed)
    keep = uniform_mask(times, patches, ratio)
    assert (keep.sum(1) == patches * (1 - ratio)).all()
    assert (keep.sum(0) == times * (1 - ratio)).all()


def one_pixel(days, values, usable):
    counts = torch.tensor(values, dtype=torch.int16).view(1, 1, 1, -1, 1).expand(-1, -1, -1, -1, 6)
    series = Series(
        counts=counts,
        usable=torch.tensor(usable).view(1, 1, 1, -1),
        days=torch.tensor([days]),
        has_band=torch.ones(1, 6, dtype=torch.bool),
        latitude=torch.tensor([50.0]),
    )
    return Pixels.where(series, torch.ones(1, 1, dtype=torch.bool))


@given(
    st.dictionaries(st.integers(0, 1200), st.booleans(), min_size=1, max_size=48),
    st.integers(0, 1300),
)
def test_anchors_keep_a_constant_and_ignore_what_is_masked(usable_on, day):
    days = sorted(usable_on)
    usable = [usable_on[d] or d == days[0] for d in days]
    pixels = one_pixel(days, [2000 if good else 9000 for good in usable], usable)
    for estimate in (temporal_anchor, seasonal_anchor, baseline):
        assert estimate(pixels, torch.tensor([day])).numpy() == pytest.approx(0.2, abs=1e-4)


@pytest.mark.parametrize(("day", "expected"), [(5, 0.1), (15, 0.15), (99, 0.3)])
def test_the_baseline_is_linear_interpolation_and_then_persistence(day, expected):
    pixels = one_pixel([10, 20, 30], [1000, 9000, 3000], [True, False, True])
    assert baseline(pixels, torch.tensor([day]))[0, 0] == pytest.approx(expected)


def test_a_fitted_regression_moves_to_a_workers_device():
    ridge, _ = robust_ridge(torch.eye(8)[:, :3], torch.eye(8)[:, :2])
    assert moved_to(ridge, torch.device("meta")).weights.is_meta


def test_no_trial_helps_to_choose_its_own_candidate():
    errors = np.array([[1.0, 1.1]] * 4 + [[9.0, 1.0]])
    assert choice.best(errors, np.zeros(2)) == 1
    assert choice.best_without_each(errors, np.zeros(2)) == [1, 1, 1, 1, 0]


def test_calibration_moves_from_the_shipped_factor_to_the_measured_one():
    ratios = [np.linspace(0, 10, 1000)] * 400
    assert choice.interval_factor(ratios[:2], 2.3) == 2.3
    assert 2.3 < choice.interval_factor(ratios[:4], 2.3) < 5
    assert choice.interval_factor(ratios, 2.3) == pytest.approx(9, rel=0.03)


@pytest.mark.parametrize("damage", ["missing", "cut", "newer"])
def test_a_bad_model_folder_gets_a_message(tmp_path, damage):
    save_model(tmp_path, ImageModel(PRESETS["small"]), {})
    weights, card = tmp_path / "kgvsf.safetensors", tmp_path / "kgvsf.json"
    if damage == "newer":
        card.write_text(json.dumps(json.loads(card.read_text()) | {"format": 99}))
    elif damage == "cut":
        weights.write_bytes(weights.read_bytes()[:9000])
    else:
        weights.unlink()
    with pytest.raises(InputError, match="Cannot load the model"):
        load_model(ImageModel, tmp_path, CPU)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine where CUDA cannot run")
def test_a_card_that_is_listed_but_cannot_run_a_kernel_is_not_used(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    progress = Progress()
    assert choose_device("auto", progress) == CPU
    assert progress.warnings[0].startswith("Not using the cuda device")
    with pytest.raises(InputError, match="Cannot compute on cuda"):
        choose_device("cuda", progress)
