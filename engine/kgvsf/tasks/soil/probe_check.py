"""Which probes read drier or wetter than the weather explains."""

import numpy as np

from kgvsf.days import iso
from kgvsf.outputs.report import Table
from kgvsf.sources.ground.readings import Readings
from kgvsf.tasks.soil.calibration import calibrated
from kgvsf.tasks.soil.simulation import Simulation

RECENT_DAYS = 7
FEWEST_EARLIER_DAYS = 5
MOST_PROBES = 100


def probes_to_check(probes: Readings, simulation: Simulation) -> Table:
    """Each probe is held against the model as calibrated on its own earlier readings."""
    probe_indices = probes.probe_indices()
    found = []
    for probe in np.unique(probe_indices)[:MOST_PROBES]:
        own = probes[probe_indices == probe]
        days, values = own.daily()
        recent = days > days[-1] - RECENT_DAYS
        if (~recent).sum() < FEWEST_EARLIER_DAYS:
            continue
        course = calibrated(simulation, days[~recent], values[~recent]).steady
        read = values[recent].mean()
        expected = course[simulation.index(days[recent])].mean()
        cells = [own.label(0), iso(days[-1]), f"{read:.3f}", f"{expected:.3f}"]
        if (silent_days := probes.days.max() - days[-1]) > RECENT_DAYS:
            cells[1] += f" (silent for {silent_days} days)"
        found.append((read - expected, cells))
    return Table(
        "Probes to check",
        ["Probe", "Last reading", "Its last week", "Expected", "Departure"],
        [[*cells, f"{departure:+.3f}"] for departure, cells in sorted(found)],
        "In m3/m3, driest first. A large departure means irrigation, unusual drying or a fault.",
    )
