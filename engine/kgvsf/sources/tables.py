"""Read a dated table as people save it: any usual separator, date spelling and decimal mark."""

import csv
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from dateutil import parser

from kgvsf.days import day_number
from kgvsf.errors import InputError

MAX_BYTES = 100_000_000
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "?"}
_FILL_VALUES = {-999.0, -9999.0, -99.0, -99.9, -999.9, -9999.9}
_NUMERIC_DATE = re.compile(r"(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4}|\d{2})(?!\d)")
_SPREADSHEET_EPOCH = day_number(date(1899, 12, 30))


@dataclass(frozen=True)
class DatedTable:
    lines: list[int]  # of each row in the file
    days: list[int]
    columns: dict[str, list[float]]  # NaN where a cell is empty


def read_dated_table(path: Path, wanted: Collection[str]) -> DatedTable:
    """The `date` column and those of `wanted` that the file has; others are ignored."""
    header, rows = _split(path, _text(path))
    names = [name for name in header if name in wanted]
    if not names:
        raise InputError(f"{path} has no known column. Name at least one of: {', '.join(wanted)}.")
    if repeated := [name for name in ("date", *names) if header.count(name) > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]}. Remove or rename one.")
    cells = {
        name: [(line, row[header.index(name)]) for line, row in rows] for name in ("date", *names)
    }
    return DatedTable(
        [line for line, _ in rows],
        _days(path, cells["date"]),
        {name: [_number(path, name, *cell) for cell in cells[name]] for name in names},
    )


def listing(items: Sequence[object], most: int = 5) -> str:
    """The first few items, for a message."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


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


def _split(path: Path, text: str) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header is the first line with a cell `date`; the separator is the one that shows it."""
    lines = text.split("\n")
    for start, line in enumerate(lines[:100]):
        for separator in ",;\t|":
            cells = next(
                csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []
            )
            header = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
            if "date" in header and len(header) > 1:
                return header, _rows(path, lines, start + 1, separator, header)
    raise InputError(
        f"{path} has no header with a column 'date'. Save it as CSV in UTF-8, with such a column."
    )


def _rows(
    path: Path, lines: list[str], start: int, separator: str, header: list[str]
) -> list[tuple[int, list[str]]]:
    reader, rows = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True), []
    try:
        for raw in reader:
            line, cells = start + reader.line_num, [cell.strip() for cell in raw]
            if any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line}: more cells than the header has. "
                    "If numbers have decimal commas, separate cells with semicolons."
                )
            cells += [""] * (len(header) - len(cells))
            if (
                any(cells)
                and not cells[0].startswith("#")
                and cells[header.index("date")].lower() != "date"
            ):
                rows.append((line, cells))
    except csv.Error as error:
        raise InputError(
            f"{path}, line {start + reader.line_num}: {error}. Mend its quotes."
        ) from error
    if not rows:
        raise InputError(f"{path} has a header but no rows. Add a row for each day.")
    return rows


def _number(path: Path, column: str, line: int, cell: str) -> float:
    if cell.lower() in _MISSING:
        return math.nan
    text = re.sub(r"[\s']", "", cell).replace("\N{MINUS SIGN}", "-")
    if "," in text and "." in text:  # the first of the two marks groups thousands
        text = text.replace(min(",.", key=text.index), "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        raise InputError(
            f"{path}, line {line}: {column} is '{cell}'. Write a plain number or leave the cell empty."
        ) from None
    return math.nan if value in _FILL_VALUES else value


def _days(path: Path, cells: list[tuple[int, str]]) -> list[int]:
    """All rows share one order of day and month, which some row must make plain."""
    numeric = [(line, cell, m) for line, cell in cells if (m := _NUMERIC_DATE.match(cell))]
    day_first = any(int(m[1]) > 12 or "." in m[0] for _, _, m in numeric)
    month_first = any(int(m[2]) > 12 for _, _, m in numeric)
    doubtful = [(line, cell) for line, cell, m in numeric if int(m[1]) != int(m[2])]
    if doubtful and day_first == month_first:
        line, cell = doubtful[0]
        raise InputError(
            f"{path}, line {line}: in '{cell}' either the day or the month could come first. "
            "Write dates as YYYY-MM-DD."
        )
    return [_day(path, line, cell, day_first) for line, cell in cells]


def _day(path: Path, line: int, cell: str, day_first: bool) -> int:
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
    raise InputError(f"{path}, line {line}: '{cell}' is not a date. Write dates as YYYY-MM-DD.")
