"""A job's files are written out of sight, and appear together only once all are complete."""

import csv
import json
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import kgvsf
from kgvsf.errors import InputError
from kgvsf.logs import without_secrets
from kgvsf.request import Request


class Delivery:
    def __init__(self, request: Request) -> None:
        self._request, self.output = request, request.output
        self._is_folder = not request.suffixes
        self._folder = self.output if self._is_folder else self.output.parent
        self._created: list[Path] = []
        self._staged: dict[Path, Path] = {}
        self.results: dict[str, Any] = {"output": str(self.output)}

    def __enter__(self) -> Self:
        """Fails at once, not after the work, if the output cannot be written."""
        try:
            self._created = [f for f in (self._folder, *self._folder.parents) if not f.exists()]
            self._folder.mkdir(parents=True, exist_ok=True)
            self._check(self.output, may_be_folder=self._is_folder)
            self._staging = Path(tempfile.mkdtemp(".part", ".kgvsf-", self._folder))
        except OSError as error:
            self._remove_empty_folders()
            raise self._unwritable(self.output, error) from error
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._staging, ignore_errors=True)
        self._remove_empty_folders()

    def final(self, ending: str | None = None) -> Path:
        """`NAME` plus `ending`; the main output if None; that name within an output folder."""
        if ending is None:
            return self.output
        return self._folder / (ending.lstrip(".") if self._is_folder else self.output.stem + ending)

    def stage(self, ending: str | None = None, role: str | None = None) -> Path:
        """Where to write the file that will become `final(ending)`."""
        final = self.final(ending)
        self._check(final)
        if role:
            self.results[role] = str(final)
        return self._staged.setdefault(final, self._staging / final.name)

    def write_table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        with self.stage(".csv", "table").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *rows])

    def write_provenance(self, facts: dict[str, Any], ending: str = ".json") -> None:
        request = self._request.model_dump(mode="json", exclude_none=True)
        request["imagery"] = without_secrets(request["imagery"])
        about = {"engine": kgvsf.__version__, "request": {"task": self._request.task, **request}}
        text = json.dumps(about | facts, indent=1, ensure_ascii=False, allow_nan=False)
        self.stage(ending, "provenance").write_text(text + "\n", "utf-8")

    def publish(self) -> dict[str, Any]:
        """Move the files into place, the main one last. On failure the earlier result returns."""
        order = sorted(self._staged, key=lambda final: final == self.output)
        # GDAL would trust the statistics and overviews of the file that is replaced.
        stale = [Path(f"{final}{end}") for final in order for end in (".aux.xml", ".ovr")]
        moves = [
            (old, self._staging / f"{n}.old")
            for n, old in enumerate(stale + order[::-1])
            if old.exists()
        ]
        moves += [(self._staged[final], final) for final in order]
        done: list[tuple[Path, Path]] = []
        try:
            for source, target in moves:
                source.replace(target)
                done.append((source, target))
        except BaseException as error:
            for source, target in reversed(done):
                target.replace(source)
            if isinstance(error, OSError):
                raise self._unwritable(self.output, error) from error
            raise
        return self.results

    def _check(self, final: Path, *, may_be_folder: bool = False) -> None:
        if final.is_dir() and not may_be_folder:
            raise InputError(f"Cannot write {final}: it is a folder. Give a file name as output.")
        if final.exists() and any(_same_file(final, path) for path in self._request.input_files()):
            raise InputError(
                f"{final} is an input of this job and would be overwritten. Rename the output."
            )

    def _unwritable(self, path: Path, error: OSError) -> InputError:
        return InputError(
            f"Cannot write {path}: {error.strerror}. "
            "Choose a folder that you may write to, and close programs that hold the file."
        )

    def _remove_empty_folders(self) -> None:
        for folder in self._created:
            try:
                folder.rmdir()
            except OSError:
                return


def _same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except (OSError, ValueError):
        return False
