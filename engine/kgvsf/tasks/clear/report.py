"""The report and the provenance of the next clear date."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kgvsf.outputs.chart import Chart, Marks
from kgvsf.outputs.report import Report, Table
from kgvsf.outputs.result import DataTable
from kgvsf.tasks.clear.chances import TERMS, PassBacktest
from kgvsf.tasks.clear.forecast import PassForecast

FEWEST_TESTED = 20
# For the chart of reliability.
MOST_GROUPS = 8
PASSES_A_GROUP = 10


def pass_report(forecast: PassForecast, table: DataTable, credits: Sequence[str]) -> Report:
    """The likeliest date, and how well the odds did on the area's past."""
    return Report(
        f"Next clear date after {forecast.request.as_of}",
        f"{_answer(forecast)} {_skill(forecast.backtest)}",
        _notes(forecast),
        charts=[*_chances(forecast), *_reliability(forecast.backtest)],
        tables=[Table("Passes", table.header, table.rows)],
        credits=credits,
    )


def pass_facts(forecast: PassForecast) -> dict[str, Any]:
    """The answers, the backtest's Brier scores, the blend and the networks' digests."""
    backtest = forecast.backtest
    scores: dict[str, float] = {"passes": len(backtest.clear)}
    if len(backtest.clear):
        scores["brier"] = backtest.brier(backtest.predicted)
        scores["climatology_brier"] = backtest.brier(backtest.climatology)
    blend = dict(zip(TERMS, backtest.weights.tolist(), strict=True))
    return forecast.answers | {"backtest": scores, "blend": blend, "model": forecast.models}


def _answer(forecast: PassForecast) -> str:
    request = forecast.request
    answers = forecast.answers
    first, last = request.period
    is_trip = request.start or request.end
    when = f"from {first} to {last}" if is_trip else f"within {request.horizon} days"
    if not forecast.passes:
        return f"No pass is expected {when}."
    if not answers["likeliest_date"]:
        return (
            f"No pass {when} covers {request.min_clear:.0%} of the area; the map gives the odds "
            "for each swath."
        )
    sure = f"the chance of one {'then' if is_trip else when} is {answers['p_any_clear']:.0%}"
    if answers["sure_by_date"]:
        sure = f"it is 90% sure by {answers['sure_by_date']}"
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


def _notes(forecast: PassForecast) -> list[str]:
    notes = []
    if best := forecast.answers["best_date"]:
        notes.append(f"For a field day, the single pass with the best odds is on {best}.")
    notes += [
        f"Clear means that {forecast.request.min_clear:.0%} of this area is free of cloud and "
        "shadow by the mask.",
        "Neighbouring passes share their weather, and the chance of one clear pass by a date "
        "allows for that.",
    ]
    if forecast.forecaster.weather_as_of.lead:
        notes.append(
            "The backtest had observed weather where this run has a forecast, so its score is an "
            "upper bound."
        )
    return notes


def _chances(forecast: PassForecast) -> list[Chart]:
    if not forecast.passes:
        return []
    days = forecast.days.tolist()
    by_then = forecast.p_clear_by_then.tolist()
    marks = [
        Marks("This pass is clear", "#1b9e77", "bars", days, forecast.p_clear.tolist()),
        Marks("One pass by then is clear", "#7570b3", "line", days, by_then),
    ]
    return [Chart("Chance of a clear image", marks)]


def _reliability(backtest: PassBacktest) -> list[Chart]:
    if len(backtest.clear) < FEWEST_TESTED:
        return []
    count = min(MOST_GROUPS, len(backtest.clear) // PASSES_A_GROUP)
    groups = np.array_split(backtest.predicted.argsort(), count)
    said = [float(backtest.predicted[group].mean()) for group in groups]
    happened = [float(backtest.clear[group].mean()) for group in groups]
    marks = [
        Marks("Perfect odds", "#aab4af", "line", [0, 1], [0, 1]),
        Marks("Hidden passes here, in equal groups", "#1b9e77", "points", said, happened),
    ]
    title = "Reliability: how often passes were clear, against the chance given"
    return [Chart(title, marks, x_is_day=False)]
