"""The connection to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kgvsf.errors import InputError, ServiceError
from kgvsf.progress import Progress

CONNECTING_SECONDS = 10
POLL_SECONDS = 0.3


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A `distributed.Client` of that scheduler, which has workers."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "A scheduler needs the engine's cluster extra: pip install '.[cluster]'."
        ) from error
    try:
        client = Client(address, timeout=CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ServiceError(
            f"Cannot reach the Dask scheduler at {address}. Check that it runs."
        ) from error
    with client:
        if not client.nthreads():
            raise ServiceError(f"The Dask scheduler at {address} has no workers. Start some.")
        yield client


def result_of(future: Any, progress: Progress) -> Any:
    """Waits for a Dask future, in a way that can be cancelled."""
    while True:
        progress.check()
        try:
            return future.result(timeout=POLL_SECONDS)
        except TimeoutError:
            continue
