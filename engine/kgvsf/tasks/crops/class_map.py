"""Classify the area chip by chip into the class raster and its confidence."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from kgvsf.days import iso
from kgvsf.outputs import styles
from kgvsf.outputs.delivery import Delivery
from kgvsf.outputs.geotiff import RasterSpec, styled
from kgvsf.outputs.templates import render
from kgvsf.sources.cube import Window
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
    pixels: np.ndarray
    hectares: np.ndarray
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
    delivery: Delivery,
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
    with (
        styled(delivery, None, None, grid, class_spec, class_style) as raster,
        styled(
            delivery,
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
                pixels += np.bincount(index, minlength=count + 1)
                corner = [part.start for part in window]
                # The lowest random keys of a class are a simple random sample of it.
                keyed = np.c_[
                    np.random.default_rng(corner).random(len(index)),
                    np.argwhere(mask) + np.array(corner),
                ]
                merged = (np.concatenate([held, keyed[index == c]]) for c, held in enumerate(drawn))
                drawn = (
                    [rows[np.argsort(rows[:, 0])[:draws]] for rows in merged] if draws else drawn
                )
            raster.write(window, classes, 0)
            sureness.write(window, confidence, 0)
    hectares = pixels * pixel_hectares(grid)
    rows = zip(codes, names, map(styles.rgb, colours), pixels.tolist(), strict=True)
    delivery.stage(f"{delivery.output.suffix}.aux.xml").write_text(
        render("attribute_table.xml", rows=list(rows)), "utf-8"
    )
    return ClassMap(
        names, codes, colours, pixels, hectares, [rows[:, 1:].astype(np.int64) for rows in drawn]
    )
