"""The report of soil moisture."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kgvsf.days import YEAR, iso
from kgvsf.outputs.chart import Chart, Marks
from kgvsf.outputs.report import Report, Table
from kgvsf.sources.ground.probes import Readings
from kgvsf.tasks.soil.daily import Daily
from kgvsf.tasks.soil.simulation import Simulation

NOTES = (
    "Soil moisture is in m3/m3, for the top 5 cm. It is one value for the area: weather "
    "has cells of about 10 km.",
    "Weather does not see irrigation. Only probe readings bring it in.",
    "Weather gives wetting and drying well and the level poorly, so trust the percentile first.",
)


@dataclass(frozen=True)
class Findings:
    """What one step of the job has to say."""

    verdict: str = ""
    notes: Sequence[str] = ()
    tables: Sequence[Table] = ()
    facts: dict[str, Any] = field(default_factory=dict)

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(
            self.verdict or other.verdict,
            [*self.notes, *other.notes],
            [*self.tables, *other.tables],
            self.facts | other.facts,
        )


def history_years(simulation: Simulation) -> float:
    """Of the observed weather that the normal range rests on."""
    return round(float(simulation.history.sum() / YEAR), 1)


def soil_report(
    daily: Daily,
    simulation: Simulation,
    as_of: int,
    probes: Readings | None,
    findings: Findings,
    credits: Sequence[str],
) -> Report:
    """The state on the day nearest `as_of`, and the course beside the normal range and the rain."""
    now = daily.nearest(as_of)
    state = (
        f"On {iso(daily.days[now])}: {daily.soil_moisture[now]:.2f} m3/m3 "
        f"({daily.low[now]:.2f} to {daily.high[now]:.2f})"
    )
    if np.isfinite(daily.percentile[now]):
        state += f", wetter than {daily.percentile[now]:.0f}% of days in that season"
    years = history_years(simulation)
    notes = [
        *findings.notes,
        *NOTES,
        f"The percentile and the normal range rest on {years:.1f} years of weather.",
    ]
    if daily.frozen.any():
        notes.append(
            f"The ground may be frozen on {daily.frozen.sum()} days, flagged in the table; "
            "the estimate means little then."
        )
    rain = simulation.weather[simulation.index(daily.days), 0].tolist()
    bars = Marks("Rain; ahead, the ensemble's mean", "#2c7fb8", "bars", daily.days.tolist(), rain)
    return Report(
        f"Soil moisture, {iso(daily.days[0])} to {iso(daily.days[-1])}",
        f"{state}. {findings.verdict}",
        notes,
        charts=[_moisture_chart(daily, probes), Chart("Rain (mm a day)", [bars])],
        tables=findings.tables,
        credits=credits,
    )


def _moisture_chart(daily: Daily, probes: Readings | None) -> Chart:
    days = daily.days.tolist()
    normal = daily.normal_low.tolist(), daily.normal_high.tolist()
    marks = [
        Marks("Normal range (10% to 90%)", "#8c8c8c", "band", days, *normal),
        Marks("90% interval", "#2c7fb8", "band", days, daily.low.tolist(), daily.high.tolist()),
        Marks("Estimate", "#08306b", "line", days, daily.soil_moisture.tolist()),
    ]
    if probes:
        read_on, readings = probes.daily()
        shown = np.isin(read_on, daily.days)
        read = read_on[shown].tolist(), readings[shown].tolist()
        marks.append(Marks("Probes", "#d95f02", "points", *read))
    frozen = daily.frozen > 0
    marks.append(
        Marks(
            "Frozen", "#9ecae1", "points", daily.days[frozen].tolist(), daily.low[frozen].tolist()
        )
    )
    return Chart("Soil moisture (m3/m3)", [mark for mark in marks if len(mark.x)])
