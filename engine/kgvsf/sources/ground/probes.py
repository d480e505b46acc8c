"""The probe readings that speak for the top soil of an area."""

from pathlib import Path
from typing import Any

import numpy as np
import pyproj
from numpy.typing import NDArray

from kgvsf.errors import InputError
from kgvsf.progress import Progress
from kgvsf.sources.ground.probe_table import read_probe_rows
from kgvsf.sources.ground.readings import Readings
from kgvsf.wording import listing

__all__ = ["WETTEST", "FarProbesError", "Readings", "read_probes"]

WETTEST = 0.85  # m3/m3, which only peat reaches
DEAD = 0.002  # m3/m3; a sensor that is unplugged or in the air reads no more
DRY_SAND = 0.03  # m3/m3; soil gets to zero only by way of this
FAR_KM = 10
SURFACE_CM = 5.1  # two inches
SHALLOW_CM = 10.2
DEEPEST_CM = 30.5


class FarProbesError(InputError):
    """There are usable readings, but all were taken too far from the area."""


def read_probes(
    source: dict[str, Any] | Path, centre: tuple[float, float], radius_km: float, progress: Progress
) -> Readings:
    """From a table, an ISMN file or a point layer. A warning names what is left out.

    `centre` is the area's longitude and latitude, and `radius_km` reaches to its corners.
    """
    readings, rows, places = read_probe_rows(source, progress)
    reasons = []

    def leave_out(which: NDArray[np.bool_], reason: str) -> None:
        if which.any():
            reasons.append(f"{places.of(rows[which])}: {reason}, so they are left out.")
            progress.warn(reasons[-1])

    wrong = (readings.values < 0) | (readings.values > WETTEST)
    leave_out(wrong, "no soil holds that much or little water")
    dead = np.zeros(len(rows), bool)
    dead[~wrong] = _is_dead(readings[~wrong])
    leave_out(dead, "these are the zeros of a sensor that was not working")
    usable = ~wrong & ~dead
    if not usable.any():
        raise InputError(
            " ".join(["No probe reading is usable.", *reasons, "Check the values and their unit."])
        )

    far = usable & _is_far(readings, centre, radius_km)
    if not (usable & ~far).any():
        raise FarProbesError(
            f"Every probe is over {FAR_KM} km from the area. Check their longitude and latitude."
        )
    leave_out(far, f"over {FAR_KM} km from the area")
    kept = _shallowest(readings[usable & ~far], places.source, progress)
    progress.info(f"Using {len(kept.days)} readings of {listing(kept.labels())}.")
    return kept


def _is_dead(readings: Readings) -> NDArray[np.bool_]:
    """Zeros that a probe did not dry down to. The readings are in order of time."""
    dead = readings.values <= DEAD
    probes = readings.probe_indices()
    for probe in np.unique(probes[dead]):
        own = np.flatnonzero(probes == probe)
        alive = own[~dead[own]]
        if len(alive):
            before = alive[(np.searchsorted(alive, own) - 1).clip(min=0)]
            dead[own] &= readings.values[before] > DRY_SAND
    return dead


def _is_far(readings: Readings, centre: tuple[float, float], radius_km: float) -> NDArray[np.bool_]:
    centres = np.broadcast_to(centre, readings.places.shape)
    metres = pyproj.Geod(ellps="WGS84").inv(*centres.T, *readings.places.T)[2]
    is_near = metres <= 1000 * (radius_km + FAR_KM)
    return np.isfinite(readings.places).all(1) & ~is_near


def _shallowest(readings: Readings, source: str, progress: Progress) -> Readings:
    """Each place's top sensors. A place with only deep ones counts if no other has shallower."""
    depths = np.nan_to_num(readings.depths, nan=SURFACE_CM)
    top = depths.min()
    if top > DEEPEST_CM:
        raise InputError(
            f"{source}: the shallowest depth is {top:.3g} cm, and the estimate is of the top 5 cm. "
            "Give a sensor no deeper than 30 cm, or no probes."
        )
    place = np.unique(np.nan_to_num(readings.places), axis=0, return_inverse=True)[1]
    top_of_place = np.full(place.max() + 1, max(top, SHALLOW_CM))
    np.minimum.at(top_of_place, place, depths)
    kept = depths <= np.maximum(top_of_place[place], SURFACE_CM)
    if not kept.all():
        progress.warn(
            f"{source}: left out {listing(readings[~kept].labels())} for their depth, since the "
            "estimate is of the top 5 cm."
        )
    if top > SHALLOW_CM:
        progress.warn(
            f"{source}: the shallowest depth is {top:.3g} cm, so the estimate follows that depth "
            "and not the top 5 cm."
        )
    return readings[kept]
