"""A task's options and help, made from its request."""

import argparse

from kgvsf.request.base import Request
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
