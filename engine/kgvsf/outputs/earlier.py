"""The files that earlier runs left under an output's name, and which of them the user has changed.

A run lists its files in its provenance, by ending, each with a digest.
"""

from collections.abc import Collection
from itertools import islice
from pathlib import Path

from kgvsf.outputs.digests import FILE_LISTS, digest_of, read_provenance
from kgvsf.outputs.naming import OutputName, alternatives, is_raster, suffix_of, with_suffix
from kgvsf.outputs.unlisted import unlisted_files

CHANGED = "changed"  # in place of the digest of a file whose first content is not known
MOST_PROVENANCES = 10  # each one that the user edits makes the next take another name


class EarlierFiles:
    """As the provenance beside them lists them, when this is made."""

    def __init__(self, output: OutputName) -> None:
        self.output = output
        self._digests = _listed(output) or _unlisted(output)

    @property
    def endings(self) -> list[str]:
        return [ending for ending in self._digests if self.output.file(ending).is_file()]

    def digest(self, ending: str) -> str:
        """Of that file as it was written."""
        return self._digests[ending][-1]

    def is_unchanged(self, ending: str) -> bool:
        return digest_of(self.output.file(ending)) in self._digests.get(ending, ())

    def to_keep(self, inputs: Collection[Path]) -> set[str]:
        """Those that were changed or that the job reads, with the files that they need."""
        endings = set(self.endings)
        kept = {
            ending
            for ending in endings
            if is_among(self.output.file(ending), inputs) or not self.is_unchanged(ending)
        }
        return kept | ({partner for ending in kept for partner in self._needs(ending)} & endings)

    def _needs(self, ending: str) -> list[str]:
        if is_raster(ending):
            return [with_suffix(ending, ".qml")]
        if self.output.is_folder and suffix_of(ending) in (".json", ".safetensors"):
            return [with_suffix(ending, ".json"), with_suffix(ending, ".safetensors")]
        return []


def is_among(path: Path, others: Collection[Path]) -> bool:
    """Under any name or link."""
    return any(_is_same_file(path, other) for other in others)


def _is_same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except (OSError, ValueError):
        return False


def _listed(output: OutputName) -> dict[str, list[str]]:
    digests: dict[str, list[str]] = {}
    for name in islice(alternatives(output.provenance), MOST_PROVENANCES):
        provenance = read_provenance(output.file(name)) or {}
        for files in (provenance.get(key) for key in FILE_LISTS):
            for ending, digest in files.items() if isinstance(files, dict) else ():
                if _is_plain_ending(output, ending):
                    digests.setdefault(ending, []).append(digest)
    return digests


def _is_plain_ending(output: OutputName, ending: str) -> bool:
    """People pass provenance files on, so one must not be able to name files elsewhere."""
    is_beside = output.is_folder or ending.startswith(".")
    return is_beside and not set(ending) & set("/\\:\0") and not output.may_replace(ending)


def _unlisted(output: OutputName) -> dict[str, list[str]]:
    return {
        ending: [digest_of(output.file(ending)) if is_unchanged else CHANGED]
        for ending, is_unchanged in unlisted_files(output).items()
    }
