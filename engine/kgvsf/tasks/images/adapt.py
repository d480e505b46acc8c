"""Adapt: fine-tune on the area's own archive, and keep the result only if it backtests better."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgvsf.backtest.choice import MIN_TRIALS
from kgvsf.backtest.images import Score, backtest_images
from kgvsf.backtest.prithvi import backtest_prithvi
from kgvsf.backtest.trials import Gap, Trials
from kgvsf.data.cube import MAX_DATES, Cube, centre_of
from kgvsf.data.weather import WEATHER_BEFORE
from kgvsf.days import day_number, iso, years_before
from kgvsf.device import choose_device
from kgvsf.errors import NoImageryError
from kgvsf.home import adapted_folder
from kgvsf.models.networks.image_model import ImageModel
from kgvsf.models.networks.prithvi import SIDE, Prithvi
from kgvsf.models.prithvi_fill import PrithviFiller, load_prithvi
from kgvsf.models.store import StoredModel, load_model, model_files, save_model
from kgvsf.outputs.credits import data_credits
from kgvsf.outputs.files import OutputFiles
from kgvsf.outputs.report import Report
from kgvsf.progress import Progress
from kgvsf.screening.stack import Stack
from kgvsf.sources.imagery.mask_sample import MaskSample
from kgvsf.sources.imagery.source import Imagery
from kgvsf.sources.weather.as_of import WeatherAsOf
from kgvsf.tasks.context import (
    load_weather,
    open_imagery,
)
from kgvsf.tasks.images.adapted import choose_model, fingerprint, grid_key
from kgvsf.tasks.images.plan import BACKTEST_BLOCKS
from kgvsf.tasks.images.report import mean_scores, score_table
from kgvsf.tasks.images.request import Adapt
from kgvsf.training.corpus import Site, Source
from kgvsf.training.gap_filling import cloud_shapes, draw_triple
from kgvsf.training.ingest import site_of
from kgvsf.training.loop import Schedule, Trainer
from kgvsf.training.objectives.kgvsf import anchored
from kgvsf.training.samples import Sampler

DATES_A_YEAR, FEWEST_DATES, TRAINING_BLOCKS = 45, 12, 16
HELD_OUT_SHARE = 0.25
LEAST_GAIN = 0.01
STEPS_A_DATE, BATCH, RATE = 30, 16, 5e-4  # beyond this many steps it only learns the dates by heart
PRITHVI_RATE = 1e-4
IF_DIVERGED = (
    "Nothing was kept, and jobs go on using the model that they used before. Adapt on other dates "
    "(as_of, years or exclude), or start from another model."
)
TESTS = {"interpolation": Gap(5, 5), "repeating the last clear image": Gap(20, None, lead=20)}


def run(request: Adapt, output_files: OutputFiles, progress: Progress) -> None:
    as_of, device = day_number(request.as_of), choose_device(request.device, progress)
    is_prithvi = request.method == "prithvi"
    base: StoredModel[Any] = (
        load_prithvi(request.model, device)
        if is_prithvi
        else load_model(ImageModel, request.model, device)
    )
    with open_imagery(request, progress) as imagery:
        masks, dates = _archive(imagery, as_of, request.years)
        cube, split = masks.cube, len(dates) - max(5, round(HELD_OUT_SHARE * len(dates)))
        days = cube.days[dates].tolist()
        period = days[0] - WEATHER_BEFORE, as_of
        weather_as_of = load_weather(request, cube.weather, centre_of(cube.grid), period, progress)
        # The latest dates are held out whole: a model that has seen next week cannot be tested on this.
        stack = Stack.read_sample(
            masks, dates[:split], masks.blocks[:TRAINING_BLOCKS], torch.device("cpu")
        )
        site = site_of(stack.screened(), weather_as_of.known.until(days[split - 1]))
        network, steps = _fine_tune(base, site, cube, request, progress)

        sample = Stack.read_sample(
            masks, dates[-MAX_DATES:], masks.blocks[:BACKTEST_BLOCKS], device
        )
        seen_until = max(days[split - 1], base.last_training_day)
        # It would replace an earlier adaptation, so that is what it has to beat.
        rival = base
        if not request.model:
            in_use = choose_model(request, imagery, cube, days[-1], device, progress)
            rival = in_use if in_use.last_training_day <= seen_until else base
        before, after = (
            _scores(n, cube, sample, weather_as_of, seen_until, progress)
            for n in (rival.network, network)
        )
        probed = [days[0], days[split - 1]]
        about = {
            "base": base.digest,
            "as_of": iso(days[-1]),
            "dates": [*base.card.get("adaptation", {}).get("dates", []), *map(iso, days[:split])],
            "steps": steps,
            "fingerprint": fingerprint(imagery, probed),
            "fingerprint_dates": [iso(day) for day in probed],
            "before": {name: mean_scores(scores) for name, scores in before.items()},
            "after": {name: mean_scores(scores) for name, scores in after.items()},
        }

    kept, verdict = _judge(before, after)
    if kept:
        verdict += (
            " To use it, run cloud fill with method prithvi and this folder as model."
            if is_prithvi
            else " Later jobs on this area and imagery use it."
        )
        card = base.card | {"adaptation": about}
        for name, content in model_files(network, card).items():
            output_files.stage(name).write_bytes(content)
    tables = [
        score_table(f"{label}, against {name}", scores[name], name)
        for name in before
        for label, scores in (("Before", before), ("Adapted", after))
    ]
    notes = [
        f"Trained for {steps} steps on {split} dates from {iso(days[0])} to {iso(days[split - 1])}."
    ]
    credits = data_credits(days, cube.credits, weather_as_of.known.credits)
    report = Report(
        "Model adapted to the area",
        verdict,
        notes,
        progress.warnings,
        tables=tables,
        credits=credits,
    )
    output_files.write_report(report, {"kept": kept} | about, "adaptation")
    output_files.results["kept"] = kept
    if kept and not is_prithvi:
        save_model(
            adapted_folder() / grid_key(cube) / f"{about['as_of']}_{about['fingerprint']}",
            network,
            card,
        )


def _archive(imagery: Imagery, as_of: int, years: int) -> tuple[MaskSample, list[int]]:
    """Good dates of the last `years` years; a local cube's own last years, if it ends earlier."""
    last = imagery.last_day(as_of)
    first = years_before(last, years)
    masks = MaskSample(imagery.cube([(first, last)]), imagery.area)
    dates = masks.spread(first, last, 2 * DATES_A_YEAR * years) if masks.cube.bands else []
    if len(dates) < FEWEST_DATES:
        raise NoImageryError(
            f"Adapting needs {FEWEST_DATES} dates with visible ground, and there are {len(dates)} "
            f"from {iso(first)} to {iso(last)}. Raise years, or give imagery of a longer period."
        )
    kept = np.linspace(0, len(dates) - 1, min(len(dates), DATES_A_YEAR * years)).round().astype(int)
    return masks, [dates[index] for index in kept]


def _fine_tune(
    base: StoredModel[Any], site: Site, cube: Cube, request: Adapt, progress: Progress
) -> tuple[Any, int]:
    network = copy.deepcopy(base.network).requires_grad_(True)
    device = next(base.network.parameters()).device
    if isinstance(network, Prithvi):
        filler, shapes = PrithviFiller.for_cube(network, cube), cloud_shapes(site.usable)

        def losses(model: Any, step: int, rng: np.random.Generator) -> dict[str, Tensor]:
            triple = draw_triple(site, shapes, 3 * SIDE, rng, all_frames=request.experiment == "E2")
            counts, known, covered = (
                part.to(device) for part in (triple.counts, triple.known, triple.covered)
            )
            error = (filler.rebuild(counts, covered | ~known, triple.days) - counts) / 1000
            return {
                "mse": (error.square().mean(1) * (covered & known)).sum()
                / (covered & known).sum().clamp_min(1)
            }
    else:
        sampler = Sampler([Source("area", [site])], network.config, augment=True)

        def losses(model: Any, step: int, rng: np.random.Generator) -> dict[str, Tensor]:
            return anchored(model, sampler.batch(BATCH, rng).to(device))

    rate = PRITHVI_RATE if isinstance(network, Prithvi) else RATE
    trainer = Trainer(
        network,
        losses,
        Schedule(STEPS_A_DATE * len(site.days), rate, weight_decay=0),
        if_diverged=IF_DIVERGED,
    )
    return trainer.run(progress, seconds=60 * request.minutes).requires_grad_(False), trainer.step


def _scores(
    network: Any,
    cube: Cube,
    sample: Stack,
    weather_as_of: WeatherAsOf,
    seen_until: int,
    progress: Progress,
) -> dict[str, list[Score]]:
    trials = {
        name: Trials(sample, int(sample.days[-1]) + 1, seen_until, gap).each(weather_as_of)
        for name, gap in TESTS.items()
    }
    if isinstance(network, Prithvi):
        return {
            "interpolation": backtest_prithvi(
                PrithviFiller.for_cube(network, cube), trials["interpolation"], 0.5
            ).whole
        }
    return {
        name: backtest_images(network, own, "auto", None, progress).whole
        for name, own in trials.items()
    }


def _judge(before: dict[str, list[Score]], after: dict[str, list[Score]]) -> tuple[bool, str]:
    tested = [name for name in before if len(before[name]) >= MIN_TRIALS]
    if not tested:
        return False, "Not kept: too few clean dates were left to test the adapted model on."
    errors = np.array(
        [[mean_scores(s[name])["result_mae"] for name in tested] for s in (before, after)]
    )
    gain = 1 - float(np.mean((errors[1] + 1e-9) / (errors[0] + 1e-9)))
    dates = len({score.day for name in tested for score in after[name]})
    change = (
        f"{abs(gain):.1%} {'lower' if gain >= 0 else 'higher'} error on {dates} later dates "
        "that it never saw"
    )
    if gain < LEAST_GAIN:
        return False, f"Not kept: {change}. Jobs go on using the model that they used before."
    return True, f"Kept: {change}."
