"""The map, table and report of soil moisture."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from odc.geo.geobox import GeoBox

from kgvsf.data.windows import CHIP, tiles
from kgvsf.days import YEAR, iso
from kgvsf.outputs import styles
from kgvsf.outputs.chart import Chart, Marks
from kgvsf.outputs.files import OutputFiles
from kgvsf.outputs.geotiff import RasterSpec, styled
from kgvsf.outputs.report import Report, Table
from kgvsf.progress import Progress
from kgvsf.sources.ground.probes import WETTEST
from kgvsf.sources.vectors.area import Area, pixels_in
from kgvsf.sources.weather.as_of import WeatherAsOf
from kgvsf.tasks.soil.calibration import Estimate
from kgvsf.tasks.soil.simulation import Simulation

COLUMNS = (
    "date",
    "soil_moisture",
    "low",
    "high",
    "percentile",
    "normal_low",
    "normal_high",
    "frozen",
    "weather",
)
DRIEST = 0.005
NOTES = (
    "Soil moisture is in m3/m3, for the top 5 cm. It is one value for the area: weather "
    "has cells of about 10 km.",
    "Weather does not see irrigation. Only probe readings bring it in.",
    "Weather gives wetting and drying well and the level poorly, so trust the percentile first.",
)


@dataclass
class Findings:
    """What the steps of the job have to say."""

    verdict: str = (
        "With no probe readings the level is uncertain, and the error here is not measured."
    )
    notes: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    credits: list[str] = field(default_factory=list)
    readings: tuple[np.ndarray, np.ndarray] = (np.empty(0, np.int64), np.empty(0))


def daily_table(
    simulation: Simulation,
    estimate: Estimate,
    factor: float,
    weather_as_of: WeatherAsOf,
    days: np.ndarray,
) -> dict[str, Any]:
    rows, lead = simulation.index(days), (days - weather_as_of.as_of).clip(0)
    members, normals = estimate.moisture[:, rows], simulation.normals(estimate.steady, days)
    moisture = members.mean(0).clip(DRIEST, WETTEST)
    usual_spread = np.array([values.std() if len(values) else 0.05 for values in normals])
    # What weather leaves open: the ensemble's spread, or for want of one, part of the season's.
    is_forecast = (lead > 0) & (lead <= weather_as_of.lead) & (weather_as_of.origin == "service")
    open_share = np.maximum(simulation.rain_unknown()[rows], is_forecast * lead / 20)
    few_members = np.where(
        lead > weather_as_of.lead, (1 - np.exp(-lead / 10)) / len(members) ** 0.5, 0
    )
    weather_spread = np.hypot(members.std(0), usual_spread * np.maximum(open_share, few_members))
    half_width = np.hypot(factor * estimate.expected_error[rows], 1.645 * weather_spread)

    def against_normal(measure: Any) -> np.ndarray:
        return np.array(
            [measure(values, day) if len(values) else np.nan for day, values in enumerate(normals)]
        )

    given = "forecast" if weather_as_of.origin == "service" else "given"
    basis = np.select(
        [np.isnan(simulation.weather[rows, 0]), lead == 0, lead <= weather_as_of.lead],
        ["missing", "observed", given],
        "past years",
    )
    return {
        "date": days,
        "soil_moisture": moisture,
        "low": (moisture - half_width).clip(0),
        "high": (moisture + half_width).clip(max=WETTEST),
        "percentile": against_normal(
            lambda values, day: 100 * (np.sign(members[:, day].mean() - values).mean() + 1) / 2
        ),
        "normal_low": against_normal(lambda values, _: np.quantile(values, 0.1)).clip(DRIEST),
        "normal_high": against_normal(lambda values, _: np.quantile(values, 0.9)).clip(DRIEST),
        "frozen": simulation.frozen()[rows].astype(int),
        "weather": basis,
    }


def write_map(
    table: dict[str, Any],
    step: int,
    grid: GeoBox,
    area: Area | None,
    credits: list[str],
    output_files: OutputFiles,
    progress: Progress,
) -> None:
    days, values = table["date"][::step].tolist(), table["soil_moisture"][::step].astype(np.float32)
    tags = {
        "UNIT": "m3/m3, top 5 cm",
        "NOTE": "modelled; one value for the area",
        "CREDITS": "; ".join(credits),
    }
    style = styles.band_style(styles.MOISTURE, [(day, day + step - 1) for day in days])
    with styled(
        output_files,
        None,
        None,
        grid,
        RasterSpec(list(map(iso, days)), "float32", np.nan, tags=tags),
        style,
    ) as raster:
        for window in progress.track(
            "Writing the map", tiles((slice(0, grid.height), slice(0, grid.width)), CHIP)
        ):
            inside = np.where(pixels_in(area, grid[window]), np.float32(1), np.float32(np.nan))
            for band, value in enumerate(values):
                raster.write(window, inside * value, band)


def write_report(
    table: dict[str, Any],
    simulation: Simulation,
    as_of: int,
    findings: Findings,
    output_files: OutputFiles,
    progress: Progress,
) -> None:
    def cell(value: Any) -> Any:
        return value if not isinstance(value, float) else "" if np.isnan(value) else round(value, 4)

    days = table["date"]
    columns = [list(map(iso, days)), *(map(cell, table[name].tolist()) for name in COLUMNS[1:])]
    output_files.write_table(COLUMNS, zip(*columns, strict=True))

    now, years = int(abs(days - as_of).argmin()), simulation.history.sum() / YEAR
    state = (
        f"On {iso(days[now])}: {table['soil_moisture'][now]:.2f} m3/m3 "
        f"({table['low'][now]:.2f} to {table['high'][now]:.2f})"
    )
    if np.isfinite(table["percentile"][now]):
        state += f", wetter than {table['percentile'][now]:.0f}% of days in that season"
    notes = [
        *findings.notes,
        *NOTES,
        f"The percentile and the normal range rest on {years:.1f} years of weather.",
    ]
    if table["frozen"].any():
        notes.append(
            f"The ground may be frozen on {table['frozen'].sum()} days, flagged in the table; "
            "the estimate means little then."
        )
    x, (read_on, read) = days.tolist(), findings.readings
    shown, frozen = (read_on >= days[0]) & (read_on <= days[-1]), table["frozen"] > 0
    moisture = [
        Marks(
            "Normal range (10% to 90%)",
            "#8c8c8c",
            "band",
            x,
            table["normal_low"],
            table["normal_high"],
        ),
        Marks("90% interval", "#2c7fb8", "band", x, table["low"], table["high"]),
        Marks("Estimate", "#08306b", "line", x, table["soil_moisture"]),
        Marks("Probes", "#d95f02", "points", read_on[shown].tolist(), read[shown].tolist()),
        Marks("Frozen", "#9ecae1", "points", days[frozen].tolist(), table["low"][frozen]),
    ]
    rain = Marks(
        "Rain; ahead, the ensemble's mean",
        "#2c7fb8",
        "bars",
        x,
        simulation.weather[simulation.index(days), 0].tolist(),
    )
    report = Report(
        f"Soil moisture, {iso(days[0])} to {iso(days[-1])}",
        f"{state}. {findings.verdict}",
        notes,
        progress.warnings,
        charts=[
            Chart("Soil moisture (m3/m3)", [m for m in moisture if len(m.x)]),
            Chart("Rain (mm a day)", [rain]),
        ],
        tables=findings.tables,
        credits=findings.credits,
    )
    output_files.write_report(report, findings.facts | {"history_years": round(float(years), 1)})
