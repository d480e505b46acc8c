"""Classify the area chip by chip into the class raster and its confidence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from kgvsf.data.windows import Window
from kgvsf.outputs import styles
from kgvsf.outputs.raster import Raster, RasterSpec
from kgvsf.outputs.result import ParcelPixels, ParcelResult
from kgvsf.outputs.templates import render
from kgvsf.sources.vectors.cover import cover_of
from kgvsf.tasks.chips import Chip, over_chips
from kgvsf.tasks.context import Job
from kgvsf.tasks.crops.classifier import Classifier
from kgvsf.tasks.crops.clusters import Clusters
from kgvsf.tasks.crops.features import SeasonFeatures
from kgvsf.tasks.crops.hectares import pixel_hectares
from kgvsf.tasks.crops.season import Season

UNKNOWN_CODE = 65_535
UNKNOWN_COLOUR = "#b0b0b0"


@dataclass(frozen=True)
class ClassMap:
    """Lists have an entry for each class, and a last one for `unknown`."""

    classes: Raster
    confidence: Raster
    names: list[str]
    codes: list[int]
    colours: list[str]
    pixels: np.ndarray  # how many lie in the area, wholly or partly
    hectares: np.ndarray  # of their parts inside it
    draws: list[np.ndarray]  # (point, 2) pixels of each class, in a random order

    def of_parcels(self, parcels: ParcelPixels) -> list[ParcelResult | None]:
        """Each parcel's commonest class, with its share and its mean confidence."""
        results: list[ParcelResult | None] = []
        pairs = zip(parcels.of(self.classes), parcels.of(self.confidence), strict=True)
        for (classes,), (confidence,) in pairs:
            if not classes.any():
                results.append(None)
                continue
            codes, counts = np.unique(classes[classes > 0], return_counts=True)
            code = codes[counts.argmax()]
            row = {
                "pixels": int(counts.sum()),
                "crop": self.names[self.codes.index(code)],
                "crop_share": round(float(counts.max() / counts.sum()), 3),
                "confidence": round(float(confidence[classes == code].mean()), 3),
            }
            results.append(ParcelResult(row))
        return results


@dataclass(frozen=True)
class ChipClasses:
    """The pixels of one chip that have a class, and for each of them in row order, that class."""

    mask: NDArray[np.bool_]  # (y, x)
    classes: NDArray[np.int64]  # indices into the names; one past them for `unknown`
    confidence: NDArray[np.floating]


@dataclass(frozen=True)
class ChipClassifier:
    """A fitted model with the features that it takes."""

    features: SeasonFeatures
    model: Classifier | Clusters

    def __call__(self, chip: Chip) -> ChipClasses:
        """A pixel that was never seen clear gets no class."""
        described = self.features.on(chip)
        mask, pixels = described.all_pixels()
        if not mask.any():
            return ChipClasses(mask, np.empty(0, np.int64), np.empty(0))
        parts = described.each_batch(pixels, self.model.families, self.model)
        votes, unknown = (torch.cat(part).cpu().numpy() for part in zip(*parts, strict=True))
        classes = np.where(unknown, len(self.model.names), votes.argmax(1))
        return ChipClasses(mask, classes, np.where(unknown, 0, votes.max(1)))


def map_classes(job: Job, season: Season, model: Classifier | Clusters, draws: int) -> ClassMap:
    """Also draws up to `draws` random pixels of each class, for a validation sample."""
    grid = season.cube.grid
    codes = [*_codes_for(model.names), UNKNOWN_CODE]
    is_taken = "unknown" in map(str.casefold, model.names)
    names = [*model.names, "unknown (like no label)" if is_taken else "unknown"]
    colours = [*styles.class_colours(len(model.names)), UNKNOWN_COLOUR]
    legend = {f"CLASS_{code}": name for code, name in zip(codes, names, strict=True)}
    palette = styles.Colours(list(zip(codes, colours, names, strict=True)), ramp=False)
    class_spec = RasterSpec(
        ["class"],
        "uint16",
        0,
        styles.band_style(palette),
        tags=season.tags | legend,
        categorical=True,
    )
    confidence_spec = RasterSpec(
        ["confidence"], "float32", np.nan, styles.band_style(styles.CONFIDENCE), tags=season.tags
    )
    class_draft = job.scratch.raster(grid, class_spec)
    confidence_draft = job.scratch.raster(grid, confidence_spec)

    pixels = np.zeros(len(codes), np.int64)
    covered = np.zeros(len(codes))  # in pixels
    drawn = [np.empty((0, 3))] * len(codes)
    classifier = ChipClassifier(season.features, model)
    for window, found in over_chips(job, season.cube, classifier, "Classifying"):
        classes = np.zeros(found.mask.shape, np.uint16)
        classes[found.mask] = np.take(codes, found.classes)
        class_draft.write(window, classes, 0)
        confidence = np.full(found.mask.shape, np.nan, np.float32)
        confidence[found.mask] = found.confidence
        confidence_draft.write(window, confidence, 0)

        cover = cover_of(season.area, grid[window])[found.mask]
        pixels += np.bincount(found.classes[cover > 0], minlength=len(codes))
        covered += np.bincount(found.classes, cover, len(codes))
        if draws:
            keyed = _with_random_keys(window, found.mask, cover)
            for index, held in enumerate(drawn):
                new = keyed[(found.classes == index) & (cover > 0)]
                drawn[index] = _lowest_keys(np.concatenate([held, new]), draws)

    rows = zip(codes, names, map(styles.rgb, colours), covered.round(2).tolist(), strict=True)
    attribute_table = render("attribute_table.xml", rows=list(rows))
    return ClassMap(
        classes=class_draft.finish().described(attribute_table=attribute_table),
        confidence=confidence_draft.finish(),
        names=names,
        codes=codes,
        colours=colours,
        pixels=pixels,
        hectares=covered * pixel_hectares(grid),
        draws=[keyed[:, 1:].astype(np.int64) for keyed in drawn],
    )


def _codes_for(names: Sequence[str]) -> list[int]:
    """Classes that are named by distinct numbers keep those as their codes."""
    numbers = {int(name) for name in names if name.isdecimal() and 0 < int(name) < UNKNOWN_CODE}
    if len(numbers) == len(names):
        return [int(name) for name in names]
    return list(range(1, len(names) + 1))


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
