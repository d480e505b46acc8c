"""Read one attribute of a layer as numbers or as dates."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kgvsf.progress import Progress
from kgvsf.sources.tables.dates import as_text, is_compact_date, read_times
from kgvsf.sources.tables.numbers import NEGATIVE_FILL_VALUES, is_missing, is_number, read_numbers
from kgvsf.sources.tables.table import Places, as_cell

_THREE_PARTS = re.compile(r"\w[-/. ]+\w+[-/., ]+\d")


def numbers_or_days(
    name: str, ids: Sequence[object], values: Sequence[object], progress: Progress | None = None
) -> tuple[NDArray[np.float64], bool]:
    """The numbers or days, NaN where there is none; and whether they are days."""
    cells = [as_cell(value) for value in values]
    filled = [
        row
        for row, cell in enumerate(cells)
        if not is_missing(cell) and cell not in NEGATIVE_FILL_VALUES
    ]
    # A layer of whole numbers writes 0 where it has no date.
    not_zero = [row for row in filled if as_text(cells[row]) != "0"]
    texts = [as_text(cells[row]) for row in not_zero]
    is_compact = bool(texts) and all(map(is_compact_date, texts))
    is_date = is_compact or any(_THREE_PARTS.search(t) and not is_number(t) for t in texts)

    rows = not_zero if is_date else filled
    given = [cells[row] for row in rows]
    places = Places(name, "feature", [ids[row] for row in rows])
    result = np.full(len(cells), np.nan)
    if is_date:
        result[rows] = read_times(given, places).days
    else:
        result[rows] = read_numbers(given, places, "the value").values
        result[np.isin(result, NEGATIVE_FILL_VALUES)] = np.nan
    if progress and np.isfinite(result).any():
        kind = (
            "dates" if is_date else f"numbers from {np.nanmin(result):g} to {np.nanmax(result):g}"
        )
        progress.info(f"{name}: read {np.isfinite(result).sum()} of {len(cells)} values as {kind}.")
    return result, is_date
