"""Which probes read drier or wetter than the weather explains."""

import numpy as np

from kgvsf.days import iso
from kgvsf.outputs.report import Table
from kgvsf.sources.ground.probes import Readings
from kgvsf.tasks.soil.calibration import calibrated
from kgvsf.tasks.soil.simulation import Simulation

RECENT_DAYS, FEWEST_EARLIER_DAYS, MOST_PROBES = 7, 5, 100


def probes_to_check(probes: Readings, simulation: Simulation) -> Table:
    """Each probe is held against the model as calibrated on its own earlier readings."""
    places, number = np.unique(np.nan_to_num(probes.places), axis=0, return_inverse=True)
    found = []
    for probe, (lon, lat) in enumerate(places[:MOST_PROBES]):
        days, values = probes[number == probe].daily()
        recent = days > days[-1] - RECENT_DAYS
        if (~recent).sum() >= FEWEST_EARLIER_DAYS:
            course = calibrated(simulation, days[~recent], values[~recent]).steady
            read, expected = values[recent].mean(), course[simulation.index(days[recent])].mean()
            name = f"{lon:.5f}, {lat:.5f}" if lon or lat else "no place given"
            found.append((read - expected, name, iso(days[-1]), f"{read:.3f}", f"{expected:.3f}"))
    return Table(
        "Probes to check",
        ["Longitude, latitude", "Last reading", "Its last week", "Expected", "Departure"],
        [[*cells, f"{departure:+.3f}"] for departure, *cells in sorted(found)],
        "In m3/m3, driest first. A large departure means irrigation, unusual drying or a fault.",
    )
