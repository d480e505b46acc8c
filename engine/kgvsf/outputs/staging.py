"""A hidden folder where new files wait, and the exchange that puts them in place of the old."""

import contextlib
import shutil
import time
import uuid
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

STARTING_SECONDS = 2  # a live job holds its lock within this time of making its folder
_NEW = "new"
_LEAVING = "leaving"
_LEFT = "left"  # what `_LEAVING` is renamed to once all old files are in it


class Staging:
    """It lies in the output's folder, so that a move is a rename. A lock shows that its job lives."""

    def __init__(self, folder: Path) -> None:
        _clear_abandoned(folder)
        # Not `mkdtemp`: on Windows its files would stay readable by their author alone.
        self._root = folder / f".kgvsf-{uuid.uuid4().hex[:8]}.part"
        self._lock = FileLock(self._root / ".lock", thread_local=False)
        self.new = self._root / _NEW
        self.scratch = self._root / "scratch"
        self._root.mkdir()
        try:
            self._lock.acquire()
            self.new.mkdir()
            (self._root / _LEAVING).mkdir()
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        self._lock.release()
        with contextlib.suppress(OSError):  # what cannot be put back waits for the next job
            _restore(self._root)
            shutil.rmtree(self._root)

    def exchange(self, leaving: Sequence[str], arriving: Sequence[str]) -> None:
        """All `leaving` files go before any new one comes, so two runs' files never lie together.

        A failure undoes it all. After a kill, the next job in that folder finishes or undoes it.
        """
        folder = self._root.parent
        steps = [(folder / name, self._root / _LEAVING / name) for name in leaving]
        steps.append((self._root / _LEAVING, self._root / _LEFT))
        steps += [(self.new / name, folder / name) for name in arriving]
        begun: list[tuple[Path, Path]] = []
        try:
            for source, target in steps:
                begun.append((source, target))
                source.replace(target)
        except BaseException:
            for source, target in reversed(begun):
                if not source.exists() and target.exists():
                    target.replace(source)
            raise


def _restore(root: Path) -> None:
    """Complete whichever run's files are still in place. Nothing is replaced."""
    waiting = root / (_NEW if (root / _LEFT).exists() else _LEAVING)
    for path in waiting.glob("*"):
        if not (root.parent / path.name).exists():
            path.replace(root.parent / path.name)


def _clear_abandoned(folder: Path) -> None:
    """What killed jobs left behind."""
    for root in folder.glob(".kgvsf-*.part"):
        with contextlib.suppress(OSError):  # which includes the lock being held
            has_begun = (root / _NEW).exists()
            if has_begun or time.time() - root.stat().st_mtime > STARTING_SECONDS:
                with FileLock(root / ".lock", timeout=0):
                    _restore(root)
                shutil.rmtree(root)
