"""Apply what a task has fitted to each chip of its area: here, or on the workers of a cluster."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch

from kgvsf.data.cube import Cube
from kgvsf.data.windows import CHIP, Window, tiles
from kgvsf.days import Period
from kgvsf.device import moved_to
from kgvsf.errors import SceneLostError
from kgvsf.outputs.scratch import Scratch
from kgvsf.progress import Progress
from kgvsf.repeatable import repeatable
from kgvsf.request.base import Request
from kgvsf.sources.imagery.losses import Losses
from kgvsf.sources.session import Session
from kgvsf.sources.vectors.area import Area, pixels_in
from kgvsf.tasks import cluster
from kgvsf.tasks.context import Job

MOST_CHIPS_A_SHARE = 6
SHARES_A_THREAD = 2  # that are under way at once; finished chips must not pile up
Made = TypeVar("Made")


@dataclass(frozen=True)
class Chip:
    """One window of a cube to work on."""

    cube: Cube
    area: Area | None
    window: Window
    progress: Progress
    following: Window | None = None  # the next one, which may be fetched meanwhile


def over_chips(
    job: Job, cube: Cube, fit: Callable[[Chip], Made], stage: str
) -> Iterator[tuple[Window, Made]]:
    """`fit` on each chip that the area touches, in order.

    To travel to a worker, `fit` is a frozen dataclass of tensors, networks and plain values.
    """
    job.restart_if_scenes_were_lost()
    chips = chips_of(job, cube)
    if job.request.scheduler:
        windows = [chip.window for chip in chips]
        return _on_cluster(job, job.request.scheduler, cube, fit, windows, stage)
    return ((chip.window, fit(chip)) for chip in job.progress.track(stage, chips))


def chips_of(job: Job, cube: Cube) -> list[Chip]:
    """Those that the area touches, row by row."""
    windows = [w for w in tiles(cube.whole, CHIP) if pixels_in(job.area, cube.grid[w]).any()]
    return _chips(job, cube, windows)


def _chips(job: Job, cube: Cube, windows: Sequence[Window]) -> list[Chip]:
    return [
        Chip(cube, job.area, window, job.progress, following)
        for window, following in zip_longest(windows, windows[1:])
    ]


@dataclass(frozen=True)
class _Order(Generic[Made]):
    """All that a worker needs. It reads pixels, and neither searches nor fits."""

    request: Request
    searches: Sequence[Sequence[Period]]
    scenes: dict[object, Any]  # the catalogues' answers
    losses: Losses
    fit: Callable[[Chip], Made]


def _on_cluster(
    job: Job,
    scheduler: str,
    cube: Cube,
    fit: Callable[[Chip], Made],
    windows: Sequence[Window],
    stage: str,
) -> Iterator[tuple[Window, Made]]:
    scenes = {key: found for key, found in job.session.answers.items() if isinstance(found, list)}
    portable = moved_to(fit, torch.device("cpu"))
    order = _Order(job.request, job.searches_for(cube), scenes, job.losses, portable)
    with cluster.connected(scheduler) as client:
        at_once = SHARES_A_THREAD * sum(client.nthreads().values())
        size = max(1, min(MOST_CHIPS_A_SHARE, len(windows) // at_once))
        waiting = deque(windows[at : at + size] for at in range(0, len(windows), size))
        running = deque[tuple[Sequence[Window], Any]]()
        for _ in job.progress.track(stage, range(len(waiting))):
            while waiting and len(running) < at_once:
                share = waiting.popleft()
                running.append((share, client.submit(_on_worker, order, share, pure=False)))
            share, future = running.popleft()
            made, warnings, losses = cluster.result_of(future, job.progress)
            for warning in warnings:
                job.progress.warn(warning)
            job.losses.stand_ins.update(losses.stand_ins)
            job.losses.changed.update(losses.changed)
            job.restart_if_scenes_were_lost()
            yield from zip(share, made, strict=True)


def _on_worker(
    order: _Order[Made], windows: Sequence[Window]
) -> tuple[list[Made], list[str], Losses]:
    """What is made of each window, the warnings, and the scenes that are known to be lost."""
    session = Session(answers=dict(order.scenes))
    losses = Losses(dict(order.losses.stand_ins), set(order.losses.changed))

    with (
        tempfile.TemporaryDirectory() as folder,
        repeatable(order.request.threads),
        Job(order.request, session, Scratch(Path(folder)), losses) as job,
    ):
        cubes = [job.cube(*periods) for periods in order.searches]
        fit = moved_to(order.fit, job.device)
        try:
            made = [fit(chip) for chip in _chips(job, cubes[-1], windows)]
        except SceneLostError:
            if losses.count == order.losses.count:
                raise
            made = []  # the whole job starts again
    return made, session.progress.warnings, losses
