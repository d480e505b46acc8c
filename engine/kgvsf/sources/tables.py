"""Read a dated table as people save it: any usual separator, date spelling and decimal mark."""

import csv
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from dateutil import parser

from kgvsf.days import date_of, day_number, iso
from kgvsf.errors import InputError
from kgvsf.wording import listing

MAX_BYTES = 100_000_000
FIRST_YEAR, LAST_YEAR = 1850, 2100  # of station records and of climate projections
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "?"}
_FILL_VALUES = {-999.0, -9999.0, -99.0, -99.9, -999.9, -9999.9}
_NUMERIC_DATE = re.compile(r"(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4}|\d{2})(?!\d)")
_DATE_COLUMNS = (
    ("date",),
    ("time",),
    ("year", "doy"),
    ("year", "mo", "dy"),
    ("year", "month", "day"),
)
_SPREADSHEET_EPOCH = day_number(date(1899, 12, 30))


@dataclass(frozen=True)
class DatedTable:
    lines: list[int]  # of each row in the file
    days: list[int]
    columns: dict[str, list[float]]  # NaN where a cell is empty
    units: dict[str, str] = field(default_factory=dict)  # as the header gives them, in brackets


def read_dated_table(path: Path, wanted: Collection[str]) -> DatedTable:
    """The dates and those of the `wanted` columns that the file has; others are ignored."""
    titles, rows = _split(path, _text(path), wanted)
    header = [_name(title) for title in titles]
    names = [name for name in header if name in wanted]
    if repeated := [name for name in ("date", *names) if header.count(name) > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]}. Remove or rename one.")
    where, dated = f"{path}, line", [header.index(name) for name in _date_columns(header)]
    return DatedTable(
        [line for line, _ in rows],
        _days(where, [(line, _date_text([row[index] for index in dated])) for line, row in rows]),
        {
            name: [_number(where, name, line, row[header.index(name)]) for line, row in rows]
            for name in names
        },
        {
            name: "".join(re.findall(r"[(\[](.*)[)\]]", titles[header.index(name)])).lower()
            for name in names
        },
    )


def numbers_or_days(
    name: str, ids: Sequence[Any], values: Sequence[Any]
) -> tuple[np.ndarray, bool]:
    """An attribute as numbers, or as day numbers if it holds dates; and whether it does."""
    cells = [
        (id_, "" if value is None else str(value).strip())
        for id_, value in zip(ids, values, strict=True)
    ]
    filled = [index for index, (_, cell) in enumerate(cells) if cell.lower() not in _MISSING]
    is_date = any(re.search(r"\d[-/. ]\w+[-/. ]\d", cells[index][1]) for index in filled)
    result, given = np.full(len(cells), np.nan), [cells[index] for index in filled]
    where = f"{name}, feature"
    result[filled] = (
        _days(where, given) if is_date else [_number(where, "the value", *cell) for cell in given]
    )
    return result, is_date


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{path} is over {MAX_BYTES // 10**6} MB. Give one place's daily rows."
            )
        # Names, dates and numbers are ASCII, so other characters cannot change the result.
        return path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _name(title: str) -> str:
    """In lower case, and without a unit in brackets."""
    return re.sub(r"[\s-]+", "_", re.sub(r"[(\[].*[)\]]", "", title).strip().lower())


def _date_columns(header: list[str]) -> tuple[str, ...]:
    return next((names for names in _DATE_COLUMNS if set(names) <= set(header)), ())


def _date_text(cells: list[str]) -> str:
    if (
        len(cells) == 2
        and all(map(str.isdigit, cells))
        and 1 <= int(cells[1]) <= 366
        and FIRST_YEAR <= int(cells[0]) <= LAST_YEAR
    ):
        return iso(day_number(date(int(cells[0]), 1, 1)) + int(cells[1]) - 1)
    return "-".join(cells)


def _split(
    path: Path, text: str, wanted: Collection[str]
) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header is the first line with a date and a wanted column; its separator is the file's."""
    lines, has_dates = text.split("\n"), False
    for start, line in enumerate(lines):
        for separator in ",;\t|" if re.search("date|time|year", line[:10_000], re.I) else "":
            titles = next(
                csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []
            )
            header = [_name(title) for title in titles]
            has_dates |= bool(_date_columns(header))
            if _date_columns(header) and set(header) & set(wanted):
                return titles, _rows(path, lines, start + 1, separator, header)
    if has_dates:
        raise InputError(
            f"{path} has no known column. Name at least one of: {listing(list(wanted), 10)}."
        )
    raise InputError(
        f"{path} has no header with a column 'date'. Save it as CSV in UTF-8, with such a column."
    )


def _rows(
    path: Path, lines: list[str], start: int, separator: str, header: list[str]
) -> list[tuple[int, list[str]]]:
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    rows: list[tuple[int, list[str]]] = []
    try:
        for raw in reader:
            line, cells = start + reader.line_num, [cell.strip() for cell in raw]
            if any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line}: more cells than the header has. "
                    "If numbers have decimal commas, separate cells with semicolons."
                )
            cells += [""] * (len(header) - len(cells))
            is_units = not rows and not any(re.match(r"[-+.,]?\d", cell) for cell in cells)
            if (
                any(cells)
                and not (is_units and not cells[0])
                and not cells[0].startswith("#")
                and list(map(_name, cells)) != header
            ):
                rows.append((line, cells))
    except csv.Error as error:
        raise InputError(
            f"{path}, line {start + reader.line_num}: {error}. Mend its quotes."
        ) from error
    if not rows:
        raise InputError(f"{path} has a header but no rows. Add a row for each day.")
    return rows


def _number(where: str, column: str, line: int, cell: str) -> float:
    if cell.lower() in _MISSING:
        return math.nan
    text = re.sub(r"[\s']", "", cell).replace("\N{MINUS SIGN}", "-")
    if "," in text and "." in text:  # the first of the two marks groups thousands
        text = text.replace(min(",.", key=text.index), "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        raise InputError(
            f"{where} {line}: {column} is '{cell}'. Write a plain number or leave the cell empty."
        ) from None
    return math.nan if value in _FILL_VALUES else value


def _days(where: str, cells: list[tuple[int, str]]) -> list[int]:
    """All rows share one order of day and month, which some row must make plain."""
    numeric = [(line, cell, m) for line, cell in cells if (m := _NUMERIC_DATE.match(cell))]
    day_first = any(int(m[1]) > 12 or "." in m[0] for _, _, m in numeric)
    month_first = any(int(m[2]) > 12 for _, _, m in numeric)
    doubtful = [(line, cell) for line, cell, m in numeric if int(m[1]) != int(m[2])]
    if doubtful and day_first == month_first:
        line, cell = doubtful[0]
        raise InputError(
            f"{where} {line}: in '{cell}' either the day or the month could come first. "
            "Write dates as YYYY-MM-DD."
        )
    days = [_day(where, line, cell, day_first) for line, cell in cells]
    for (line, cell), day in zip(cells, days, strict=True):
        if not FIRST_YEAR <= date_of(day).year <= LAST_YEAR:
            raise InputError(
                f"{where} {line}: the year in '{cell}' is not between {FIRST_YEAR} and "
                f"{LAST_YEAR}. Correct it."
            )
    return days


def _day(where: str, line: int, cell: str, day_first: bool) -> int:
    if re.fullmatch(r"\d{5}", cell):
        return _SPREADSHEET_EPOCH + int(cell)
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", cell):
            return day_number(date.fromisoformat(cell))
        # Two different defaults expose a date that lacks its year, month or day.
        first, second = (
            parser.parse(
                cell, default=default, dayfirst=day_first and not cell[:4].isdigit()
            ).date()
            for default in (parser.isoparse("2000-01-01"), parser.isoparse("2004-03-03"))
        )
        if first == second:
            return day_number(first)
    except (ValueError, OverflowError):
        pass
    raise InputError(f"{where} {line}: '{cell}' is not a date. Write dates as YYYY-MM-DD.")
