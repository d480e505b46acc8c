"""The one rule about files: replace only our own that are unchanged, and the output that was named.

What the user has changed stays, and its successor takes another name. After a rerun, no unchanged
file of the earlier run is left.
"""

import json
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from kgvsf.errors import InputError
from kgvsf.outputs.digests import attribute_table_cells, digest_of, provenance_digest
from kgvsf.outputs.earlier import EarlierFiles, is_among
from kgvsf.outputs.naming import (
    ATTRIBUTE_TABLE,
    OutputName,
    alternatives,
    derived_endings,
    is_raster,
    with_suffix,
)
from kgvsf.outputs.staging import Staging
from kgvsf.progress import Progress


def refuse_if_taken(earlier: EarlierFiles, ending: str, inputs: Collection[Path]) -> None:
    """Raises unless the job may write that file, in its place or beside it."""
    path = earlier.output.file(ending)
    if not path.exists() or ending in earlier.endings or ending.endswith(ATTRIBUTE_TABLE):
        return
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give the output another name.")
    if is_among(path, inputs):
        raise InputError(
            f"{path} is an input of this job and would be overwritten. Rename the output."
        )
    if not earlier.output.may_replace(ending):
        raise in_the_way(path)


def in_the_way(path: Path) -> InputError:
    """The refusal for someone else's file."""
    return InputError(
        f"This job would replace {path}, which no earlier run wrote. Give the output another "
        "name, or move that file."
    )


class Publication:
    """Puts staged files in place. It looks afresh, for the user may edit files while a job runs."""

    def __init__(
        self, output: OutputName, staged: Collection[str], inputs: Collection[Path]
    ) -> None:
        self._output = output
        self._earlier = EarlierFiles(output)
        ours = {e for e in self._earlier.endings if not e.endswith(ATTRIBUTE_TABLE)}
        # A cube or a table shares its name with the map made from it, whose files are not its own.
        self._sweeps = output.is_folder or is_raster(output.main)
        concerned = ours if self._sweeps else ours & {*staged}
        self._kept = self._earlier.to_keep(inputs) & concerned
        self._replaceable = concerned - self._kept
        self._inputs = inputs
        self.names: dict[str, str] = {}  # for each staged ending, the one that it gets
        for ending in sorted(staged, key=is_raster, reverse=True):
            self.names[ending] = self._free_name(self._wanted_name(ending))

    def carry_out(
        self, staging: Staging, provenance: dict[str, Any] | None, progress: Progress
    ) -> None:
        """Write the provenance, exchange the files, and warn of those that were kept."""
        stem = self._output.stem
        for ending, name in self.names.items():
            if name != ending:
                (staging.new / f"{stem}{ending}").replace(staging.new / f"{stem}{name}")
        going = {*self.names.values(), *self._replaceable}
        going |= {derived for ending in going for derived in derived_endings(ending)}
        leaving = [ending for ending in going if self._output.file(ending).is_file()]
        notes = self._notes()
        copies = self._copy_edited_tables(leaving, staging, notes)
        if provenance is not None:
            warnings = [*provenance.get("warnings", []), *notes]
            self._write_provenance(provenance | {"warnings": warnings}, going, staging)
        # The main file leaves first and arrives last: where it is, all of its companions are.
        main = self.names.get(self._output.main)
        arriving = sorted([*self.names.values(), *copies], key=lambda ending: ending == main)
        staging.exchange(
            [stem + ending for ending in sorted(leaving, key=lambda ending: ending != main)],
            [stem + ending for ending in arriving],
        )
        for note in notes:
            progress.warn(note)

    def _wanted_name(self, ending: str) -> str:
        """A raster's style and attribute table follow it."""
        for raster, name in self.names.items():
            if is_raster(raster) and ending == with_suffix(raster, ".qml"):
                return with_suffix(name, ".qml")
            if ending == raster + ATTRIBUTE_TABLE:
                return name + ATTRIBUTE_TABLE
        return ending

    def _free_name(self, ending: str) -> str:
        if self._output.may_replace(ending) or ending.endswith(ATTRIBUTE_TABLE):
            return ending
        return next(
            name
            for name in alternatives(ending)
            if name in self._replaceable or not self._output.file(name).exists()
        )

    def _notes(self) -> list[str]:
        notes = []
        displaced = {ending for ending, name in self.names.items() if name != ending}
        for ending in sorted(self._kept | displaced):
            path = self._output.file(ending)
            is_read = is_among(path, self._inputs)
            reason = "this job reads it" if is_read else "it is not as an earlier run left it"
            if ending in displaced and path.exists():
                successor = self._output.file(self.names[ending])
                notes.append(f"Kept {path.name}, as {reason}. The new one is {successor.name}.")
            elif ending in self._kept and not is_read:
                notes.append(f"Kept {path.name}, as {reason}. It does not belong to this run.")
        return notes

    def _copy_edited_tables(
        self, leaving: Collection[str], staging: Staging, notes: list[str]
    ) -> list[str]:
        """An attribute table cannot stay, for GDAL would name the new map's classes by it."""
        copies = []
        for ending in (ending for ending in leaving if ending.endswith(ATTRIBUTE_TABLE)):
            path = self._output.file(ending)
            if attribute_table_cells(path) and not self._earlier.is_unchanged(ending):
                name = next(
                    n for n in alternatives(ending, "old") if not self._output.file(n).exists()
                )
                copy = shutil.copyfile(path, staging.new / self._output.file(name).name)
                notes.append(f"Kept the edited attribute table of the earlier map as {copy.name}.")
                copies.append(name)
        return copies

    def _write_provenance(
        self, provenance: dict[str, Any], going: Collection[str], staging: Staging
    ) -> None:
        stem = self._output.stem
        own_name = self.names[self._output.provenance]
        files = {
            name: digest_of(staging.new / f"{stem}{name}")
            for name in sorted(self.names.values())
            if name != own_name and not self._output.may_replace(name)
        }
        files[own_name] = provenance_digest(provenance)
        staying = [ending for ending in sorted(self._earlier.endings) if ending not in going]
        lists = {"files": files}
        if staying:
            lists["earlier_files"] = {ending: self._earlier.digest(ending) for ending in staying}
        text = json.dumps(provenance | lists, indent=1, ensure_ascii=False, allow_nan=False)
        (staging.new / f"{stem}{own_name}").write_text(text + "\n", "utf-8")


def withdraw(output: OutputName, inputs: Collection[Path], progress: Progress) -> None:
    """Remove the unchanged files of a result that nothing succeeds."""
    staging = Staging(output.folder)
    try:
        Publication(output, [], inputs).carry_out(staging, None, progress)
    finally:
        staging.close()
