"""What imagery adds to soil moisture: a wetness layer, and a correction if it wins a backtest."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from kgvsf.data.bands import Sky
from kgvsf.data.cube import MAX_DATES, Cube
from kgvsf.data.weather import Weather
from kgvsf.days import day_number
from kgvsf.models.networks.image_model import ImageModel
from kgvsf.outputs.raster import Raster
from kgvsf.outputs.report import Table
from kgvsf.screening.stack import Stack
from kgvsf.sources.ground.probes import Readings
from kgvsf.sources.imagery.mask_sample import MaskSample
from kgvsf.tasks.context import Job
from kgvsf.tasks.soil.calibration import Estimate
from kgvsf.tasks.soil.imagery_heads import fit_heads
from kgvsf.tasks.soil.report import Findings
from kgvsf.tasks.soil.request import SoilMoisture
from kgvsf.tasks.soil.simulation import Simulation
from kgvsf.tasks.soil.wetness import against_probes, fit_trapezoid, wetness_raster

SAMPLE_BLOCKS = 4
FEWEST_DATES = 3
FEWEST_EMBEDDED = 6
EMBEDDED_SHARE = 0.5  # of the sample's clearest date, that a date must show
VALIDATING_CORRELATION = 0.5


@dataclass(frozen=True)
class SoilImagery:
    """The clearest dates of a cube, spread over its period."""

    masks: MaskSample
    time_indices: list[int]
    sample: Stack  # screened


@dataclass(frozen=True)
class Reference:
    """What the imagery heads are fitted to, in m3/m3."""

    name: str
    days: np.ndarray
    values: np.ndarray


def sample_imagery(job: Job, cube: Cube) -> SoilImagery | None:
    """None, with a warning, if too few dates show the ground."""
    masks = MaskSample(cube, job.area)
    time_indices = []
    if len(cube.days) and cube.bands:
        time_indices = masks.spread(int(cube.days[0]), int(cube.days[-1]), MAX_DATES)
    if len(time_indices) < FEWEST_DATES:
        job.progress.warn(
            "There are too few clear images, so this rests on weather alone, with no wetness layer."
        )
        return None
    sample = Stack.read_sample(masks, time_indices, masks.blocks[:SAMPLE_BLOCKS], job.device)
    job.restart_if_scenes_were_lost()
    return SoilImagery(masks, time_indices, sample.screened())


def map_wetness(
    request: SoilMoisture,
    job: Job,
    imagery: SoilImagery,
    probes: Readings | None,
    credits: Sequence[str],
) -> tuple[Raster | None, Findings]:
    """The pattern within the area on the last observed day, and whether probes bear it out."""
    trapezoid = fit_trapezoid(imagery.sample)
    if trapezoid is None:
        job.progress.warn(
            "There is no wetness layer: it needs B04, near infrared and B12 over land of varied "
            "cover."
        )
        return None, Findings()
    cube = imagery.masks.cube
    label = "not validated against probes"
    if probes and (
        checked := against_probes(trapezoid, cube, imagery.time_indices, probes, job.device)
    ):
        pairs, correlation = checked
        passed = "validated by" if correlation >= VALIDATING_CORRELATION else "not borne out by"
        label = f"{passed} your probes (r = {correlation:.2f} on {pairs} readings)"
    day = min(day_number(request.end), job.as_of)
    tags = {"NOTE": label, "CREDITS": "; ".join(credits)}
    raster = wetness_raster(job, trapezoid, cube, imagery.time_indices, day, tags)
    note = (
        "The wetness layer shows the pattern within the area, from 0 (dry) to 1 (wet). It is "
        f"{label}."
    )
    return raster, Findings(notes=[note], facts={"wetness": label})


def choose_reference(
    job: Job,
    probes: Readings | None,
    smap: Readings | None,
    weather: Weather,
    simulation: Simulation,
) -> Reference:
    """The probes, else SMAP, else the reanalysis that came with the weather."""
    if probes:
        name = "the probes"
        days, values = probes.daily()
    elif smap:
        name = "SMAP"
        days, values = smap.daily()
    else:
        name = "ERA5-Land"
        days = simulation.days
        values = weather.on(["soil_moisture"], days)[:, 0]
    last = min(job.as_of, simulation.days[-1])
    kept = np.isfinite(values) & (days >= simulation.days[0]) & (days <= last)
    return Reference(name, days[kept], values[kept])


def imagery_correction(
    job: Job,
    imagery: SoilImagery,
    weather: Weather,
    simulation: Simulation,
    estimate: Estimate,
    reference: Reference,
) -> tuple[np.ndarray | None, Findings]:
    """What to add to each simulated day, in m3/m3; None unless the backtest says that it helps."""
    image_days, embeddings = _embeddings(job.load(ImageModel).network, imagery.sample, weather)
    test = None
    if len(image_days) >= FEWEST_EMBEDDED:
        residual = reference.values - estimate.steady[simulation.index(reference.days)]
        test, correction = fit_heads(simulation, image_days, embeddings, reference.days, residual)
    if test is None:
        note = (
            "Imagery does not enter the estimate: it has no year of reference values to be tested "
            "against."
        )
        return None, Findings(notes=[note])
    errors = f"{test.weather_only:.4f}", f"{test.with_imagery:.4f}"
    table = Table(
        "What imagery adds",
        ["Reference", "Hidden quarters", "Weather only", "With imagery", "Imagery used"],
        [[reference.name, test.blocks, *errors, "yes" if test.used else "no"]],
        "Mean absolute error in m3/m3, level removed.",
    )
    facts = {"imagery": {"reference": reference.name, **asdict(test)}}
    return correction if test.used else None, Findings(tables=[table], facts=facts)


def _embeddings(
    model: ImageModel, sample: Stack, weather: Weather
) -> tuple[np.ndarray, np.ndarray]:
    """The days that show most of the sample, and its mean embedding given the images up to each."""
    clear = (sample.sky == Sky.CLEAR).sum((1, 2))
    good = sample.select(clear >= (EMBEDDED_SHARE * clear.max()).clamp_min(1))
    series = good.series(int(sample.days[-1]))
    vectors = []
    for last in range(len(good.days)):
        positions = range(max(0, last - model.config.context + 1), last + 1)
        of_last_date = model.embed(series, positions, weather)[0, -model.config.width :]
        vectors.append(of_last_date.mean((1, 2)).cpu().numpy())
    return good.days.cpu().numpy(), np.array(vectors)
