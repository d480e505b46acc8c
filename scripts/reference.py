"""The manual's reference page: every task's fields, defaults, limits and outputs."""

from collections.abc import Iterable, Sequence

from kgvsf.request.base import Request
from kgvsf.request.presentation import Output
from kgvsf.tasks.description import FieldFacts, fields_of
from kgvsf.tasks.registry import TASKS

INTRODUCTION = """\
<!-- Generated from the engine's requests by scripts/generate.py. Do not edit. -->

# Reference

A field `label_field` is `--label-field` on the command line and `LABEL_FIELD` in Processing, unless
its row names other parameters. Dates are `YYYY-MM-DD`. A list may be text with commas.

A job returns the path of each file that it wrote under that file's key, and `warnings`. In Processing the
keys are in capitals. `NAME` is the name of `output` without its ending. Each task's own page says when a
file is written and what it holds."""
SHARED_FIELDS = """\
## Shared fields

Every task accepts these. A field that is set and has no effect on the job gives a warning, such as `scale`
with the public catalogues. A task that does not use `model` or `parcels` refuses them.
For more, see [data](data.md), [your own imagery](imagery.md), [tables](tables.md) and [batch work](batch.md)."""
FIELD_COLUMNS = ("Field", "Default", "Values", "Meaning")


def reference_page() -> str:
    """Its Markdown text."""
    requests = [task.request for task in TASKS.values()]
    sections = [
        INTRODUCTION,
        _table(("Task", "In Processing", "Result"), map(_overview_row, requests)),
        SHARED_FIELDS,
        _table(FIELD_COLUMNS, map(_field_row, fields_of(Request))),
        *map(_task_section, requests),
    ]
    return "\n\n".join(sections) + "\n"


def _overview_row(request: type[Request]) -> list[str]:
    algorithm = f"`kgvsf:{request.task.replace('-', '')}`"
    return [f"[`{request.task}`](#{request.task})", algorithm, request.__doc__ or ""]


def _task_section(request: type[Request]) -> str:
    about = request.about
    paragraphs = [
        f"## {request.task}",
        f"**{about.title}.** {about.help} [More]({about.page})",
        _table(FIELD_COLUMNS, [_field_row(field) for field in fields_of(request) if field.is_own]),
    ]
    if unused := request.unused_fields():
        paragraphs.append(f"Shared fields that it does not use: {_names(unused)}.")
    rows = [_output_row(request, role, output) for role, output in request.outputs.items()]
    if not request.suffixes:
        rows.insert(0, ["`output`", "The folder", "Holds the files below"])
    rows += [[f"`{role}`", "", answer.label] for role, answer in request.answers.items()]
    paragraphs.append(_table(("Key", "File", "Content"), rows))
    return "\n\n".join(paragraphs)


def _field_row(field: FieldFacts) -> list[str]:
    meaning = field.help
    parameters = [field.parameter_name(widget) for widget in field.widgets]
    if len(parameters) > 1:
        meaning += f". In Processing: {' or '.join(f'`{name}`' for name in parameters)}"
    if field.widgets[0].kind == "none":
        meaning += ". Not in Processing"
    return [f"`{field.name}`", _default(field), _values(field), meaning]


def _default(field: FieldFacts) -> str:
    if field.is_required:
        return "required"
    if field.default is None:
        return ""
    return f"`{str(field.default).lower()}`" if field.kind == "boolean" else f"`{field.default}`"


def _values(field: FieldFacts) -> str:
    if field.kind == "choices":
        return f"any of {_names(field.choices)}"
    if field.kind == "boolean":
        return _names(("true", "false"))
    if field.kind == "date":
        return "a date"
    return _names(field.choices) or field.limits_in_words


def _output_row(request: type[Request], role: str, output: Output) -> list[str]:
    if request.suffixes:
        name = "NAME" + (output.ending or request.suffixes[0]).replace("{date}", "DATE")
    else:
        name = output.ending or ""
    return [f"`{role}`", f"`{name}`", output.label[0].upper() + output.label[1:]]


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = [[cell.replace("|", "\\|") for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)
