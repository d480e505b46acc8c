"""The report and the provenance of finished images."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from kgvsf.backtest.choice import MIN_TRIALS
from kgvsf.backtest.images import Score
from kgvsf.data.windows import CHIP, tiles
from kgvsf.days import iso
from kgvsf.outputs.chart import Chart, Marks
from kgvsf.outputs.report import Picture, Report, Table
from kgvsf.outputs.styles import true_colour
from kgvsf.progress import Progress
from kgvsf.tasks.images.ages import OLD_DAYS, OldPixels, age_sentence, old_pixels
from kgvsf.tasks.images.fillers import PrithviFill
from kgvsf.tasks.images.fit import ImageFit
from kgvsf.tasks.images.plan import Plan
from kgvsf.tasks.images.predictor import PixelSource
from kgvsf.tasks.images.rasters import credits_of
from kgvsf.tasks.images.scores import INTERPOLATION, PERSISTENCE, mean_scores, score_table, verdict
from kgvsf.tasks.images.tally import Tally

SOURCE_COLOURS = np.array([(40, 40, 40), (27, 158, 119), (230, 161, 23)], np.uint8)
NO_ERROR_COLOUR = np.array([250, 250, 250])
LARGEST_ERROR_COLOUR = np.array([85, 20, 140])
LARGEST_SHOWN_ERROR = 800  # reflectance x 10000
NOTABLE_SCREENED_SHARE = 0.005
PICTURED_SHARE = 0.5  # of the area, that a neighbouring date should show to be pictured


@dataclass(frozen=True)
class Summary:
    """What is kept of one image's fit once it is predicted."""

    day: int
    lead: int  # days after as_of, of a forecast
    facts: dict[str, Any]
    scores: list[Score]
    baseline: str
    notes: list[str]
    pictures: list[Picture]
    observed_ndvi: dict[int, float]
    credits: list[str]
    old: OldPixels | None


def summarise(fit: ImageFit, tally: Tally, *, with_pictures: bool = True) -> Summary:
    """Pictures take one more read of the imagery."""
    backtest = fit.backtest
    plan = fit.plan
    partly = fit.uses_same_day and len(backtest.partly) >= MIN_TRIALS
    scores = backtest.partly if partly else backtest.whole
    baseline = INTERPOLATION if fit.trials.gap.before and fit.trials.gap.after else PERSISTENCE
    members = len(fit.weather_as_of.members(plan.day))
    facts = {
        "date": iso(plan.day),
        "observed_share": tally.share(PixelSource.OBSERVED),
        "modelled_share": tally.share(PixelSource.MODELLED),
        "screened_out_share": tally.screened_out_share,
        "mean_ndvi": tally.mean_ndvi,
        "model": {"digest": fit.model.digest, "adapted": bool(fit.model.last_training_day)},
        "device": fit.device.type,
        "weather": {"source": fit.weather_as_of.origin, "members": members},
        "blend": asdict(backtest.blend),
        "backtest": {
            "baseline": baseline,
            "hidden": "partly" if partly else "wholly",
            "calibration": "area" if len(scores) >= MIN_TRIALS else "shipped",
            **mean_scores(scores),
            "dates": [asdict(score) | {"day": iso(score.day)} for score in scores],
        },
        "scenes": plan.masks.scenes(plan.time_indices),
    }
    return Summary(
        day=plan.day,
        lead=plan.lead,
        facts=facts,
        scores=scores,
        baseline=baseline,
        notes=_notes(fit, facts, partly),
        pictures=_pictures(plan, tally) if with_pictures else [],
        observed_ndvi=fit.observed_ndvi(),
        credits=credits_of(fit),
        old=old_pixels(tally.ages, plan.day),
    )


def image_report(
    title: str, summaries: Sequence[Summary], progress: Progress, notes: Sequence[str] = ()
) -> tuple[Report, dict[str, Any]]:
    """The report, and the facts of the last image, which is the main output."""
    last = summaries[-1]
    by_day = {score.day: score for summary in summaries for score in summary.scores}
    scores = [by_day[day] for day in sorted(by_day)]
    baseline = " or ".join(dict.fromkeys(summary.baseline for summary in summaries))
    credits = dict.fromkeys(credit for summary in summaries for credit in summary.credits)
    caution = _age_caution(summaries, progress)
    report = Report(
        title,
        f"{caution} {verdict(scores, baseline)}".strip(),
        [*notes, *last.notes],
        pictures=last.pictures,
        charts=_ndvi_chart(summaries),
        tables=[score_table("Backtest", scores, baseline), _scene_table(summaries)],
        credits=list(credits),
    )
    return report, last.facts | ({"caution": caution} if caution else {})


def _age_caution(summaries: Sequence[Summary], progress: Progress) -> str:
    """What the verdict must say of images whose observations are months away, if any are."""
    old = [summary.old for summary in summaries if summary.old]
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


def _scene_table(summaries: Sequence[Summary]) -> Table:
    scenes = {scene["date"]: scene for summary in summaries for scene in summary.facts["scenes"]}
    rows = [
        [iso_date, f"{scene['clear_share']:.0%}", " ".join(scene["names"])]
        for iso_date, scene in sorted(scenes.items())
    ]
    return Table("Scenes used", ["Date", "Clear by its mask", "Products"], rows)


def _notes(fit: ImageFit, facts: dict[str, Any], partly: bool) -> list[str]:
    notes = [
        f"{facts['date']}: {facts['observed_share']:.0%} of the area is observed and "
        f"{facts['modelled_share']:.0%} is modelled. The quality layer marks each pixel."
    ]
    blend = fit.backtest.blend
    if isinstance(fit.fill, PrithviFill):
        notes.append("Prithvi filled this, at 30 m; in the backtest, it is the network.")
    else:
        notes.append(
            f"The blend gives the network {blend.network:.0%} against the anchor; where a pixel "
            f"has the same season of another year, that gets {blend.seasonal:.0%}."
        )
    if fit.trials.gap.before:
        notes.append(f"The last good image before this day is {fit.trials.gap.before} days older.")
    if facts["screened_out_share"] >= NOTABLE_SCREENED_SHARE:
        notes.append(
            f"Screening replaced {facts['screened_out_share']:.0%} that the cloud mask had let "
            "through."
        )
    if partly:
        notes.append("The backtest hid part of each date, as cloud does on this one.")
    if days_given := min(fit.plan.lead, fit.weather_as_of.lead):
        notes.append(
            f"The backtest had observed weather for the {days_given} days in which this run has "
            "given or forecast weather, so its score is an upper bound."
        )
    if facts["weather"]["members"] > 1:
        notes.append(
            f"Weather not yet known is an ensemble of {facts['weather']['members']} past years."
        )
    return [*notes, "A harvest, storm or fire that no image has seen cannot be recovered."]


def _pictures(plan: Plan, tally: Tally) -> list[Picture]:
    shade = np.clip(tally.error / LARGEST_SHOWN_ERROR, 0, 1)[..., None]
    interval = NO_ERROR_COLOUR + shade * (LARGEST_ERROR_COLOUR - NO_ERROR_COLOUR)
    kind = "Forecast" if plan.lead else "Result"
    return [
        _as_observed(plan, tally),
        Picture(f"{kind} for {iso(plan.day)}", true_colour(tally.image, plan.cube.bands)),
        Picture("Green is observed, amber is modelled", SOURCE_COLOURS[tally.source]),
        Picture("90% interval: white is 0, purple is 0.08 or more", interval.astype(np.uint8)),
    ]


def _as_observed(plan: Plan, tally: Tally) -> Picture:
    """The day itself if it shows any ground, or else the nearest date that shows much."""
    cube = plan.cube
    shares = plan.masks.share(plan.time_indices)
    good = np.compress(shares >= min(PICTURED_SHARE, shares.max()), plan.time_indices)
    shown = int(good[abs(cube.days[good] - plan.day).argmin()])
    if plan.target in plan.shown:
        shown = plan.target
    stride = tally.stride
    counts = np.zeros_like(tally.image)
    for window in tiles(cube.whole, CHIP // stride * stride):
        small = tally.reduced(window)
        if tally.source[small].any():
            counts[:, *small] = cube.read_bands([shown], window)[0, :, ::stride, ::stride]
    return Picture(f"As observed on {iso(cube.days[shown])}", true_colour(counts, cube.bands))


def _ndvi_chart(summaries: Sequence[Summary]) -> list[Chart]:
    if summaries[-1].facts["mean_ndvi"] is None:
        return []
    observed = {day: ndvi for summary in summaries for day, ndvi in summary.observed_ndvi.items()}
    results = {summary.day: summary.facts["mean_ndvi"] for summary in summaries}
    marks = [
        Marks(label, colour, "points", list(ndvi), list(ndvi.values()))
        for label, colour, ndvi in (
            ("Observed, on a sample of the area", "#1b9e77", observed),
            ("Result, modelled pixels included", "#e6a117", results),
        )
    ]
    return [Chart("Mean NDVI", marks)]
