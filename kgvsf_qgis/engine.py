"""The only module that starts processes: it runs the engine, and keeps it warm between jobs."""

from __future__ import annotations

import contextlib
import json
import queue
import subprocess  # nosec B404
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

PROTOCOL = 1
POLL_SECONDS = 0.05
EXIT_SECONDS = 2  # for an engine that has closed its output to end
LINES_IN_A_MESSAGE = 8  # the last ones that a failed program printed
CANCEL_SECONDS = 5  # for the engine to stop by itself
WARM_SECONDS = 540  # it leaves after 600 idle seconds; do not race that
Event = dict[str, Any]


class EngineError(Exception):
    """Its message is written for the user."""


class Process:
    """A child with no shell and no console, both of whose pipes are always drained."""

    def __init__(
        self, command: list[str], environment: dict[str, str], errors: int = subprocess.PIPE
    ) -> None:
        try:
            self.child = subprocess.Popen(  # nosec B603
                command,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                encoding="utf-8",
                errors="replace",
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                start_new_session=True,  # Ctrl-C reaches it as a cancel, from us
            )
        except OSError as error:
            raise EngineError(
                f"Cannot start {command[0]}: {error.strerror}. Install it again."
            ) from error
        self.lines: queue.Queue[str | None] = queue.Queue()
        self.last_errors: deque[str] = deque(maxlen=LINES_IN_A_MESSAGE)
        self._error_reader = _drain(self.child.stderr, self.last_errors.append, lambda: None)
        _drain(self.child.stdout, self.lines.put, lambda: self.lines.put(None))

    def send(self, line: str) -> None:
        """Write one line to its standard input."""
        if self.child.stdin:
            with contextlib.suppress(OSError):  # its death is reported when its output ends
                print(line, file=self.child.stdin, flush=True)

    def stop(self, patience: float = 0) -> None:
        """Close its input, and kill it if it has not ended after `patience` seconds."""
        if self.child.stdin:
            with contextlib.suppress(OSError):
                self.child.stdin.close()
        try:
            self.child.wait(patience)
        except subprocess.TimeoutExpired:
            self.child.kill()
            self.child.wait()

    def exit_report(self) -> str:
        """Its exit code and last errors. It is stopped first."""
        self.stop(patience=EXIT_SECONDS)
        self._error_reader.join(1)
        return f"exit code {self.child.returncode}. {''.join(self.last_errors).strip()}".strip()


def run_command(
    command: list[str],
    environment: dict[str, str],
    on_line: Callable[[str], None],
    is_cancelled: Callable[[], bool],
) -> str:
    """Run a program to its end, and return what it printed."""
    process = Process(command, environment, subprocess.STDOUT)
    lines: list[str] = []
    while not is_cancelled():
        with contextlib.suppress(queue.Empty):
            if (line := process.lines.get(timeout=POLL_SECONDS)) is None:
                if process.child.wait():
                    said = "\n".join(lines[-LINES_IN_A_MESSAGE:])
                    raise EngineError(
                        f"{Path(command[0]).name} failed. Mend this, then run it again:\n{said}"
                    )
                return "\n".join(lines)
            lines.append(line.rstrip())
            on_line(lines[-1])
    process.stop()
    raise EngineError("Cancelled.")


class Engine(Process):
    """A running `kgvsf serve`, which takes one job at a time."""

    def __init__(self, program: Path, environment: dict[str, str]) -> None:
        super().__init__([str(program), "serve"], environment)
        self.identity = _identity(program, environment)
        self.last_used = time.monotonic()
        self.busy = False

    def run(
        self, message: Event, on_event: Callable[[Event], None], is_cancelled: Callable[[], bool]
    ) -> Event:
        """Send a job, pass its events on, and return its result."""
        job = uuid.uuid4().hex
        give_up_at = None
        self.busy = True
        self.send(json.dumps({"id": job, **message}))
        while True:
            if give_up_at is None and is_cancelled():
                self.send(json.dumps({"id": job, "cancel": True}))
                give_up_at = time.monotonic() + CANCEL_SECONDS
            if give_up_at and time.monotonic() > give_up_at:
                raise EngineError("Cancelled.")
            event = self._next_event()
            if event.get("event") in ("result", "error"):
                self.last_used = time.monotonic()
                self.busy = False
                if event["event"] == "error":
                    raise EngineError(event["message"])
                return event["result"]
            if event.get("id") == job or event.get("event") == "hello":
                on_event(event)

    def _next_event(self) -> Event:
        try:
            line = self.lines.get(timeout=POLL_SECONDS)
            if line is None:
                raise EngineError(f"The engine stopped unexpectedly: {self.exit_report()}")
            event = dict(json.loads(line))
        except (queue.Empty, ValueError, TypeError):
            return {}
        if event.get("event") == "hello" and event.get("protocol") != PROTOCOL:
            raise EngineError(
                f"Engine {event.get('version')} does not suit this plugin. Run 'Set up engine' "
                "(kgvsf:setup) to install matching versions."
            )
        return event


_warm: list[Engine] = []
_running: set[Engine] = set()
_lock = threading.Lock()


def run_job(
    program: Path,
    environment: dict[str, str],
    message: Event,
    on_event: Callable[[Event], None],
    is_cancelled: Callable[[], bool],
) -> Event:
    """Jobs that overlap each get an engine; one engine stays warm afterwards."""
    with _lock:
        engine = _warm.pop() if _warm else None
    if engine and not _is_reusable(engine, program, environment):
        engine.stop()
        engine = None
    engine = engine or Engine(program, environment)
    _running.add(engine)
    try:
        return engine.run(message, on_event, is_cancelled)
    finally:
        _running.discard(engine)
        with _lock:
            keep = not engine.busy and not _warm
            if keep:
                _warm.append(engine)
        if not keep:
            engine.stop()


def shut_down_engines() -> None:
    """Stop them all. One that is at work gets time to clean up."""
    with _lock:
        engines = [*_warm, *_running]
        _warm.clear()
    for engine in engines:
        engine.stop(patience=CANCEL_SECONDS if engine.busy else 0)


def _is_reusable(engine: Engine, program: Path, environment: dict[str, str]) -> bool:
    is_fresh = time.monotonic() - engine.last_used < WARM_SECONDS
    is_alive = engine.child.poll() is None
    return is_fresh and is_alive and engine.identity == _identity(program, environment)


def _identity(program: Path, environment: dict[str, str]) -> tuple[object, ...]:
    """What an engine starts with. Its working folder is where a request's relative paths begin."""
    try:
        return program, environment, Path.cwd()
    except OSError:  # that folder has been deleted
        return program, environment


def _drain(
    pipe: IO[str] | None, take: Callable[[str], None], finish: Callable[[], None]
) -> threading.Thread:
    def read() -> None:
        with pipe or contextlib.nullcontext(()) as lines:
            for line in lines:
                take(line)
        finish()

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    return thread
