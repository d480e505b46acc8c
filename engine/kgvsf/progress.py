"""How a running job tells of its progress, and learns that it should stop."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from kgvsf.errors import CancelledError

Item = TypeVar("Item")


class Progress:
    """Says nothing itself; each interface overrides `show` and `say`."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self.warnings: list[str] = []
        # Services' answers, which the parts of one job share and no later job sees.
        self.answers: dict[object, Any] = {}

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
        """For one part of this job: silent, with warnings of its own."""
        part = Progress()
        part.cancelled, part.answers = self.cancelled, self.answers
        return part

    def check(self) -> None:
        if self.cancelled.is_set():
            raise CancelledError("Cancelled. Nothing was written.")

    def track(self, stage: str, items: Sequence[Item]) -> Iterator[Item]:
        for done, item in enumerate(items):
            self.check()
            self.show(stage, done, len(items))
            yield item
        self.show(stage, len(items), len(items))
