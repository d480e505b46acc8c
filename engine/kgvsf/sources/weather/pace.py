"""Stay within Open-Meteo's free limits: one request at a time, and 600 calls a minute."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from kgvsf.progress import Progress
from kgvsf.sources import web

CALLS_A_MINUTE = 600
MINUTE = 61  # seconds, with one to spare
VARIABLES_A_CALL = 10
DAYS_A_CALL = 14


def call_weight(variables: int, days: int) -> float:
    """How many calls the service counts a request as."""
    return max(1, variables / VARIABLES_A_CALL * max(1, days / DAYS_A_CALL))


class Pace:
    """The service counts by address, so all jobs of a process share one of these."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._spent: deque[tuple[float, float]] = deque()  # when, and how many calls

    @contextmanager
    def turn(self, weight: float, progress: Progress) -> Iterator[None]:
        """Waits until a request of `weight` calls may be sent."""
        with web.holding(self._lock, progress):
            free_at = 0.0
            while self._spent and weight + sum(n for _, n in self._spent) > CALLS_A_MINUTE:
                free_at = self._spent.popleft()[0] + MINUTE
            if free_at > web.now():
                web.wait_out("Open-Meteo", free_at - web.now(), progress)
            yield
            self._spent.append((web.now(), weight))
