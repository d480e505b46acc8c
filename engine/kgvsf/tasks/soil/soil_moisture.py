"""Soil moisture: weather gives the course, probes the level, and imagery helps if it proves to."""

from contextlib import ExitStack
from dataclasses import asdict, replace

import numpy as np
import torch
from odc.geo.geobox import GeoBox

from kgvsf.data.cube import MAX_DATES, Cube, centre_of
from kgvsf.days import day_number, iso, years_before
from kgvsf.device import choose_device
from kgvsf.errors import InputError
from kgvsf.models.holdings import tell_origins
from kgvsf.models.networks.image_model import ImageModel
from kgvsf.models.networks.soil import SoilModel
from kgvsf.models.store import load_model
from kgvsf.outputs.credits import data_credits
from kgvsf.outputs.files import OutputFiles
from kgvsf.outputs.report import Table
from kgvsf.progress import Progress
from kgvsf.screening.stack import Stack
from kgvsf.sources.ground.probes import Readings, read_probes
from kgvsf.sources.ground.smap import read_smap
from kgvsf.sources.imagery.mask_sample import MaskSample
from kgvsf.sources.vectors.area import Area, read_area
from kgvsf.sources.weather.as_of import WeatherAsOf
from kgvsf.tasks.context import (
    load_weather,
    open_imagery,
)
from kgvsf.tasks.soil import calibration
from kgvsf.tasks.soil import report as outputs
from kgvsf.tasks.soil.calibration import Estimate
from kgvsf.tasks.soil.imagery_heads import fit_heads
from kgvsf.tasks.soil.probe_check import probes_to_check
from kgvsf.tasks.soil.report import Findings
from kgvsf.tasks.soil.request import SoilMoisture
from kgvsf.tasks.soil.scenery import area_embeddings, wetness_against_probes
from kgvsf.tasks.soil.simulation import Simulation, simulate
from kgvsf.tasks.soil.wetness import fit_trapezoid, write_wetness
from kgvsf.wording import listing

HISTORY_YEARS, IMAGERY_DAYS, SAMPLE_BLOCKS = 30, 540, 4
PLAIN_SIDE = 64  # most pixels across a map that has no imagery to follow
ABROAD_FACTOR = 2.2  # the level was learnt in the US, and is that much further out elsewhere
WIDE_KM, VALIDATING_CORRELATION = 15, 0.5


def run(request: SoilMoisture, output_files: OutputFiles, progress: Progress) -> None:
    first, last, as_of = map(day_number, (request.start, request.end, request.as_of))
    with ExitStack() as opened:
        cube = None
        if request.imagery != "none":
            imagery = opened.enter_context(open_imagery(request, progress))
            cube, area = imagery.cube([(min(last, as_of) - IMAGERY_DAYS, last)]), imagery.area
            grid = cube.grid
        elif request.aoi:
            grid = _plain_grid(area := read_area(request.aoi, request.aoi_crs))
        else:
            raise InputError("There is no area. Give aoi, or a local cube as imagery.")
        place = centre_of(grid)
        radius_km = float(np.hypot(*grid.extent.to_crs("utm").boundingbox.shape)) / 2000
        if radius_km > WIDE_KM:
            progress.warn(
                "The area spans several weather cells, and gets the value of its centre. Give "
                "parcels, or split it."
            )
        probes = read_probes(request.probes, place, radius_km, progress) if request.probes else None
        period = min(years_before(as_of, HISTORY_YEARS), years_before(first, 1)), max(last, as_of)
        weather_as_of = load_weather(
            request, cube.weather if cube else None, place, period, progress, for_soil=True
        )

        device = choose_device(request.device, progress)
        tell_origins(request, progress)
        model = load_model(SoilModel, request.model, device)
        simulation = simulate(model.network, weather_as_of, place, first, last)
        if not (-170 < place[0] < -50 and place[1] > 18):
            simulation = replace(simulation, level_error=ABROAD_FACTOR * simulation.level_error)
        findings = Findings(
            facts={"model": {"soil": model.digest}}, credits=list(weather_as_of.known.credits)
        )
        probes = _within_weather(probes, simulation, as_of, progress)
        estimate, factor = _estimate(simulation, probes, findings)
        if cube:
            reference = _reference(request, probes, place, weather_as_of, simulation)
            estimate = _use_imagery(
                request,
                cube,
                area,
                weather_as_of,
                simulation,
                estimate,
                reference,
                probes,
                findings,
                device,
                output_files,
                progress,
            )
        elif request.smap:
            progress.warn("SMAP serves only to fit the imagery heads, and imagery is none.")

    table = outputs.daily_table(
        simulation, estimate, factor, weather_as_of, np.arange(first, last + 1)
    )
    if (missing := table["date"][table["weather"] == "missing"]).size:
        progress.warn(
            f"Rain is unknown on {listing(list(map(iso, missing)))}, so the interval is wider "
            "there."
        )
    if simulation.history.sum() < 700:
        progress.warn(
            "There are under two years of weather, so the level and the percentile are rough."
        )
    outputs.write_map(table, request.step, grid, area, findings.credits, output_files, progress)
    outputs.write_report(table, simulation, as_of, findings, output_files, progress)


def _plain_grid(area: Area) -> GeoBox:
    area.check_size()
    fine = area.grid(area.zone())
    return fine.zoom_out(-(-max(fine.shape.yx) // PLAIN_SIDE))


def _within_weather(
    probes: Readings | None, simulation: Simulation, as_of: int, progress: Progress
) -> Readings | None:
    """Readings up to `as_of` on days that have weather and unfrozen ground."""
    if probes is None:
        return None
    usable = (
        np.isfinite(simulation.weather).any(1) & ~simulation.frozen() & (simulation.days <= as_of)
    )
    kept = np.isin(probes.days, simulation.days[usable])
    if not kept.any():
        progress.warn(
            "No probe reading is used: all are after as_of, on frozen ground, or on days with no "
            "weather."
        )
    return probes[kept] if kept.any() else None


def _estimate(
    simulation: Simulation, probes: Readings | None, findings: Findings
) -> tuple[Estimate, float]:
    if probes is None:
        return calibration.uncalibrated(simulation), calibration.UNCALIBRATED_FACTOR
    days, values = findings.readings = probes.daily()
    findings.tables.append(probes_to_check(probes, simulation))
    test = calibration.backtest_probes(simulation, days, values)
    findings.verdict = (
        f"Calibrated on {len(days)} days of readings, which span too little to measure the error."
    )
    if test:
        findings.verdict = (
            f"Mean error {test.calibrated:.3f} m3/m3 on {test.blocks} hidden quarters of the "
            f"probes' record; their own mean gives {test.mean_of_readings:.3f}, and weather alone "
            f"{test.weather_only:.3f}."
        )
        findings.facts["backtest"] = asdict(test)
    return calibration.calibrated(
        simulation, days, values
    ), test.factor if test else calibration.SHIPPED_FACTOR


def _reference(
    request: SoilMoisture,
    probes: Readings | None,
    place: tuple[float, float],
    weather_as_of: WeatherAsOf,
    simulation: Simulation,
) -> tuple[str, np.ndarray, np.ndarray]:
    """Its name, days and values."""
    if probes:
        name, (days, values) = "the probes", probes.daily()
    elif request.smap:
        name, (days, values) = "SMAP", read_smap(request.smap, *place).daily()
    else:
        name, days = "ERA5-Land", simulation.days
        values = weather_as_of.known.on(["soil_moisture"], days)[:, 0]
    kept = (
        np.isfinite(values)
        & (days >= simulation.days[0])
        & (days <= min(weather_as_of.as_of, simulation.days[-1]))
    )
    return name, days[kept], values[kept]


def _use_imagery(
    request: SoilMoisture, cube: Cube, area: Area | None, weather_as_of: WeatherAsOf, simulation: Simulation,
    estimate: Estimate, reference: tuple[str, np.ndarray, np.ndarray], probes: Readings | None,
    findings: Findings, device: torch.device, output_files: OutputFiles, progress: Progress,
) -> Estimate:  # fmt: skip
    """Writes the wetness layer, and corrects the estimate if the backtest says that imagery helps."""
    masks = MaskSample(cube, area)
    dates = (
        masks.spread(int(cube.days[0]), int(cube.days[-1]), MAX_DATES)
        if len(cube.days) and cube.bands
        else []
    )
    if len(dates) < 3:
        progress.warn(
            "There are too few clear images, so this rests on weather alone, with no wetness layer."
        )
        return estimate
    sample = Stack.read_sample(masks, dates, masks.blocks[:SAMPLE_BLOCKS], device).screened()
    findings.credits[:] = data_credits(cube.days[dates], cube.credits, findings.credits)
    findings.facts["scenes"] = masks.scenes(dates)

    if trapezoid := fit_trapezoid(sample):
        checked = wetness_against_probes(trapezoid, cube, dates, probes, device) if probes else None
        label = "not validated against probes"
        if checked:
            passed = "validated by" if checked[1] >= VALIDATING_CORRELATION else "not borne out by"
            label = f"{passed} your probes (r = {checked[1]:.2f} on {checked[0]} readings)"
        findings.notes.append(
            "The wetness layer shows the pattern within the area, from 0 (dry) to 1 (wet). It "
            f"is {label}."
        )
        tags = {"NOTE": label, "CREDITS": "; ".join(findings.credits)}
        day = min(day_number(request.end), weather_as_of.as_of)
        findings.facts["wetness"] = label
        write_wetness(trapezoid, cube, dates, day, area, tags, device, output_files, progress)
    else:
        progress.warn(
            "There is no wetness layer: it needs B04, near infrared and B12 over land of varied "
            "cover."
        )

    name, days, values = reference
    network = load_model(ImageModel, request.model, device).network
    image_days, embeddings = area_embeddings(network, sample, weather_as_of.known)
    residual = values - estimate.steady[simulation.index(days)]
    test, correction = (
        fit_heads(simulation, image_days, embeddings, days, residual)
        if len(image_days) > 5
        else (None, 0)
    )
    if test is None:
        findings.notes.append(
            "Imagery does not enter the estimate: it has no year of reference values to be "
            "tested against."
        )
        return estimate
    row = [
        name,
        test.blocks,
        f"{test.weather_only:.4f}",
        f"{test.with_imagery:.4f}",
        "yes" if test.used else "no",
    ]
    header = ["Reference", "Hidden quarters", "Weather only", "With imagery", "Imagery used"]
    findings.tables.append(
        Table("What imagery adds", header, [row], "Mean absolute error in m3/m3, level removed.")
    )
    findings.facts["imagery"] = {"reference": name, **asdict(test)}
    if not test.used:
        return estimate
    corrected = replace(simulation, moisture=simulation.moisture + correction)
    return (
        calibration.calibrated(corrected, days, values)
        if probes
        else calibration.uncalibrated(corrected)
    )
