"""How a running job tells of its progress, and learns that it should stop."""

import threading
from collections.abc import Iterator, Sequence
from typing import TypeVar

from kgvsf.errors import CancelledError

Item = TypeVar("Item")


class Progress:
    """Says nothing itself; each interface overrides `show` and `say`."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self.warnings: list[str] = []

    def show(self, stage: str, done: int, total: int) -> None:
        """`done` of the stage's `total` steps are finished."""

    def say(self, level: str, message: str) -> None:
        """`level` is `info` or `warning`."""

    def info(self, message: str) -> None:
        self.say("info", message)

    def warn(self, message: str) -> None:
        """Warnings are also kept with the result."""
        if message not in self.warnings:
            self.warnings.append(message)
            self.say("warning", message)

    def for_part(self) -> "Progress":
        """For one part of this job: with warnings of its own, and silent but for its waits."""
        return _Part(self)

    def wait(self, message: str) -> None:
        """Say why nothing will seem to happen for a while."""
        self.info(message)

    def check(self) -> None:
        """Raises if the job has been cancelled."""
        if self.cancelled.is_set():
            raise CancelledError("Cancelled. Nothing was written.")

    def track(self, stage: str, items: Sequence[Item]) -> Iterator[Item]:
        """The items, each shown as a step of the stage, until the job is cancelled."""
        for done, item in enumerate(items):
            self.check()
            self.show(stage, done, len(items))
            yield item
        self.show(stage, len(items), len(items))


class _Part(Progress):
    def __init__(self, whole: Progress) -> None:
        super().__init__()
        self.cancelled = whole.cancelled
        self._whole = whole

    def wait(self, message: str) -> None:
        self._whole.wait(message)
