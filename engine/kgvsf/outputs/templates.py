"""Reports and styles come from templates that escape every value."""

import re
from functools import cache
from typing import Any

import jinja2

# XML has no way to write these, not even escaped.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def render(template: str, **values: Any) -> str:
    """`template` is a file in `layouts/`."""
    text = _environment().get_template(template).render(values)
    return _UNWRITABLE.sub("\N{REPLACEMENT CHARACTER}", text)


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("kgvsf.outputs", "layouts"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
