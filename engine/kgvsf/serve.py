"""The pipe protocol: JSON lines in and out, one job at a time. See docs/architecture.md."""

import json
import os
import queue
import sys
import threading
import time
from typing import Any, TextIO

import kgvsf
from kgvsf.logs import reportable
from kgvsf.progress import Progress

PROTOCOL = 1
IDLE_SECONDS = 600
GRACE_SECONDS = 5  # for a job to clean up once the parent has gone


class PipeProgress(Progress):
    """Tells of one job in JSON lines."""

    def __init__(self, pipe: TextIO, job: object) -> None:
        super().__init__()
        self._pipe = pipe
        self._job = job
        self._lock = threading.Lock()

    def send(self, event: str, **fields: object) -> None:
        line = json.dumps({"event": event, "id": self._job, **fields})
        with self._lock:
            try:
                print(line, file=self._pipe, flush=True)
            except OSError:  # nobody is listening any more
                self.cancelled.set()

    def show(self, stage: str, done: int, total: int) -> None:
        self.send("progress", stage=stage, done=done, total=total)

    def say(self, level: str, message: str) -> None:
        self.send(level, message=message)


Jobs = queue.Queue[tuple[Any, PipeProgress] | None]


def serve() -> None:
    """Do the jobs that arrive on standard input, until it closes or stays idle."""
    # The protocol gets descriptors of its own. A library that prints cannot corrupt it, and on
    # Windows a library that loads cannot hang on the read that is pending on standard input.
    requests = os.fdopen(os.dup(0), encoding="utf-8")
    events = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(sys.stderr.fileno(), 1)
    PipeProgress(events, None).send("hello", protocol=PROTOCOL, version=kgvsf.__version__)
    jobs: Jobs = queue.Queue()
    threading.Thread(target=_listen, args=(requests, events, jobs), daemon=True).start()
    while job := _next(jobs):
        message, progress = job
        # A key comes beside the request, so that no record of the request can hold it.
        key = message.get("weather_key")
        try:
            progress.send("result", result=kgvsf.run(message["request"], progress, weather_key=key))
        except Exception as caught:
            error = reportable(caught)
            progress.send("error", kind=error.kind, message=str(error))


def _next(jobs: Jobs) -> tuple[Any, PipeProgress] | None:
    try:
        return jobs.get(timeout=IDLE_SECONDS)
    except queue.Empty:
        return None


def _listen(requests: TextIO, events: TextIO, jobs: Jobs) -> None:
    """The end of input means that the parent has gone, however it went."""
    known: dict[str, PipeProgress] = {}
    for line in requests:
        try:
            message = json.loads(line)
            name = str(message["id"])
        except (ValueError, KeyError, TypeError):
            PipeProgress(events, None).send("error", kind="input", message="Send JSON with an id.")
            continue
        if "request" in message:
            known[name] = PipeProgress(events, message["id"])
            jobs.put((message, known[name]))
        elif message.get("cancel") and name in known:
            known[name].cancelled.set()
    for progress in known.values():
        progress.cancelled.set()
    jobs.put(None)
    time.sleep(GRACE_SECONDS)
    os._exit(1)
