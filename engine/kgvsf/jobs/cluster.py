"""Run chips and groups of parcels on Dask workers, which rebuild their state from the request."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from kgvsf.data.windows import Window
from kgvsf.errors import InputError, ServiceError
from kgvsf.outputs.files import OutputFiles
from kgvsf.progress import Progress
from kgvsf.request import Request
from kgvsf.tasks.registry import parse_request

Result = TypeVar("Result")
# Given a request, a progress and what else it needs, fits as the main process did and yields the work on a window.
Reopen = Callable[..., AbstractContextManager[Callable[[Window], Any]]]
MOST_WINDOWS_A_TASK = 6


@contextmanager
def connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "A scheduler needs the engine's cluster extra: pip install '.[cluster]'."
        ) from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ServiceError(
            f"Cannot reach the Dask scheduler at {address}. Check that it runs."
        ) from error
    with client:
        if not client.nthreads():
            raise ServiceError(f"The Dask scheduler at {address} has no workers. Start some.")
        yield client


def result_of(future: Any, progress: Progress) -> Any:
    while True:
        progress.check()
        try:
            return future.result(timeout=0.3)
        except TimeoutError:
            continue


def over_windows(
    request: Request, windows: Sequence[Window], work: Callable[[Window], Result], reopen: Reopen,
    *arguments: Any, stage: str, progress: Progress,
) -> Iterator[tuple[Window, Result]]:  # fmt: skip
    """`work` on each window, in order: here, or on the request's cluster."""
    if not request.scheduler:
        yield from ((window, work(window)) for window in progress.track(stage, windows))
        return
    with connected(request.scheduler) as client:
        slots = sum(client.nthreads().values())
        size = max(1, min(MOST_WINDOWS_A_TASK, len(windows) // (2 * slots)))
        shares = deque(windows[at : at + size] for at in range(0, len(windows), size))
        running = deque[Any]()
        for _ in progress.track(stage, range(len(shares))):
            while shares and len(running) < 2 * slots:  # finished chips must not pile up
                share = shares.popleft()
                running.append(
                    (
                        share,
                        client.submit(
                            _windows_on_worker,
                            _fields(request),
                            reopen,
                            arguments,
                            share,
                            pure=False,
                        ),
                    )
                )
            share, future = running.popleft()
            results, warnings = result_of(future, progress)
            for warning in warnings:
                progress.warn(warning)
            yield from zip(share, results, strict=True)


def submit_job(client: Any, request: Request) -> Any:
    """A future of the job's files, as contents by name, and of its provenance."""
    return client.submit(_job_on_worker, _fields(request), pure=False)


def _fields(request: Request) -> dict[str, Any]:
    fields = request.model_dump(mode="json", exclude={"scheduler"})
    local = {
        name: str(Path(text).absolute())
        for name in ("imagery", "weather", "scenario")
        if "://" not in (text := fields.get(name) or "://") and Path(text).exists()
    }
    return {"task": request.task, **fields, **local}


def _windows_on_worker(
    fields: dict[str, Any], reopen: Reopen, arguments: tuple[Any, ...], windows: Sequence[Window]
) -> tuple[list[Any], list[str]]:
    progress = Progress()
    with reopen(parse_request(fields), progress, *arguments) as work:
        return [work(window) for window in windows], progress.warnings


def _job_on_worker(fields: dict[str, Any]) -> tuple[dict[str, bytes], dict[str, Any] | None]:
    from kgvsf.jobs.runner import run_task

    with tempfile.TemporaryDirectory() as folder:
        request = parse_request(fields | {"output": Path(folder, Path(fields["output"]).name)})
        with OutputFiles(request) as output_files:
            run_task(request, output_files, progress := Progress())
            output_files.publish(progress)
        return {p.name: p.read_bytes() for p in Path(folder).iterdir()}, output_files.provenance
