"""Remember which groups of parcels a job has done, so that running it again does only the rest."""

import hashlib
import json
import time
from datetime import date
from pathlib import Path

import kgvsf
from kgvsf.atomic import replacing
from kgvsf.request import Request

# A morning's retry goes on from the night's run, but the next night's run wants fresh results.
SAME_RUN_HOURS = 20


class Journal:
    """`request` keeps the `as_of` of the run that it resumes; `done` names the finished outputs."""

    def __init__(self, request: Request, folder: Path) -> None:
        self._path, key = folder / "unfinished.txt", _identity(request, folder)
        self.request, self.done = request, set[str]()
        lines = self._path.read_text().split() if self._path.exists() else []
        if lines[:1] == [key]:
            as_of, started = date.fromisoformat(lines[1]), int(lines[2])
            is_recent = time.time() - started < 3600 * SAME_RUN_HOURS
            if as_of == request.as_of or (is_recent and "as_of" not in request.model_fields_set):
                self.request = request.model_copy(update={"as_of": as_of})
                self.done = set(lines[3:])
                return
        with replacing(self._path) as path:
            path.write_text(f"{key}\n{request.as_of}\n{time.time():.0f}\n")

    def add(self, output: Path) -> None:
        with self._path.open("a") as log:
            log.write(f"{output.name}\n")

    def close(self) -> None:
        """Nothing is left to retry, so the next run starts afresh."""
        self._path.unlink(missing_ok=True)


def short_key(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _identity(request: Request, folder: Path) -> str:
    """Of all that decides a group's result, but for its shape and `as_of`."""
    fields = request.model_dump(
        mode="json", exclude={"output", "device", "scheduler", "aoi", "parcels", "as_of"}
    )
    files = [
        file
        for path in request.input_files()
        if path not in (request.aoi, request.parcels)
        for file in ([path] if path.is_file() else sorted(path.rglob("*")))
    ]
    stamps = [
        (file.name, file.stat().st_size, file.stat().st_mtime_ns)
        for file in files
        if file.is_file()
        and not file.is_relative_to(folder)
        and not file.name.startswith((".", request.output.stem + "."))
    ]
    return short_key(json.dumps([kgvsf.__version__, fields, stamps]).encode())
