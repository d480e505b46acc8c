"""A crop map's hectares, the sample that audits them, and their correction by that sample."""

import numpy as np
import shapely

from kgvsf.errors import InputError
from kgvsf.outputs.report import Table
from kgvsf.outputs.result import VectorLayer
from kgvsf.progress import Progress
from kgvsf.sources.vectors.area import Area
from kgvsf.sources.vectors.cover import are_inside, points_inside
from kgvsf.sources.vectors.features import Features
from kgvsf.sources.vectors.parcel_pixels import core_pixels, in_pixel_units
from kgvsf.tasks.crops.class_map import ClassMap
from kgvsf.tasks.crops.hectares import FEWEST_POINTS, adjusted_areas, allocate
from kgvsf.tasks.crops.labels import class_name
from kgvsf.wording import listing


def draw_sample(made: ClassMap, area: Area | None, size: int) -> VectorLayer:
    """Shuffled, and with codes rather than names, so that the map does not lead whoever fills it in."""
    counts = allocate(made.pixels, made.hectares, size)
    parts = [draws[:count] for draws, count in zip(made.draws, counts, strict=True)]
    order = np.random.default_rng(0).permutation(sum(map(len, parts)))
    strata = np.repeat(made.codes, [len(part) for part in parts])[order].tolist()
    grid = made.classes.grid
    points = points_inside(area, grid, np.concatenate(parts)[order])
    return VectorLayer(points, str(grid.crs), {"reference": [None] * len(order), "stratum": strata})


def hectare_table(
    made: ClassMap, area: Area | None, reference: Features | None, progress: Progress
) -> Table:
    """By pixel count and, with a filled-in `reference` sample, adjusted for the map's errors."""
    names = made.names
    columns = {"pixel_count_hectares": made.hectares}
    note = (
        "Pixel counts are biased by the map's errors. For defensible areas, set sample_size, "
        "fill in the sample, and give it as validation."
    )
    if reference is not None:
        names, counts = _confusion(made, _checked_points(made, area, reference, progress))
        adjusted = adjusted_areas(made.hectares, counts)
        columns = {
            "pixel_count_hectares": np.pad(made.hectares, (0, len(names) - len(made.names))),
            "adjusted_hectares": adjusted.hectares,
            "plus_minus_95": adjusted.half_width,
        }
        note = (
            "Error-adjusted from the validation sample (Olofsson et al. 2014); overall accuracy "
            f"{adjusted.accuracy:.0%}. This holds only if the sample was drawn at random within "
            "this map's classes."
        )
    by_class = np.round(list(columns.values()), 2).T.tolist()
    rows = [[name, *values] for name, values in zip(names, by_class, strict=True)]
    return Table("Hectares", ["class", *columns], rows, note)


def _checked_points(
    made: ClassMap, area: Area | None, reference: Features, progress: Progress
) -> list[tuple[int, str]]:
    """The map's code and the user's answer at each point that is on the map and in the area."""
    grid = made.classes.grid
    given = reference.column("reference", "the validation layer's attribute")
    answers = [class_name(value) for value in given]
    if blank := [id_ for id_, answer in zip(reference.ids, answers, strict=True) if not answer]:
        raise InputError(
            f"The validation sample has no reference at features {listing(blank)}. Leaving "
            "points out biases it: fill them in."
        )
    strata = reference.columns.get("stratum", [None] * len(answers))
    points = shapely.point_on_surface(reference.to(grid.crs.proj))  # type: ignore[union-attr]
    inside = are_inside(area, grid, points)
    checked = []
    for number, code in enumerate(_codes_at(made, reference)):
        name = f"Validation feature {reference.ids[number]}"
        if not code:
            progress.warn(f"{name} is off the map, and is left out.")
        elif not inside[number]:
            progress.warn(f"{name} is outside the area, and is left out.")
        elif strata[number] not in (None, code):
            raise InputError(
                f"{name} was drawn from another map. Use the labels and settings of that one, or "
                "draw a new sample."
            )
        else:
            checked.append((code, answers[number]))
    return checked


def _codes_at(made: ClassMap, features: Features) -> list[int]:
    """0 for a feature that is off the map."""
    grid = made.classes.grid
    shapes = in_pixel_units(features, grid)
    places = [core_pixels(shape.point_on_surface(), grid.shape.yx)[0] for shape in shapes]
    codes = np.zeros(len(places), int)
    if on_grid := [number for number, own in enumerate(places) if len(own)]:
        codes[on_grid] = made.classes.at(np.concatenate(places))[0]
    return codes.tolist()


def _confusion(made: ClassMap, points: list[tuple[int, str]]) -> tuple[list[str], np.ndarray]:
    """The map's classes and then those only in the sample; and (map, reference) counts."""
    names = {class_name(name).casefold(): name for name in made.names}
    for _, answer in points:
        names.setdefault(answer.casefold(), answer)
    counts = np.zeros((len(made.names), len(names)))
    for code, answer in points:
        counts[made.codes.index(code), list(names).index(answer.casefold())] += 1
    is_thin = counts.sum(1) < np.minimum(FEWEST_POINTS, made.pixels)
    if thin := np.compress(is_thin, made.names).tolist():
        raise InputError(
            f"The validation sample has under two points mapped as {listing(thin)}. Draw one "
            "with sample_size."
        )
    return list(names.values()), counts
