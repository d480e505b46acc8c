"""A layer's attributes as plain values, with the types that they had in the layer."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

_KINDS = {
    "bool": "boolean",
    "int16": "integer",
    "int32": "integer",
    "int64": "integer",
    "float32": "real",
    "float64": "real",
    "datetime64[D]": "date",
    "datetime64[ms]": "datetime",
}


class Column(list[Any]):
    """Numbers, booleans or text, and None where a value is missing.

    `kind` is boolean, integer, real, date, datetime or text; or None if the layer does not say.
    Dates and times are ISO 8601 text, lists and maps are JSON, and binary values are hexadecimal.
    """

    def __init__(self, values: Iterable[Any], kind: str | None = None) -> None:
        super().__init__(map(_plain, values))
        self.kind = kind


def file_column(values: np.ndarray, dtype: str) -> Column:
    """From what pyogrio read, and its name for the field's type.

    It turns integers and booleans into floats when one of them is missing.
    """
    kind = _KINDS.get(dtype, "text")
    if dtype == "float32":  # by way of text, or 0.1 would become 0.10000000149
        values = values.astype(str).astype(float)
    if values.dtype.kind == "M":
        values = np.where(np.isnat(values), np.array(None), np.datetime_as_string(values))
    if values.dtype.kind != "f":
        return Column(values.tolist(), kind)
    convert = {"boolean": bool, "integer": int}.get(kind, float)
    return Column((None if np.isnan(value) else convert(value) for value in values.tolist()), kind)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.hex()
    return str(value)
