"""Read an algorithm's parameter values as the fields of a request."""

import json
import os
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsFeatureRequest,
    QgsJsonExporter,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingParameters,
    QgsProviderRegistry,
)
from qgis.PyQt.QtCore import QByteArray, QMetaType, Qt

from ..about import tr

# Where Processing needs two parameters for what is one field.
_WORDS = ("", "auto", "none", "power")
_ALIASES = {"LABEL_RASTER": "labels", "PROBE_LAYER": "probes"}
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


def read_fields(algorithm: Any, values: dict[str, Any], context: Any) -> dict[str, Any]:
    """A parameter `LABEL_FIELD` is the field `label_field`; the engine checks the values."""
    fields = _read_extent(algorithm, values, context)
    for definition in algorithm.parameterDefinitions():
        name = definition.name()
        if name in ("EXTENT", "WEATHER_KEY") or definition.isDestination():
            continue
        field = _ALIASES.get(name, name.lower())
        value = _read(algorithm, definition, values, context)
        if value not in (None, "", []):
            if field in fields:
                raise QgsProcessingException(
                    tr("{} is given in two ways. Leave one of them empty.").format(field)
                )
            fields[field] = value
    return fields


def _read(algorithm: Any, definition: Any, values: dict[str, Any], context: Any) -> Any:
    name, kind = definition.name(), definition.type()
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
    value = algorithm.parameterAsString(values, name, context).strip()
    # A warm engine may have been started from another working folder.
    is_file = (
        name in ("IMAGERY", "WEATHER", "SCENARIO", "MODEL")
        and value not in _WORDS
        and "://" not in value
        and Path(value).exists()
    )
    return str(Path(value).absolute()) if is_file or (value and kind == "file") else value


def _as_geojson(source: Any, label: str) -> dict[str, Any]:
    """In the layer's own CRS. Invalid shapes go too: the engine mends them."""
    crs = _crs(
        source.sourceCrs(), tr("The layer for '{}' has no CRS. Assign one to it.").format(label)
    )
    exporter, features = QgsJsonExporter(), []
    exporter.setIncludeGeometry(False)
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


def _file_of(definition: Any, given: Any, context: Any) -> str:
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


def _read_extent(algorithm: Any, values: dict[str, Any], context: Any) -> dict[str, Any]:
    if values.get("EXTENT") is None or values.get("EXTENT") == "":
        return {}
    box = algorithm.parameterAsExtent(values, "EXTENT", context)
    crs = _crs(
        algorithm.parameterAsExtentCrs(values, "EXTENT", context),
        tr("The extent has no CRS. Add one, as in '3.0,3.1,50.8,50.9 [EPSG:4326]'."),
    )
    return {"aoi": [box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()], "aoi_crs": crs}


def _crs(crs: Any, complaint: str) -> str:
    if not crs.isValid():
        raise QgsProcessingException(complaint)
    return (
        crs.authid()
        if crs.authid().startswith("EPSG:")
        else crs.toWkt(Qgis.CrsWktVariant.Preferred)
    )
