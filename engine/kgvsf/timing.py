"""Where a job's time goes. Time in a nested stage counts for that stage alone."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_clock: ContextVar[tuple[dict[str, float], str] | None] = ContextVar("clock", default=None)


@contextmanager
def timed(stage: str, totals: dict[str, float] | None = None) -> Iterator[None]:
    """The outermost stage gives the `totals` that all add their seconds to."""
    outer = _clock.get()
    if totals is None:
        totals = outer[0] if outer else {}
    token = _clock.set((totals, stage))
    start = time.perf_counter()
    try:
        yield
    finally:
        spent = time.perf_counter() - start
        _clock.reset(token)
        totals[stage] = totals.get(stage, 0) + spent
        if outer:
            outer_totals, outer_stage = outer
            outer_totals[outer_stage] = outer_totals.get(outer_stage, 0) - spent
