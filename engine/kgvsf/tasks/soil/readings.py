"""The ground readings that belong to a job's area and days, and the estimate that they calibrate."""

from dataclasses import asdict

import numpy as np

from kgvsf.errors import InputError
from kgvsf.sources.ground.probes import FAR_KM, FarProbesError, Readings, read_probes
from kgvsf.sources.ground.smap import read_smap
from kgvsf.tasks.context import Job
from kgvsf.tasks.soil import calibration
from kgvsf.tasks.soil.calibration import Estimate
from kgvsf.tasks.soil.probe_check import probes_to_check
from kgvsf.tasks.soil.report import Findings
from kgvsf.tasks.soil.request import SoilMoisture
from kgvsf.tasks.soil.simulation import Simulation

FARM_KM = 2 * FAR_KM  # across parcels that readings with no place can all stand for


def readings_near(
    request: SoilMoisture, job: Job, place: tuple[float, float], radius_km: float
) -> Readings | None:
    """One group of scattered parcels may have none, and then runs uncalibrated."""
    if not request.probes:
        return None
    try:
        probes = read_probes(request.probes, place, radius_km, job.progress)
    except FarProbesError:
        if not job.spread_km:
            raise
        job.progress.warn(f"No probe is within {FAR_KM} km, so the level is not calibrated.")
        return None
    if job.spread_km > FARM_KM and np.isnan(probes.places).any():
        raise InputError(
            f"The parcels lie up to {job.spread_km:.0f} km apart, and some probe readings have no "
            "place, so it is not known which parcels they are of. Give the probes' lon and lat."
        )
    return probes


def usable_readings(probes: Readings, simulation: Simulation, job: Job) -> Readings | None:
    """Those up to `as_of` on days that have weather and unfrozen ground."""
    has_weather = np.isin(probes.days, simulation.days[np.isfinite(simulation.weather).any(1)])
    is_later = probes.days > job.as_of
    is_frozen = np.isin(probes.days, simulation.days[simulation.frozen()])
    kept = has_weather & ~is_later & ~is_frozen
    without_weather = (~has_weather & ~is_later).sum()
    if not kept.any():
        job.progress.warn(
            "No probe reading is used: all are after as_of, on frozen ground, or on days with no "
            "weather."
        )
        return None
    if without_weather:
        job.progress.warn(
            f"{without_weather} of {len(kept)} probe readings are left out, for their days have "
            "no weather. Give weather for the probes' whole record."
        )
    job.progress.info(
        f"Using {kept.sum()} of {len(kept)} probe readings: {is_later.sum()} are after as_of, and "
        f"{(is_frozen & ~is_later).sum()} on frozen ground."
    )
    return probes[kept]


def smap_readings(
    request: SoilMoisture, job: Job, place: tuple[float, float], probes: Readings | None
) -> Readings | None:
    """Those of the place's cell, unless `probes` make them needless."""
    if not request.smap:
        return None
    if probes:
        job.progress.warn("smap has no effect: the probes take its place.")
        return None
    return read_smap(request.smap, *place, job.progress)


def estimate_from(simulation: Simulation, probes: Readings | None) -> Estimate:
    """The simulation, at the level and with the dynamics that the probes show, if there are any."""
    if probes is None:
        return calibration.uncalibrated(simulation)
    return calibration.calibrated(simulation, *probes.daily())


def measure_error(simulation: Simulation, probes: Readings | None) -> tuple[float, Findings]:
    """The factor from expected error to the 90% interval's half-width, and what it rests on."""
    if probes is None:
        verdict = (
            "With no probe readings the level is uncertain, and the error here is not measured."
        )
        return calibration.UNCALIBRATED_FACTOR, Findings(verdict)
    days, values = probes.daily()
    tables = [probes_to_check(probes, simulation)]
    test = calibration.backtest_probes(simulation, days, values)
    if test is None:
        verdict = f"Calibrated on {len(days)} days of readings, which span too little to measure the error."
        return calibration.SHIPPED_FACTOR, Findings(verdict, tables=tables)
    verdict = (
        f"Mean error {test.calibrated:.3f} m3/m3 on {test.blocks} hidden quarters of the probes' "
        f"record; their own mean gives {test.mean_of_readings:.3f}, and weather alone "
        f"{test.weather_only:.3f}."
    )
    return test.factor, Findings(verdict, tables=tables, facts={"backtest": asdict(test)})
