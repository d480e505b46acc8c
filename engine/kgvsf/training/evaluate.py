"""Score a model on cubes against the baselines, by cloud share and time gap."""

import csv
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from kgvsf.backtest.images import SHIPPED_BLEND
from kgvsf.backtest.trials import Gap, Trial, Trials
from kgvsf.data.bands import NIR, RED, REFLECTANCE_SCALE, Sky
from kgvsf.data.cube import MAX_DATES
from kgvsf.data.filters import masked_mean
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
from kgvsf.training.corpus import read_corpus, weighted_sites
from kgvsf.training.gap_filling import TOO_LITTLE, clean_images, cloud_shapes, draw_triple, resized
from kgvsf.training.loop import Schedule, Trainer

GAPS = {
    "fill": (Gap(1, 1), Gap(20, 20)),
    "forecast": tuple(Gap(lead, None, lead) for lead in (10, 30, 60)),
}
FEWEST_DATES = 3
SAMPLE_BLOCKS, CGAN_SIDE, CGAN_BATCH = 4, 32, 8
Filler = Callable[[Trial, Tensor], Tensor]  # from a trial and its visible pixels to an image


def evaluate(
    cubes: Sequence[Path], model: Path | None, prithvi: Path | None, cgan: Path | None, cgan_steps: int,
    device: torch.device, progress: Progress,
) -> None:  # fmt: skip
    """Prints a CSV table. Weather is as later observed, so forecasts are upper bounds."""
    if model:
        require_any(model, [ImageModel.name], "evaluate")
    network = load_model(ImageModel, model, device)
    if seen := {source["name"] for source in network.card.get("data", [])} & {
        path.stem for path in cubes
    }:
        progress.warn(
            f"The model was trained on {', '.join(sorted(seen))}: its scores there say nothing "
            "of accuracy."
        )
    rival = _trained_cgan(cgan, cgan_steps, device, progress) if cgan else None
    published = load_prithvi(prithvi, device) if prithvi else None
    seen_until = max(network.last_training_day, published.last_training_day if published else 0)
    scores: dict[tuple[str, ...], list[list[float]]] = defaultdict(list)
    for path in progress.track("Evaluating", cubes):
        with closing(NetcdfCube(path)) as cube:
            masks = MaskSample(cube, None)
            dates = np.flatnonzero(masks.share(range(len(cube.days))) >= GOOD_SHARE)[
                -MAX_DATES:
            ].tolist()
            if len(dates) < FEWEST_DATES:
                progress.warn(f"{path} has too few clear dates to be scored.")
                continue
            sample = Stack.read_sample(masks, dates, masks.blocks[:SAMPLE_BLOCKS], device)
            others: dict[str, Filler] = {"cgan": _cgan_filler(rival)} if rival else {}
            if published:
                others["prithvi"] = _prithvi_filler(PrithviFiller.for_cube(published.network, cube))
            for case, trial, hidden in _cases(sample, cube.weather or Weather(), seen_until):
                guesses = _guesses(network.network, trial, hidden)
                guesses |= {
                    name: fill(trial, trial.scored & ~hidden)
                    for name, fill in others.items()
                    if case[0] == "fill"
                }
                for method, guess in guesses.items():
                    scores[*case, method].append(_measures(guess, trial, hidden))
    if not scores:
        raise NoImageryError("No date could be scored. Give cubes of a longer or clearer period.")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(
        ["task", "cloud_share", "gap_days", "method", "cases", "mae", "ssim", "ndvi_error"]
    )
    writer.writerows(
        [*key, len(rows), *np.mean(rows, 0).round(4)] for key, rows in sorted(scores.items())
    )


def _cases(
    sample: Stack, weather: Weather, after_day: int
) -> Iterator[tuple[tuple[str, str, str], Trial, Tensor]]:
    shapes = cloud_shapes((sample.sky != Sky.CLOUD).permute(1, 2, 0).cpu())
    last = int(sample.days[-1])
    for task, gap in ((task, gap) for task, options in GAPS.items() for gap in options):
        for number, trial in enumerate(
            Trials(sample, int(sample.days.median()) + 1, after_day, gap).each(
                WeatherAsOf(weather, last, "file")
            )
        ):
            trial = Trial(
                trial.day,
                trial.series,
                trial.truth,
                trial.scored,
                WeatherAsOf(weather, trial.day, "file"),
            )
            age = age_of(
                Pixels.where(trial.series, trial.scored), sample.days.new_tensor([trial.day])
            )
            apart = str(gap.lead) if gap.lead else "up to 10" if age.median() <= 10 else "over 10"
            yield (task, "all", apart), trial, trial.scored
            if task == "fill" and shapes:
                hidden = trial.scored & resized(shapes[number % len(shapes)], trial.series.shape).to(
                    trial.scored.device
                )
                if hidden.any():
                    yield (
                        (
                            task,
                            "under half" if hidden.sum() < trial.scored.sum() / 2 else "over half",
                            apart,
                        ),
                        trial,
                        hidden,
                    )


def _guesses(model: ImageModel, trial: Trial, hidden: Tensor) -> dict[str, Tensor]:
    pixels = Pixels.where(trial.series, trial.series.usable[0].any(-1))
    estimator = Estimator(model, trial.series, trial.day)
    estimates = estimator(
        pixels, [weather_input(trial.weather_as_of.known, model.config, trial.day, hidden.device)]
    )
    guesses = {"baseline": pixels.image(baseline(pixels, estimator.day))}
    for name, blend in (("anchor", Blend(0, SHIPPED_BLEND.seasonal)), ("network", Blend(1, 0))):
        guesses[name] = image = pixels.image(estimates.blended(blend))
        target = Target(
            trial.series,
            trial.day,
            trial.truth,
            trial.scored & ~hidden,
            image,
            pixels.image(estimates.expected_error),
        )
        if join := fit_same_day(target):
            guesses[name] = image.index_put((hidden,), join.apply(target, hidden)[0])
    return guesses


def _measures(guess: Tensor, trial: Trial, hidden: Tensor) -> list[float]:
    """On hidden pixels only. SSIM has windows of 7 x 7, with the truth around the gap left in."""
    first, second = (
        image.permute(2, 0, 1)[trial.series.has_band[0]]
        for image in (torch.where(hidden[..., None], guess, trial.truth), trial.truth)
    )
    mean, other, square, other_square, product = masked_mean(
        torch.stack([first, second, first**2, second**2, first * second]), trial.scored, 3
    )
    spread = square - mean**2 + other_square - other**2
    ssim = (
        (2 * mean * other + 1e-4)
        * (2 * (product - mean * other) + 9e-4)
        / ((mean**2 + other**2 + 1e-4) * (spread + 9e-4))
    )
    ndvi = [
        (image[..., NIR] - image[..., RED]) / (image[..., NIR] + image[..., RED] + 1e-6)
        for image in (guess, trial.truth)
    ]
    return [
        values[..., hidden].mean().item()
        for values in ((first - second).abs(), ssim, (ndvi[0] - ndvi[1]).abs())
    ]


def _trained_cgan(corpus: Path, steps: int, device: torch.device, progress: Progress) -> Cgan:
    sites = [
        site
        for site in weighted_sites(read_corpus(corpus))[0]
        if min(site.usable.shape[:2]) >= CGAN_SIDE
    ]
    shapes = [shape for site in sites for shape in cloud_shapes(site.usable)]
    sites = [site for site in sites if len(clean_images(site)) >= 3]
    if not sites:
        raise NoImageryError(TOO_LITTLE)

    def losses(model: Cgan, step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        triples = [
            draw_triple(sites[i], shapes, CGAN_SIDE, rng, all_frames=False)
            for i in rng.integers(len(sites), size=CGAN_BATCH)
        ]
        counts, known, covered = (
            torch.stack([getattr(t, name) for t in triples]).to(device)
            for name in ("counts", "known", "covered")
        )
        return model.losses(counts, covered | ~known, covered & known)

    torch.manual_seed(0)
    model = Cgan().to(device)
    # The paper's rates: 5e-4 for the generator and a fifth of that for the critics.
    return (
        Trainer(
            model,
            losses,
            Schedule(steps, 5e-4, weight_decay=0),
            slower=(model.critics, 0.2),
            if_diverged="Give fewer --cgan-steps, or another corpus as --cgan.",
        )
        .run(progress)
        .requires_grad_(False)
    )


def _prithvi_filler(filler: PrithviFiller) -> Filler:
    return lambda trial, visible: filler(trial.series, trial.day, trial.truth, visible)


def _cgan_filler(model: Cgan) -> Filler:
    def fill(trial: Trial, visible: Tensor) -> Tensor:
        counts, cloudy, _ = neighbours(trial.series, trial.day, trial.truth, visible)
        return model(counts[None], cloudy[None])[0, 1].permute(1, 2, 0) / REFLECTANCE_SCALE

    return fill
