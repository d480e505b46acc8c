"""Labels as pixels: from points, polygons or a raster, with their names made consistent."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from odc.geo.geobox import GeoBox
from rasterio.vrt import WarpedVRT

from kgvsf.data.windows import CHIP, tiles
from kgvsf.errors import InputError
from kgvsf.progress import Progress
from kgvsf.sources.vectors.area import Area, pixels_in
from kgvsf.sources.vectors.features import Features, read_features
from kgvsf.sources.vectors.parcel_pixels import core_pixels, in_pixel_units
from kgvsf.wording import listing

PIXELS_A_FIELD, PIXELS_A_CLASS, MAX_CLASSES = 12, 400, 60
POINT_BLOCK, RASTER_BLOCK = 8, 24  # pixels; labels in one block are never split between folds


@dataclass(frozen=True)
class Labels:
    places: np.ndarray  # (pixel, 2) rows and columns
    classes: np.ndarray  # indices into `names`
    groups: np.ndarray  # the field or block of each pixel
    names: list[str]

    def __getitem__(self, kept: np.ndarray) -> "Labels":
        present, classes = np.unique(self.classes[kept], return_inverse=True)
        return Labels(
            self.places[kept], classes, self.groups[kept], [self.names[i] for i in present]
        )

    def checked(self, progress: Progress) -> "Labels":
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
    if isinstance(source, Path) and source.suffix.lower() in (".tif", ".tiff", ".img"):
        try:
            with rasterio.open(
                source, driver="HFA" if source.suffix.lower() == ".img" else "GTiff"
            ) as raster:
                return raster_labels(raster, grid, area, {})
        except rasterio.errors.RasterioError as error:
            raise InputError(
                f"Cannot read {source} as a georeferenced raster. Export it as a GeoTIFF."
            ) from error
    return _feature_labels(read_features(source), field, grid, progress)


def raster_labels(raster: Any, grid: GeoBox, area: Area | None, names: Mapping[int, str]) -> Labels:
    """A seeded sample of pixels whose neighbours all agree. 0 and no data are unlabelled."""
    rng, found = np.random.default_rng(0), [np.empty((0, 4))]
    with WarpedVRT(
        raster, crs=str(grid.crs), transform=grid.affine, width=grid.width, height=grid.height
    ) as warped:
        for window in tiles((slice(0, grid.height), slice(0, grid.width)), CHIP):
            values = np.nan_to_num(
                warped.read(
                    1, window=rasterio.windows.Window.from_slices(*window), masked=True
                ).filled(0)
            )
            around = np.lib.stride_tricks.sliding_window_view(np.pad(values, 1, "edge"), (3, 3))
            labelled = (values != 0) & pixels_in(area, grid[window])
            pure = labelled & (around == values[..., None, None]).all((2, 3))
            places = np.argwhere(pure | (labelled & ~np.isin(values, values[pure])))
            rows = np.c_[
                places + np.array([window[0].start, window[1].start]),
                values[*places.T],
                rng.random(len(places)),
            ]
            found = [_first_of_each(np.concatenate([*found, rows]), PIXELS_A_CLASS)]
            if len(np.unique(found[0][:, 2])) > 255:
                raise InputError("The label raster has over 255 values. Give one of class codes.")
    places = found[0][:, :2].astype(np.int64)
    codes, classes = np.unique(found[0][:, 2], return_inverse=True)
    if not len(places):
        raise InputError("The label raster has no label in the area. Check its place and its CRS.")
    return Labels(
        places,
        classes,
        _blocks(places, RASTER_BLOCK),
        [names.get(code) or class_name(code) for code in codes.tolist()],
    )


def _feature_labels(
    features: Features, field: str | None, grid: GeoBox, progress: Progress
) -> Labels:
    names = [class_name(value) for value in features.column(field, "label_field")]
    shapes = in_pixel_units(features, grid)
    pixels = [core_pixels(shape, grid.shape.yx)[0] for shape in shapes]

    def drop(problem: str, test: Callable[[int], bool]) -> None:
        if bad := [index for index in range(len(names)) if names[index] and test(index)]:
            progress.warn(
                f"Left out labels {problem}: features {listing([features.ids[i] for i in bad])}."
            )
            for index in bad:
                names[index] = ""

    if blank := [id_ for id_, name in zip(features.ids, names, strict=True) if not name]:
        progress.warn(f"Left out labels with no class: features {listing(blank)}.")
    drop("outside the area", lambda index: not len(pixels[index]))
    spelling = _one_spelling(names, progress)
    names = [spelling.get(name, "") for name in names]
    rng, claims = np.random.default_rng(0), dict[tuple[int, int], set[str]]()
    for name, own in zip(names, pixels, strict=True):
        for row, column in own.tolist() if name else []:
            claims.setdefault((row, column), set()).add(name)
    agreed = [
        own[[len(claims.get((r, c), ())) == 1 for r, c in own.tolist()]] if len(own) else own
        for own in pixels
    ]
    drop(
        "that give one place different classes",
        lambda index: len(agreed[index]) < 0.5 * len(pixels[index]),
    )
    if not any(names):
        raise InputError(
            f"{features.name} has no usable label in the area. {' '.join(progress.warnings)} "
            "Check its place and CRS."
        )

    ordered, rows = sorted(set(names) - {""}, key=str.casefold), []
    for index in (index for index, name in enumerate(names) if name):
        places = rng.permutation(agreed[index])[:PIXELS_A_FIELD]
        group = (
            np.full(len(places), -1 - index) if shapes[index].area else _blocks(places, POINT_BLOCK)
        )
        # Ranked so that a limit on pixels keeps every field before it keeps a second pixel of any.
        rank = np.arange(len(places)) + rng.random()
        rows.append(np.c_[places, np.full(len(places), ordered.index(names[index])), rank, group])
    table = _first_of_each(np.concatenate(rows), PIXELS_A_CLASS).astype(np.int64)
    return Labels(table[:, :2], table[:, 2], table[:, 4], ordered)


def _one_spelling(names: Sequence[str], progress: Progress) -> dict[str, str]:
    """Names that differ only in letter case take the commonest spelling."""
    variants: dict[str, list[str]] = {}
    for name in filter(None, names):
        variants.setdefault(name.casefold(), []).append(name)
    spelling: dict[str, str] = {}
    for group in variants.values():
        distinct = list(dict.fromkeys(group))
        spelling |= dict.fromkeys(distinct, chosen := max(distinct, key=group.count))
        if len(distinct) > 1:
            progress.warn(
                f"Took {listing([repr(name) for name in distinct])} as one class, '{chosen}'."
            )
    return spelling


def _first_of_each(rows: np.ndarray, most: int) -> np.ndarray:
    """Of each class (column 2), the rows of lowest rank (column 3)."""
    rows = rows[np.lexsort((rows[:, 3], rows[:, 2]))]
    return rows[np.arange(len(rows)) - np.searchsorted(rows[:, 2], rows[:, 2]) < most]


def _blocks(places: np.ndarray, side: int) -> np.ndarray:
    return places[:, 0] // side * 1_000_000 + places[:, 1] // side
