"""Labels as pixels: from points, polygons or a raster, with their names made consistent."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from odc.geo.geobox import GeoBox
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT

from kgvsf.data.windows import CHIP, Window, tiles
from kgvsf.errors import InputError
from kgvsf.progress import Progress
from kgvsf.sources.vectors.area import Area, pixels_in
from kgvsf.sources.vectors.features import Features, read_features
from kgvsf.sources.vectors.parcel_pixels import core_pixels, in_pixel_units
from kgvsf.wording import listing

PIXELS_A_FIELD = 12
PIXELS_A_CLASS = 400
MAX_CLASSES = 60
MAX_RASTER_VALUES = 255
RASTER_DRIVERS = {".tif": "GTiff", ".tiff": "GTiff", ".img": "HFA"}
LEAST_AGREED_SHARE = 0.5  # of a label's pixels, that no label of another class covers
# Sides in pixels. Labels in one block are never split between folds.
POINT_BLOCK = 8
RASTER_BLOCK = 24
MAX_BLOCKS_ACROSS = 1_000_000


@dataclass(frozen=True)
class Labels:
    """Pixels of a grid whose class is known."""

    places: np.ndarray  # (pixel, 2) rows and columns
    classes: np.ndarray  # indices into `names`
    groups: np.ndarray  # the field or block of each pixel
    names: list[str]

    def __getitem__(self, kept: np.ndarray) -> "Labels":
        """Those pixels, with only the classes that they have."""
        present, classes = np.unique(self.classes[kept], return_inverse=True)
        names = [self.names[code] for code in present]
        return Labels(self.places[kept], classes, self.groups[kept], names)

    def checked(self, progress: Progress) -> "Labels":
        """Refuse too few or too many classes, and warn of those that cannot be validated."""
        if len(self.names) < 2:
            raise InputError(
                f"The usable labels have one class only ({listing(self.names)}). "
                "Label a second one, such as 'other', so that there is something to tell apart."
            )
        if len(self.names) > MAX_CLASSES:
            raise InputError(
                f"There are {len(self.names)} classes, and the limit is {MAX_CLASSES}. Check "
                "label_field."
            )
        lone = [
            name
            for code, name in enumerate(self.names)
            if len(set(self.groups[self.classes == code])) < 2
        ]
        if lone:
            progress.warn(
                f"{listing(lone)}: only one labelled place, so it is mapped but cannot be "
                "validated."
            )
        return self


def class_name(value: object) -> str:
    """One spelling for 3 and 3.0, for any spacing, and for both encodings of an accent."""
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return " ".join(unicodedata.normalize("NFC", str(value)).split())


def read_labels(
    source: dict[str, Any] | Path,
    field: str | None,
    grid: GeoBox,
    area: Area | None,
    progress: Progress,
) -> Labels:
    """From a raster of class codes, or from features whose `field` names their class."""
    if not isinstance(source, Path) or source.suffix.lower() not in RASTER_DRIVERS:
        return _feature_labels(read_features(source, progress=progress), field, grid, progress)
    try:
        with rasterio.open(source, driver=RASTER_DRIVERS[source.suffix.lower()]) as raster:
            return raster_labels(raster, grid, area, {})
    except rasterio.errors.RasterioError as error:
        raise InputError(
            f"Cannot read {source} as a georeferenced raster. Export it as a GeoTIFF."
        ) from error


def raster_labels(
    raster: DatasetReader, grid: GeoBox, area: Area | None, names: Mapping[int, str]
) -> Labels:
    """A seeded sample of pixels whose neighbours all agree. 0 and no data are unlabelled."""
    rng = np.random.default_rng(0)
    places = np.empty((0, 2), np.int64)
    codes = np.empty(0)
    ranks = np.empty(0)
    with WarpedVRT(
        raster, crs=str(grid.crs), transform=grid.affine, width=grid.width, height=grid.height
    ) as warped:
        for window in tiles((slice(0, grid.height), slice(0, grid.width)), CHIP):
            new_places, new_codes = _pure_pixels(warped, window, pixels_in(area, grid[window]))
            places = np.concatenate([places, new_places])
            codes = np.concatenate([codes, new_codes])
            ranks = np.concatenate([ranks, rng.random(len(new_places))])
            kept = _first_of_each_class(codes, ranks)
            places = places[kept]
            codes = codes[kept]
            ranks = ranks[kept]
            if len(np.unique(codes)) > MAX_RASTER_VALUES:
                raise InputError(
                    f"The label raster has over {MAX_RASTER_VALUES} values. Give one of class codes."
                )
    if not len(places):
        raise InputError("The label raster has no label in the area. Check its place and its CRS.")
    present, classes = np.unique(codes, return_inverse=True)
    class_names = [names.get(code) or class_name(code) for code in present.tolist()]
    return Labels(places, classes, _blocks(places, RASTER_BLOCK), class_names)


def _pure_pixels(
    raster: WarpedVRT, window: Window, in_area: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Places and codes of the pixels amid their own class; all pixels of a class with none such."""
    masked = raster.read(1, window=rasterio.windows.Window.from_slices(*window), masked=True)
    codes = np.nan_to_num(masked.filled(0))
    around = np.lib.stride_tricks.sliding_window_view(np.pad(codes, 1, "edge"), (3, 3))
    labelled = (codes != 0) & in_area
    pure = labelled & (around == codes[..., None, None]).all((2, 3))
    chosen = pure | (labelled & ~np.isin(codes, codes[pure]))
    corner = np.array([part.start for part in window])
    return np.argwhere(chosen) + corner, codes[chosen]


def _feature_labels(
    features: Features, field: str | None, grid: GeoBox, progress: Progress
) -> Labels:
    written = [class_name(value) for value in features.column(field, "label_field")]
    shapes = in_pixel_units(features, grid)
    pixels = [core_pixels(shape, grid.shape.yx)[0] for shape in shapes]
    names = dict(enumerate(written))  # of the features that are still in use

    def leave_out(problem: str, indices: list[int]) -> None:
        if indices:
            ids = listing([features.ids[index] for index in indices])
            progress.warn(f"Left out labels {problem}: features {ids}.")
        for index in indices:
            del names[index]

    leave_out("with no class", [index for index in names if not names[index]])
    leave_out("outside the area", [index for index in names if not len(pixels[index])])
    spelling = _one_spelling(list(names.values()), progress)
    names = {index: spelling[name] for index, name in names.items()}
    agreed = _agreed_pixels(names, pixels)
    disputed = [i for i in names if len(agreed[i]) < LEAST_AGREED_SHARE * len(pixels[i])]
    leave_out("that give one place different classes", disputed)
    if not names:
        raise InputError(
            f"{features.name} has no usable label in the area. {' '.join(progress.warnings)} "
            "Check its place and CRS."
        )

    rng = np.random.default_rng(0)
    class_names = sorted(set(names.values()), key=str.casefold)
    places = []
    classes = []
    groups = []
    ranks = []
    for index, name in names.items():
        own = rng.permutation(agreed[index])[:PIXELS_A_FIELD]
        places.append(own)
        classes.append(np.full(len(own), class_names.index(name)))
        if shapes[index].area:
            groups.append(np.full(len(own), -1 - index))  # below every block's number
        else:
            groups.append(_blocks(own, POINT_BLOCK))
        # Ranked so that a limit on pixels keeps every field before it keeps a second pixel of any.
        ranks.append(np.arange(len(own)) + rng.random())
    every = Labels(np.vstack(places), np.hstack(classes), np.hstack(groups), class_names)
    return every[_first_of_each_class(every.classes, np.hstack(ranks))]


def _agreed_pixels(names: Mapping[int, str], pixels: Sequence[np.ndarray]) -> dict[int, np.ndarray]:
    """For each named feature, those of its (pixel, 2) places that no other class claims."""
    claims: dict[tuple[int, int], set[str]] = {}
    for index, name in names.items():
        for row, column in pixels[index].tolist():
            claims.setdefault((row, column), set()).add(name)
    agreed = {}
    for index in names:
        is_agreed = [len(claims[row, column]) == 1 for row, column in pixels[index].tolist()]
        agreed[index] = pixels[index][is_agreed]
    return agreed


def _one_spelling(names: Sequence[str], progress: Progress) -> dict[str, str]:
    """Names that differ only in letter case take the commonest spelling."""
    variants: dict[str, list[str]] = {}
    for name in names:
        variants.setdefault(name.casefold(), []).append(name)
    spelling: dict[str, str] = {}
    for group in variants.values():
        distinct = list(dict.fromkeys(group))
        chosen = max(distinct, key=group.count)
        spelling |= dict.fromkeys(distinct, chosen)
        if len(distinct) > 1:
            progress.warn(
                f"Took {listing([repr(name) for name in distinct])} as one class, '{chosen}'."
            )
    return spelling


def _first_of_each_class(classes: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """The indices of each class's `PIXELS_A_CLASS` pixels of lowest rank, by class and rank."""
    order = np.lexsort((ranks, classes))
    start_of_class = np.searchsorted(classes[order], classes[order])
    return order[np.arange(len(order)) - start_of_class < PIXELS_A_CLASS]


def _blocks(places: np.ndarray, side: int) -> np.ndarray:
    """The number of the square block that each of the (pixel, 2) places lies in."""
    down, across = (places // side).T
    return down * MAX_BLOCKS_ACROSS + across
