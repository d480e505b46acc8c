"""A request's fields as plain facts, from which help, dialogs and the reference page are made."""

import datetime as dt
import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from kgvsf.request.base import Request
from kgvsf.request.fields import Choices, Widget, WidgetKind

# A type such as `list[Path]` or `dict | Path` is asked for by its outermost or first part.
_KINDS: dict[type, WidgetKind] = {
    bool: "boolean",
    dict: "features",
    dt.date: "date",
    float: "number",
    int: "integer",
    list: "text",
    Path: "file",
    str: "text",
}
_LIMIT_WORDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


@dataclass(frozen=True)
class FieldFacts:
    """One field of one task."""

    name: str
    label: str
    help: str
    kind: WidgetKind  # as its type suggests
    widgets: tuple[Widget, ...]  # as its type states, or else one of that kind
    default: str | float | bool | None  # None also if it is worked out for each job
    choices: tuple[str, ...]
    limits: dict[str, float]  # by pydantic's names: ge, gt, le and lt
    is_required: bool
    is_own: bool  # as against shared by all tasks
    is_used: bool

    @property
    def limits_in_words(self) -> str:
        """Such as `1 to 180`, or `above 0 and at most 1`."""
        if self.limits.keys() == {"ge", "le"}:
            return f"{self.limits['ge']} to {self.limits['le']}"
        return " and ".join(f"{_LIMIT_WORDS[name]} {limit}" for name, limit in self.limits.items())

    def parameter_name(self, widget: Widget) -> str:
        """What Processing calls one of its widgets."""
        return widget.name or self.name.upper()


def fields_of(request: type[Request]) -> list[FieldFacts]:
    """The task's own fields, with the required ones first, and then the shared ones."""
    names: list[str] = []
    for kind in request.__mro__:
        declared = [name for name in inspect.get_annotations(kind) if name in request.model_fields]
        names += [name for name in declared if name not in names]
        if kind is Request:
            break
    fields = [_facts(request, name) for name in names]
    return sorted(fields, key=lambda field: (not field.is_own, not field.is_required))


def _facts(request: type[Request], name: str) -> FieldFacts:
    field = request.model_fields[name]
    parts = request.type_parts(name)
    choices = _choices(parts)
    kind = _kind(parts, has_choices=bool(choices))
    widgets = tuple(part for part in parts if isinstance(part, Widget))
    has_default = not field.is_required() and field.default_factory is None
    return FieldFacts(
        name=name,
        label=field.title or name.replace("_", " ").capitalize(),
        help=field.description or "",
        kind=kind,
        widgets=widgets or (Widget(kind),),
        default=field.default if has_default else None,
        choices=choices,
        limits=_limits(field.metadata),
        is_required=field.is_required(),
        is_own=name not in Request.model_fields,
        is_used=name not in request.unused_fields(),
    )


def _choices(parts: list[Any]) -> tuple[str, ...]:
    for part in parts:
        if isinstance(part, Choices):
            return part.names
        if get_origin(part) is Literal:
            return get_args(part)
    return ()


def _kind(parts: list[Any], *, has_choices: bool) -> WidgetKind:
    types = [get_origin(part) or part for part in parts]
    if has_choices:
        return "choices" if list in types else "choice"
    return next((_KINDS[kind] for kind in types if kind in list(_KINDS)), "text")


def _limits(marks: list[Any]) -> dict[str, float]:
    return {
        name: getattr(mark, name) for name in _LIMIT_WORDS for mark in marks if hasattr(mark, name)
    }
