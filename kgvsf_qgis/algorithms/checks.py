"""Refuse in the dialog what can be told without the engine. The rules are the requests' own."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from qgis.core import NULL, QgsProcessingAlgorithm, QgsProcessingContext

from ..about import tr
from ..tasks import Parameter
from .base import Values


def first_problem(
    algorithm: QgsProcessingAlgorithm,
    parameters: Sequence[Parameter],
    values: Values,
    context: QgsProcessingContext,
) -> str:
    """A message for the user; empty if nothing is wrong."""
    values = without_empty(values)
    for parameter in parameters:
        if parameter.is_required and parameter.name not in values:
            return tr("'{}' ({}) is needed: {}.").format(
                parameter.label, parameter.name, parameter.help
            )
        if not parameter.limits:
            continue
        text = algorithm.parameterAsString(values, parameter.name, context).strip()
        if text and not _is_within_limits(text, parameter):
            return tr("'{}' ({}) cannot be {}. Give a number: {}.").format(
                parameter.label, parameter.name, text, parameter.limits_in_words
            )
    return given_twice(parameters, values)


def given_twice(parameters: Sequence[Parameter], values: Values) -> str:
    """A message if two parameters give the same field; else empty. `values` has no empty ones."""
    names: dict[str, str] = {}  # by field
    for parameter in parameters:
        if parameter.name not in values:
            continue
        if parameter.field in names:
            return tr("{} is given in two ways. Leave {} or {} empty.").format(
                parameter.field, names[parameter.field], parameter.name
            )
        names[parameter.field] = parameter.name
    return ""


def without_empty(values: Values) -> Values:
    """Dialogs, models and scripts leave a parameter unset as None, as "" or as NULL.

    Processing itself would read NULL as 0.
    """
    return {name: value for name, value in values.items() if not _is_empty(value)}


def _is_empty(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, type(NULL)) and value == NULL)


def _is_within_limits(text: str, parameter: Parameter) -> bool:
    try:
        number = float(text)
    except ValueError:
        return False
    return all(getattr(operator, name)(number, limit) for name, limit in parameter.limits.items())
