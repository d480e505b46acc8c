"""A job's files are written out of sight, and appear together only once all are complete."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from kgvsf.errors import InputError
from kgvsf.outputs.disk import cannot_write, is_disk_full
from kgvsf.outputs.earlier import EarlierFiles, is_among
from kgvsf.outputs.naming import OutputName, with_suffix
from kgvsf.outputs.provenance import provenance_of
from kgvsf.outputs.publishing import Publication, refuse_if_taken
from kgvsf.outputs.scratch import Scratch
from kgvsf.outputs.staging import Staging
from kgvsf.progress import Progress
from kgvsf.request.base import Request
from kgvsf.request.presentation import Output

if TYPE_CHECKING:
    from kgvsf.outputs.result import Result


class OutputFiles:
    """In a `with` block: `reserve` before the work, then `write` and `publish`."""

    def __init__(self, request: Request, *, is_part: bool = False) -> None:
        """A part is one group's job within a larger one, whose name the user did not choose."""
        self.name = OutputName(request.output, not request.suffixes, not is_part)
        self.provenance: dict[str, Any] | None = None
        self.published: dict[str, str] = {}  # for each ending, the one that its file got
        self._request = request
        self._inputs = request.input_files()
        self._created: list[Path] = []
        self._staged: set[str] = set()
        self._endings_by_role: dict[str, str | list[str]] = {}

    def __enter__(self) -> Self:
        """Fails at once, not after the work, if the output cannot be written."""
        folder = self.name.folder
        try:
            self._created = [path for path in (folder, *folder.parents) if not path.exists()]
            folder.mkdir(parents=True, exist_ok=True)
            self._staging = Staging(folder)
        except OSError as error:
            self._remove_empty_folders()
            raise self._unwritable(error) from error
        self.scratch = Scratch(self._staging.scratch)
        return self

    def __exit__(self, *_: object) -> None:
        self.scratch.clear()
        self._staging.close()
        self._remove_empty_folders()

    def reserve(self, outputs: Iterable[Output]) -> None:
        """Refuse if an input or someone else's file has the name of one of these."""
        if self.name.is_folder and is_among(self.name.folder, self._inputs):
            raise InputError(f"{self.name.folder} is an input of this job. Give another as output.")
        earlier = EarlierFiles(self.name)
        for output in outputs:
            for ending in self.endings_of(output):
                refuse_if_taken(earlier, ending, self._inputs)

    def endings_of(self, output: Output) -> list[str]:
        """Of all the files of that output: one for each date of a series, and rasters' styles."""
        ending = output.ending or self.name.main
        endings = [ending]
        if "{date}" in ending:
            endings = [ending.format(date=date) for date in self._request.dates]
        if output.kind == "raster":
            endings += [with_suffix(ending, ".qml") for ending in endings]
        return endings

    def write(self, result: "Result", warnings: list[str]) -> None:
        """Every value, the report and the provenance, as the request's `outputs` name them."""
        from kgvsf.outputs.writing import write_value  # GDAL loads only for a job that has run

        values = result.values_and_report(warnings)
        if "provenance" in self._request.outputs:
            self.provenance = provenance_of(self._request, result, warnings)
            values["provenance"] = b""  # it is written on publishing, with the list of files
        for role, value in values.items():
            ending = self._request.outputs[role].ending or self.name.main
            write_value(value, ending, self._stage)
            is_series = isinstance(value, dict)
            self._endings_by_role[role] = (
                [ending.format(date=date) for date in self._request.dates] if is_series else ending
            )

    def contents(self) -> dict[str, bytes]:
        """What has been written, by ending, for a worker to send back."""
        return {ending: self._stage(ending).read_bytes() for ending in self._staged}

    def take(self, contents: Mapping[str, bytes], provenance: dict[str, Any] | None) -> None:
        """In place of `write`: the `contents` and provenance of a worker's files."""
        self.provenance = provenance
        for ending, content in contents.items():
            self._stage(ending).write_bytes(content)

    def publish(self, progress: Progress) -> dict[str, Any]:
        """Returns the paths that the files have got, by role."""
        try:
            publication = Publication(self.name, self._staged, self._inputs)
            publication.carry_out(self._staging, self.provenance, progress)
        except OSError as error:
            raise self._unwritable(error) from error
        self.published = publication.names

        def path_of(ending: str) -> str:
            return str(self.name.file(publication.names[ending]))

        paths = {
            role: path_of(endings) if isinstance(endings, str) else list(map(path_of, endings))
            for role, endings in self._endings_by_role.items()
        }
        return {"output": str(self.name.path), **paths}

    def _stage(self, ending: str) -> Path:
        self._staged.add(ending)
        return self._staging.new / self.name.file(ending).name

    def _unwritable(self, error: OSError) -> Exception:
        if is_disk_full(error):
            return cannot_write(self.name.path, error.strerror)
        return InputError(
            f"Cannot write {self.name.path}: {error.strerror}. "
            "Choose a folder that you may write to, and close programs that hold its files."
        )

    def _remove_empty_folders(self) -> None:
        for folder in self._created:
            try:
                folder.rmdir()
            except OSError:
                return
