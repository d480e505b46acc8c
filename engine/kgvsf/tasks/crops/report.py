"""Account for a crop map: accuracy, hectares, where to label next, and the report."""

from typing import Any

import numpy as np
import shapely
import torch

from kgvsf.data.indices import NDVI
from kgvsf.errors import InputError
from kgvsf.outputs import styles
from kgvsf.outputs.chart import Chart, Marks
from kgvsf.outputs.files import OutputFiles
from kgvsf.outputs.reading import thumbnail, values_at
from kgvsf.outputs.report import Picture, Table
from kgvsf.outputs.vector_file import write_features
from kgvsf.progress import Progress
from kgvsf.sources.vectors.cover import are_inside, centres_of, points_inside
from kgvsf.sources.vectors.features import Features
from kgvsf.sources.vectors.parcel_pixels import core_pixels, in_pixel_units
from kgvsf.tasks.crops.class_map import ClassMap
from kgvsf.tasks.crops.classifier import Classifier, Validation
from kgvsf.tasks.crops.hectares import adjusted_areas, allocate
from kgvsf.tasks.crops.labels import class_name
from kgvsf.tasks.crops.season import Described, Season, ndvi_course
from kgvsf.wording import listing

SUGGESTIONS = 20
_METHODS = {
    "result": "Result",
    "forest": "Random forest",
    "spectral": "Spectral alone",
    "spear": "SPEAR-NeXT alone",
    "kgvsf": "KG-VSF alone",
}


def cross_validation(
    validation: Validation, names: list[str]
) -> tuple[str, list[Table], dict[str, Any]]:
    """Verdict, tables and facts."""
    tested = np.unique(validation.truth)
    if len(tested) < 2:
        return (
            "There are too few labels to measure the accuracy: label two places for each class.",
            [],
            {},
        )
    matrices, f1 = {}, {}
    for method, guess in validation.guesses.items():
        matrices[method] = matrix = np.zeros((len(names), len(names)))
        np.add.at(matrix, (validation.truth, guess), validation.weight)
        f1[method] = (2 * matrix.diagonal() / np.maximum(matrix.sum(0) + matrix.sum(1), 1e-9))[
            tested
        ]
    places = round(validation.weight.sum())
    macro = {method: float(f1[method].mean()) for method in _METHODS}
    scores = [
        [names[code], *(f"{f1[m][row]:.2f}" for m in _METHODS)] for row, code in enumerate(tested)
    ]
    confusion = [
        [names[code], *(f"{value:.3g}" for value in matrices["result"][code].round(1))]
        for code in tested
    ]
    note = (
        "Each field or block is held out whole and counts once. Labels are no random sample "
        "of the map."
    )
    tables = [
        Table(
            "F1 by class",
            ["Class", *_METHODS.values()],
            [*scores, ["Mean", *(f"{v:.2f}" for v in macro.values())]],
            note,
        ),
        Table("Confusion matrix", ["Label (down), map (across)", *names], confusion),
    ]
    verdict = (
        f"Mean F1 {macro['result']:.2f} on {places} held-out fields or blocks here; "
        f"a random forest on the same labels gets {macro['forest']:.2f}."
    )
    return verdict, tables, {"backtest": {"places": places, "macro_f1": macro}}


def areas(
    made: ClassMap,
    season: Season,
    reference: Features | None,
    output_files: OutputFiles,
    progress: Progress,
) -> tuple[Table, dict[str, Any]]:
    """Writes the table of areas too."""
    names, header = list(made.names), ["class", "pixel_count_hectares"]
    columns = [made.hectares]
    note = (
        "Pixel counts are biased by the map's errors. For defensible areas, set sample_size, "
        "fill in the sample, and give it as validation."
    )
    if reference is not None:
        adjusted = adjusted_areas(
            made.hectares, _sample_counts(made, season, reference, names, output_files, progress)
        )
        header += ["adjusted_hectares", "plus_minus_95"]
        columns = [
            np.pad(made.hectares, (0, len(names) - len(made.names))),
            adjusted.hectares,
            adjusted.half_width,
        ]
        note = (
            "Error-adjusted from the validation sample (Olofsson et al. 2014); overall accuracy "
            f"{adjusted.accuracy:.0%}. "
            "This holds only if the sample was drawn at random within this map's classes."
        )
    rows = [
        [name, *values] for name, values in zip(names, np.round(columns, 2).T.tolist(), strict=True)
    ]
    output_files.write_table(header, rows)
    return Table("Hectares", header, rows, note), {
        "hectares": [dict(zip(header, row, strict=True)) for row in rows]
    }


def _sample_counts(
    made: ClassMap,
    season: Season,
    reference: Features,
    names: list[str],
    output_files: OutputFiles,
    progress: Progress,
) -> np.ndarray:
    """(map class, reference class); reference classes that the map lacks are added to `names`."""
    grid, pairs = season.cube.grid, []
    answers = [
        class_name(value)
        for value in reference.column("reference", "the validation layer's attribute")
    ]
    if blank := [id_ for id_, answer in zip(reference.ids, answers, strict=True) if not answer]:
        raise InputError(
            f"The validation sample has no reference at features {listing(blank)}. Leaving "
            "points out biases it: fill them in."
        )
    strata = reference.columns.get("stratum", [None] * len(answers))
    points = shapely.point_on_surface(reference.to(grid.crs.proj))  # type: ignore[union-attr]
    inside = are_inside(season.area, grid, points)
    known = [class_name(name).casefold() for name in names]
    for id_, shape, answer, stratum, is_inside in zip(
        reference.ids, in_pixel_units(reference, grid), answers, strata, inside, strict=True
    ):
        places = core_pixels(shape.point_on_surface(), grid.shape.yx)[0]
        code = int(values_at(output_files.stage(), places)[0, 0]) if len(places) else 0
        if not code:
            progress.warn(f"Validation feature {id_} is off the map, and is left out.")
            continue
        if not is_inside:
            progress.warn(f"Validation feature {id_} is outside the area, and is left out.")
            continue
        if stratum not in (None, code):
            raise InputError(
                f"Validation feature {id_} was drawn from another map. Use the labels and "
                "settings of that one, or draw a new sample."
            )
        if answer.casefold() not in known:
            names.append(answer)
            known.append(answer.casefold())
        pairs.append((made.codes.index(code), known.index(answer.casefold())))
    counts = np.zeros((len(made.names), len(names)))
    np.add.at(counts, tuple(np.reshape(pairs, (-1, 2)).astype(int).T), 1)
    if thin := [
        n
        for n, row, size in zip(made.names, counts, made.pixels, strict=True)
        if row.sum() < min(2, size)
    ]:
        raise InputError(
            f"The validation sample has under two points mapped as {listing(thin)}. Draw one "
            "with sample_size."
        )
    return counts


def write_sample(made: ClassMap, season: Season, size: int, output_files: OutputFiles) -> None:
    """Shuffled, and with codes rather than names, so that the map does not lead whoever fills it in."""
    counts = allocate(made.pixels, made.hectares, size)
    parts = [draws[:count] for draws, count in zip(made.draws, counts, strict=True)]
    order = np.random.default_rng(0).permutation(sum(map(len, parts)))
    strata = np.repeat(made.codes, [len(part) for part in parts])[order].tolist()
    columns = {"reference": [None] * len(order), "stratum": strata}
    grid = season.cube.grid
    points = points_inside(season.area, grid, np.concatenate(parts)[order])
    write_features(output_files.stage(".sample.gpkg", "sample"), points, grid.crs, columns)


def write_suggestions(
    classifier: Classifier,
    season: Season,
    places: np.ndarray,
    sample: Described,
    output_files: OutputFiles,
) -> None:
    """Doubtful pixels that many others resemble, and that are unlike each other."""
    grid = season.cube.grid
    # A pixel whose centre is outside shows more of the neighbour than of the field.
    if (inside := are_inside(season.area, grid, centres_of(grid, places))).any():
        places = places[inside]
        sample = {name: values[np.flatnonzero(inside)] for name, values in sample.items()}
    votes, unknown = classifier(sample)
    best = votes.topk(2, 1)
    points = classifier.spaces["spectral"](sample["spectral"])
    nearness = torch.exp(-((torch.cdist(points, points) / classifier.reach * 2) ** 2))
    doubt, chosen = torch.where(unknown, 1, 1 - best.values[:, 0] + best.values[:, 1]), []
    for _ in range(min(SUGGESTIONS, len(points))):
        chosen.append(pick := int((doubt * (nearness @ doubt)).argmax()))
        doubt = doubt * (1 - nearness[pick])
    reasons = [
        "like no label"
        if unknown[row]
        else " or ".join(classifier.names[code] for code in best.indices[row])
        for row in chosen
    ]
    columns: dict[str, list[Any]] = {"rank": list(range(1, len(chosen) + 1)), "doubt": reasons}
    suggested = points_inside(season.area, grid, places[chosen])
    write_features(
        output_files.stage(".label-next.gpkg", "label_next"), suggested, grid.crs, columns
    )


def picture(made: ClassMap, output_files: OutputFiles) -> Picture:
    palette = np.full((65_536, 3), 255, np.uint8)
    palette[made.codes] = [styles.rgb(colour) for colour in made.colours]
    return Picture(
        "Classes, in the colours of the curves below; grey is unknown",
        palette[thumbnail(output_files.stage(), [1])[0]],
    )


def ndvi_chart(
    made: ClassMap, season: Season, sample: Described, classes: np.ndarray
) -> list[Chart]:
    ndvi = ndvi_course(sample["spectral"])
    marks = [
        Marks(
            made.names[code],
            made.colours[code],
            "line",
            season.steps.tolist(),
            ndvi[classes == code].mean(0).tolist(),
        )
        for code in np.unique(classes)
    ]
    return [Chart("Mean NDVI of each class", marks)] * NDVI.fits(season.cube.bands)
