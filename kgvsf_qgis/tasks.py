"""The engine's tasks, as read from `tasks.json`, which is generated from their requests."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple


class Parameter(NamedTuple):
    """One way to give a field of a request."""

    name: str
    field: str
    kind: str  # such as date, choice or features
    label: str
    help: str = ""
    default: str | float | bool | None = None
    choices: Sequence[str] = ()
    limits: Mapping[str, float] = MappingProxyType({})  # by the names ge, gt, le and lt
    limits_in_words: str = ""
    layer: str = ""  # of an attribute: the parameter that holds its layer
    is_required: bool = False
    is_advanced: bool = False
    is_hidden: bool = False


class Destination(NamedTuple):
    """The main output."""

    kind: str
    label: str
    suffixes: Sequence[str]


class Output(NamedTuple):
    """A further file or value in a job's result."""

    role: str  # its key in the result
    kind: str
    label: str
    level: int | None = None  # on the map, counted from the main layer; None if it is not loaded


class Task(NamedTuple):
    """All that makes a task a Processing algorithm."""

    name: str
    title: str
    group: str
    tags: Sequence[str]
    help: str
    parameters: Sequence[Parameter]
    destination: Destination
    outputs: Sequence[Output]


def _task(entry: dict[str, Any]) -> Task:
    parts: dict[str, Any] = {
        "parameters": [Parameter(**parameter) for parameter in entry["parameters"]],
        "destination": Destination(**entry["destination"]),
        "outputs": [Output(**output) for output in entry["outputs"]],
    }
    return Task(**(entry | parts))


_content = json.loads(Path(__file__).with_name("tasks.json").read_text("utf-8"))
TASKS = [_task(entry) for entry in _content["tasks"]]
FIRST_IMAGE_ISO_DATE: str = _content["first_image"]
MAX_LEAD_DAYS: int = _content["max_lead_days"]
