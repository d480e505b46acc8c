"""Soil moisture: weather gives the course, probes the level, and imagery helps if it proves to."""

from dataclasses import replace
from functools import partial

import numpy as np
from odc.geo.geobox import GeoBox

from kgvsf.data.cube import Cube, centre_of
from kgvsf.days import day_number, iso, years_before
from kgvsf.errors import InputError
from kgvsf.models.networks.soil import SoilModel
from kgvsf.outputs.credits import cube_credits
from kgvsf.outputs.result import Result, Value
from kgvsf.progress import Progress
from kgvsf.sources.vectors.area import Area, read_area
from kgvsf.sources.weather.as_of import load_weather
from kgvsf.tasks.context import Job
from kgvsf.tasks.soil.daily import Daily, daily_values, moisture_raster, soil_parcels
from kgvsf.tasks.soil.imagery import (
    choose_reference,
    imagery_correction,
    map_wetness,
    sample_imagery,
)
from kgvsf.tasks.soil.readings import (
    estimate_from,
    measure_error,
    readings_near,
    smap_readings,
    usable_readings,
)
from kgvsf.tasks.soil.report import history_years, soil_report
from kgvsf.tasks.soil.request import SoilMoisture
from kgvsf.tasks.soil.simulation import Simulation, simulate
from kgvsf.wording import listing

HISTORY_YEARS = 30
SHORT_HISTORY_DAYS = 700
IMAGERY_DAYS = 540
PLAIN_SIDE = 64  # most pixels across a map that has no imagery to follow
ABROAD_FACTOR = 2.2  # the level was learnt in the US, and is that much further out elsewhere
NORTH_AMERICA = (-170, 18, -50)  # degrees west, south and east
WIDE_KM = 15  # from the centre


def run(request: SoilMoisture, job: Job) -> Result:
    """One series for the whole area, from the weather at its centre."""
    first = day_number(request.start)
    last = day_number(request.end)
    cube, area, grid = _area_and_imagery(request, job)
    place = centre_of(grid)
    probes = readings_near(request, job, place, _radius_km(grid, job.progress))
    since = min(years_before(job.as_of, HISTORY_YEARS), years_before(first, 1))
    period = since, max(last, job.as_of)
    own = cube.weather if cube else None
    weather_as_of = load_weather(
        request.weather, job.as_of, own, place, period, job.session, for_soil=True
    )
    weather = weather_as_of.known

    model = job.load(SoilModel)
    simulation = simulate(model.network, weather_as_of, place, first, last)
    if not _is_in_north_america(*place):
        simulation = replace(simulation, level_error=ABROAD_FACTOR * simulation.level_error)
    probes = usable_readings(probes, simulation, job) if probes else None
    smap = smap_readings(request, job, place, probes) if cube else None
    estimate = estimate_from(simulation, probes)
    factor, findings = measure_error(simulation, probes)

    facts = {"model": {"soil": model.digest}, "history_years": history_years(simulation)}
    credits = list(weather.credits)
    wetness = None
    if cube and (imagery := sample_imagery(job, cube)):
        reference = choose_reference(job, probes, smap, weather, simulation)
        credits = cube_credits(cube, imagery.time_indices, credits)
        facts["scenes"] = imagery.masks.scenes(imagery.time_indices)
        wetness, of_wetness = map_wetness(request, job, imagery, probes, credits)
        correction, of_heads = imagery_correction(
            job, imagery, weather, simulation, estimate, reference
        )
        findings += of_wetness + of_heads
        if correction is not None:
            corrected = replace(simulation, moisture=simulation.moisture + correction)
            estimate = estimate_from(corrected, probes)

    daily = daily_values(simulation, estimate, factor, weather_as_of, np.arange(first, last + 1))
    _warn_of_poor_weather(daily, simulation, job.progress)
    values: dict[str, Value] = {
        "output": moisture_raster(job, daily, request.step, grid, area, credits),
        "table": daily.table(),
    }
    if wetness:
        values["wetness"] = wetness
    report = soil_report(daily, simulation, job.as_of, probes, findings, credits)
    of_parcels = partial(soil_parcels, daily, job.as_of, wetness)
    return Result(values, report, facts | findings.facts, of_parcels=of_parcels)


def _area_and_imagery(request: SoilMoisture, job: Job) -> tuple[Cube | None, Area | None, GeoBox]:
    """With no imagery, the map has a coarse grid of its own."""
    if request.imagery != "none":
        last = day_number(request.end)
        cube = job.cube((min(last, job.as_of) - IMAGERY_DAYS, last))
        return cube, job.area, cube.grid
    if not request.aoi:
        raise InputError("There is no area. Give aoi, or a local cube as imagery.")
    area = read_area(request.aoi, request.aoi_crs)
    area.check_size()
    fine = area.grid(area.zone())
    return None, area, fine.zoom_out(-(-max(fine.shape.yx) // PLAIN_SIDE))


def _radius_km(grid: GeoBox, progress: Progress) -> float:
    diagonal_metres = float(np.hypot(*grid.extent.to_crs("utm").boundingbox.shape))
    radius_km = diagonal_metres / 2 / 1000
    if radius_km > WIDE_KM:
        progress.warn(
            "The area spans several weather cells, and gets the value of its centre. Give "
            "parcels, or split it."
        )
    return radius_km


def _is_in_north_america(longitude: float, latitude: float) -> bool:
    west, south, east = NORTH_AMERICA
    return west < longitude < east and latitude > south


def _warn_of_poor_weather(daily: Daily, simulation: Simulation, progress: Progress) -> None:
    if missing := [iso(day) for day in daily.days[daily.weather == "missing"]]:
        progress.warn(f"Rain is unknown on {listing(missing)}, so the interval is wider there.")
    if simulation.history.sum() < SHORT_HISTORY_DAYS:
        progress.warn(
            "There are under two years of weather, so the level and the percentile are rough."
        )
