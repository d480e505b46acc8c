"""The `kgvsf` command. Heavy libraries load only once a job needs them."""

import argparse
import ctypes
import gc
import json
import os
import platform
import re
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import kgvsf
from kgvsf.cli import tasks, training
from kgvsf.cli.terminal import TerminalProgress
from kgvsf.errors import InputError, KgvsfError
from kgvsf.logs import reportable
from kgvsf.runtime import runtime_explained
from kgvsf.tasks.registry import TASKS

_M_ARENA_MAX = -8  # glibc's number for the setting of how many heaps there may be
_OBJECTS_BEFORE_COLLECTING = 200_000  # imports make many objects and no garbage


def main(arguments: list[str] | None = None) -> int:
    """Run one command. The exit code is 0 if it is done, 2 for bad input, and else 1."""
    words = _attach_dashed_values(sys.argv[1:] if arguments is None else arguments)
    options = vars(_parser().parse_args(words))
    command = options.pop("command")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so nothing is left behind
    try:
        with runtime_explained():
            return command(**options) or 0
    except KeyboardInterrupt:
        print("Cancelled.", file=sys.stderr)
        return 1
    except Exception as caught:
        error = reportable(caught)
        print(f"Error: {error}", file=sys.stderr)
        return error.exit_code


def console() -> None:
    """The installed program. It skips unloading torch, which takes a noticeable part of a job."""
    if platform.libc_ver()[0] == "glibc":  # a heap for each thread would cost a fifth more memory
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
    status = main()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kgvsf", description=kgvsf.__doc__)
    parser.add_argument("--version", action="version", version=kgvsf.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(
        name: str, command: Callable[..., int | None], summary: str | None = None
    ) -> argparse.ArgumentParser:
        summary = summary or command.__doc__
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        subparser.set_defaults(command=command)
        return subparser

    for name, task in TASKS.items():
        tasks.add_fields(add(name, _job, task.request.__doc__), task.request)
    batch = add("batch", _batch)
    batch.add_argument("jobs", type=Path, help="a file with one JSON request a line")
    add("serve", _serve)
    doctor = add("doctor", _doctor)
    doctor.add_argument("--offline", action="store_true", help="do not try the services")
    doctor.add_argument(
        "--clear-cache", action="store_true", help="delete downloaded imagery and weather"
    )
    training.add_corpus_options(add("corpus", training.run_corpus))
    training.add_evaluate_options(add("evaluate", training.run_evaluate))
    training.add_pretrain_options(add("pretrain", training.run_pretrain))
    return parser


def _attach_dashed_values(words: list[str]) -> list[str]:
    """argparse would take the value in `--aoi -8.6,39.2,...` or `--bands -,B02` for an option."""
    attached: list[str] = []
    for word in words:
        follows_option = attached and re.fullmatch(r"--[\w-]+", attached[-1])
        is_option = word == "-h" or re.match(r"--[a-z]", word)
        if follows_option and word.startswith("-") and not is_option:
            attached[-1] += f"={word}"
        else:
            attached.append(word)
    return attached


def _job(**request: Any) -> None:
    """Prints the job's result as one line of JSON."""
    print(json.dumps(kgvsf.run(request, TerminalProgress())))


def _batch(jobs: Path) -> int:
    """Run many requests in one process; a failed one does not stop the rest."""
    try:
        lines = jobs.read_text("utf-8-sig").split("\n")
    except (OSError, UnicodeError) as cause:
        raise InputError(f"Cannot read {jobs}: {cause}. Give a UTF-8 file of requests.") from cause
    exit_code = 0
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            outcome = {"status": "done", **kgvsf.run(_parse_line(line), TerminalProgress())}
        except Exception as caught:
            error = reportable(caught)
            print(f"Error in line {number}: {error}", file=sys.stderr)
            outcome = {"status": error.kind, "error": str(error)}
            exit_code = KgvsfError.exit_code
        print(json.dumps({"line": number, **outcome}), flush=True)
    return exit_code


def _parse_line(line: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise InputError(f"This is not JSON: {error.msg}. Write one object a line.") from error


def _serve() -> None:
    """Take requests from the QGIS plugin, as JSON lines on standard input."""
    from kgvsf.serve import serve

    serve()


def _doctor(offline: bool, clear_cache: bool) -> int:
    """Test the engine and the services, and print what a bug report needs."""
    from kgvsf.doctor import examine

    lines, works = examine(offline=offline, clear_cache=clear_cache)
    print("\n".join(lines))
    return 0 if works else KgvsfError.exit_code
