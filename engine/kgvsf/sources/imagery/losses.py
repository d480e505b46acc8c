"""The scenes that a job has found to be unreadable, and what stands in for them.

A catalogue's scene proves to be lost only when it is read. The open cube then shows the stand-in,
or no data; cubes made afterwards do not have the scene at all. No later job knows of the loss.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from kgvsf.errors import SceneLostError
from kgvsf.sources.imagery.scenes import Scene

Result = TypeVar("Result")


@dataclass
class Losses:
    """What one job has learnt of unreadable scenes, over all its tries."""

    stand_ins: dict[Scene, list[Scene]] = field(default_factory=dict)  # empty if left out
    changed: set[Scene] = field(default_factory=set)  # their files were replaced during the job

    @property
    def count(self) -> int:
        """It grows with each new loss."""
        return len(self.stand_ins) + len(self.changed)

    def standing(self, scenes: Iterable[Scene]) -> list[Scene]:
        """`scenes`, with each lost one's stand-ins in its place."""
        kept = []
        for scene in scenes:
            kept += self.standing(self.stand_ins[scene]) if scene in self.stand_ins else [scene]
        return list(dict.fromkeys(kept))


def without_lost_scenes(work: Callable[[], Result], losses: Losses) -> Result:
    """Repeats `work` until it loses no scene, so that nothing in its result counts on one."""
    while True:
        known = losses.count
        try:
            result = work()
        except SceneLostError:
            if losses.count == known:
                raise
        else:
            if losses.count == known:
                return result
