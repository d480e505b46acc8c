"""Anomalies: rank acquisitions by how badly they fit the prediction, and show where."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from kgvsf.data.bands import BLUE, REFLECTANCE_SCALE, Sky
from kgvsf.data.cube import Cube, centre_of
from kgvsf.data.filters import masked_mean
from kgvsf.data.series import Pixels, log_reflectance
from kgvsf.data.windows import CHIP, Window, padded, tiles, within
from kgvsf.days import day_number, iso
from kgvsf.device import choose_device
from kgvsf.errors import InputError, NoImageryError
from kgvsf.models.networks.lewm import Lewm
from kgvsf.models.statistics.anchor import temporal_anchor
from kgvsf.models.store import load_model
from kgvsf.models.surprise import latent_errors, views_of
from kgvsf.outputs import styles
from kgvsf.outputs.chart import Chart, Marks
from kgvsf.outputs.credits import data_credits
from kgvsf.outputs.files import OutputFiles
from kgvsf.outputs.geotiff import RasterSpec, styled
from kgvsf.outputs.report import Picture, Report, Table
from kgvsf.progress import Progress
from kgvsf.screening.missed_cloud import REACH
from kgvsf.screening.stack import Stack
from kgvsf.sources.imagery.mask_sample import GOOD_SHARE, MaskSample
from kgvsf.sources.vectors.area import Area, pixels_in
from kgvsf.sources.vectors.cover import cover_of
from kgvsf.tasks.anomalies.request import Anomalies
from kgvsf.tasks.context import (
    load_weather,
    open_imagery,
)

CONTEXT_DAYS, CONTEXT_DATES, DATES_AT_ONCE = 90, 6, 20
FEWEST_DATES, SAMPLE_BLOCKS = 4, 4
LATENT_WEIGHT = 0.3
COLUMNS = (
    "rank",
    "date",
    "score",
    "latent_error",
    "pixel_error",
    "clear_share",
    "screened_out_share",
)


def run(request: Anomalies, output_files: OutputFiles, progress: Progress) -> None:
    first, last = day_number(request.start), day_number(request.end)
    device = choose_device(request.device, progress)
    model = load_model(Lewm, request.model, device)
    with open_imagery(request, progress) as imagery:
        period = first - CONTEXT_DAYS, last + CONTEXT_DAYS
        masks = MaskSample(cube := imagery.cube([period]), imagery.area)
        if not cube.bands:
            raise InputError("The imagery has a cloud mask but no bands. Give a cube with bands.")
        shares = masks.share(range(len(cube.days)))
        dates = np.flatnonzero(shares >= GOOD_SHARE)
        ranked = np.flatnonzero((cube.days[dates] >= first) & (cube.days[dates] <= last))
        if len(ranked) < FEWEST_DATES:
            raise NoImageryError(
                f"Ranking needs {FEWEST_DATES} dates with visible ground, and the period has "
                f"{len(ranked)}. Lengthen it."
            )
        start = max(0, ranked[0] - CONTEXT_DATES)
        dates, ranked = dates[start : ranked[-1] + 1 + CONTEXT_DATES], ranked - start
        days = cube.days[dates]
        weather = load_weather(request, cube.weather, centre_of(cube.grid), period, progress).known
        credits = data_credits(days, cube.credits, weather.credits)

        sample = Stack.read_sample(masks, dates.tolist(), masks.blocks[:SAMPLE_BLOCKS], device)
        screened, side = sample.screened(), model.network.config.image
        views = (views_of(sample.counts, s.sky <= Sky.UNKNOWN, side) for s in (screened, sample))
        latent = np.full(len(dates), np.nan)
        if sample.has_band[BLUE]:
            latent = latent_errors(
                model.network, next(views), next(views), days, sample.latitude, weather
            )
        pixel, rejected = _map_surprise(
            cube, imagery.area, dates, ranked, credits, device, output_files, progress
        )

    score = combined_score(latent[ranked], pixel)
    order = np.argsort(-score, kind="stable")
    table = np.stack([score, latent[ranked], pixel, shares[dates[ranked]], rejected], 1).round(3)
    rows = [
        [rank, iso(days[ranked[row]]), *("" if np.isnan(v) else v for v in table[row].tolist())]
        for rank, row in enumerate(order, 1)
    ]
    output_files.write_table(COLUMNS, rows)
    counts = sample.counts[:, sample.has_band].cpu().numpy()
    report = Report(
        f"Anomalies from {request.start} to {request.end}",
        f"Of {len(rows)} acquisitions, {rows[0][1]} fits worst, then {rows[1][1]} and "
        f"{rows[2][1]}.",
        [
            "A high score means unexpected: missed cloud, haze, snow, flood or harvest alike. "
            "A large screened_out_share points to the atmosphere rather than the ground.",
            "The score is in robust standard deviations among these dates.",
        ],
        progress.warnings,
        [
            Picture(
                f"{iso(days[ranked[row]])}, a sample",
                styles.true_colour(counts[ranked[row]], cube.bands),
            )
            for row in order[:4]
        ],
        [
            Chart(
                "Score",
                [Marks("Acquisition", "#d95f02", "points", days[ranked].tolist(), score.tolist())],
            )
        ],
        [Table("Ranking", COLUMNS, rows)],
        credits,
    )
    output_files.write_report(
        report, {"model": {"lewm": model.digest}, "ranking": [row[1] for row in rows]}
    )


def combined_score(latent: np.ndarray, pixel: np.ndarray) -> np.ndarray:
    """Both errors in robust standard deviations of their logarithms; either may be missing."""

    def standard(errors: np.ndarray) -> np.ndarray:
        logs, known = np.log(errors + 1e-6), np.isfinite(errors)
        if not known.any():
            return logs
        centre = np.median(logs[known])
        return (logs - centre) / max(0.05, 1.48 * np.median(abs(logs[known] - centre)))

    coarse, fine = standard(latent), np.nan_to_num(standard(pixel))
    return np.where(np.isnan(coarse), fine, LATENT_WEIGHT * coarse + (1 - LATENT_WEIGHT) * fine)


def _map_surprise(
    cube: Cube, area: Area | None, dates: np.ndarray, ranked: np.ndarray, credits: Sequence[str],
    device: torch.device, output_files: OutputFiles, progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Writes a band a date; returns each date's root mean square, and the share screened out."""
    days = cube.days[dates[ranked]].tolist()
    periods = [
        (day, max(day, following - 1)) for day, following in zip(days, [*days[1:], 0], strict=True)
    ]
    tags = {"CREDITS": "; ".join(credits), "NOTE": "relative departure from the other dates"}
    spec = RasterSpec([iso(day) for day in days], "float32", np.nan, tags=tags)
    sums = np.zeros((len(days), 3))
    with styled(
        output_files, None, None, cube.grid, spec, styles.band_style(styles.SURPRISE, periods)
    ) as raster:
        for window in progress.track("Comparing dates", tiles(cube.whole, CHIP)):
            inside = pixels_in(area, cube.grid[window])
            cover = cover_of(area, cube.grid[window])
            for band, (values, rejected) in enumerate(
                _departures(cube, window, dates, ranked, device)
            ):
                progress.check()
                raster.write(window, np.where(inside, values, np.float32(np.nan)), band)
                judged = inside & np.isfinite(values)
                sums[band] += (
                    cover[judged].sum(),
                    (cover[judged] * np.square(values[judged], dtype=float)).sum(),
                    cover[judged & rejected].sum(),
                )
    count = np.where(sums[:, 0] > 0, sums[:, 0], np.nan)
    return np.sqrt(sums[:, 1] / count), sums[:, 2] / count


def _departures(
    cube: Cube, window: Window, dates: np.ndarray, ranked: np.ndarray, device: torch.device
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each ranked date, how far each pixel is from what its other dates suggest."""
    outer = padded(window, REACH + 2, cube.whole)
    for group in np.split(ranked, range(DATES_AT_ONCE, len(ranked), DATES_AT_ONCE)):
        start = max(0, group[0] - CONTEXT_DATES)
        delivered = Stack.read(
            cube, dates[start : group[-1] + 1 + CONTEXT_DATES].tolist(), outer, device
        )
        stack = delivered.screened()
        for position in (group - start).tolist():
            near = torch.arange(
                max(0, position - CONTEXT_DATES), min(len(stack.days), position + CONTEXT_DATES + 1)
            )
            series = stack.select(near[near != position]).series(int(stack.days[position]))
            shown = (delivered.sky[position] <= Sky.UNKNOWN) & series.usable[0].any(-1)
            pixels = Pixels.where(series, shown)
            seen = stack.counts[position].permute(1, 2, 0)[shown] / REFLECTANCE_SCALE
            expected = temporal_anchor(pixels, stack.days[position, None])
            change = (log_reflectance(seen) - log_reflectance(expected))[:, stack.has_band]
            # Averaged with its neighbours, so that a shift of half a pixel is no surprise.
            smooth = masked_mean(pixels.image(change).permute(2, 0, 1), shown, 1)
            size = torch.where(shown, smooth.square().mean(0).sqrt(), torch.nan)
            part = within(window, outer)
            yield size[part].cpu().numpy(), (stack.sky[position] == Sky.CLOUD)[part].cpu().numpy()
