"""Field regression: learn a number or a date for each parcel from the user's records."""

import numpy as np
import torch
from affine import Affine
from rasterio.features import rasterize
from torch import Tensor

from kgvsf.backtest import choice
from kgvsf.data.windows import CHIP, tiles
from kgvsf.days import iso
from kgvsf.device import choose_device
from kgvsf.errors import InputError
from kgvsf.models.statistics.few_labels import KernelLearner, Space
from kgvsf.outputs import styles
from kgvsf.outputs.chart import Chart, Marks
from kgvsf.outputs.files import OutputFiles
from kgvsf.outputs.geotiff import RasterSpec, styled
from kgvsf.outputs.report import Report
from kgvsf.outputs.vector_file import with_results, write_features
from kgvsf.progress import Progress
from kgvsf.sources.tables import numbers_or_days
from kgvsf.sources.vectors.attributes import Column
from kgvsf.sources.vectors.features import Features, read_features
from kgvsf.sources.vectors.parcel_pixels import core_pixels, in_pixel_units
from kgvsf.tasks.context import (
    open_imagery,
)
from kgvsf.tasks.crops.request import FieldRegression
from kgvsf.tasks.crops.season import Season, open_season
from kgvsf.wording import listing

FEWEST_RECORDS, PIXELS_A_PARCEL, FOLDS = 10, 20, 10
PENALTIES = (0.003, 0.03, 0.3, 3.0)
FAMILIES = ("spectral", "spear")


def run(request: FieldRegression, output_files: OutputFiles, progress: Progress) -> None:
    parcels = read_features(request.records)
    values, is_date = numbers_or_days(
        parcels.name, parcels.ids, parcels.column(request.value_field, "value_field")
    )
    _require(int(np.isfinite(values).sum()))
    with open_imagery(request, progress, default_area=request.records) as imagery:
        season = open_season(request, imagery, choose_device(request.device, progress), progress)
        shapes = in_pixel_units(parcels, season.cube.grid)
        features, seen = _parcel_means(season, shapes)
    if not seen.all():
        progress.warn(
            "No clear pixel, so no result, for features "
            f"{listing(np.array(parcels.ids)[~seen].tolist())}."
        )
    known = np.isfinite(values[seen])
    _require(int(known.sum()))
    truth = values[seen][known]
    centres = np.array([shape.centroid.coords[0] for shape in shapes[seen][known]])
    fitted, held_out, baseline = _regress(features, known, truth, _blocks(centres))

    predicted, tested = np.full((2, len(parcels)), np.nan)
    predicted[seen], tested[np.flatnonzero(seen)[known]] = fitted, held_out
    error, plain = abs(held_out - truth).mean(), abs(baseline - truth).mean()
    _write_layers(parcels, shapes, predicted, tested, is_date, season, output_files)
    unit, origin = (" days", season.first) if is_date else ("", 0)
    ends = [truth.min() - origin, truth.max() - origin]
    marks = [
        Marks("Perfect", "#aab4af", "line", ends, ends),
        Marks(
            "Parcel", "#1b9e77", "points", (truth - origin).tolist(), (held_out - origin).tolist()
        ),
    ]
    report = Report(
        f"{request.value_field} from imagery, {iso(season.first)} to {iso(season.last)}",
        f"Mean error {error:.3g}{unit} on {len(truth)} held-out parcels; guessing the "
        f"others' mean gives {plain:.3g}{unit}.",
        [
            "Neighbouring parcels are held out together. The error holds for this season and "
            "these kinds of parcel only.",
            f"The last image is of {iso(season.days[-1])}."
            + f" Dates count days from {iso(origin)} in the chart and the raster." * is_date,
        ],
        progress.warnings,
        charts=[Chart("Prediction when held out, against the record", marks, x_is_day=False)],
        credits=season.credits,
    )
    scores = {
        "parcels": len(truth),
        "mae": float(error),
        "baseline_mae": float(plain),
        "error_90": float(np.quantile(abs(held_out - truth), 0.9)),
    }
    output_files.write_report(report, {"backtest": scores, **season.facts()})


def _require(records: int) -> None:
    if records < FEWEST_RECORDS:
        raise InputError(
            f"Only {records} parcels have a value and imagery, and {FEWEST_RECORDS} are needed. "
            "Add records."
        )


def _parcel_means(season: Season, shapes: np.ndarray) -> tuple[Tensor, np.ndarray]:
    rng = np.random.default_rng(0)
    pixels = [
        rng.permutation(core_pixels(shape, season.cube.grid.shape.yx)[0])[:PIXELS_A_PARCEL]
        for shape in shapes
    ]
    described, seen = season.describe(np.concatenate(pixels), FAMILIES)
    present, owner = np.unique(
        np.repeat(np.arange(len(shapes)), list(map(len, pixels)))[seen], return_inverse=True
    )
    parts = []
    for values, share in zip(described.values(), (0.9, 0.45), strict=True):
        means = torch.stack(
            [part.mean(0) for part in values.cpu().split(np.bincount(owner).tolist())]
        )
        parts.append(share * Space.fit(means)(means))
    return torch.cat(parts, 1), np.isin(np.arange(len(shapes)), present)


def _blocks(centres: np.ndarray) -> np.ndarray:
    """Equal groups of neighbours: two strips, each cut across."""
    north = centres[:, 1].argsort().argsort() * 2 // len(centres)
    return np.lexsort((centres[:, 0], north)).argsort() * FOLDS // len(centres)


def _regress(
    features: Tensor, known: np.ndarray, truth: np.ndarray, fold: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Predictions for all parcels; for those with records, also held out, and by the mean."""
    learner = KernelLearner(features[known], features[:0])

    def fit(rows: np.ndarray, penalty: float) -> Tensor:
        targets = torch.tensor(truth[rows] - truth[rows].mean(), dtype=torch.float32)
        return learner.ridge(learner.labelled[rows], targets, torch.ones_like(targets), penalty)

    guesses, baseline = np.zeros((len(PENALTIES), len(truth))), np.zeros(len(truth))
    for held in (fold == number for number in range(FOLDS)):
        baseline[held] = truth[~held].mean()
        guesses[:, held] = [
            (learner.labelled[held] @ fit(~held, p)).numpy() + baseline[held] for p in PENALTIES
        ]
    errors = np.array([abs(guesses - truth)[:, fold == number].sum(1) for number in range(FOLDS)])
    even = np.zeros(len(PENALTIES))
    held_out = guesses[np.take(choice.best_without_each(errors, even), fold), np.arange(len(truth))]
    model = learner.model(fit(np.ones(len(truth), bool), PENALTIES[choice.best(errors, even)]))
    return model(features).numpy() + truth.mean(), held_out, baseline


def _write_layers(
    parcels: Features,
    shapes: np.ndarray,
    predicted: np.ndarray,
    tested: np.ndarray,
    is_date: bool,
    season: Season,
    output_files: OutputFiles,
) -> None:
    def cells(values: np.ndarray) -> Column:
        if is_date:
            return Column((None if np.isnan(v) else iso(round(v)) for v in values), "date")
        return Column((None if np.isnan(v) else float(f"{v:.5g}") for v in values), "real")

    columns = with_results(
        parcels.columns, {"predicted": cells(predicted), "held_out": cells(tested)}
    )
    write_features(
        output_files.stage(".predictions.gpkg", "predictions"),
        parcels.geometries,
        parcels.crs.to_wkt(),
        columns,
    )
    painted = [
        (s, v - season.first * is_date)
        for s, v in zip(shapes, predicted, strict=True)
        if np.isfinite(v)
    ]
    low, high = (float(pick(value for _, value in painted)) for pick in (min, max))
    colours = styles.Colours([(low, "#ffffcc", f"{low:.3g}"), (high, "#006837", f"{high:.3g}")])
    tags = {
        "START": iso(season.first),
        "END": iso(season.last),
        "CREDITS": "; ".join(season.credits),
    }
    spec = RasterSpec(
        ["days_after_start" if is_date else "predicted"],
        "float32",
        np.nan,
        tags=tags,
        categorical=True,
    )
    with styled(
        output_files, None, None, season.cube.grid, spec, styles.band_style(colours)
    ) as raster:
        for window in tiles(season.cube.whole, 4 * CHIP):
            corner = Affine.translation(window[1].start, window[0].start)
            size = season.cube.grid[window].shape.yx
            raster.write(
                window, rasterize(painted, size, fill=np.nan, transform=corner, dtype="float32"), 0
            )
