"""Embeddings of a season as a raster, with a colour preview."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kgvsf.days import iso
from kgvsf.outputs import styles
from kgvsf.outputs.raster import RasterSpec
from kgvsf.outputs.report import Picture, Report
from kgvsf.outputs.result import Result
from kgvsf.tasks.chips import Chip, chips_of
from kgvsf.tasks.context import Job
from kgvsf.tasks.crops.features import Described
from kgvsf.tasks.crops.request import Embeddings
from kgvsf.tasks.crops.season import Season, open_season

COLOURS = 3
SHOWN_DEVIATIONS = 5  # from black to full brightness
LEAST_VARIANCE = 1e-9
USUAL_RANGE = (-2, 2)  # of an embedding's values
_ABOUT = {
    "spear": "SPEAR-NeXT's mean state in each third of the period, for each pixel",
    "kgvsf": "KG-VSF's mean embedding over six dates, for patches of 8 x 8 pixels, interpolated",
}


@dataclass(frozen=True)
class _Colouring:
    """The first three principal components of a sample."""

    centre: Tensor  # (dimension,)
    axes: Tensor  # (dimension, colour)
    variance_share: float

    @classmethod
    def fit(cls, sample: Tensor) -> "_Colouring":
        centre = sample.mean(0)
        covariance = (sample - centre).T @ (sample - centre) / len(sample)
        variance, axes = (part.flip(-1) for part in torch.linalg.eigh(covariance))
        spread = SHOWN_DEVIATIONS * variance[:COLOURS].clamp_min(LEAST_VARIANCE).sqrt()
        share = variance[:COLOURS].sum() / variance.sum().clamp_min(LEAST_VARIANCE)
        return cls(centre, axes[:, :COLOURS] / spread, float(share))

    def __call__(self, vectors: Tensor) -> Tensor:
        """(pixel, colour) from 1 to 255, for 0 is no data."""
        return (128 + 254 * (vectors - self.centre) @ self.axes).clamp(1, 255)


def run(request: Embeddings, job: Job) -> Result:
    """A band for each dimension."""
    network = request.network
    season = open_season(request, job)
    sample, _ = season.describe(season.sample_places(), [network])
    colouring = _Colouring.fit(_vectors(sample))
    width = len(colouring.centre)

    tags = season.tags | {"NOTE": _ABOUT[network]}
    names = [f"{network}_{number}" for number in range(1, width + 1)]
    spec = RasterSpec(names, "float32", np.nan, styles.rgb_style(*USUAL_RANGE), tags=tags)
    components = [f"component_{number}" for number in range(1, COLOURS + 1)]
    preview_spec = RasterSpec(components, "uint8", 0, styles.rgb_style(1, 255), tags=tags)
    draft = job.scratch.raster(season.cube.grid, spec)
    preview_draft = job.scratch.raster(season.cube.grid, preview_spec)
    for chip in job.progress.track("Embedding", chips_of(job, season.cube)):
        embeddings, colours = _embed(season, chip, network, colouring)
        draft.write(chip.window, embeddings)
        preview_draft.write(chip.window, colours)
    preview = preview_draft.finish()

    caption = f"Three principal components, with {colouring.variance_share:.0%} of the variance"
    report = Report(
        f"Embeddings, {iso(season.first)} to {iso(season.last)}",
        f"{width} bands: {_ABOUT[network]}.",
        pictures=[Picture(caption, np.moveaxis(preview.thumbnail(), 0, -1))],
        credits=season.credits,
    )
    return Result({"output": draft.finish(), "preview": preview}, report, season.facts())


def _vectors(described: Described) -> Tensor:
    """(pixel, dimension) of the one family that is described."""
    ((network, values),) = described.items()
    return (values.mean(1) if network == "kgvsf" else values).cpu()


def _embed(
    season: Season, chip: Chip, network: str, colouring: _Colouring
) -> tuple[np.ndarray, np.ndarray]:
    """(dimension, y, x) embeddings and (colour, y, x) colours."""
    features = season.features.on(chip)
    mask, pixels = features.all_pixels()
    embeddings = np.full((len(colouring.centre), *mask.shape), np.nan, np.float32)
    colours = np.zeros((COLOURS, *mask.shape), np.uint8)
    if mask.any():
        vectors = torch.cat(features.each_batch(pixels, [network], _vectors))
        embeddings[:, mask] = vectors.T.numpy()
        colours[:, mask] = colouring(vectors).T.numpy()
    return embeddings, colours
