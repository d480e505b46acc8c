"""Classify the area chip by chip into the class raster and its confidence."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from kgvsf.data.windows import Window
from kgvsf.days import iso
from kgvsf.outputs import styles
from kgvsf.outputs.files import OutputFiles
from kgvsf.outputs.geotiff import RasterSpec, styled
from kgvsf.outputs.templates import render
from kgvsf.sources.vectors.cover import cover_of
from kgvsf.tasks.crops.classifier import Classifier
from kgvsf.tasks.crops.clusters import Clusters
from kgvsf.tasks.crops.hectares import pixel_hectares
from kgvsf.tasks.crops.season import Season

UNKNOWN_CODE = 65_535
# Which pixels of a window have a class; and for those, its index and its confidence.
Classes = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class ClassMap:
    """Lists have an entry for each class, and a last one for `unknown`."""

    names: list[str]
    codes: list[int]
    colours: list[str]
    pixels: np.ndarray  # how many lie in the area, wholly or partly
    hectares: np.ndarray  # of their parts inside it
    draws: list[np.ndarray]  # (point, 2) pixels of each class, in a random order


def classify(season: Season, model: Classifier | Clusters, window: Window) -> Classes:
    mask, pixels = season.chip(window).all_pixels()
    if not mask.any():
        return mask, np.empty(0, np.int64), np.empty(0)
    parts = season.chip(window).each_batch(pixels, model.families, model)
    votes, unknown = (torch.cat(part).cpu().numpy() for part in zip(*parts, strict=True))
    return mask, np.where(unknown, len(model.names), votes.argmax(1)), votes.max(1) * ~unknown


def write_class_map(
    season: Season,
    model: Classifier | Clusters,
    classified: Iterable[tuple[Window, Classes]],
    draws: int,
    output_files: OutputFiles,
) -> ClassMap:
    grid, count = season.cube.grid, len(model.names)
    numbered = all(name.isdecimal() and 0 < int(name) < UNKNOWN_CODE for name in model.names)
    own_codes = numbered and len({int(name) for name in model.names}) == count
    codes = [*(map(int, model.names) if own_codes else range(1, count + 1)), UNKNOWN_CODE]
    names = [
        *model.names,
        "unknown" if "unknown" not in map(str.casefold, model.names) else "unknown (like no label)",
    ]
    colours = [*styles.class_colours(count), "#b0b0b0"]
    tags = {
        "START": iso(season.first),
        "END": iso(season.last),
        "CREDITS": "; ".join(season.credits),
    }
    legend = {f"CLASS_{code}": name for code, name in zip(codes, names, strict=True)}
    class_spec = RasterSpec(["class"], "uint16", 0, tags=tags | legend, categorical=True)
    class_style = styles.band_style(
        styles.Colours(list(zip(codes, colours, names, strict=True)), ramp=False)
    )
    confidence_spec = RasterSpec(["confidence"], "float32", np.nan, tags=tags)
    pixels, drawn = np.zeros(count + 1, np.int64), [np.empty((0, 3))] * (count + 1)
    covered = np.zeros(count + 1)  # in pixels
    with (
        styled(output_files, None, None, grid, class_spec, class_style) as raster,
        styled(
            output_files,
            ".confidence",
            "confidence",
            grid,
            confidence_spec,
            styles.band_style(styles.CONFIDENCE),
        ) as sureness,
    ):
        for window, (mask, index, sure) in classified:
            classes = np.zeros(mask.shape, np.uint16)
            confidence = np.full(mask.shape, np.nan, np.float32)
            if mask.any():
                classes[mask], confidence[mask] = np.take(codes, index), sure
                cover = cover_of(season.area, grid[window])[mask]
                pixels += np.bincount(index[cover > 0], minlength=count + 1)
                covered += np.bincount(index, cover, count + 1)
                if draws:
                    keyed = _with_random_keys(window, mask, cover)
                    drawn = [
                        _lowest_keys(
                            np.concatenate([held, keyed[(index == c) & (cover > 0)]]), draws
                        )
                        for c, held in enumerate(drawn)
                    ]
            raster.write(window, classes, 0)
            sureness.write(window, confidence, 0)
    hectares = covered * pixel_hectares(grid)
    rows = zip(codes, names, map(styles.rgb, colours), covered.round(2).tolist(), strict=True)
    output_files.stage(f"{output_files.output.suffix}.aux.xml").write_text(
        render("attribute_table.xml", rows=list(rows)), "utf-8"
    )
    return ClassMap(
        names, codes, colours, pixels, hectares, [rows[:, 1:].astype(np.int64) for rows in drawn]
    )


def _with_random_keys(window: Window, mask: np.ndarray, cover: np.ndarray) -> np.ndarray:
    """(pixel, 3) key, row and column. The lowest keys of a class are a random sample of its area.

    Exponential keys, divided by `cover`, draw a pixel that is half inside half as often.
    """
    corner = [part.start for part in window]
    keys = -np.log1p(-np.random.default_rng(corner).random(len(cover)))
    weighted = np.divide(keys, cover, out=np.full(len(cover), np.inf), where=cover > 0)
    return np.c_[weighted, np.argwhere(mask) + np.array(corner)]


def _lowest_keys(keyed: np.ndarray, count: int) -> np.ndarray:
    return keyed[np.argsort(keyed[:, 0])[:count]]
