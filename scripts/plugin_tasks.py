"""The file that tells the plugin every task's parameters and outputs. `kgvsf_qgis.tasks` reads it."""

import json
from typing import Any

from kgvsf.request.base import Request
from kgvsf.request.fields import Widget
from kgvsf.request.period import FIRST_IMAGE, MAX_LEAD_DAYS
from kgvsf.tasks.description import FieldFacts, fields_of
from kgvsf.tasks.registry import TASKS


def plugin_file() -> str:
    """Its JSON text."""
    content = {
        "note": "Generated from the engine's requests by scripts/generate.py. Do not edit.",
        "first_image": FIRST_IMAGE.isoformat(),
        "max_lead_days": MAX_LEAD_DAYS,
        "tasks": [describe_task(task.request) for task in TASKS.values()],
    }
    return json.dumps(content, indent=1) + "\n"


def describe_task(request: type[Request]) -> dict[str, Any]:
    """One entry of the file's `tasks`."""
    fields = {field.name: field for field in fields_of(request)}
    output = fields.pop("output")
    area = fields.pop("aoi")
    main = request.outputs.get("output")
    return {
        "name": request.task,
        "title": request.about.title,
        "group": request.about.group,
        "tags": request.about.tags,
        "help": f"{request.about.help}\nExample: {request.about.example}",
        "parameters": [
            _parameter(request, field, widget)
            for field in (area, *fields.values())
            for widget in field.widgets
            if widget.kind != "none"
        ],
        "destination": {
            "kind": main.kind if main else "folder",
            "label": main.label if main else output.label,
            "suffixes": request.suffixes,
        },
        "outputs": _outputs(request),
    }


def _parameter(request: type[Request], field: FieldFacts, widget: Widget) -> dict[str, Any]:
    is_up_front = field.is_required or field.name in ("aoi", *request.up_front)
    help_text = widget.help or field.help
    if field.limits:
        help_text += f" ({field.limits_in_words})"
    facts = {
        "name": field.parameter_name(widget),
        "field": field.name,
        "kind": widget.kind,
        "label": widget.label or field.label,
        "help": help_text,
        "choices": field.choices,
        "limits": field.limits,
        "limits_in_words": field.limits_in_words,
        "layer": widget.layer.upper(),
        # Of several ways to give a field, none is needed by itself.
        "is_required": field.is_required and len(field.widgets) == 1,
        "is_advanced": widget.is_advanced or not is_up_front,
        "is_hidden": not field.is_used,
    }
    stated = {key: value for key, value in facts.items() if value}
    return stated if field.default is None else stated | {"default": field.default}


def _outputs(request: type[Request]) -> list[dict[str, Any]]:
    outputs: list[dict[str, Any]] = []
    for role, output in request.outputs.items():
        if output.ending is None:
            continue
        kind = "series" if "{date}" in output.ending else output.kind
        entry: dict[str, Any] = {"role": role, "kind": kind, "label": output.label}
        if output.kind in ("raster", "vector") and output.level is not None:
            entry["level"] = output.level
        outputs.append(entry)
    for role, answer in request.answers.items():
        outputs.append({"role": role, "kind": answer.kind, "label": answer.label})
    return outputs
