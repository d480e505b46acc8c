"""A job's files are written out of sight, and appear together only once all are complete."""

import csv
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from kgvsf.errors import InputError
from kgvsf.outputs.disk import cannot_write, is_disk_full
from kgvsf.outputs.earlier import EarlierFiles, is_among
from kgvsf.outputs.naming import OutputName
from kgvsf.outputs.provenance import request_record
from kgvsf.outputs.publishing import Publication, refuse_if_taken
from kgvsf.outputs.staging import Staging
from kgvsf.progress import Progress
from kgvsf.request import Request

if TYPE_CHECKING:
    from kgvsf.outputs.report import Report


class OutputFiles:
    def __init__(self, request: Request, *, is_part: bool = False) -> None:
        """A part is one group's job within a larger one, whose name the user did not choose."""
        self._request = request
        self._inputs = request.input_files()
        self.name = OutputName(request.output, not request.suffixes, not is_part)
        self.output = request.output
        self.folder = self.name.folder
        self.provenance: dict[str, Any] | None = None
        self.results: dict[str, Any] = {"output": str(self.output)}
        self._created: list[Path] = []
        self._staged: set[str] = set()

    def __enter__(self) -> Self:
        """Fails at once, not after the work, if the output cannot be written."""
        try:
            self._created = [f for f in (self.folder, *self.folder.parents) if not f.exists()]
            self.folder.mkdir(parents=True, exist_ok=True)
            self._staging = Staging(self.folder)
        except OSError as error:
            self._remove_empty_folders()
            raise self._unwritable(error) from error
        return self

    def __exit__(self, *_: object) -> None:
        self._staging.close()
        self._remove_empty_folders()

    def reserve(self, endings: Iterable[str]) -> None:
        """Before the work: refuse if an input or someone else's file has one of these names."""
        if self.name.is_folder and is_among(self.folder, self._inputs):
            raise InputError(f"{self.folder} is an input of this job. Give another as output.")
        earlier = EarlierFiles(self.name)
        for ending in endings:
            refuse_if_taken(earlier, ending, self._inputs)

    def final(self, ending: str | None = None) -> Path:
        """`NAME` plus `ending`; the main output if None; that name within an output folder."""
        return self.output if ending is None else self.name.file(ending)

    def stage(self, ending: str | None = None, role: str | None = None) -> Path:
        """Where to write the file that will become `final(ending)`."""
        self._staged.add(self.name.main if ending is None else ending)
        if role:
            self.results[role] = str(self.final(ending))
        return self._staging.new / self.final(ending).name

    def write_table(
        self,
        header: Sequence[str],
        rows: Iterable[Sequence[object]],
        ending: str | None = ".csv",
        role: str = "table",
    ) -> None:
        with self.stage(ending, role).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([_inert(cell) for cell in row] for row in [header, *rows])

    def write_provenance(self, facts: dict[str, Any]) -> None:
        """Publishing adds the list of files to it."""
        text = json.dumps(request_record(self._request) | facts, allow_nan=False)
        self.provenance = json.loads(text)
        self.stage(self.name.provenance, "provenance").write_text(text, "utf-8")

    def write_report(self, report: "Report", facts: dict[str, Any], name: str = "") -> None:
        """The report, and the provenance with the same verdict, warnings and credits."""
        self.stage(f"{name}.html", "report").write_text(report.html(), "utf-8")
        self.results["verdict"] = report.verdict
        closing = {
            "verdict": report.verdict,
            "warnings": report.warnings,
            "credits": report.credits,
        }
        self.write_provenance(facts | closing)

    def publish(self, progress: Progress) -> dict[str, Any]:
        """Returns the results, with the names that the files have got."""
        try:
            publication = Publication(self.name, self._staged, self._inputs)
            publication.carry_out(self._staging, self.provenance, progress)
        except OSError as error:
            raise self._unwritable(error) from error
        paths = {
            str(self.name.file(ending)): str(self.name.file(name))
            for ending, name in publication.names.items()
        }
        return {role: _renamed(value, paths) for role, value in self.results.items()}

    def _unwritable(self, error: OSError) -> Exception:
        if is_disk_full(error):
            return cannot_write(self.output, error.strerror)
        return InputError(
            f"Cannot write {self.output}: {error.strerror}. "
            "Choose a folder that you may write to, and close programs that hold its files."
        )

    def _remove_empty_folders(self) -> None:
        for folder in self._created:
            try:
                folder.rmdir()
            except OSError:
                return


def _renamed(value: Any, paths: dict[str, str]) -> Any:
    if isinstance(value, list):
        return [_renamed(item, paths) for item in value]
    return paths.get(value, value) if isinstance(value, str) else value


def _inert(cell: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
