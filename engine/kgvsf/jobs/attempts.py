"""Run a request's task, and run it again where that helps."""

from functools import partial
from importlib import import_module

from kgvsf.batching import CPU_PIXELS, GPU_PIXELS
from kgvsf.models.holdings import tell_origins
from kgvsf.outputs.result import Result
from kgvsf.outputs.scratch import Scratch
from kgvsf.repeatable import repeatable
from kgvsf.request.base import Request
from kgvsf.sources.imagery.losses import Losses, without_lost_scenes
from kgvsf.sources.session import Session
from kgvsf.tasks.context import Job
from kgvsf.tasks.registry import TASKS
from kgvsf.timing import timed


def run_task(request: Request, session: Session, scratch: Scratch, spread_km: float = 0) -> Result:
    """A scene that proves lost restarts the task, so that no part of the result counts on it.

    A GPU that runs out of memory gets smaller batches, and then gives way to the CPU.
    """
    with timed("start-up"):
        task = import_module(f"kgvsf.tasks.{TASKS[request.task].module}")
    if len(request.networks) > 1:
        tell_origins(request, session.progress)
    losses = Losses()

    def attempt(device: str, batch_pixels: int) -> Result:
        scratch.clear()
        on_device = request.model_copy(update={"device": device})
        token = GPU_PIXELS.set(batch_pixels)
        try:
            with (
                repeatable(request.threads),
                Job(on_device, session, scratch, losses, spread_km) as job,
            ):
                return task.run(on_device, job)
        finally:
            GPU_PIXELS.reset(token)

    for batch_pixels, next_step in (
        (GPU_PIXELS.get(), "Trying smaller batches."),
        (CPU_PIXELS, "Going on with the CPU."),
    ):
        try:
            return without_lost_scenes(partial(attempt, request.device, batch_pixels), losses)
        except RuntimeError as error:
            if "out of memory" not in str(error):
                raise
            session.progress.warn(f"The GPU ran out of memory. {next_step}")
    return without_lost_scenes(partial(attempt, "cpu", CPU_PIXELS), losses)
