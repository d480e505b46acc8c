"""Adapt: fine-tune on the area's own archive, and keep the result only if it backtests better."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from kgvsf.backtest.choice import MIN_TRIALS
from kgvsf.backtest.images import Score, backtest_images
from kgvsf.backtest.prithvi import backtest_prithvi
from kgvsf.backtest.trials import Gap, Trials
from kgvsf.data.cube import MAX_DATES, Cube
from kgvsf.data.weather import WEATHER_BEFORE
from kgvsf.days import iso, years_before
from kgvsf.errors import NoImageryError
from kgvsf.home import adapted_folder
from kgvsf.models.networks.image_model import ImageModel
from kgvsf.models.networks.prithvi import Prithvi
from kgvsf.models.prithvi_fill import PrithviFiller, load_prithvi
from kgvsf.models.store import StoredModel, model_files
from kgvsf.outputs.credits import cube_credits
from kgvsf.outputs.report import Report
from kgvsf.outputs.result import Result
from kgvsf.progress import Progress
from kgvsf.screening.stack import Stack
from kgvsf.sources.imagery.mask_sample import MaskSample
from kgvsf.sources.weather.as_of import WeatherAsOf
from kgvsf.tasks.context import Job
from kgvsf.tasks.images.adapted import choose_model, fingerprint, grid_key
from kgvsf.tasks.images.plan import BACKTEST_BLOCKS
from kgvsf.tasks.images.request import Adapt
from kgvsf.tasks.images.scores import (
    INTERPOLATION,
    PERSISTENCE,
    error_ratio,
    mean_scores,
    score_table,
)
from kgvsf.tasks.images.tuning import fine_tune
from kgvsf.training.ingest import site_of

DATES_A_YEAR = 45
FEWEST_DATES = 12
TRAINING_BLOCKS = 16
HELD_OUT_SHARE = 0.25
FEWEST_HELD_OUT = 5
LEAST_GAIN = 0.01
PRITHVI_HIDDEN_SHARE = 0.5
TESTS = {INTERPOLATION: Gap(5, 5), PERSISTENCE: Gap(20, None, lead=20)}
Scores = dict[str, list[Score]]  # by the baseline of each test


def run(request: Adapt, job: Job) -> Result:
    """The latest dates are held out whole: a model that has seen next week cannot be tested on this."""
    is_prithvi = request.method == "prithvi"
    base: StoredModel[Any] = (
        load_prithvi(request.model, job.device) if is_prithvi else job.load(ImageModel)
    )
    masks, time_indices = _archive(job, request.years)
    cube = masks.cube
    days = cube.days[time_indices].tolist()
    trained_days = days[: -max(FEWEST_HELD_OUT, round(HELD_OUT_SHARE * len(days)))]
    weather_as_of = job.weather(cube, (days[0] - WEATHER_BEFORE, job.as_of))
    training = Stack.read_sample(
        masks,
        time_indices[: len(trained_days)],
        masks.blocks[:TRAINING_BLOCKS],
        torch.device("cpu"),
    )
    sample = Stack.read_sample(
        masks, time_indices[-MAX_DATES:], masks.blocks[:BACKTEST_BLOCKS], job.device
    )
    job.restart_if_scenes_were_lost()
    site = site_of(training.screened(), weather_as_of.known.until(trained_days[-1]))
    network, steps = fine_tune(base.network, site, cube, request, job.progress)

    seen_until = max(trained_days[-1], base.last_training_day)
    # It would replace an earlier adaptation, so that is what it has to beat.
    in_use = base if request.model else choose_model(job, cube, days[-1], request.method)
    rival = in_use if in_use.last_training_day <= seen_until else base
    before = _scores(rival.network, cube, sample, weather_as_of, seen_until, job.progress)
    after = _scores(network, cube, sample, weather_as_of, seen_until, job.progress)
    kept, verdict = _judge(before, after, is_prithvi)

    probed = [trained_days[0], trained_days[-1]]
    about = {
        "base": base.digest,
        "as_of": iso(days[-1]),
        "dates": [*base.card.get("adaptation", {}).get("dates", []), *map(iso, trained_days)],
        "steps": steps,
        "fingerprint": fingerprint(job, probed),
        "fingerprint_dates": [iso(day) for day in probed],
        "before": {name: mean_scores(scores) for name, scores in before.items()},
        "after": {name: mean_scores(scores) for name, scores in after.items()},
    }
    files: dict[str, bytes] = {}
    to_store: dict[Path, bytes] = {}
    if kept:
        files = model_files(network, base.card | {"adaptation": about})
    elif in_use is not base and in_use.last_training_day:  # the folder holds the model in use
        files = model_files(in_use.network, in_use.card)
    if kept and not is_prithvi:
        folder = adapted_folder() / grid_key(cube) / f"{about['as_of']}_{about['fingerprint']}"
        to_store = {folder / name: content for name, content in files.items()}

    period = f"from {iso(trained_days[0])} to {iso(trained_days[-1])}"
    report = Report(
        "Model adapted to the area",
        verdict,
        [f"Trained for {steps} steps on {len(trained_days)} dates {period}."],
        tables=[
            score_table(f"{label}, against {name}", scores[name], name)
            for name in before
            for label, scores in (("Before", before), ("Adapted", after))
        ],
        credits=cube_credits(cube, time_indices, weather_as_of.known.credits),
    )
    values = {
        role: files[out.ending] for role, out in request.outputs.items() if out.ending in files
    }
    return Result(values, report, {"kept": kept} | about, {"kept": kept}, to_store=to_store)


def _archive(job: Job, years: int) -> tuple[MaskSample, list[int]]:
    """Good dates of the last `years` years; a local cube's own last years, if it ends earlier."""
    last = job.imagery.last_day(job.as_of)
    first = years_before(last, years)
    masks = job.masks_with_bands(job.cube((first, last)))
    good = masks.spread(first, last, 2 * DATES_A_YEAR * years)  # half the periods have none
    if len(good) < FEWEST_DATES:
        raise NoImageryError(
            f"Adapting needs {FEWEST_DATES} dates with visible ground, and there are {len(good)} "
            f"from {iso(first)} to {iso(last)}. Raise years, or give imagery of a longer period."
        )
    kept = np.linspace(0, len(good) - 1, min(len(good), DATES_A_YEAR * years)).round().astype(int)
    return masks, [good[position] for position in kept]


def _scores(
    network: ImageModel | Prithvi,
    cube: Cube,
    sample: Stack,
    weather_as_of: WeatherAsOf,
    seen_until: int,
    progress: Progress,
) -> Scores:
    trials = {
        name: Trials(sample, int(sample.days[-1]) + 1, seen_until, gap).each(weather_as_of)
        for name, gap in TESTS.items()
    }
    if isinstance(network, Prithvi):  # it does not forecast
        filler = PrithviFiller.for_cube(network, cube)
        backtest = backtest_prithvi(filler, trials[INTERPOLATION], PRITHVI_HIDDEN_SHARE)
        return {INTERPOLATION: backtest.whole}
    return {
        name: backtest_images(network, own, "auto", None, progress).whole
        for name, own in trials.items()
    }


def _judge(before: Scores, after: Scores, is_prithvi: bool) -> tuple[bool, str]:
    tested = [name for name in before if len(before[name]) >= MIN_TRIALS]
    if not tested:
        return False, "Not kept: too few clean dates were left to test the adapted model on."
    ratios = [
        error_ratio(mean_scores(after[name])["result_mae"], mean_scores(before[name])["result_mae"])
        for name in tested
    ]
    gain = 1 - float(np.mean(ratios))
    days = len({score.day for name in tested for score in after[name]})
    side = "lower" if gain >= 0 else "higher"
    change = f"{abs(gain):.1%} {side} error on {days} later dates that it never saw"
    if gain < LEAST_GAIN:
        return False, f"Not kept: {change}. Jobs go on using the model that they used before."
    use = "Later jobs on this area and imagery use it."
    if is_prithvi:
        use = "To use it, run cloud fill with method prithvi and this folder as model."
    return True, f"Kept: {change}. {use}"
