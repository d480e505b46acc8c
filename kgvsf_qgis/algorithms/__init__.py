"""The Processing algorithms: one for each of the engine's tasks, and two that look after it."""

from ..tasks import TASKS
from .base import Algorithm
from .maintenance import Doctor, Setup
from .task import TaskAlgorithm


def all_algorithms() -> list[Algorithm]:
    """New instances, for a provider to own."""
    return [*map(TaskAlgorithm, TASKS), Setup(), Doctor()]
