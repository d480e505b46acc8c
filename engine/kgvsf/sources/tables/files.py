"""Find the tables in a text file or a workbook, among its titles, units, notes and totals."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from kgvsf.errors import InputError
from kgvsf.sources.tables.dates import as_text
from kgvsf.sources.tables.numbers import Cell, is_missing
from kgvsf.sources.tables.table import SAMPLE_ROWS, Column, Places, Table, as_cell
from kgvsf.sources.tables.titles import Title

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_BYTES = 100_000_000
MOST_LINES_ABOVE = 300  # of text, before the header
LONGEST_HEADER = 20_000  # letters
MOST_UNIT_ROWS = 2  # a Campbell logger writes the units, and then the statistics

IsHeader = Callable[[Sequence[Title]], bool]
Row = tuple[int, list[Cell]]  # its line or row number, and its cells

_SEPARATORS = ",;\t|"
_STARTS_WITH_NUMBER = re.compile(r"[\s\"]*[-+]?\d")
_VALUE = re.compile(r"(?!(0[.,]1|1/10) ?[^\d\s]|\d+ ?c?m$)[-+.,]?\d|.*\d{4}")
_UNIT_AT_END = re.compile(r"(?:\bin|[:=])\s+((?:0\.1 ?)?(?:deg\w* )?[^\s,]+)[\s,;]*$")
# A heading such as "Rain in Leuven" describes no column.
_PLACE_OR_YEAR = re.compile(r"\b(?!Cels|Fahr|Kelv|Deg|Inch|Lang|Watt)[A-Z][a-z]{2}|\d{4}|^[\d.]+$")
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average|avg|min(imum)?|max(imum)?)\W*", re.I)


def split_layer(source: Path) -> tuple[Path, str | None]:
    """The file, and the layer or sheet that QGIS's spelling `FILE|layername=NAME` names."""
    file, *options = re.split(r"\|(?=\w+=)", str(source))
    for option in options:
        if not option.startswith("layername="):
            raise InputError(
                f"Cannot apply '{option}' to {file}. Only |layername=NAME is understood; export "
                "the features that you mean."
            )
    return Path(file), options[-1].removeprefix("layername=") if options else None


def is_table(source: Path) -> bool:
    """Whether its name is that of a text table or a workbook."""
    return split_layer(source)[0].suffix.lower() in TEXT_SUFFIXES + WORKBOOK_SUFFIXES


def find_tables(source: Path, is_header: IsHeader, *, exact_text: bool = False) -> list[Table]:
    """The tables whose titles satisfy `is_header`. There are several if the header changes.

    With `exact_text`, a file that is not UTF-8 is refused. Otherwise only its accents are lost.
    """
    path, sheet = split_layer(source)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _in_workbook(path, sheet, is_header)
    lines = read_text(path, exact=exact_text).split("\n")
    worded = (i for i, line in enumerate(lines) if line and not _STARTS_WITH_NUMBER.match(line))
    for index in islice(worded, MOST_LINES_ABOVE):
        if separator := _separator(lines, index, is_header):
            rows = _text_rows(path, lines, index, separator)
            return _tables(path.name, "line", lines[:index], rows, is_header)
    return []


def read_text(path: Path, *, exact: bool = False) -> str:
    """A file of UTF-8 text, if it is not too large for a table."""
    try:
        _check_size(path)
        return path.read_text("utf-8-sig", errors="strict" if exact else "replace")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error


def _check_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB. Give only the rows you need.")


def _separator(lines: list[str], index: int, is_header: IsHeader) -> str:
    """The separator that makes this line a header; or nothing."""
    line = lines[index][:LONGEST_HEADER]
    separators = [separator for separator in _SEPARATORS if separator in line]
    for separator in sorted(separators, key=line.count, reverse=True):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        if is_header(_titles(cells)):
            return separator
    # Spaces also separate the words of a heading, so the rows below must agree with the line.
    below = [text.split() for text in lines[index + 1 :][: MOST_UNIT_ROWS + 1] if text.strip()]
    agrees = below and all(len(cells) == len(line.split()) for cells in below)
    if not separators and agrees and is_header(_titles(line.split())):
        return " "
    return ""


def _text_rows(path: Path, lines: list[str], start: int, separator: str) -> Iterator[Row]:
    table = (line.strip(" ") + "\n" for line in lines[start:])
    reader = csv.reader(table, delimiter=separator, skipinitialspace=True)
    last = start
    try:
        for cells in reader:
            # An open quote takes in the rest of the file as one cell.
            if cells and cells[-1].endswith("\n") and start + reader.line_num == len(lines):
                raise csv.Error("a quote is never closed")
            yield last + 1, [cell.strip() for cell in cells]
            last = start + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path.name}, line {last + 1}: {error}. Mend its quotes.") from error


def _in_workbook(path: Path, sheet: str | None, is_header: IsHeader) -> list[Table]:
    sheets = _sheets(path)
    if sheet is not None and sheet not in sheets:
        raise InputError(f"{path} has no sheet '{sheet}'. Name one of: {', '.join(sheets)}.")
    found = {}
    for name, rows in sheets.items():
        headers = (i for i, row in enumerate(rows[:MOST_LINES_ABOVE]) if is_header(_titles(row)))
        if sheet in (None, name) and (index := next(headers, None)) is not None:
            found[name] = index
    if len(found) > 1:
        raise InputError(
            f"{path} has such a table on {len(found)} sheets: {', '.join(found)}. Name one, as in "
            f'"{path.name}|layername={next(iter(found))}".'
        )
    if not found:
        return []
    name, index = found.popitem()
    above = [" ".join(map(as_text, row)) for row in sheets[name][:index]]
    return _tables(path.name, "row", above, enumerate(sheets[name][index:], index + 1), is_header)


def _sheets(path: Path) -> dict[str, list[list[Cell]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for name in book.sheet_names
            }
    except (OSError, CalamineError) as error:
        raise InputError(
            f"Cannot read {path} as a workbook ({error}). Check the path, or save it as CSV."
        ) from error
    return {name: [list(map(as_cell, row)) for row in rows] for name, rows in sheets.items()}


def _titles(cells: Sequence[Cell]) -> list[Title]:
    return [Title(as_text(cell).strip()) for cell in cells]


def _tables(
    name: str, kind: str, above: list[str], rows: Iterable[Row], is_header: IsHeader
) -> list[Table]:
    """`rows` start with a header. A row that repeats its first title is a header again."""
    blocks: list[list[Row]] = []
    first_title: tuple[int, Cell] | None = None
    for number, cells in rows:
        first_cell = next(((i, cell) for i, cell in enumerate(cells) if cell != ""), None)
        first_title = first_title or first_cell
        if first_cell == first_title:
            blocks.append([(number, cells)])
        elif first_cell:
            _, header = blocks[-1][0]
            may_be_units = len(blocks[-1]) == 1 and len(cells) == len(header)
            if may_be_units or not _is_comment(cells):
                blocks[-1].append((number, cells))

    alike: dict[tuple[Title, ...], list[Row]] = {}
    for (_, header), *body in blocks:
        titles = _titles(header)
        for _ in range(MOST_UNIT_ROWS):
            if _starts_with_units(body):
                titles = _with_units(titles, body.pop(0)[1])
        if body and _is_comment(body[0][1]):
            del body[0]
        if is_header(titles):
            alike.setdefault(tuple(_described(title, above) for title in titles), []).extend(body)
    return [_table(name, kind, titles, body, above) for titles, body in alike.items()]


def _is_comment(cells: list[Cell]) -> bool:
    """As against a row whose first cell is a name such as #12."""
    return as_text(cells[0]).startswith("#") and not _has_values(cells[1:])


def _has_values(cells: Sequence[Cell]) -> bool:
    return any(not isinstance(cell, str) or _VALUE.match(cell) for cell in cells)


def _starts_with_units(body: list[Row]) -> bool:
    """Whether the first row has only words, and some stand above numbers or dates."""
    if not body or _has_values(body[0][1]):
        return False
    return any(
        word != "" and _has_values([cell])
        for _, cells in body[1:SAMPLE_ROWS]
        for word, cell in zip(body[0][1], cells, strict=False)
    )


def _with_units(titles: list[Title], units: list[Cell]) -> list[Title]:
    result = list(titles)
    for index, (title, unit) in enumerate(zip(titles, units, strict=False)):
        text = as_text(unit).strip("#()[] ")
        if not is_missing(text) or text == "m":
            result[index] = Title(f"{title.text} ({text})")
    return result


def _described(title: Title, above: list[str]) -> Title:
    """With the unit from a line of the header block that starts with the title."""
    if title.unit or not title.name:
        return title
    start = rf"[^a-z]*{re.escape(title.text)}(?![\w])"
    for line in above:
        if re.match(start, line, re.IGNORECASE):
            ending = _UNIT_AT_END.search(line)
            unit = Title(line).unit or (ending[1] if ending else "")
            if unit and not _PLACE_OR_YEAR.search(unit):
                return Title(f"{title.text} ({unit})")
    return title


def _table(
    name: str, kind: str, titles: Sequence[Title], body: list[Row], above: list[str]
) -> Table:
    skipped: list[int] = []
    while body and _is_footer(body[-1][1], body[0][1]):
        skipped.insert(0, body.pop()[0])
    if not body:
        raise InputError(f"{name} has a header but no rows. Add rows below it.")
    for number, cells in body:
        if any(cell != "" for cell in cells[len(titles) :]):
            raise InputError(
                f"{name}, {kind} {number}: more cells than the header has. "
                "If numbers have decimal commas, separate cells with semicolons."
            )
        cells += [""] * (len(titles) - len(cells))
    columns = [Column(title, [cells[i] for _, cells in body]) for i, title in enumerate(titles)]
    return Table(
        columns, Places(name, kind, [number for number, _ in body]), skipped, "\n".join(above)
    )


def _is_footer(cells: list[Cell], first_row: list[Cell]) -> bool:
    """A row of totals, or a remark."""
    first, *others = (as_text(cell) for cell in cells if cell != "")
    if _SUMMARY.fullmatch(first):
        return "" in cells or _has_values(first_row[:1])  # or it is somebody called Max
    return not first[0].isdigit() and not _has_values(others)
