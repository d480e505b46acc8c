"""Declare Processing parameters, and read them as the fields of a request."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsFeatureRequest,
    QgsProcessingException,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDateTime,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterNumber,
    QgsProcessingParameters,
    QgsProcessingParameterString,
)
from qgis.PyQt.QtCore import Qt

from ..about import tr


def advanced(parameter: Any) -> Any:
    parameter.setFlags(parameter.flags() | Qgis.ProcessingParameterFlag.Advanced)
    return parameter


def day(name: str, label: str, *, optional: bool = False) -> Any:
    kind = Qgis.ProcessingDateTimeParameterDataType.Date
    return QgsProcessingParameterDateTime(name, label, kind, optional=optional)


def text(name: str, label: str, default: str | None = None) -> Any:
    return QgsProcessingParameterString(name, label, default, optional=True)


def number(name: str, label: str, default: float, minimum: float) -> Any:
    kinds = Qgis.ProcessingNumberParameterType
    kind = kinds.Integer if isinstance(default, int) else kinds.Double
    return QgsProcessingParameterNumber(name, label, kind, default, minValue=minimum)


def switch(name: str, label: str) -> Any:
    return QgsProcessingParameterBoolean(name, label, False)


def choice(name: str, label: str, options: Sequence[str]) -> Any:
    return QgsProcessingParameterEnum(
        name, label, list(options), defaultValue=options[0], usesStaticStrings=True
    )


def path(name: str, label: str, *, folder: bool = False) -> Any:
    kinds = Qgis.ProcessingFileParameterBehavior
    return QgsProcessingParameterFile(
        name, label, kinds.Folder if folder else kinds.File, optional=True
    )


def area() -> list[Any]:
    polygons = [Qgis.ProcessingSourceType.VectorPolygon]
    return [
        QgsProcessingParameterExtent("EXTENT", tr("Area as a rectangle"), optional=True),
        QgsProcessingParameterFeatureSource(
            "AOI", tr("Or area as polygons"), polygons, optional=True
        ),
    ]


def sources() -> list[Any]:
    return [
        advanced(text("IMAGERY", tr("Imagery: auto, a STAC API URL or a cube (.nc)"), "auto")),
        advanced(text("WEATHER", tr("Weather: auto, none or a CSV file"), "auto")),
        advanced(day("AS_OF", tr("Use nothing observed after (default: today)"), optional=True)),
    ]


def computing() -> list[Any]:
    return [
        advanced(path("MODEL", tr("Model folder (default: the shipped model)"), folder=True)),
        advanced(choice("DEVICE", tr("Device"), ["auto", "cpu", "cuda", "mps"])),
    ]


def read_fields(algorithm: Any, values: dict[str, Any], context: Any) -> dict[str, Any]:
    """A parameter `LABEL_FIELD` is the field `label_field`; the engine checks the values."""
    fields = _read_area(algorithm, values, context)
    for definition in algorithm.parameterDefinitions():
        name = definition.name()
        if name not in ("EXTENT", "AOI") and not definition.isDestination():
            fields[name.lower()] = _read(algorithm, definition, values, context)
    return {name: value for name, value in fields.items() if value not in (None, "")}


def _read(algorithm: Any, definition: Any, values: dict[str, Any], context: Any) -> Any:
    name, kind = definition.name(), definition.type()
    given = values.get(name)
    if kind == "datetime":
        if isinstance(given, str):  # passed on as typed, so that a bad one is refused, not ignored
            return given
        found = QgsProcessingParameters.parameterAsDate(definition, values, context)
        return found.toString(Qt.DateFormat.ISODate)
    if kind == "number":
        return algorithm.parameterAsDouble(values, name, context)
    if kind == "boolean":
        return algorithm.parameterAsBoolean(values, name, context)
    value = algorithm.parameterAsString(values, name, context).strip()
    # A warm engine may have been started from another working folder.
    is_file = kind != "enum" and Path(value).suffix and "://" not in value and Path(value).exists()
    return str(Path(value).absolute()) if is_file or (value and kind == "file") else value


def _read_area(algorithm: Any, values: dict[str, Any], context: Any) -> dict[str, Any]:
    has_extent = values.get("EXTENT") is not None and values.get("EXTENT") != ""
    polygons = algorithm.parameterAsSource(values, "AOI", context)
    if polygons is not None and has_extent:
        raise QgsProcessingException(
            tr("There are two areas. Give the rectangle or the polygons, not both.")
        )
    if polygons is not None:
        skip_checks = Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks
        request = QgsFeatureRequest().setNoAttributes()
        shapes = [feature.geometry() for feature in polygons.getFeatures(request, skip_checks)]
        for shape in shapes:
            shape.convertToStraightSegment()
        geometries = [json.loads(shape.asJson()) for shape in shapes if not shape.isEmpty()]
        crs = _crs(polygons.sourceCrs(), tr("The polygon layer has no CRS. Assign one to it."))
        return {"aoi": {"type": "GeometryCollection", "geometries": geometries}, "aoi_crs": crs}
    if not has_extent:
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
