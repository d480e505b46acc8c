"""KG-VSF's comparisons at one small budget, by the paper's protocol: frozen encoders, new heads.

python benchmarks/objectives.py CORPUS CROP_TABLE.parquet HELD_OUT_SOURCE ...
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from kgvsf.data.bands import BANDS, REFLECTANCE_SCALE
from kgvsf.data.series import Series
from kgvsf.data.weather import WEATHER_BEFORE, Weather
from kgvsf.models.networks.image_model import ImageModel
from kgvsf.models.networks.kgvsf import PRESETS, masked_mse, to_patches
from kgvsf.models.store import load_model
from kgvsf.progress import Progress
from kgvsf.training.corpus import read_corpus
from kgvsf.training.objectives.kgvsf import altered, forecast_embeddings
from kgvsf.training.pretrain import pretrain
from kgvsf.training.samples import Batch, Sampler

STEPS, BATCH, SEEDS, CPU = 450, 12, (0, 1, 2), torch.device("cpu")
VARIANTS = {
    name.upper(): {"objective": name} for name in ("sm-mr", "mm-mr", "sm-vsf", "mm-vsf", "kg-vsf")
} | {
    "single phase": {"single_phase": True},
    "no masking": {"mask_ratio": 0},
    "75% masking": {"mask_ratio": 0.75},
    "muted weather": {"weather": "muted"},
    "shuffled weather": {"weather": "shuffled"},
}


def forecast_error(model: ImageModel, batch: Batch) -> float:
    """Zero-shot, on the last image."""
    forecast, truth, wanted = forecast_embeddings(model, batch, slice(None), 0)
    return masked_mse(model.kgvsf.decode(forecast)[:, -1], truth[:, -1], wanted[:, -1]).item()


def fill_error(model: ImageModel, training: Batch, test: Batch) -> float:
    """Half of the last image is blanked, and a new linear decoder restores it."""

    def blanked(batch: Batch) -> tuple[torch.Tensor, ...]:
        series, core = batch.series, model.kgvsf
        truth, valid = to_patches(
            series.counts[..., -6:, :] / REFLECTANCE_SCALE, series.usable[..., -6:], series.has_band
        )
        shown = valid.clone()
        shown[:, -1, :8] = False
        conditions = core.conditions(
            core.weather_encoder(batch.weather),
            batch.day - WEATHER_BEFORE,
            series.days[:, -6:],
            series.latitude,
        )
        embeddings = core.encode_series(core.encode_images(truth * shown, shown), conditions)
        inputs = torch.nn.functional.pad(embeddings, (0, 1), value=1)
        return tuple(part[:, -1, :8].flatten(0, 1) for part in (inputs, truth, valid))

    inputs, truth, valid = blanked(training)
    inputs, truth = inputs[valid.all(1)], truth[valid.all(1)]
    decoder = torch.linalg.solve(inputs.T @ inputs + torch.eye(inputs.shape[1]), inputs.T @ truth)
    inputs, truth, valid = blanked(test)
    return masked_mse(inputs @ decoder, truth, valid).item()


def crop_mosaic(path: Path) -> tuple[Series, Weather, np.ndarray]:
    """1024 labelled series of the commonest crops, one to a patch, on six dates of summer."""
    table = pd.read_parquet(path)
    fields = table.groupby("sample_id").label.first().astype(str)
    fields = (
        fields[fields.isin(fields.value_counts().index[:4])]
        .groupby(fields)
        .sample(256, random_state=0)
        .sample(frac=1, random_state=0)
    )
    wide = (
        table.pivot(index="sample_id", columns="date", values=list(BANDS))
        .loc[fields.index]
        .astype(float)
    )
    values = np.stack(
        [
            wide[band].interpolate(axis=1, limit_direction="both").to_numpy()[:, 11:29:3]
            for band in BANDS
        ],
        -1,
    )
    counts = (
        torch.tensor(values)
        .short()
        .view(1, 32, 32, 6, 6)
        .repeat_interleave(8, 1)
        .repeat_interleave(8, 2)
    )
    days = wide[BANDS[0]].columns.to_numpy().astype("M8[D]").astype(int)
    warmth = table.groupby("date").tmean_c.mean().to_numpy(float)
    daily = np.arange(days[0], days[-1])
    series = Series(
        counts,
        counts[..., 0] > 0,
        torch.tensor(days[None, 11:29:3]),
        torch.ones(1, 6, dtype=torch.bool),
        torch.tensor([float(table.lat.mean())]),
    )
    return (
        series,
        Weather.from_rows(daily, {"tmean_c": np.interp(daily, days, warmth)}),
        fields.to_numpy(),
    )


def crop_f1(model: ImageModel, series: Series, weather: Weather, labels: np.ndarray) -> float:
    vectors = model.embed(series, range(6), weather)[0].flatten(1).T.numpy()
    guess = LogisticRegression(max_iter=500).fit(vectors[:200], labels[:200]).predict(vectors[200:])
    return f1_score(labels[200:], guess, average="macro")


def main(corpus: Path, crops: Path, held_out: list[str]) -> None:
    torch.set_flush_denormal(True)
    sources, rng, mosaic = read_corpus(corpus), np.random.default_rng(0), crop_mosaic(crops)
    training, test = (
        Sampler(
            [s for s in sources if (s.name in held_out) == is_test], PRESETS["small"], augment=False
        ).batch(400, rng)
        for is_test in (False, True)
    )
    print("| Pretraining | Forecast MSE | Fill MSE | Crop F1 |\n|---|---|---|---|")
    for name, variant in VARIANTS.items():
        scores, how = [], variant.get("weather", "normal")
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as folder:
                settings = {
                    "steps": STEPS,
                    "batch": BATCH,
                    "seed": seed,
                    "leave_out": [*held_out, crops.stem],
                    "head": False,
                }
                pretrain(corpus, Path(folder), Progress(), CPU, **settings, **variant)
                model = load_model(ImageModel, Path(folder), CPU).network
            known, unseen = (
                replace(batch, weather=altered(batch.weather, how)) for batch in (training, test)
            )
            crop_weather = mosaic[1] if how == "normal" else Weather()
            forecast = np.nan if name.endswith("MR") else forecast_error(model, unseen)
            scores.append(
                [
                    forecast,
                    fill_error(model, known, unseen),
                    crop_f1(model, mosaic[0], crop_weather, mosaic[2]),
                ]
            )
        cells = (
            f"{mean:.3f} ± {spread:.3f}"
            for mean, spread in zip(np.mean(scores, 0), np.std(scores, 0), strict=True)
        )
        print(f"| {name} |", " | ".join(cells).replace("nan ± nan", ""), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
