"""A table's cells, and what was made of its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from kgvsf.progress import Progress
from kgvsf.sources.tables.numbers import Cell, Numbers, decimal_marks, read_numbers
from kgvsf.sources.tables.titles import Title
from kgvsf.wording import listing

MOST_NAMED_COLUMNS = 40
SAMPLE_ROWS = 500  # that are enough to show what a column is like


@dataclass(frozen=True)
class Places(Sequence[str]):
    """Where each row is, for messages: `farm.csv, line 3`."""

    source: str
    kind: str  # line, row or feature
    numbers: Sequence[object]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, row: Any) -> Any:
        return f"{self.source}, {self.kind} {self.numbers[row]}"

    def of(self, rows: np.ndarray) -> str:
        """The first few of the rows with these indices."""
        return f"{self.source}, {self.kind}s {listing([self.numbers[r] for r in np.unique(rows)])}"


@dataclass(eq=False)
class Column:
    """A title and the cells under it. A reader that uses it says as what, in `meaning`."""

    title: Title
    cells: list[Cell]
    meaning: str = ""


@dataclass
class Table:
    """Columns of equal length."""

    columns: list[Column]
    places: Places
    skipped: list[int] = field(default_factory=list)  # lines of totals and footnotes
    heading: str = ""  # the text above the header

    @property
    def name(self) -> str:
        """For messages."""
        return self.places.source

    @property
    def titles(self) -> list[Title]:
        """Of the columns, in order."""
        return [column.title for column in self.columns]

    def named(self, pattern: str) -> list[Column]:
        """The columns whose whole name fits a regular expression."""
        return [column for column in self.columns if column.title.is_named(pattern)]

    def numbers(self, column: Column, *, is_small: bool = False) -> Numbers:
        """Its values, with the unit that the cells or else the title's brackets give.

        A column that `is_small` has no thousands, so its `1,234` is never in doubt.
        """
        mark = self._usual_mark or ("," if is_small and _has_commas(column) else "")
        values, unit = read_numbers(column.cells, self.places, column.title.text, mark)
        return Numbers(values, unit or column.title.unit)

    def unused(self) -> list[str]:
        """The titles of the columns that were given no meaning."""
        return [c.title.text for c in self.columns if c.title.text and not c.meaning]

    def log(self, progress: Progress) -> None:
        """Say what was understood, and what was not used."""
        used = [f"'{c.title.text}' as {c.meaning}" for c in self.columns if c.meaning]
        parts = [f"{self.name}, {len(self.places)} rows."]
        if used:
            parts.append(f"Read {listing(used, MOST_NAMED_COLUMNS)}.")
        if unused := self.unused():
            parts.append(f"Not used: {listing(unused, MOST_NAMED_COLUMNS)}.")
        if self.skipped:
            parts.append(f"Left out as totals or notes: lines {listing(self.skipped)}.")
        progress.info(" ".join(parts))

    @cached_property
    def _usual_mark(self) -> str:
        marks = decimal_marks(c for column in self.columns for c in column.cells[:SAMPLE_ROWS])
        if len(marks) == 1:
            return marks.pop()
        return ""


def _has_commas(column: Column) -> bool:
    return any(isinstance(cell, str) and "," in cell for cell in column.cells)


def as_cell(value: object) -> Cell:
    """Numbers stay numbers. All else becomes text, with dates and times in ISO 8601."""
    if isinstance(value, int | float):
        return value
    return "" if value is None else str(value).strip()
