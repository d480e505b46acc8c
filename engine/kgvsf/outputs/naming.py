"""The names of a job's files: the output's stem, then an ending such as `.quality.tif`."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePath

RASTER_SUFFIXES = (".tif", ".tiff")
ATTRIBUTE_TABLE = ".aux.xml"


@dataclass(frozen=True)
class OutputName:
    """The output that the user named, and the files that are named after it."""

    path: Path
    is_folder: bool = False  # its files then lie within it, and an ending is a whole name
    is_users_choice: bool = True  # as against the name of one part of a larger job

    @property
    def folder(self) -> Path:
        return self.path if self.is_folder else self.path.parent

    @property
    def stem(self) -> str:
        return "" if self.is_folder else self.path.stem

    @property
    def main(self) -> str:
        """The ending of the main file; empty for a folder."""
        return "" if self.is_folder else self.path.suffix

    @property
    def provenance(self) -> str:
        """The ending of the provenance file."""
        return "adaptation.json" if self.is_folder else ".json"

    def file(self, ending: str) -> Path:
        return self.folder / (self.stem + ending)

    def may_replace(self, ending: str) -> bool:
        """Naming a file as the output is the user's leave to replace it, whatever it holds."""
        return self.is_users_choice and ending == self.main


def suffix_of(ending: str) -> str:
    """`.tif` of `.quality.tif`."""
    return PurePath(f"name{ending}").suffix


def with_suffix(ending: str, suffix: str) -> str:
    return ending.removesuffix(suffix_of(ending)) + suffix


def is_raster(ending: str) -> bool:
    return suffix_of(ending).lower() in RASTER_SUFFIXES


def alternatives(ending: str, word: str = "new") -> Iterator[str]:
    """`.csv`, then `.new.csv`, `.new-2.csv` and so on."""
    yield ending
    yield with_suffix(ending, f".{word}{suffix_of(ending)}")
    for number in count(2):
        yield with_suffix(ending, f".{word}-{number}{suffix_of(ending)}")


def derived_endings(ending: str) -> list[str]:
    """What GDAL and SQLite keep beside a file, and would wrongly trust of its successor."""
    if is_raster(ending):
        return [ending + ATTRIBUTE_TABLE, f"{ending}.ovr"]
    if suffix_of(ending) == ".gpkg":
        return [f"{ending}-wal", f"{ending}-shm"]
    return []
