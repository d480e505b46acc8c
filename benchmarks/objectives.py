"""KG-VSF's comparisons at one small budget, by the paper's protocol: frozen encoders, new heads.

python benchmarks/objectives.py CORPUS CROP_TABLE.parquet HELD_OUT_SOURCE ...
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from kgvsf.data.bands import BANDS, REFLECTANCE_SCALE
from kgvsf.data.series import Series
from kgvsf.data.weather import WEATHER_BEFORE, Weather
from kgvsf.models.networks.image_model import ImageModel
from kgvsf.models.networks.kgvsf import PATCH, PRESETS, masked_mse, to_patches
from kgvsf.models.store import load_model
from kgvsf.progress import Progress
from kgvsf.training.corpus import Source, read_corpus
from kgvsf.training.objectives.kgvsf import COMPARISONS, altered, forecast_embeddings
from kgvsf.training.pretrain import pretrain
from kgvsf.training.samples import Batch, Sampler

CPU = torch.device("cpu")
CONFIG = PRESETS["small"]
STEPS = 450
BATCH = 12
SEEDS = (0, 1, 2)
SCORED_SAMPLES = 400
BLANKED_PATCHES = (CONFIG.view // PATCH) ** 2 // 2
CROPS = 4
MOSAIC_SIDE = 32  # fields
SUMMER = slice(11, 29, 3)  # six of a year's composites of ten days
TRAINING_FIELDS = 200
VARIANTS = {
    "SM-MR": {"objective": "sm-mr"},
    "MM-MR": {"objective": "mm-mr"},
    "SM-VSF": {"objective": "sm-vsf"},
    "MM-VSF": {"objective": "mm-vsf"},
    "KG-VSF": {"objective": "kg-vsf"},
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
    inputs, truth, valid = _blanked(model, training)
    whole = valid.all(1)
    inputs = inputs[whole]
    penalty = torch.eye(inputs.shape[1])
    decoder = torch.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ truth[whole])
    inputs, truth, valid = _blanked(model, test)
    return masked_mse(inputs @ decoder, truth, valid).item()


def _blanked(model: ImageModel, batch: Batch) -> tuple[torch.Tensor, ...]:
    """Of each blanked patch: its embedding and a one, its true values, and which of them count."""
    series = batch.series
    core = model.kgvsf
    latest = slice(-CONFIG.context, None)
    reflectance = series.counts[..., latest, :] / REFLECTANCE_SCALE
    truth, valid = to_patches(reflectance, series.usable[..., latest], series.has_band)
    shown = valid.clone()
    shown[:, -1, :BLANKED_PATCHES] = False
    states = core.weather_encoder(batch.weather)
    start = batch.day - WEATHER_BEFORE
    conditions = core.conditions(states, start, series.days[:, latest], series.latitude)
    embeddings = core.encode_series(core.encode_images(truth * shown, shown), conditions)
    inputs = torch.nn.functional.pad(embeddings, (0, 1), value=1)
    return tuple(part[:, -1, :BLANKED_PATCHES].flatten(0, 1) for part in (inputs, truth, valid))


class Mosaic(NamedTuple):
    """Labelled fields of the commonest crops as one image series, a field to a patch."""

    series: Series
    weather: Weather
    labels: np.ndarray  # (field,), row by row


def crop_mosaic(path: Path) -> Mosaic:
    """From a table of pixel series, with as many fields of each crop."""
    table = pd.read_parquet(path)
    labels = table.groupby("sample_id").label.first().astype(str)
    common = labels[labels.isin(labels.value_counts().index[:CROPS])]
    balanced = common.groupby(labels).sample(MOSAIC_SIDE**2 // CROPS, random_state=0)
    fields = balanced.sample(frac=1, random_state=0)

    wide = table.pivot(index="sample_id", columns="date", values=list(BANDS))
    wide = wide.loc[fields.index].astype(float)
    filled = [wide[band].interpolate(axis=1, limit_direction="both").to_numpy() for band in BANDS]
    counts = torch.tensor(np.stack(filled, -1)[:, SUMMER]).short()
    counts = counts.reshape(1, MOSAIC_SIDE, MOSAIC_SIDE, -1, len(BANDS))
    counts = counts.repeat_interleave(PATCH, 1).repeat_interleave(PATCH, 2)
    days = wide[BANDS[0]].columns.to_numpy().astype("M8[D]").astype(int)
    series = Series(
        counts=counts,
        usable=counts[..., 0] > 0,
        days=torch.tensor(days[None, SUMMER]),
        has_band=torch.ones(1, len(BANDS), dtype=torch.bool),
        latitude=torch.tensor([float(table.lat.mean())]),
    )
    warmth = table.groupby("date").tmean_c.mean().to_numpy(float)
    every_day = np.arange(days[0], days[-1])
    weather = Weather.from_rows(every_day, {"tmean_c": np.interp(every_day, days, warmth)})
    return Mosaic(series, weather, fields.to_numpy())


def crop_f1(model: ImageModel, mosaic: Mosaic) -> float:
    """Of a logistic regression on the frozen embeddings."""
    time_indices = range(mosaic.series.days.shape[1])
    vectors = model.embed(mosaic.series, time_indices, mosaic.weather)[0].flatten(1).T.numpy()
    regression = LogisticRegression(max_iter=500)
    regression.fit(vectors[:TRAINING_FIELDS], mosaic.labels[:TRAINING_FIELDS])
    guess = regression.predict(vectors[TRAINING_FIELDS:])
    return f1_score(mosaic.labels[TRAINING_FIELDS:], guess, average="macro")


def pretrained(corpus: Path, leave_out: list[str], seed: int, variant: dict) -> ImageModel:
    """With the paper's losses only."""
    settings = {"steps": STEPS, "batch": BATCH, "seed": seed, "leave_out": leave_out, "head": False}
    with tempfile.TemporaryDirectory() as folder:
        pretrain(corpus, Path(folder), Progress(), CPU, **settings, **variant)
        return load_model(ImageModel, Path(folder), CPU).network


def score(
    model: ImageModel, variant: dict, training: Batch, test: Batch, mosaic: Mosaic
) -> list[float]:
    """The three columns, under the weather that the variant was trained with."""
    how = variant.get("weather", "normal")
    training = replace(training, weather=altered(training.weather, how))
    test = replace(test, weather=altered(test.weather, how))
    if how != "normal":
        mosaic = mosaic._replace(weather=Weather())
    forecasts = COMPARISONS[variant.get("objective", "kg-vsf")].forecasts
    forecast = forecast_error(model, test) if forecasts else np.nan
    return [forecast, fill_error(model, training, test), crop_f1(model, mosaic)]


def main(corpus: Path, crops: Path, held_out: list[str]) -> None:
    """Print a Markdown table of means and standard deviations over the seeds."""
    torch.set_flush_denormal(True)
    sources = read_corpus(corpus)
    mosaic = crop_mosaic(crops)
    rng = np.random.default_rng(0)

    def samples(chosen: list[Source]) -> Batch:
        return Sampler(chosen, CONFIG, augment=False).batch(SCORED_SAMPLES, rng)

    training = samples([source for source in sources if source.name not in held_out])
    test = samples([source for source in sources if source.name in held_out])
    print("| Pretraining | Forecast MSE | Fill MSE | Crop F1 |\n|---|---|---|---|")
    for name, variant in VARIANTS.items():
        scores = []
        for seed in SEEDS:
            model = pretrained(corpus, [*held_out, crops.stem], seed, variant)
            scores.append(score(model, variant, training, test, mosaic))
        cells = [
            "" if np.isnan(column).any() else f"{column.mean():.3f} ± {column.std():.3f}"
            for column in np.transpose(scores)
        ]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
