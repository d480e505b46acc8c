"""A job's files are written out of sight, and appear together only once all are complete."""

import contextlib
import csv
import json
import shutil
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from filelock import FileLock

import kgvsf
from kgvsf.errors import InputError
from kgvsf.logs import without_secrets
from kgvsf.request import Request

if TYPE_CHECKING:
    from kgvsf.outputs.report import Report


class Delivery:
    def __init__(self, request: Request) -> None:
        self._request, self.output = request, request.output
        self._is_folder = not request.suffixes
        self.folder = self.output if self._is_folder else self.output.parent
        self._created: list[Path] = []
        self._staged: dict[Path, Path] = {}
        self.results: dict[str, Any] = {"output": str(self.output)}

    def __enter__(self) -> Self:
        """Fails at once, not after the work, if the output cannot be written."""
        try:
            self._created = [f for f in (self.folder, *self.folder.parents) if not f.exists()]
            self.folder.mkdir(parents=True, exist_ok=True)
            self._check(self.output, may_be_folder=self._is_folder)
            _remove_abandoned(self.folder)
            self._staging = Path(tempfile.mkdtemp(".part", ".kgvsf-", self.folder))
            self._lock = FileLock(self._staging / ".lock", thread_local=False)
            self._lock.acquire()
        except OSError as error:
            self._remove_empty_folders()
            raise self._unwritable(self.output, error) from error
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()
        shutil.rmtree(self._staging, ignore_errors=True)
        self._remove_empty_folders()

    def final(self, ending: str | None = None) -> Path:
        """`NAME` plus `ending`; the main output if None; that name within an output folder."""
        if ending is None:
            return self.output
        return self.folder / (ending.lstrip(".") if self._is_folder else self.output.stem + ending)

    def stage(self, ending: str | None = None, role: str | None = None) -> Path:
        """Where to write the file that will become `final(ending)`."""
        final = self.final(ending)
        self._check(final)
        if role:
            self.results[role] = str(final)
        return self._staged.setdefault(final, self._staging / final.name)

    def write_table(
        self,
        header: Sequence[str],
        rows: Iterable[Sequence[object]],
        ending: str | None = ".csv",
        role: str = "table",
    ) -> None:
        with self.stage(ending, role).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([_inert(cell) for cell in row] for row in [header, *rows])

    def write_provenance(self, facts: dict[str, Any], ending: str = ".json") -> None:
        request = self._request.model_dump(mode="json", exclude_none=True)
        request["imagery"] = without_secrets(request["imagery"])
        about = {"engine": kgvsf.__version__, "request": {"task": self._request.task, **request}}
        text = json.dumps(about | facts, indent=1, ensure_ascii=False, allow_nan=False)
        self.stage(ending, "provenance").write_text(text + "\n", "utf-8")

    def write_report(self, report: "Report", facts: dict[str, Any], name: str = "") -> None:
        """The report, and the provenance with the same verdict, warnings and credits."""
        self.stage(f"{name}.html", "report").write_text(report.html(), "utf-8")
        self.results["verdict"] = report.verdict
        closing = {
            "verdict": report.verdict,
            "warnings": report.warnings,
            "credits": report.credits,
        }
        self.write_provenance(facts | closing, f"{name}.json")

    def publish(self) -> dict[str, Any]:
        """Each file replaces its earlier version in one step, the main one last. A failure undoes all."""
        undo: list[tuple[Path, Path]] = []
        try:
            for final in sorted(self._staged, key=lambda final: final == self.output):
                backup = self._staging / f"{len(undo)}.old"
                if final.exists():
                    _duplicate(final, backup)
                self._staged[final].replace(final)
                undo.append((final, backup))
        except BaseException as error:
            for final, backup in undo:
                backup.replace(final) if backup.exists() else final.unlink()
            if isinstance(error, OSError):
                raise self._unwritable(self.output, error) from error
            raise
        # GDAL would trust the statistics and overviews of the files that were replaced.
        for stale in {
            Path(f"{final}{end}") for final in self._staged for end in (".aux.xml", ".ovr")
        } - self._staged.keys():
            stale.unlink(missing_ok=True)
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


def _remove_abandoned(folder: Path) -> None:
    """What killed jobs left behind. A live job holds its lock, from a moment after it starts."""
    for staging in folder.glob(".kgvsf-*.part"):
        with contextlib.suppress(OSError):  # which includes the lock being held
            if time.time() - staging.stat().st_mtime > 2:
                with FileLock(staging / ".lock", timeout=0):
                    pass
                shutil.rmtree(staging)


def _duplicate(path: Path, copy: Path) -> None:
    try:
        copy.hardlink_to(path)
    except OSError:  # the file system has no links
        shutil.copyfile(path, copy)


def _inert(cell: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def _same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except (OSError, ValueError):
        return False
