"""Make a job's numbers independent of the number of cores, and of what the process did before.

Sums and matrix factorisations round differently when other numbers of threads share them. A job
therefore fixes that number, and gets its speed from `batching.in_parallel`.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from kgvsf.batching import CORES

# The functions that torch hands to Intel's vector maths library, as far as the engine uses them.
_VECTOR_MATHS = ("cos", "erf", "exp", "log", "sin", "sqrt", "tanh")
# The running job's number of threads, and what undoes its settings, until torch has been set.
_waiting = ContextVar[tuple[int, ExitStack] | None]("waiting", default=None)


@contextmanager
def repeatable(threads: int) -> Iterator[None]:
    """Fix the settings that change results, and give the caller's back afterwards."""
    from threadpoolctl import threadpool_limits

    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1, "blas"))
        stack.callback(_waiting.reset, _waiting.set((threads, stack)))
        yield


def fix_torch_settings() -> None:
    """Torch's part of `repeatable`. It waits until the job chooses its device.

    A job loads torch only once its downloads are under way, and some jobs never do.
    """
    if waiting := _waiting.get():
        threads, stack = waiting
        _waiting.set(None)
        stack.enter_context(_torch_settings(threads))


@contextmanager
def _torch_settings(threads: int) -> Iterator[None]:
    import torch

    with ExitStack() as restore:
        cores = torch.get_num_threads()
        restore.callback(CORES.reset, CORES.set(CORES.get() or cores))
        restore.callback(torch.set_num_threads, cores)
        restore.callback(torch.set_flush_denormal, _flushes_denormals())
        restore.callback(torch.set_default_dtype, torch.get_default_dtype())
        restore.enter_context(torch.random.fork_rng(devices=[]))
        restore.enter_context(torch.enable_grad())
        torch.set_num_threads(threads)
        torch.set_flush_denormal(True)
        torch.set_default_dtype(torch.float32)
        torch.default_generator.manual_seed(0)
        # When two threads make the first call at once, one of them can get a less exact routine.
        for name in _VECTOR_MATHS:
            for precision in (torch.float32, torch.float64):
                getattr(torch, name)(torch.ones(1, dtype=precision))
        yield


def _flushes_denormals() -> bool:
    """The processor's setting for this thread, which torch can change but not tell."""
    return sys.float_info.min / 2 == 0
