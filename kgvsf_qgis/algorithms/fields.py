"""Read an algorithm's parameter values as the fields of a request."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsJsonExporter,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingParameterDefinition,
    QgsProcessingParameters,
    QgsProviderRegistry,
)
from qgis.PyQt.QtCore import QByteArray, QMetaType, Qt

from ..about import tr
from ..tasks import Parameter
from .base import Values
from .checks import given_twice, without_empty

# The engine gives its output layers these types; any other attribute is text.
_FIELD_TYPES = {
    QMetaType.Type.Bool: "boolean",
    QMetaType.Type.Int: "integer",
    QMetaType.Type.UInt: "integer",
    QMetaType.Type.LongLong: "integer",
    QMetaType.Type.ULongLong: "integer",
    QMetaType.Type.Double: "real",
    QMetaType.Type.QDate: "date",
    QMetaType.Type.QDateTime: "datetime",
}


def read_fields(
    algorithm: QgsProcessingAlgorithm,
    parameters: Sequence[Parameter],
    values: Values,
    context: QgsProcessingContext,
) -> dict[str, Any]:
    """The fields that have a value, defaults included. The engine checks them."""
    values = without_empty(values)
    if problem := given_twice(parameters, values):  # a model runs its steps without the checks
        raise QgsProcessingException(problem)
    fields: dict[str, Any] = {}
    for parameter in parameters:
        if parameter.kind == "extent":
            fields |= _read_extent(algorithm, parameter, values, context)
            continue
        value = _read(algorithm, parameter.name, values, context)
        if value not in (None, "", []):
            fields[parameter.field] = value
    return fields


def _read(
    algorithm: QgsProcessingAlgorithm, name: str, values: Values, context: QgsProcessingContext
) -> Any:
    definition = algorithm.parameterDefinition(name)
    kind = definition.type()
    given = values.get(name)
    if kind == "datetime":
        if isinstance(given, str):  # passed on as typed, so that a bad one is refused, not ignored
            return given
        found = QgsProcessingParameters.parameterAsDate(definition, values, context)
        return found.toString(Qt.DateFormat.ISODate)
    if kind == "source":
        source = algorithm.parameterAsSource(values, name, context)
        if source is None:
            return None
        layer = _as_geojson(source, definition.description())
        if path := _file_of(definition, given, context):
            layer["source"] = path
        return layer
    if kind == "raster":
        layer = algorithm.parameterAsRasterLayer(values, name, context)
        return layer and str(Path(layer.source()).absolute())
    if kind == "multilayer":
        return [
            str(Path(layer.source()).absolute())
            for layer in algorithm.parameterAsLayerList(values, name, context)
        ]
    if kind == "number":
        return algorithm.parameterAsDouble(values, name, context)
    if kind == "boolean":
        return algorithm.parameterAsBoolean(values, name, context)
    if kind == "enum" and definition.allowMultiple():
        if isinstance(given, (str, list)):  # Processing would drop them all for one unknown name
            return given
        return [] if given is None else algorithm.parameterAsEnumStrings(values, name, context)
    return algorithm.parameterAsString(values, name, context).strip()


def _as_geojson(source: QgsProcessingFeatureSource, label: str) -> dict[str, Any]:
    """In the layer's own CRS. Invalid shapes go too: the engine mends them."""
    crs = _crs(
        source.sourceCrs(), tr("The layer for '{}' has no CRS. Assign one to it.").format(label)
    )
    exporter = QgsJsonExporter()
    exporter.setIncludeGeometry(False)
    features = []
    for feature in source.getFeatures(
        QgsFeatureRequest(), Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks
    ):
        shape = feature.geometry()
        shape.convertToStraightSegment()
        geometry = None if shape.isEmpty() else json.loads(shape.asJson())
        properties = json.loads(exporter.exportFeature(feature))["properties"] or {}
        ordered = {name: properties.get(name) for name in feature.fields().names()}
        for name, value in zip(ordered, feature.attributes()):
            if isinstance(value, QByteArray):  # the exporter would take it for text
                ordered[name] = bytes(value).hex()
        features.append(
            {"type": "Feature", "id": feature.id(), "geometry": geometry, "properties": ordered}
        )
    return {
        "type": "FeatureCollection",
        "name": source.sourceName(),
        "crs": {"properties": {"name": crs}},
        "field_types": {
            field.name(): _FIELD_TYPES.get(field.type(), "text") for field in source.fields()
        },
        "features": features,
    }


def _file_of(
    definition: QgsProcessingParameterDefinition, given: Any, context: QgsProcessingContext
) -> str:
    """The file that holds a layer, which the engine must not write over; empty if there is none."""
    if isinstance(given, QgsProcessingFeatureSourceDefinition):
        given = given.source
    layer = QgsProcessingParameters.parameterAsVectorLayer(
        definition, {definition.name(): given}, context
    )
    if layer is None:
        return ""
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    path = parts.get("path")
    # Unlike Path.exists, this is calm about an address that is too long for a file name.
    return os.path.abspath(path) if path and os.path.exists(path) else ""  # noqa: PTH100, PTH110


def _read_extent(
    algorithm: QgsProcessingAlgorithm,
    parameter: Parameter,
    values: Values,
    context: QgsProcessingContext,
) -> dict[str, Any]:
    """It gives two fields: the box, and its CRS."""
    if parameter.name not in values:
        return {}
    box = algorithm.parameterAsExtent(values, parameter.name, context)
    crs = _crs(
        algorithm.parameterAsExtentCrs(values, parameter.name, context),
        tr("The extent has no CRS. Add one, as in '3.0,3.1,50.8,50.9 [EPSG:4326]'."),
    )
    corners = [box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()]
    return {parameter.field: corners, f"{parameter.field}_crs": crs}


def _crs(crs: QgsCoordinateReferenceSystem, complaint: str) -> str:
    if not crs.isValid():
        raise QgsProcessingException(complaint)
    return (
        crs.authid()
        if crs.authid().startswith("EPSG:")
        else crs.toWkt(Qgis.CrsWktVariant.Preferred)
    )
