"""What goes into `NAME.json`, the file that people pass on."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from kgvsf.logs import without_secrets
from kgvsf.outputs.digests import value_digest
from kgvsf.request.base import Request
from kgvsf.version import __version__

if TYPE_CHECKING:
    from kgvsf.outputs.result import Result


def provenance_of(request: Request, result: "Result", warnings: Sequence[str]) -> dict[str, Any]:
    """Plain JSON values. It holds no login and no attribute of the user's layers."""
    fields = request.model_dump(mode="json", exclude_none=True)
    public = {name: _public(value) for name, value in fields.items()}
    provenance = {
        "engine": __version__,
        "request": {"task": request.task, **public},
        **result.facts,
        "warnings": warnings,
    }
    if result.report:
        provenance |= {"verdict": result.report.verdict, "credits": result.report.credits}
    return dict(json.loads(json.dumps(provenance, allow_nan=False)))


def _public(value: Any) -> Any:
    if isinstance(value, str):
        return without_secrets(value) if "://" in value else value
    if not isinstance(value, dict):
        return value
    if "coordinates" in value:  # a bare shape
        return {key: value.get(key) for key in ("type", "coordinates")}
    names = {key: value[key] for key in ("name", "source") if isinstance(value.get(key), str)}
    return names | {"features": len(value.get("features", [value])), "digest": value_digest(value)}
