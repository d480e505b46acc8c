"""Field regression: learn a number or a date for each parcel from the user's records."""

import numpy as np
import torch
from affine import Affine
from rasterio.features import rasterize
from torch import Tensor

from kgvsf.data.windows import CHIP, tiles
from kgvsf.days import iso
from kgvsf.errors import InputError
from kgvsf.models.statistics.few_labels import Space
from kgvsf.outputs import styles
from kgvsf.outputs.chart import Chart, Marks
from kgvsf.outputs.raster import Raster, RasterSpec
from kgvsf.outputs.report import Report
from kgvsf.outputs.result import Result, VectorLayer
from kgvsf.outputs.vector_file import with_results
from kgvsf.sources.tables import numbers_or_days
from kgvsf.sources.vectors.attributes import Column
from kgvsf.sources.vectors.features import read_features
from kgvsf.sources.vectors.parcel_pixels import core_pixels, in_pixel_units
from kgvsf.tasks.context import Job
from kgvsf.tasks.crops.regression import Predictions, regress
from kgvsf.tasks.crops.request import FieldRegression
from kgvsf.tasks.crops.season import Season, open_season
from kgvsf.wording import listing

FEWEST_RECORDS = 10
PIXELS_A_PARCEL = 20
FAMILY_WEIGHTS = {"spectral": 0.9, "spear": 0.45}
DIGITS = 4  # that a prediction keeps below the range of the predictions
PAINTED_SIDE = 4 * CHIP


def run(request: FieldRegression, job: Job) -> Result:
    """Every parcel that was seen clear gets a prediction, whether or not it has a record."""
    parcels = read_features(request.records, progress=job.progress)
    column = parcels.column(request.value_field, "value_field")
    records, is_date = numbers_or_days(parcels.name, parcels.ids, column, job.progress)
    _require(int(np.isfinite(records).sum()))
    season = open_season(request, job)
    shapes = in_pixel_units(parcels, season.cube.grid)
    features, seen = _parcel_means(season, shapes)
    if unseen := [id_ for id_, was_seen in zip(parcels.ids, seen, strict=True) if not was_seen]:
        job.progress.warn(f"No clear pixel, so no result, for features {listing(unseen)}.")
    is_tested = seen & np.isfinite(records)
    _require(int(is_tested.sum()))
    truth = records[is_tested]
    centres = np.array([shape.centroid.coords[0] for shape in shapes[is_tested]])
    found = regress(features, is_tested[seen], truth, centres)

    predicted = np.full(len(parcels), np.nan)
    predicted[seen] = found.fitted
    held_out = np.full(len(parcels), np.nan)
    held_out[is_tested] = found.held_out
    ours = {"predicted": _column(predicted, is_date), "held_out": _column(held_out, is_date)}
    columns = with_results(parcels.columns, ours)
    layer = VectorLayer(parcels.geometries, parcels.crs.to_wkt(), columns)
    raster = _painted(job, season, shapes[seen], found.fitted, is_date)

    misses = abs(found.held_out - truth)
    scores = {
        "parcels": len(truth),
        "mae": float(misses.mean()),
        "baseline_mae": float(abs(found.baseline - truth).mean()),
        "error_90": float(np.quantile(misses, 0.9)),
    }
    report = _report(request.value_field, season, truth, found, scores, is_date)
    facts = {"backtest": scores, **season.facts()}
    return Result({"output": raster, "predictions": layer}, report, facts)


def _require(records: int) -> None:
    if records < FEWEST_RECORDS:
        raise InputError(
            f"Only {records} parcels have a value and imagery, and {FEWEST_RECORDS} are needed. "
            "Add records."
        )


def _parcel_means(season: Season, shapes: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """(parcel, feature) of the parcels that were seen clear, and which those are."""
    rng = np.random.default_rng(0)
    size = season.cube.grid.shape.yx
    places = [rng.permutation(core_pixels(shape, size)[0])[:PIXELS_A_PARCEL] for shape in shapes]
    described, seen = season.describe(np.concatenate(places), FAMILY_WEIGHTS)
    owners = np.repeat(np.arange(len(shapes)), [len(own) for own in places])[seen]
    present, pixel_counts = np.unique(owners, return_counts=True)
    parts = []
    for name, weight in FAMILY_WEIGHTS.items():
        by_parcel = described[name].cpu().split(pixel_counts.tolist())
        means = torch.stack([own.mean(0) for own in by_parcel])
        parts.append(weight * Space.fit(means)(means))
    return torch.cat(parts, 1), np.isin(np.arange(len(shapes)), present)


def _column(values: np.ndarray, is_date: bool) -> Column:
    if is_date:
        return Column((None if np.isnan(day) else iso(round(day)) for day in values), "date")
    # By their range and not their size, so that large values which differ little stay apart.
    spread = float(np.nanmax(values) - np.nanmin(values)) or abs(float(np.nanmax(values))) or 1
    decimals = DIGITS - int(np.floor(np.log10(spread)))
    return Column((None if np.isnan(v) else round(v, decimals) for v in values.tolist()), "real")


def _painted(
    job: Job, season: Season, shapes: np.ndarray, values: np.ndarray, is_date: bool
) -> Raster:
    """Each of the `shapes`, in pixel units, filled with its value."""
    if is_date:
        values = values - season.first
    low = float(values.min())
    high = float(values.max())
    colours = styles.Colours([(low, "#ffffcc", f"{low:.3g}"), (high, "#006837", f"{high:.3g}")])
    name = "days_after_start" if is_date else "predicted"
    style = styles.band_style(colours)
    spec = RasterSpec([name], "float32", np.nan, style, tags=season.tags, categorical=True)
    draft = job.scratch.raster(season.cube.grid, spec)
    for rows, columns in tiles(season.cube.whole, PAINTED_SIDE):
        painted = rasterize(
            zip(shapes, values, strict=True),
            season.cube.grid[rows, columns].shape.yx,
            fill=np.nan,
            transform=Affine.translation(columns.start, rows.start),
            dtype="float32",
        )
        draft.write((rows, columns), painted, 0)
    return draft.finish()


def _report(
    name: str,
    season: Season,
    truth: np.ndarray,
    found: Predictions,
    scores: dict[str, float],
    is_date: bool,
) -> Report:
    unit = " days" if is_date else ""
    origin = season.first if is_date else 0
    notes = [
        "Neighbouring parcels are held out together. The error holds for this season and these "
        "kinds of parcel only.",
        f"The last image is of {iso(season.days[-1])}.",
    ]
    if is_date:
        notes.append(f"Dates count days from {iso(origin)} in the chart and the raster.")
    recorded = (truth - origin).tolist()
    ends = [min(recorded), max(recorded)]
    marks = [
        Marks("Perfect", "#aab4af", "line", ends, ends),
        Marks("Parcel", "#1b9e77", "points", recorded, (found.held_out - origin).tolist()),
    ]
    return Report(
        f"{name} from imagery, {iso(season.first)} to {iso(season.last)}",
        f"Mean error {scores['mae']:.3g}{unit} on {len(truth)} held-out parcels; guessing the "
        f"others' mean gives {scores['baseline_mae']:.3g}{unit}.",
        notes,
        charts=[Chart("Prediction when held out, against the record", marks, x_is_day=False)],
        credits=season.credits,
    )
