"""Progress and messages on a terminal."""

import sys
from typing import TYPE_CHECKING, NoReturn

from kgvsf.progress import Progress

if TYPE_CHECKING:
    from tqdm import tqdm


class TerminalProgress(Progress):
    """Bars and messages go to standard error, so that standard output holds only results."""

    def __init__(self) -> None:
        super().__init__()
        self._stage = ""
        self._bar: tqdm[NoReturn] | None = None

    def show(self, stage: str, done: int, total: int) -> None:
        from tqdm import tqdm

        if stage != self._stage or self._bar is None:
            self._stage = stage
            self._bar = tqdm(desc=stage, total=total, leave=False, disable=None)
        self._bar.update(done - self._bar.n)
        if done == total:
            self._bar.close()
            self._bar = None

    def say(self, level: str, message: str) -> None:
        from tqdm import tqdm

        tqdm.write(f"Warning: {message}" if level == "warning" else message, sys.stderr)
