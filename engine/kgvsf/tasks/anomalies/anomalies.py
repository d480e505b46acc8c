"""Anomalies: rank acquisitions by how badly they fit the prediction, and show where."""

from collections.abc import Sequence

import numpy as np

from kgvsf.data.bands import BANDS, BLUE, Sky
from kgvsf.data.weather import Weather
from kgvsf.days import day_number, iso
from kgvsf.errors import NoImageryError
from kgvsf.models.networks.lewm import Lewm
from kgvsf.models.surprise import latent_errors, views_of
from kgvsf.outputs import styles
from kgvsf.outputs.chart import Chart, Marks
from kgvsf.outputs.credits import cube_credits
from kgvsf.outputs.report import Picture, Report, Table
from kgvsf.outputs.result import DataTable, Result
from kgvsf.screening.stack import Stack
from kgvsf.sources.imagery.mask_sample import GOOD_SHARE, MaskSample
from kgvsf.tasks.anomalies.departures import CONTEXT_DATES, map_departures
from kgvsf.tasks.anomalies.request import Anomalies
from kgvsf.tasks.context import Job

CONTEXT_DAYS = 90
FEWEST_DATES = 4
SAMPLE_BLOCKS = 4
PICTURED_DATES = 4
LATENT_WEIGHT = 0.3
LEAST_ERROR = 1e-6
LEAST_DEVIATION = 0.05  # of log errors, so that dates which are all alike get low scores
DEVIATION_A_MEDIAN = 1.48  # of a normal distribution, against its median absolute deviation
COLUMNS = (
    *("rank", "date", "score", "latent_error", "pixel_error"),
    *("clear_share", "screened_out_share"),
)
NOTES = (
    "A high score means unexpected: missed cloud, haze, snow, flood or harvest alike. A large "
    "screened_out_share points to the atmosphere rather than the ground.",
    "The score is in robust standard deviations among these dates.",
)


def run(request: Anomalies, job: Job) -> Result:
    """LeWM judges a sample of each date, and interpolation judges every pixel."""
    first = day_number(request.start)
    last = day_number(request.end)
    model = job.load(Lewm)
    period = first - CONTEXT_DAYS, last + CONTEXT_DAYS
    masks = job.masks_with_bands(job.cube(period))
    cube = masks.cube
    time_indices, ranked = _choose_dates(masks, first, last)
    weather = job.weather(cube, period).known
    credits = cube_credits(cube, time_indices, weather.credits)

    blocks = masks.blocks[:SAMPLE_BLOCKS]
    sample = Stack.read_sample(masks, time_indices.tolist(), blocks, job.device)
    latent = _latent_errors(model.network, sample, weather)[ranked]
    departures = map_departures(job, cube, time_indices, ranked, credits)
    score = combined_score(latent, departures.root_mean_square)

    days = cube.days[time_indices[ranked]].tolist()
    clear_shares = masks.share(time_indices[ranked].tolist())
    figures = (
        score,
        latent,
        departures.root_mean_square,
        clear_shares,
        departures.screened_out_share,
    )
    cells = np.stack(figures, 1).round(3).tolist()
    worst_first = np.argsort(-score, kind="stable").tolist()
    ranking = [iso(days[row]) for row in worst_first]
    rows = [
        [rank, iso(days[row]), *(None if np.isnan(cell) else cell for cell in cells[row])]
        for rank, row in enumerate(worst_first, 1)
    ]
    report = Report(
        f"Anomalies from {request.start} to {request.end}",
        f"Of {len(rows)} acquisitions, {ranking[0]} fits worst, then {ranking[1]} and {ranking[2]}.",
        NOTES,
        pictures=_pictures(sample, ranked[worst_first[:PICTURED_DATES]]),
        charts=[Chart("Score", [Marks("Acquisition", "#d95f02", "points", days, score.tolist())])],
        tables=[Table("Ranking", COLUMNS, rows)],
        credits=credits,
    )
    facts = {"model": {"lewm": model.digest}, "ranking": ranking}
    return Result({"output": departures.raster, "table": DataTable(COLUMNS, rows)}, report, facts)


def combined_score(latent: np.ndarray, pixel: np.ndarray) -> np.ndarray:
    """Both errors in robust standard deviations of their logarithms; either may be missing."""
    coarse = _standardised(latent)
    fine = np.nan_to_num(_standardised(pixel))
    return np.where(np.isnan(coarse), fine, LATENT_WEIGHT * coarse + (1 - LATENT_WEIGHT) * fine)


def _standardised(errors: np.ndarray) -> np.ndarray:
    logs = np.log(errors + LEAST_ERROR)
    known = logs[np.isfinite(errors)]
    if not len(known):
        return logs
    centre = np.median(known)
    deviation = DEVIATION_A_MEDIAN * np.median(abs(known - centre))
    return (logs - centre) / max(LEAST_DEVIATION, deviation)


def _choose_dates(masks: MaskSample, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
    """Time indices of the good dates with their context, and the positions of those to rank."""
    days = masks.cube.days
    good = np.flatnonzero(masks.share(range(len(days))) >= GOOD_SHARE)
    ranked = np.flatnonzero((days[good] >= first) & (days[good] <= last))
    if len(ranked) < FEWEST_DATES:
        raise NoImageryError(
            f"Ranking needs {FEWEST_DATES} dates with visible ground, and the period has "
            f"{len(ranked)}. Lengthen it."
        )
    start = max(0, ranked[0] - CONTEXT_DATES)
    return good[start : ranked[-1] + 1 + CONTEXT_DATES], ranked - start


def _latent_errors(model: Lewm, sample: Stack, weather: Weather) -> np.ndarray:
    """Each date as delivered, against what follows from the screened dates before it."""
    if not sample.has_band[BLUE]:
        return np.full(len(sample.days), np.nan)
    side = model.config.image
    trusted = views_of(sample.counts, sample.screened().sky <= Sky.UNKNOWN, side)
    judged = views_of(sample.counts, sample.sky <= Sky.UNKNOWN, side)
    return latent_errors(
        model, trusted, judged, sample.days.cpu().numpy(), sample.latitude, weather
    )


def _pictures(sample: Stack, positions: Sequence[int] | np.ndarray) -> list[Picture]:
    bands = np.compress(sample.has_band.tolist(), BANDS).tolist()
    counts = sample.counts[:, sample.has_band].cpu().numpy()
    return [
        Picture(f"{iso(int(sample.days[at]))}, a sample", styles.true_colour(counts[at], bands))
        for at in positions
    ]
