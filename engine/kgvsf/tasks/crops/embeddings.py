"""Embeddings of a season as a GeoTIFF, with a colour preview."""

import numpy as np
import torch
from torch import Tensor

from kgvsf.days import iso
from kgvsf.device import choose_device
from kgvsf.outputs import styles
from kgvsf.outputs.files import OutputFiles
from kgvsf.outputs.geotiff import RasterSpec, styled
from kgvsf.outputs.reading import thumbnail
from kgvsf.outputs.report import Picture, Report
from kgvsf.progress import Progress
from kgvsf.tasks.context import (
    open_imagery,
)
from kgvsf.tasks.crops.request import Embeddings
from kgvsf.tasks.crops.season import open_season

SAMPLE_PIXELS = 2500
_ABOUT = {
    "spear": "SPEAR-NeXT's mean state in each third of the period, for each pixel",
    "kgvsf": "KG-VSF's mean embedding over six dates, for patches of 8 x 8 pixels, interpolated",
}


def run(request: Embeddings, output_files: OutputFiles, progress: Progress) -> None:
    kind = request.network

    def vectors(described: dict[str, Tensor]) -> Tensor:
        return (described[kind].mean(1) if kind == "kgvsf" else described[kind]).cpu()

    with open_imagery(request, progress) as imagery:
        season = open_season(request, imagery, choose_device(request.device, progress), progress)
        sample = vectors(season.describe(season.sample_places(SAMPLE_PIXELS), [kind])[0])
        centre, width, grid = sample.mean(0), sample.shape[1], season.cube.grid
        variance, axes = (
            part.flip(-1)
            for part in torch.linalg.eigh((sample - centre).T @ (sample - centre) / len(sample))
        )
        colouring = axes[:, :3] / (5 * variance[:3].clamp_min(1e-9).sqrt())
        tags = {
            "START": iso(season.first),
            "END": iso(season.last),
            "NOTE": _ABOUT[kind],
            "CREDITS": "; ".join(season.credits),
        }
        spec = RasterSpec(
            [f"{kind}_{number}" for number in range(1, width + 1)], "float32", np.nan, tags=tags
        )
        preview_spec = RasterSpec(
            [f"component_{number}" for number in (1, 2, 3)], "uint8", 0, tags=tags
        )
        with (
            styled(output_files, None, None, grid, spec, styles.rgb_style(-2, 2)) as raster,
            styled(
                output_files, ".preview", "preview", grid, preview_spec, styles.rgb_style(1, 255)
            ) as preview,
        ):
            for chip in map(season.chip, progress.track("Embedding", season.windows())):
                mask, pixels = chip.all_pixels()
                layers = np.full((width, *mask.shape), np.nan, np.float32)
                colours = np.zeros((3, *mask.shape), np.uint8)
                if mask.any():
                    values = torch.cat(chip.each_batch(pixels, [kind], vectors))
                    layers[:, mask] = values.T.numpy()
                    colours[:, mask] = (
                        (128 + 254 * (values - centre) @ colouring).clamp(1, 255).T.numpy()
                    )
                raster.write(chip.window, layers)
                preview.write(chip.window, colours)
    shown = float(variance[:3].sum() / variance.sum().clamp_min(1e-12))
    report = Report(
        f"Embeddings, {iso(season.first)} to {iso(season.last)}",
        f"{width} bands: {_ABOUT[kind]}.",
        warnings=progress.warnings,
        pictures=[
            Picture(
                f"Three principal components, with {shown:.0%} of the variance",
                np.moveaxis(thumbnail(output_files.stage(".preview.tif"), [1, 2, 3]), 0, -1),
            )
        ],
        credits=season.credits,
    )
    output_files.write_report(report, season.facts())
