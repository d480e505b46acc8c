"""Remember which groups of parcels a job has done, so that running it again does only the rest."""

import contextlib
import hashlib
import json
import os
import re
import time
from collections.abc import Collection, Iterator
from datetime import date
from pathlib import Path

from kgvsf.atomic import replacing
from kgvsf.home import adapted_folder
from kgvsf.outputs.digests import digest_of, read_provenance
from kgvsf.outputs.earlier import EarlierFiles
from kgvsf.outputs.naming import OutputName, derived_endings
from kgvsf.outputs.publishing import in_the_way, withdraw
from kgvsf.progress import Progress
from kgvsf.request.base import Request
from kgvsf.version import __version__

# A morning's retry goes on from the night's run, but the next night's run wants fresh results.
SAME_RUN_HOURS = 20
JOURNAL = "unfinished.txt"
_KEY = "[0-9a-f]{12}"
_SHAPEFILE_PARTS = (".dbf", ".shx", ".prj", ".cpg", ".DBF", ".SHX", ".PRJ", ".CPG")


class Journal:
    """`request` keeps the `as_of` of the run that it resumes."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self._path = parts_folder(request) / JOURNAL
        self._done: set[str] = set()
        words = _words_of(self._path)
        for path in (self._path.parent, self._path):
            if path.is_file() and not words:
                raise in_the_way(path)
        key = _identity(request)
        if words[:1] == [key]:
            as_of = date.fromisoformat(words[1])
            is_recent = time.time() - int(words[2]) < 3600 * SAME_RUN_HOURS
            if as_of == request.as_of or (is_recent and "as_of" not in request.model_fields_set):
                self.request = request.model_copy(update={"as_of": as_of})
                self._done = set(words[3:])
                return
        with replacing(self._path) as path:
            path.write_text(f"{key}\n{request.as_of}\n{time.time():.0f}\n")

    def is_done(self, output: Path) -> bool:
        """Whether that part was finished, and its files have their usual names and content."""
        if output.name not in self._done:
            return False
        name = _part_name(output)
        files = (read_provenance(name.file(name.provenance)) or {}).get("files", {})
        are_intact = all(digest_of(name.file(e)) == digest for e, digest in files.items())
        return bool(files) and are_intact and not any(".new" in ending for ending in files)

    def add(self, output: Path) -> None:
        """Note that this part is finished."""
        with self._path.open("a") as log:
            log.write(f"{output.name}\n")

    def close(self) -> None:
        """Nothing is left to retry, so the next run starts afresh."""
        _remove_journal(self._path.parent)

    def close_if_empty(self) -> None:
        """With no part finished there is nothing to resume."""
        if not _words_of(self._path)[3:]:
            self.close()


def parts_folder(request: Request) -> Path:
    """`NAME.parts`, beside the output."""
    return request.output.with_suffix(".parts")


def clear_other_parts(request: Request, parts: Collection[str], progress: Progress) -> None:
    """Remove what earlier runs left in `NAME.parts`, but for this run's `parts`."""
    folder = parts_folder(request)
    keys = {path.name.partition(".")[0] for path in folder.glob("*.*")}
    for key in sorted(keys - {Path(part).name.partition(".")[0] for part in parts}):
        if re.fullmatch(_KEY, key):
            withdraw(_part_name(folder / f"{key}.tif"), request.input_files(), progress)
    if keys and not parts:
        _remove_journal(folder)


def short_key(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _part_name(output: Path) -> OutputName:
    return OutputName(output, is_users_choice=False)


def _words_of(journal: Path) -> list[str]:
    """Its key, `as_of`, starting time and finished parts; none if it is no journal of ours."""
    text = journal.read_text("ascii", errors="replace") if journal.is_file() else ""
    return text.split() if re.match(rf"{_KEY}\s\d{{4}}-\d\d-\d\d\s\d+\s", text) else []


def _remove_journal(folder: Path) -> None:
    if _words_of(folder / JOURNAL):
        (folder / JOURNAL).unlink()
    with contextlib.suppress(OSError):  # it holds other files
        folder.rmdir()


def _identity(request: Request) -> str:
    """Of all that decides a group's result, but for its shape and `as_of`."""
    shapes = {"aoi", "parcels"}
    fields = request.model_dump(
        mode="json", exclude={"output", "device", "scheduler", "as_of", *shapes}
    )
    if request.dataset is not None:  # nothing tells whether it has changed
        return short_key(os.urandom(16))
    stamps = []
    for file in _files_within([*request.input_files(without=shapes), adapted_folder()], request):
        status = file.stat()
        # A copy can keep a file's size and time of writing, but not its time of change.
        stamps.append((str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return short_key(json.dumps([__version__, fields, stamps]).encode())


def _files_within(inputs: list[Path], request: Request) -> Iterator[Path]:
    """The output may lie in a folder that is an input, and is no part of that input."""
    name = OutputName(request.output)
    endings = [name.main, *EarlierFiles(name).endings]
    endings += [derived for ending in endings for derived in derived_endings(ending)]
    own = {name.file(ending).resolve() for ending in endings}
    parts = parts_folder(request).resolve()
    for path in inputs:
        if not path.is_dir():
            beside = [path.with_suffix(s) for s in _SHAPEFILE_PARTS if path.suffix]
            yield from filter(Path.is_file, [path, Path(f"{path}-wal"), *beside])
            continue
        folder = path.resolve()
        for file in sorted(folder.rglob("*")):
            is_hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
            is_own = file in own or file.is_relative_to(parts)
            if file.is_file() and not (is_hidden or is_own):
                yield file
