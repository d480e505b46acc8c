"""Read a column of numbers, whose decimal and thousands marks are judged by all of its cells."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kgvsf.errors import InputError

# Text as it is written; a number where a spreadsheet or a layer typed it so.
Cell = str | float

NEGATIVE_FILL_VALUES = (-99.0, -99.9, -99.99, -999.0, -999.9, -6999.0, -7999.0, -9999.0, -9999.9)
_MISSING = re.compile(r"|na|#?n/a|n\.a\.|nan|null|none|m|missing|[-\u2013\u2014*]+|[?.]", re.I)
_NUMBER = re.compile(
    r"(?P<sign>[-+]?)(?P<digits>\d{1,3}(?P<mark>[ '.,])\d{3}(?:(?P=mark)\d{3})*(?:(?!(?P=mark))[.,]\d+)?"
    r"|\d+[.,]?\d*|[.,]\d+)(?P<exponent>[eE][-+]?\d+)? ?(?P<unit>[%°a-zA-Z][^\s.,]*)?"
)
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_OTHER_MARK = {".": ",", ",": "."}
_PLAIN_SIGNS = str.maketrans("\u2212\u2019", "-'")


class Numbers(NamedTuple):
    """Values, NaN where a cell is empty; and the unit that the cells carry, as in `25%`."""

    values: NDArray[np.float64]
    unit: str


def is_missing(cell: Cell) -> bool:
    """Whether a cell is empty, or says so."""
    return bool(_MISSING.fullmatch(cell) if isinstance(cell, str) else np.isnan(cell))


def is_number(cell: Cell) -> bool:
    """Whether a cell is a number, with a unit or without."""
    return not isinstance(cell, str) or bool(_parts(cell))


def decimal_marks(cells: Iterable[Cell]) -> set[str]:
    """The decimal marks that the cells leave no doubt about."""
    found = (_parts(cell) for cell in set(cells) if isinstance(cell, str))
    return {_decimal_mark(parts["digits"]) for parts in found if parts} - {""}


def read_numbers(
    cells: Sequence[Cell], places: Sequence[str], title: str, usual_mark: str = ""
) -> Numbers:
    """`places` say where each cell is, for messages. `usual_mark` is the file's decimal mark."""

    def refusal(text: str, remedy: str) -> InputError:
        return InputError(f"{places[cells.index(text)]}: {title} is '{text}'{remedy}.")

    written = {}
    for cell in dict.fromkeys(cells):
        if isinstance(cell, str) and not is_missing(cell):
            if not (parts := _parts(cell)):
                raise refusal(cell, ". Write a plain number or leave the cell empty")
            written[cell] = parts
    doubtful = [text for text, parts in written.items() if _EITHER_WAY.fullmatch(parts["digits"])]
    mark = _column_mark([parts["digits"] for parts in written.values()], usual_mark)
    if doubtful and not mark:
        raise refusal(
            doubtful[0],
            ", whose mark may set off thousands or decimals. Write numbers with a decimal point "
            "and no thousands separator",
        )
    value_of = {text: _value(parts, mark) for text, parts in written.items()}
    measured = [text for text in written if value_of[text] not in (0, *NEGATIVE_FILL_VALUES)]
    units = {written[text]["unit"] or "": text for text in measured}
    if len(units) > 1:
        raise refusal(units[max(units)], ", unlike other cells. Write plain numbers in one unit")
    values = np.array(
        [value_of.get(cell, np.nan) if isinstance(cell, str) else cell for cell in cells], float
    )
    return Numbers(np.where(np.isfinite(values), values, np.nan), next(iter(units), ""))


def _parts(text: str) -> re.Match[str] | None:
    return _NUMBER.fullmatch(unicodedata.normalize("NFKC", text).translate(_PLAIN_SIGNS))


def _decimal_mark(digits: str) -> str:
    """What these digits alone show; nothing for `12` or `1,234`."""
    marks = re.findall(r"[.,]", digits)
    if not marks or _EITHER_WAY.fullmatch(digits):
        return ""
    if marks.count(marks[-1]) > 1:
        return _OTHER_MARK[marks[-1]]
    return marks[-1]


def _column_mark(column: list[str], usual_mark: str) -> str:
    """The decimal mark for cells such as `1,234`; nothing if it cannot be told."""
    if certain := set(map(_decimal_mark, column)) - {""}:
        return certain.pop() if len(certain) == 1 else ""
    doubtful = [digits for digits in column if _EITHER_WAY.fullmatch(digits)]
    marks = {digits[-4] for digits in doubtful}
    if usual_mark or len(marks) != 1:
        return usual_mark
    (mark,) = marks
    whole = [digits for digits in column if digits.isdigit() and int(digits)]
    are_hundreds = bool(whole) and all(100 <= int(digits) < 1000 for digits in whole)
    if are_hundreds and all(int(digits[:-4]) < 100 for digits in doubtful):
        return _OTHER_MARK[mark]  # 1,131 beside 922
    return "." if mark == "." else ""


def _value(parts: re.Match[str], column_mark: str) -> float:
    mark = _decimal_mark(parts["digits"]) or column_mark or "."
    digits = re.sub(rf"[ '{_OTHER_MARK[mark]}]", "", parts["digits"]).replace(",", ".")
    return float(parts["sign"] + digits + (parts["exponent"] or ""))
