"""Score a model on cubes against the baselines, by cloud share and time gap."""

import csv
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgvsf.backtest.images import SHIPPED_BLEND
from kgvsf.backtest.trials import Gap, Trial, Trials
from kgvsf.data.bands import REFLECTANCE_SCALE, Sky
from kgvsf.data.cube import MAX_DATES, Cube
from kgvsf.data.series import Pixels
from kgvsf.data.weather import Weather
from kgvsf.errors import NoImageryError
from kgvsf.models.blend import Blend, Estimator
from kgvsf.models.holdings import require_any
from kgvsf.models.networks.cgan import Cgan
from kgvsf.models.networks.image_model import ImageModel, weather_input
from kgvsf.models.prithvi_fill import PrithviFiller, load_prithvi, neighbours
from kgvsf.models.statistics.anchor import age_of, baseline
from kgvsf.models.statistics.same_day import Target, fit_same_day
from kgvsf.models.store import load_model
from kgvsf.progress import Progress
from kgvsf.screening.stack import Stack
from kgvsf.sources.imagery.mask_sample import GOOD_SHARE, MaskSample
from kgvsf.sources.imagery.netcdf_cube import NetcdfCube
from kgvsf.sources.weather.as_of import WeatherAsOf
from kgvsf.sources.weather.checks import checked
from kgvsf.training.cgan import train_cgan
from kgvsf.training.corpus import read_corpus
from kgvsf.training.gap_filling import cloud_shapes, resized
from kgvsf.training.scores import Scores, score

GAPS = {
    "fill": (Gap(1, 1), Gap(20, 20)),
    "forecast": tuple(Gap(lead, None, lead) for lead in (10, 30, 60)),
}
FEWEST_DATES = 3
SAMPLE_BLOCKS = 4
SHORT_GAP_DAYS = 10
Filler = Callable[[Trial, Tensor], Tensor]  # from a trial and its visible pixels to an image


class Case(NamedTuple):
    """What a row of the table is about."""

    task: str
    cloud_share: str
    gap_days: str


def evaluate(
    cubes: Sequence[Path],
    device: torch.device,
    progress: Progress,
    *,
    model: Path | None = None,
    prithvi: Path | None = None,
    cgan: Path | None = None,
    cgan_steps: int = 2000,
) -> None:
    """Print a CSV table. Weather is as later observed, so forecasts are upper bounds.

    `model` defaults to the shipped one. `prithvi` is a checkpoint to score too, and `cgan` a corpus
    to train that rival on.
    """
    if model:
        require_any(model, [ImageModel.name], "evaluate")
    stored = load_model(ImageModel, model, device)
    trained_on = {source["name"] for source in stored.card.get("data", [])}
    if seen := trained_on & {path.stem for path in cubes}:
        progress.warn(
            f"The model was trained on {', '.join(sorted(seen))}: its scores there say nothing "
            "of accuracy."
        )
    rivals: dict[str, Filler] = {}
    if cgan:
        rivals["cgan"] = _cgan_filler(train_cgan(read_corpus(cgan), cgan_steps, device, progress))
    published = load_prithvi(prithvi, device) if prithvi else None
    seen_until = max(stored.last_training_day, published.last_training_day if published else 0)

    scores: dict[tuple[Case, str], list[Scores]] = defaultdict(list)
    for path in progress.track("Evaluating", cubes):
        with closing(NetcdfCube(path)) as cube:
            cube.drop_extra_bands()
            sample = _clear_sample(cube, device)
            if sample is None:
                progress.warn(f"{path} has too few clear dates to be scored.")
                continue
            weather = checked(cube.weather or Weather(), f"The weather of {path.name}", progress)
            if published:
                rivals["prithvi"] = _prithvi_filler(PrithviFiller.for_cube(published.network, cube))
        for case, trial, hidden in _cases(sample, weather, seen_until):
            guesses = _guesses(stored.network, trial, hidden)
            if case.task == "fill":
                for method, fill in rivals.items():
                    guesses[method] = fill(trial, trial.scored & ~hidden)
            for method, guess in guesses.items():
                scores[case, method].append(score(guess, trial, hidden))
    if not scores:
        raise NoImageryError("No date could be scored. Give cubes of a longer or clearer period.")

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*Case._fields, "method", "cases", *Scores._fields])
    for (case, method), rows in sorted(scores.items()):
        writer.writerow([*case, method, len(rows), *np.mean(rows, 0).round(4)])


def _clear_sample(cube: Cube, device: torch.device) -> Stack | None:
    """Some blocks on the latest good dates; None if those are too few."""
    masks = MaskSample(cube, None)
    is_good = masks.share(range(len(cube.days))) >= GOOD_SHARE
    time_indices = np.flatnonzero(is_good)[-MAX_DATES:].tolist()
    if len(time_indices) < FEWEST_DATES:
        return None
    return Stack.read_sample(masks, time_indices, masks.blocks[:SAMPLE_BLOCKS], device)


def _cases(sample: Stack, weather: Weather, after_day: int) -> Iterator[tuple[Case, Trial, Tensor]]:
    """Each trial with its (y, x) hidden pixels: all of them, and for a fill a real cloud's too."""
    shapes = cloud_shapes((sample.sky != Sky.CLOUD).permute(1, 2, 0).cpu())
    for task, gaps in GAPS.items():
        for gap in gaps:
            for number, trial in enumerate(_trials(sample, weather, after_day, gap)):
                gap_days = str(gap.lead) if gap.lead else _gap_of_fill(trial)
                yield Case(task, "all", gap_days), trial, trial.scored
                if task != "fill" or not shapes:
                    continue
                cloud = resized(shapes[number % len(shapes)], trial.series.shape)
                hidden = trial.scored & cloud.to(trial.scored.device)
                if hidden.any():
                    is_small = hidden.sum() < trial.scored.sum() / 2
                    cloud_share = "under half" if is_small else "over half"
                    yield Case(task, cloud_share, gap_days), trial, hidden


def _trials(sample: Stack, weather: Weather, after_day: int, gap: Gap) -> list[Trial]:
    """Dates of the middle of the sample's period, each with the weather as it was observed."""
    trials = Trials(sample, int(sample.days.median()) + 1, after_day, gap)
    return [
        replace(trial, weather_as_of=WeatherAsOf(weather, trial.day, "file"))
        for trial in trials.each(WeatherAsOf(weather, int(sample.days[-1]), "file"))
    ]


def _gap_of_fill(trial: Trial) -> str:
    pixels = Pixels.where(trial.series, trial.scored)
    age = age_of(pixels, trial.series.days.new_tensor([trial.day])).median()
    return f"up to {SHORT_GAP_DAYS}" if age <= SHORT_GAP_DAYS else f"over {SHORT_GAP_DAYS}"


def _guesses(model: ImageModel, trial: Trial, hidden: Tensor) -> dict[str, Tensor]:
    """By method, (y, x, band) reflectance. The anchor and the network learn from what is not hidden."""
    pixels = Pixels.where(trial.series, trial.series.usable[0].any(-1))
    estimator = Estimator(model, trial.series, trial.day)
    weather = weather_input(trial.weather_as_of.known, model.config, trial.day, hidden.device)
    estimates = estimator(pixels, [weather])
    guesses = {"baseline": pixels.image(baseline(pixels, estimator.day))}
    blends = {"anchor": Blend(0, SHIPPED_BLEND.seasonal), "network": Blend(1, 0)}
    for method, blend in blends.items():
        image = pixels.image(estimates.blended(blend))
        error = pixels.image(estimates.expected_error)
        target = Target(trial.series, trial.day, trial.truth, trial.scored & ~hidden, image, error)
        if regression := fit_same_day(target):
            corrected, _ = regression.apply(target, hidden)
            image = image.index_put((hidden,), corrected)
        guesses[method] = image
    return guesses


def _prithvi_filler(filler: PrithviFiller) -> Filler:
    return lambda trial, visible: filler(trial.series, trial.day, trial.truth, visible)


def _cgan_filler(model: Cgan) -> Filler:
    def fill(trial: Trial, visible: Tensor) -> Tensor:
        counts, cloudy, _ = neighbours(trial.series, trial.day, trial.truth, visible)
        _, middle, _ = model(counts[None], cloudy[None])[0]
        return middle.permute(1, 2, 0) / REFLECTANCE_SCALE

    return fill
