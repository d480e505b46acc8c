"""Digests of what a file says, so that merely opening it in QGIS does not count as a change."""

import hashlib
import html
import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from kgvsf.outputs.naming import ATTRIBUTE_TABLE

FILE_LISTS = ("files", "earlier_files")  # the keys of a provenance that hold digests
UNREADABLE = "unreadable"


def digest_of(path: Path) -> str:
    """Of a GeoPackage its rows, of a `.aux.xml` its attribute table, of other files their bytes."""
    try:
        if path.suffix == ".gpkg":
            return _rows_digest(path)
        if path.name.endswith(ATTRIBUTE_TABLE):
            return value_digest(attribute_table_cells(path))
        if path.suffix == ".json" and (provenance := read_provenance(path)):
            return provenance_digest(provenance)
        with path.open("rb") as file:
            return _short(hashlib.file_digest(file, "sha256"))
    except (OSError, sqlite3.Error):
        return UNREADABLE


def value_digest(value: object) -> str:
    """Of anything that JSON can hold."""
    return _short(hashlib.sha256(json.dumps(value, sort_keys=True).encode()))


def provenance_digest(provenance: dict[str, Any]) -> str:
    """It lists its own digest, so its lists of files are left out."""
    return value_digest({key: provenance[key] for key in provenance if key not in FILE_LISTS})


def read_provenance(path: Path) -> dict[str, Any] | None:
    """None unless some release of the engine wrote that file."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    is_ours = isinstance(content, dict) and "engine" in content and "request" in content
    return content if is_ours else None


def attribute_table_cells(path: Path) -> list[str]:
    """The rest of a `.aux.xml` is statistics, which GDAL adds whenever a raster is shown."""
    cells = re.findall(r"<F>([^<]*)</F>", path.read_text("utf-8", errors="replace"))
    # GDAL writes a count of 12.0 back as 12.
    return [re.sub(r"^(\d+)\.0$", r"\1", html.unescape(cell)) for cell in cells]


@contextmanager
def geopackage(path: Path) -> Iterator[sqlite3.Connection]:
    """Read through SQLite, since edits saved in QGIS may still lie in the `-wal` file."""
    has_log = Path(f"{path}-wal").exists()
    with closing(sqlite3.connect(_read_only_address(path, has_log), uri=True)) as database:
        yield database


def _read_only_address(path: Path, has_log: bool) -> str:
    # Without `immutable`, SQLite would leave a log of its own behind.
    address = path.absolute().as_uri().removeprefix("file:")
    if not address.startswith("///"):  # SQLite wants a Windows share's host within the path
        address = f"//{address}"
    return f"file:{address}?{'mode=ro' if has_log else 'immutable=1'}"


def _rows_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with geopackage(path) as database:
        listing = "SELECT table_name FROM gpkg_contents ORDER BY table_name"
        for (table,) in database.execute(listing).fetchall():
            quoted = table.replace('"', '""')
            rows = database.execute(f'SELECT * FROM "{quoted}"')
            digest.update(repr([table, *(column[0] for column in rows.description)]).encode())
            for row in rows:
                digest.update(repr(row).encode())
    return _short(digest)


def _short(digest: Any) -> str:
    return str(digest.hexdigest()[:16])
