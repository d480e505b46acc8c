"""The raster, table, calendar file and report of the next clear date."""

from datetime import UTC, datetime, time, timedelta
from typing import Any

import numpy as np

from kgvsf.data.bands import Sky
from kgvsf.data.cube import Cube, centre_of
from kgvsf.data.windows import CHIP, tiles
from kgvsf.days import iso
from kgvsf.outputs import styles
from kgvsf.outputs.chart import Chart, Marks
from kgvsf.outputs.credits import data_credits
from kgvsf.outputs.files import OutputFiles
from kgvsf.outputs.geotiff import RasterSpec, styled
from kgvsf.outputs.icalendar import calendar
from kgvsf.outputs.report import Report, Table
from kgvsf.progress import Progress
from kgvsf.sources.vectors.area import Area, pixels_in
from kgvsf.tasks.clear.chances import TERMS, PassBacktest
from kgvsf.tasks.clear.forecast import PassForecast
from kgvsf.tasks.clear.passes import Pass

COLUMNS = (
    "date", "p_clear", "p_first_clear", "p_clear_by_then", "p_recorded", "time_utc",
    "local_solar_time", "satellite", "orbit", "coverage", "basis",
)  # fmt: skip
FEWEST_TESTED = 20


def write_outputs(
    forecast: PassForecast,
    cube: Cube,
    area: Area | None,
    output_files: OutputFiles,
    progress: Progress,
) -> None:
    request, place, weather_as_of = (
        forecast.request,
        centre_of(cube.grid),
        forecast.forecaster.weather_as_of,
    )
    credits = data_credits(cube.days, cube.credits, weather_as_of.known.credits)
    by_then = forecast.by_then(forecast.covers_enough)
    first = np.diff(by_then, prepend=0)
    chances = np.round([forecast.p_clear, first, by_then], 4).T.tolist()
    rows = [
        [iso(coming.day), *own, *_about(coming, place[0]), basis]
        for coming, own, basis in zip(forecast.passes, chances, forecast.basis(), strict=True)
    ]
    output_files.write_table(COLUMNS, rows)
    events = [
        (coming.time, f"Sentinel-2 pass: {chance:.0%} chance of a clear image")
        for coming, chance in zip(forecast.passes, forecast.p_clear, strict=True)
    ]
    made = datetime.combine(request.as_of, time(), UTC)
    output_files.stage(".ics", "calendar").write_bytes(calendar(events, place, made))
    _write_raster(forecast, cube, area, credits, output_files, progress)

    sure = forecast.day_when(0.9, forecast.covers_enough)
    answers: dict[str, Any] = {
        "likeliest_date": iso(forecast.days[first.argmax()]) if first.any() else None,
        "best_date": iso(forecast.days[forecast.p_clear.argmax()]) if first.any() else None,
        "sure_by_date": iso(sure) if sure else None,
        "p_any_clear": round(float(by_then.max(initial=0)), 4),
    }
    output_files.results |= answers
    backtest, days = forecast.backtest, forecast.days.tolist()
    marks = [
        Marks("This pass is clear", "#1b9e77", "bars", days, forecast.p_clear.tolist()),
        Marks("One pass by then is clear", "#7570b3", "line", days, by_then.tolist()),
    ]
    report = Report(
        f"Next clear date after {request.as_of}",
        f"{_answer(forecast, answers)} {_skill(backtest)}",
        _notes(forecast, answers),
        progress.warnings,
        charts=[Chart("Chance of a clear image", marks)] * bool(days) + _reliability(backtest),
        tables=[Table("Passes", COLUMNS, rows)],
        credits=credits,
    )
    scores = {"passes": len(backtest.clear)} | (
        {
            "brier": backtest.brier(backtest.predicted),
            "climatology_brier": backtest.brier(backtest.climatology),
        }
        if len(backtest.clear)
        else {}
    )
    blend = dict(zip(TERMS, backtest.weights.tolist(), strict=True))
    output_files.write_report(
        report, answers | {"backtest": scores, "blend": blend, "model": forecast.models}
    )


def _about(coming: Pass, longitude: float) -> list[object]:
    times = [f"{coming.time + timedelta(hours=shift):%H:%M}" for shift in (0, longitude / 15)]
    return [
        round(coming.chance, 2),
        *times,
        coming.platform or "",
        coming.orbit or "",
        round(coming.coverage, 2),
    ]


def _write_raster(
    forecast: PassForecast,
    cube: Cube,
    area: Area | None,
    credits: list[str],
    output_files: OutputFiles,
    progress: Progress,
) -> None:
    """Cloud is judged over the area, so pixels differ only in which swaths cover them."""
    as_of = forecast.forecaster.weather_as_of.as_of
    likes = sorted({coming.like for coming in forecast.passes})
    swath_of = np.array([likes.index(coming.like) for coming in forecast.passes], np.int64)
    is_partial = np.isin(likes, [coming.like for coming in forecast.passes if coming.coverage < 1])
    tags = {
        "DATE": iso(as_of),
        "CREDITS": "; ".join(credits),
        "NOTE": "days until a clear image is as likely as not",
    }
    spec = RasterSpec(
        ["days_to_clear", *map(iso, forecast.days)], "float32", np.nan, tags=tags, categorical=True
    )
    with styled(
        output_files, None, None, cube.grid, spec, styles.band_style(styles.DAYS_TO_CLEAR)
    ) as raster:
        for window in progress.track("Writing the map", tiles(cube.whole, CHIP)):
            sky = cube.read_sky(likes, window)
            covered = (sky != Sky.NO_DATA) & ~((sky == Sky.UNKNOWN) & is_partial[:, None, None])
            keys = np.tensordot(1 << np.arange(len(likes), dtype=np.int64) % 62, covered, 1)
            layers = np.full((len(spec.names), *keys.shape), np.nan, np.float32)
            for key in np.unique(keys):
                counted = covered[:, keys == key][swath_of, 0]
                day = forecast.day_when(0.5, counted)
                values = np.r_[
                    np.nan if day is None else day - as_of, forecast.sky_chance * counted
                ]
                layers[:, (keys == key) & pixels_in(area, cube.grid[window])] = values[:, None]
            raster.write(window, layers)


def _answer(forecast: PassForecast, answers: dict[str, Any]) -> str:
    request, (first, last) = forecast.request, forecast.request.period
    is_trip = request.start or request.end
    when = f"from {first} to {last}" if is_trip else f"within {request.horizon} days"
    if not forecast.passes:
        return f"No pass is expected {when}."
    if not answers["likeliest_date"]:
        return (
            f"No pass {when} covers {request.min_clear:.0%} of the "
            "area; the map gives the odds for each swath."
        )
    sure = (
        f"it is 90% sure by {answers['sure_by_date']}"
        if answers["sure_by_date"]
        else f"the chance of one {'then' if is_trip else when} is {answers['p_any_clear']:.0%}"
    )
    which = f"first clear image {when}" if is_trip else "next clear image"
    return f"The {which} is likeliest on {answers['likeliest_date']}; {sure}."


def _skill(backtest: PassBacktest) -> str:
    if len(backtest.clear) < FEWEST_TESTED:
        return "There is too little history to test the odds here."
    gain = 1 - backtest.brier(backtest.predicted) / backtest.brier(backtest.climatology)
    side = "lower" if gain >= 0 else "higher"
    return (
        f"Brier score {abs(gain):.0%} {side} than climatology's on {len(backtest.clear)} "
        "hidden passes here."
    )


def _notes(forecast: PassForecast, answers: dict[str, Any]) -> list[str]:
    weather_as_of = forecast.forecaster.weather_as_of
    notes = [
        f"Clear means that {forecast.request.min_clear:.0%} of this area is free of cloud "
        "and shadow by the mask.",
        "Neighbouring passes share their weather, and the chance of one clear pass by a date "
        "allows for that.",
    ]
    if answers["best_date"]:
        notes.insert(
            0, f"For a field day, the single pass with the best odds is on {answers['best_date']}."
        )
    if weather_as_of.lead:
        notes.append(
            "The backtest had observed weather where this run has a forecast, so its score is an "
            "upper bound."
        )
    return notes


def _reliability(backtest: PassBacktest) -> list[Chart]:
    if len(backtest.clear) < FEWEST_TESTED:
        return []
    groups = np.array_split(backtest.predicted.argsort(), min(8, len(backtest.clear) // 10))
    said, happened = (
        [float(values[g].mean()) for g in groups] for values in (backtest.predicted, backtest.clear)
    )
    marks = [
        Marks("Perfect odds", "#aab4af", "line", [0, 1], [0, 1]),
        Marks("Hidden passes here, in equal groups", "#1b9e77", "points", said, happened),
    ]
    return [
        Chart(
            "Reliability: how often passes were clear, against the chance given",
            marks,
            x_is_day=False,
        )
    ]
