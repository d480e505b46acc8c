"""The image files under the paths that a user gives, and what their names say of the date."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path, PurePath

from kgvsf.errors import InputError
from kgvsf.sources.imagery.layouts import PLAIN, Producer, producer_of

MAX_FILES = 100_000
IMAGE_SUFFIXES = (".tif", ".tiff", ".jp2")
FOLDERS_ABOVE = 5  # a SAFE product keeps its images so deep
FOLDERS_WITH_DATES = 3
_METADATA = re.compile(r"MTD_MSIL(2A|1C)\.xml")
_DATES = {
    r"20\d{6}T\d{6}": "%Y%m%dT%H%M%S",
    r"20\d{5}T\d{6}": "%Y%jT%H%M%S",
    r"20\d\d-\d\d-\d\d": "%Y-%m-%d",
    r"20\d\d_\d\d_\d\d": "%Y_%m_%d",
    r"20\d{6}": "%Y%m%d",
}


@dataclass(frozen=True)
class Product:
    """A SAFE product, as its metadata describes it."""

    path: PurePath
    name: str
    producer: Producer
    time: datetime | None
    offset: int  # counts


@dataclass(frozen=True)
class ImageFile:
    """One file, on the disk or in an archive."""

    path: PurePath  # an archive counts as a folder
    address: str  # for GDAL
    product: Product | None = None
    failure: InputError | None = None  # if it stands for an archive or product that is unreadable

    @property
    def is_archived(self) -> bool:
        """Whether it lies in a zip file."""
        return self.address.startswith("/vsizip/")

    @property
    def folders(self) -> list[str]:
        """The names of those above it, nearest first."""
        return [parent.name for parent in self.path.parents[:FOLDERS_ABOVE]]

    @cached_property
    def producer(self) -> Producer:
        """As far as the names tell."""
        return self.product.producer if self.product else producer_of(self.path.name, self.folders)

    def time(self, date_format: str | None) -> datetime:
        """In UTC; midnight if only a date is given."""
        if self.product and self.product.time:
            return self.product.time
        own = self.producer.date
        if own and (match := re.search(own[0], self.path.name)):
            return _time_in([match[1]], {re.escape(match[1]): own[1]}, self.path.name)
        spellings = {_pattern_of(date_format): date_format} if date_format else _DATES
        if self.producer.folder:  # ESA's own names
            spellings = spellings | _DATES
        names = [self.path.name, *self.folders[:FOLDERS_WITH_DATES]]
        return _time_in(names, spellings, self.path.name)


def image_files(paths: Sequence[Path], passed_over: list[str]) -> Iterator[ImageFile]:
    """Adds to `passed_over` the names of cubes and archives that it does not read."""
    count = 0
    for path in paths:
        for file in _under(path, None, passed_over):
            count += not file.product
            if count > MAX_FILES:
                raise InputError(
                    f"There are over {MAX_FILES} files under {paths[0]}. Give the folder of the "
                    "scenes itself."
                )
            yield file


def _under(path: Path, product: Product | None, passed_over: list[str]) -> Iterator[ImageFile]:
    suffix = path.suffix.lower()
    try:
        if path.is_dir():
            children = [child for child in sorted(path.iterdir()) if not child.name.startswith(".")]
            for metadata in (child for child in children if _METADATA.fullmatch(child.name)):
                product = _product(path, metadata.name, metadata.read_text("utf-8"))
            for child in children:
                if not (child.is_symlink() and path.resolve().is_relative_to(child.resolve())):
                    yield from _under(child, product, passed_over)
        elif suffix in IMAGE_SUFFIXES:
            yield ImageFile(path, str(path), product)
        elif suffix == ".zip" and (members := _in_archive(path)):
            yield from members
        elif suffix in (".zip", ".nc", ".tar", ".hdf"):
            passed_over.append(path.name)
    except (OSError, UnicodeError, zipfile.BadZipFile) as error:
        failure = InputError(f"Cannot read {path}: {error}. Download it again, or remove it.")
        yield ImageFile(path, str(path), failure=failure)


def _in_archive(path: Path) -> list[ImageFile]:
    """Only the files of a known producer: any other archive is none of the job's business."""
    with zipfile.ZipFile(path) as archive:
        members = [m for m in sorted(archive.namelist()) if not PurePath(m).name.startswith(".")]
        products = [
            _product((path / member).parent, PurePath(member).name, archive.read(member).decode())
            for member in members
            if _METADATA.fullmatch(PurePath(member).name)
        ]
    files = [
        ImageFile(
            path / member,
            f"/vsizip/{{{path.as_posix()}}}/{member}",
            next((one for one in products if (path / member).is_relative_to(one.path)), None),
        )
        for member in members
        if member.lower().endswith(IMAGE_SUFFIXES)
    ]
    return [file for file in files if file.producer is not PLAIN]


def _product(folder: PurePath, metadata_name: str, metadata: str) -> Product:
    name, start, offset = (
        re.search(rf"<{tag}(?: [^>]*)?>\s*([^<]+)<", metadata)
        for tag in ("PRODUCT_URI", "PRODUCT_START_TIME", "BOA_ADD_OFFSET")
    )
    try:
        return Product(
            path=folder,
            name=(name[1] if name else folder.name).partition(".")[0],
            producer=producer_of(metadata_name.replace(".", "_")),
            time=datetime.fromisoformat(start[1]).replace(tzinfo=UTC) if start else None,
            offset=-round(float(offset[1])) if offset else 0,
        )
    except ValueError as error:
        raise OSError(f"{metadata_name} is damaged") from error


def _pattern_of(date_format: str) -> str:
    digits = {"%Y": r"\d{4}", "%j": r"\d{3}", "%b": "[A-Za-z]{3}"}
    return re.sub(r"%\w", lambda code: digits.get(code[0], r"\d\d"), re.escape(date_format))


def _time_in(names: Sequence[str], spellings: dict[str, str], file_name: str) -> datetime:
    for name in names:
        for pattern, date_format in spellings.items():
            if texts := re.findall(rf"(?<!\d){pattern}(?!\d)", name):
                # In ESA's names the time of sensing comes first, and that of processing after it.
                if len(set(texts)) > 1 and "T" not in date_format:
                    raise InputError(
                        f"{name} holds several dates. Set date_format with the text around the "
                        "right one, such as S2_%Y%m%d."
                    )
                try:
                    return datetime.strptime(texts[0], date_format).replace(tzinfo=UTC)
                except ValueError:
                    break
    raise InputError(
        f"Cannot tell the date of {file_name}. Put YYYY-MM-DD in its name, or set "
        "date_format, such as %d-%m-%Y."
    )
