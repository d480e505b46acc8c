"""The commands that run jobs: one for each task, made from its request, and `batch`."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import kgvsf
from kgvsf.cli.terminal import TerminalProgress
from kgvsf.errors import InputError, KgvsfError
from kgvsf.logs import reportable
from kgvsf.request import Request
from kgvsf.tasks.description import FieldFacts, fields_of

# What stands for an option's value in the help, by the kind of its field's first widget.
_PLACEHOLDERS = {
    "attribute": "NAME",
    "boolean": "true|false",
    "date": "YYYY-MM-DD",
    "extent": "AREA",
    "features": "FILE",
    "file": "FILE",
    "folder": "FOLDER",
    "integer": "N",
    "number": "NUMBER",
    "rasters": "FILES",
}


def add_fields(parser: argparse.ArgumentParser, request: type[Request]) -> None:
    """An option for each field. Values stay text: the request checks them, and what is missing."""
    fields = fields_of(request)
    placeholders = {field.name: _placeholder(field) for field in fields}
    if request.suffixes:
        placeholders["output"] = f"NAME{request.suffixes[0]}"
    needed = [
        f"{_option(field)} {placeholders[field.name]}" for field in fields if field.is_required
    ]
    parser.usage = f"%(prog)s [--aoi AREA] {' '.join(needed)} [other fields]"
    parser.set_defaults(task=request.task)
    own = parser.add_argument_group(f"fields of {request.task}")
    shared = parser.add_argument_group("shared fields")
    for field in fields:
        group = own if field.is_own else shared
        option = group.add_argument(
            _option(field), metavar=placeholders[field.name], help=_help(field)
        )
        if field.kind == "boolean":  # the bare option means true
            option.nargs = "?"
            option.const = True


def run_job(**request: Any) -> None:
    """Prints the job's result as one line of JSON."""
    print(json.dumps(kgvsf.run(request, TerminalProgress())))


def run_batch(jobs: Path) -> int:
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


def _option(field: FieldFacts) -> str:
    return f"--{field.name.replace('_', '-')}"


def _placeholder(field: FieldFacts) -> str:
    if field.kind == "choice":
        return "{" + ",".join(field.choices) + "}"
    return _PLACEHOLDERS.get(field.widgets[0].kind, field.name.upper())


def _help(field: FieldFacts) -> str:
    if not field.is_used:
        return argparse.SUPPRESS
    notes = []
    if field.is_required:
        notes.append("required")
    if field.kind == "choices":
        notes.append(f"any of {','.join(field.choices)}")
    if field.limits:
        notes.append(field.limits_in_words)
    if field.default is not None and field.kind != "boolean":
        notes.append(f"default: {field.default}")
    text = f"{field.help} ({'; '.join(notes)})" if notes else field.help
    return text.replace("%", "%%")


def _parse_line(line: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise InputError(f"This is not JSON: {error.msg}. Write one object a line.") from error
