"""Account for finished images: the provenance file and the report."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from kgvsf.backtest.choice import MIN_TRIALS
from kgvsf.backtest.images import Score
from kgvsf.data.indices import NDVI
from kgvsf.data.windows import CHIP, tiles
from kgvsf.days import iso
from kgvsf.outputs.chart import Chart, Marks
from kgvsf.outputs.files import OutputFiles
from kgvsf.outputs.report import Picture, Report, Table
from kgvsf.outputs.styles import true_colour
from kgvsf.progress import Progress
from kgvsf.tasks.images.ages import OLD_DAYS, age_sentence, old_pixels
from kgvsf.tasks.images.fit import ImageFit, PixelSource
from kgvsf.tasks.images.prithvi_fill import PrithviFit
from kgvsf.tasks.images.rasters import Tally, credits_of

ERROR_NAMES = ("baseline", "anchor", "network", "result")
SOURCE_COLOURS = np.array([(40, 40, 40), (27, 158, 119), (230, 161, 23)], np.uint8)
LARGEST_SHOWN_ERROR = 800


@dataclass(frozen=True)
class Summary:
    """What is kept of one image once it is written."""

    day: int
    lead: int  # days after as_of, of a forecast
    facts: dict[str, Any]
    scores: list[Score]
    baseline: str
    notes: list[str]
    pictures: list[Picture]
    observed_ndvi: dict[int, float]
    credits: list[str]


def summarise(fit: ImageFit, tally: Tally, *, with_pictures: bool = True) -> Summary:
    backtest, plan = fit.backtest, fit.plan
    partly = fit.joins and len(backtest.partly) >= MIN_TRIALS
    scores = backtest.partly if partly else backtest.whole
    baseline = (
        "interpolation"
        if fit.trials.gap.before and fit.trials.gap.after
        else "repeating the last clear image"
    )
    facts = {
        "date": iso(plan.day),
        "observed_share": tally.share(PixelSource.OBSERVED),
        "modelled_share": tally.share(PixelSource.MODELLED),
        "screened_out_share": tally.screened_out / int(tally.pixels.sum()),
        "mean_ndvi": tally.ndvi if NDVI.fits(fit.cube.bands) else None,
        "model": {"digest": fit.model.digest, "adapted": bool(fit.model.last_training_day)},
        "device": fit.device.type,
        "weather": {
            "source": fit.weather_as_of.origin,
            "members": len(fit.weather_as_of.members(plan.day)),
        },
        "blend": asdict(backtest.blend),
        "backtest": {
            "baseline": baseline,
            "hidden": "partly" if partly else "wholly",
            "calibration": "area" if len(scores) >= MIN_TRIALS else "shipped",
            **mean_scores(scores),
            "dates": [asdict(score) | {"day": iso(score.day)} for score in scores],
        },
        "scenes": plan.masks.scenes(plan.dates),
    }
    notes, pictures = _notes(fit, facts, partly), _pictures(fit, tally) if with_pictures else []
    return Summary(
        plan.day,
        plan.lead,
        facts,
        scores,
        baseline,
        notes,
        pictures,
        fit.observed_ndvi(),
        credits_of(fit),
    )


def mean_scores(scores: Sequence[Score]) -> dict[str, float]:
    names = {f"{name}_mae": name for name in ERROR_NAMES} | {"coverage": "coverage"}
    return {
        key: float(np.mean([getattr(s, name) for s in scores]))
        for key, name in names.items()
        if scores
    }


def verdict(scores: Sequence[Score], baseline: str) -> str:
    dates = len({score.day for score in scores})
    if dates < MIN_TRIALS:
        return (
            "Too little history to measure the error here: the intervals use the shipped "
            "calibration."
        )
    means = mean_scores(scores)
    gain = 1 - (means["result_mae"] + 1e-9) / (means["baseline_mae"] + 1e-9)
    return (
        f"{abs(gain):.0%} {'lower' if gain >= 0 else 'higher'} error than {baseline} on "
        f"{dates} hidden dates here."
    )


def score_table(title: str, scores: Sequence[Score], baseline: str) -> Table:
    rows = [
        [iso(s.day), *(f"{getattr(s, n):.4f}" for n in ERROR_NAMES), f"{s.coverage:.0%}"]
        for s in scores
    ]
    return Table(
        title,
        ["Hidden date", "Baseline", "Anchor alone", "Network alone", "Result", "Within interval"],
        rows,
        f"Mean absolute error in reflectance, on a sample of the area. The baseline is {baseline}, "
        "after the same screening. Each date's blend and interval were chosen on the other dates.",
    )


def write_report(
    title: str,
    summaries: Sequence[Summary],
    output_files: OutputFiles,
    progress: Progress,
    extra_facts: dict[str, Any],
    extra_notes: Sequence[str] = (),
) -> None:
    """The last summary is that of the main output."""
    last = summaries[-1]
    scores = sorted(
        {s.day: s for summary in summaries for s in summary.scores}.values(), key=lambda s: s.day
    )
    baseline = " or ".join(dict.fromkeys(summary.baseline for summary in summaries))
    credits = list(dict.fromkeys(credit for summary in summaries for credit in summary.credits))
    scenes = {scene["date"]: scene for summary in summaries for scene in summary.facts["scenes"]}
    scene_rows = [
        [d, f"{s['clear_share']:.0%}", " ".join(s["names"])] for d, s in sorted(scenes.items())
    ]
    ages = _account_for_ages(summaries, "series" in extra_facts, output_files, progress)
    report = Report(
        title,
        f"{ages} {verdict(scores, baseline)}".strip(),
        [*extra_notes, *last.notes],
        progress.warnings,
        last.pictures,
        _ndvi_chart(summaries),
        [
            score_table("Backtest", scores, baseline),
            Table("Scenes used", ["Date", "Clear by its mask", "Products"], scene_rows),
        ],
        credits,
    )
    output_files.write_report(report, last.facts | extra_facts)


def _account_for_ages(
    summaries: Sequence[Summary], is_series: bool, output_files: OutputFiles, progress: Progress
) -> str:
    """What the verdict must say of images whose observations are months away, if any are."""
    old = []
    for summary in summaries:
        member = f".{iso(summary.day)}" if is_series else ""
        if found := old_pixels(output_files.stage(f"{member}.quality.tif"), summary.day):
            old.append(found)
    if not old:
        return ""
    sentence = age_sentence(old, len(summaries))
    # A long forecast from a fresh image is what the user asked for.
    if any(image.age - summaries[-1].lead > OLD_DAYS for image in old):
        progress.warn(
            f"{sentence} The result cannot show what changed in that time, and its error may be "
            "larger than measured. Give imagery nearer the date."
        )
    return sentence


def _notes(fit: ImageFit, facts: dict[str, Any], partly: bool) -> list[str]:
    blend, lead, weather_as_of = fit.backtest.blend, fit.plan.lead, fit.weather_as_of
    notes = [
        f"{facts['date']}: {facts['observed_share']:.0%} of the area is observed and "
        f"{facts['modelled_share']:.0%} is modelled. The quality layer marks each pixel.",
        f"The blend gives the network {blend.network:.0%} against the anchor; where a pixel has "
        f"the same season of another year, that gets {blend.seasonal:.0%}.",
    ]
    if isinstance(fit, PrithviFit):
        notes[1] = "Prithvi filled this, at 30 m; in the backtest, it is the network."
    if fit.trials.gap.before:
        notes.append(f"The last good image before this day is {fit.trials.gap.before} days older.")
    if facts["screened_out_share"] >= 0.005:
        notes.append(
            f"Screening replaced {facts['screened_out_share']:.0%} that the cloud mask had let "
            "through."
        )
    if partly:
        notes.append("The backtest hid part of each date, as cloud does on this one.")
    if lead and weather_as_of.lead:
        notes.append(
            f"The backtest had observed weather for the {min(lead, weather_as_of.lead)} days in which "
            "this run has given or forecast weather, so its score is an upper bound."
        )
    if facts["weather"]["members"] > 1:
        notes.append(
            f"Weather not yet known is an ensemble of {facts['weather']['members']} past years."
        )
    return [*notes, "A harvest, storm or fire that no image has seen cannot be recovered."]


def _pictures(fit: ImageFit, tally: Tally) -> list[Picture]:
    cube, plan = fit.cube, fit.plan
    shade = np.clip(tally.error / LARGEST_SHOWN_ERROR, 0, 1)[..., None]
    pictures = [
        Picture(
            f"{'Forecast' if plan.lead else 'Result'} for {iso(plan.day)}",
            true_colour(tally.image, cube.bands),
        ),
        Picture("Green is observed, amber is modelled", SOURCE_COLOURS[tally.source]),
        Picture(
            "90% interval: white is 0, purple is 0.08 or more",
            (250 - shade * (165, 230, 110)).astype(np.uint8),
        ),
    ]
    shares = plan.masks.share(plan.dates)
    distance = abs(cube.days[plan.dates] - plan.day) + 1000 * (shares < min(0.5, shares.max()))
    nearest = plan.dates[int(np.where(shares > 0, distance, 10**6).argmin())]
    shown = (
        plan.target if plan.target is not None and plan.masks.share([plan.target])[0] else nearest
    )
    before = np.zeros_like(tally.image)
    for window in tiles(cube.whole, CHIP // tally.stride * tally.stride):
        small = [
            slice(part.start // tally.stride, -(-part.stop // tally.stride)) for part in window
        ]
        if tally.source[*small].any():
            before[:, *small] = cube.read_bands([shown], window)[
                0, :, :: tally.stride, :: tally.stride
            ]
    return [
        Picture(f"As observed on {iso(cube.days[shown])}", true_colour(before, cube.bands)),
        *pictures,
    ]


def _ndvi_chart(summaries: Sequence[Summary]) -> list[Chart]:
    if summaries[-1].facts["mean_ndvi"] is None:
        return []
    observed = {day: value for s in summaries for day, value in s.observed_ndvi.items()}
    results = [s.day for s in summaries], [s.facts["mean_ndvi"] for s in summaries]
    marks = [
        Marks(
            "Observed, on a sample of the area",
            "#1b9e77",
            "points",
            list(observed),
            list(observed.values()),
        ),
        Marks("Result, modelled pixels included", "#e6a117", "points", *results),
    ]
    return [Chart("Mean NDVI", marks)]
