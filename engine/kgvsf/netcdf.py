"""Open NetCDF and HDF5 files. On Windows the library takes only ASCII paths, so it is given one."""

import ctypes
import errno
import mmap
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

import netCDF4

from kgvsf.atomic import replacing
from kgvsf.errors import InputError

NEEDS_ASCII = sys.platform == "win32"
LONGEST_PATH = 32_768


@contextmanager
def open_netcdf(path: Path, mode: Literal["r", "w"] = "r") -> Iterator[netCDF4.Dataset]:
    """The file to read, or a new one to write, in a folder of any name."""
    with ExitStack() as stack:
        if not NEEDS_ASCII or str(path.absolute()).isascii():
            file = netCDF4.Dataset(path, mode)
        elif mode == "w":
            file = netCDF4.Dataset(stack.enter_context(_ascii_stand_in(path)), "w")
        elif alias := _ascii_alias(path):
            file = netCDF4.Dataset(alias)
        else:
            file = netCDF4.Dataset("mapped", memory=_mapped(path))
        try:
            yield file
        finally:
            if file.isopen():
                file.close()


def short_name(path: Path) -> Path:
    """Windows' 8.3 name of something that exists. Where a drive keeps none, the path itself."""
    if sys.platform == "win32":
        name = ctypes.create_unicode_buffer(LONGEST_PATH)
        if ctypes.windll.kernel32.GetShortPathNameW(str(path), name, LONGEST_PATH):
            return Path(name.value)
    return path


def _ascii_alias(path: Path) -> Path | None:
    short = short_name(path.absolute())
    return short if str(short).isascii() else None


def _mapped(path: Path) -> mmap.mmap:
    """The file as memory. Only the parts that are used are read, so its size does not matter."""
    with path.open("rb") as file:
        if not path.stat().st_size:
            raise OSError(errno.EINVAL, "the file is empty")
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


@contextmanager
def _ascii_stand_in(path: Path) -> Iterator[Path]:
    """An ASCII path to write to, whose content becomes `path` if the block succeeds."""
    with replacing(path) as temporary:
        if folder := _ascii_alias(temporary.parent):
            yield folder / temporary.name
            return
        with tempfile.TemporaryDirectory(dir=_ascii_scratch(path)) as scratch:
            written = Path(scratch, "cube.nc")
            yield written
            shutil.copyfile(written, temporary)  # a move would keep the scratch folder's privacy


def _ascii_scratch(path: Path) -> Path:
    # The usual temporary folder has the user's name in it; the public folder does not.
    for folder in (tempfile.gettempdir(), os.environ.get("PUBLIC")):
        if folder and (alias := _ascii_alias(Path(folder))):
            return alias
    raise InputError(
        f"Cannot write {path.name}: on Windows, NetCDF needs a path of plain English letters. "
        "Choose such a folder for the output, or set TEMP to one."
    )
