"""How work is cut into batches, and batches are shared among the processor's cores."""

import contextvars
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
CPU_PIXELS = 4096  # what fits a processor's cache
MAX_THREADS = 8  # beyond this they mostly wait for the interpreter
GPU_PIXELS = contextvars.ContextVar("GPU_PIXELS", default=65_536)
# How many threads the caller allowed torch, while a job has fixed that number.
CORES = contextvars.ContextVar[int | None]("CORES", default=None)
# Set for a device that must not be called from several threads.
IN_LINE = contextvars.ContextVar("IN_LINE", default=False)
_THREAD_NAME = "kgvsf-compute"


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Each item runs on one core, which suits small tensors better than torch's own threads do.

    Results do not depend on the number of cores. A call from within another runs in line.
    """
    import torch

    if IN_LINE.get() or threading.current_thread().name.startswith(_THREAD_NAME):
        return [work(item) for item in items]
    cores = CORES.get() or torch.get_num_threads()
    pool = _pool(min(MAX_THREADS, cores, os.cpu_count() or 1))
    futures = [pool.submit(contextvars.copy_context().run, work, item) for item in items]
    try:
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    import torch

    def prepare() -> None:
        torch.get_num_threads()  # torch would otherwise reset the count on the thread's first use
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)

    return ThreadPoolExecutor(threads, _THREAD_NAME, prepare)
