"""Processing's definitions of a task's parameters and outputs."""

from __future__ import annotations

from qgis.core import (
    Qgis,
    QgsProcessingOutputBoolean,
    QgsProcessingOutputDefinition,
    QgsProcessingOutputFile,
    QgsProcessingOutputHtml,
    QgsProcessingOutputMultipleLayers,
    QgsProcessingOutputNumber,
    QgsProcessingOutputRasterLayer,
    QgsProcessingOutputString,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDateTime,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)

from ..about import tr
from ..tasks import Destination, Output, Parameter

_FORMAT_NAMES = {".csv": "CSV", ".nc": "NetCDF"}
_OUTPUT_TYPES = {
    "boolean": QgsProcessingOutputBoolean,
    "file": QgsProcessingOutputFile,
    "number": QgsProcessingOutputNumber,
    "raster": QgsProcessingOutputRasterLayer,
    "report": QgsProcessingOutputHtml,
    "series": QgsProcessingOutputMultipleLayers,
    "table": QgsProcessingOutputFile,
    "text": QgsProcessingOutputString,
    "vector": QgsProcessingOutputVectorLayer,
}


def definition_of(parameter: Parameter) -> QgsProcessingParameterDefinition:
    """With its limits, help and place in the dialog."""
    definition = _plain_definition(parameter)
    definition.setHelp(parameter.help)
    if parameter.is_hidden:
        return hidden(definition)
    return advanced(definition) if parameter.is_advanced else definition


def destination_of(destination: Destination) -> QgsProcessingParameterDefinition:
    """The parameter `OUTPUT`."""
    if destination.kind == "raster":
        return QgsProcessingParameterRasterDestination("OUTPUT", destination.label)
    if destination.kind == "folder":
        return QgsProcessingParameterFolderDestination("OUTPUT", destination.label)
    suffix = destination.suffixes[0]
    file_filter = f"{_FORMAT_NAMES.get(suffix, destination.label)} (*{suffix})"
    return QgsProcessingParameterFileDestination("OUTPUT", destination.label, file_filter)


def output_of(output: Output) -> QgsProcessingOutputDefinition:
    """It is named as in the engine's result, in capitals."""
    return _OUTPUT_TYPES[output.kind](output.role.upper(), output.label)


def advanced(definition: QgsProcessingParameterDefinition) -> QgsProcessingParameterDefinition:
    """Moves it into the dialog's folded section."""
    definition.setFlags(definition.flags() | Qgis.ProcessingParameterFlag.Advanced)
    return definition


def hidden(definition: QgsProcessingParameterDefinition) -> QgsProcessingParameterDefinition:
    """Scripts and models can still give it."""
    definition.setFlags(definition.flags() | Qgis.ProcessingParameterFlag.Hidden)
    return definition


def path(
    name: str, label: str, *, is_folder: bool = False, optional: bool = True
) -> QgsProcessingParameterDefinition:
    """A file or folder to read."""
    behaviours = Qgis.ProcessingFileParameterBehavior
    behaviour = behaviours.Folder if is_folder else behaviours.File
    return QgsProcessingParameterFile(
        name, label, behaviour, optional=optional, fileFilter=tr("All files (*)")
    )


def _plain_definition(parameter: Parameter) -> QgsProcessingParameterDefinition:
    name = parameter.name
    label = parameter.label
    kind = parameter.kind
    optional = not parameter.is_required
    sources = Qgis.ProcessingSourceType
    if kind == "boolean":
        return QgsProcessingParameterBoolean(name, label, parameter.default)
    if kind in ("choice", "choices"):
        return _choice(parameter)
    # A number that may stay unset is asked for as text: a spin box would show the empty value of
    # a saved model as 0, and then send that.
    if kind in ("integer", "number") and (parameter.is_required or parameter.default is not None):
        return _number(parameter)
    if kind == "date":
        date = Qgis.ProcessingDateTimeParameterDataType.Date
        return QgsProcessingParameterDateTime(name, label, date, optional=optional)
    if kind in ("file", "folder"):
        return path(name, label, is_folder=kind == "folder", optional=optional)
    if kind == "extent":
        return QgsProcessingParameterExtent(name, label, optional=optional)
    if kind in ("features", "polygons"):
        shapes = sources.VectorPolygon if kind == "polygons" else sources.VectorAnyGeometry
        return QgsProcessingParameterFeatureSource(name, label, [shapes], optional=optional)
    if kind == "attribute":
        # If it were required, the dialog would pick the first one, such as `fid`. It starts empty,
        # and the algorithm's own check asks for it.
        return QgsProcessingParameterField(
            name, label, parentLayerParameterName=parameter.layer, optional=True
        )
    if kind == "raster":
        return QgsProcessingParameterRasterLayer(name, label, optional=optional)
    if kind == "rasters":
        return QgsProcessingParameterMultipleLayers(name, label, sources.Raster, optional=optional)
    return QgsProcessingParameterString(name, label, parameter.default, optional=optional)


def _choice(parameter: Parameter) -> QgsProcessingParameterDefinition:
    return QgsProcessingParameterEnum(
        parameter.name,
        parameter.label,
        list(parameter.choices),
        allowMultiple=parameter.kind == "choices",
        defaultValue=parameter.default,
        optional=parameter.default is None and not parameter.is_required,
        usesStaticStrings=True,
    )


def _number(parameter: Parameter) -> QgsProcessingParameterDefinition:
    types = Qgis.ProcessingNumberParameterType
    number_type = types.Integer if parameter.kind == "integer" else types.Double
    number = QgsProcessingParameterNumber(
        parameter.name, parameter.label, number_type, parameter.default
    )
    # Processing's limits include their ends. The algorithm's own check knows which do not.
    for name, limit in parameter.limits.items():
        if name in ("ge", "gt"):
            number.setMinimum(limit)
        else:
            number.setMaximum(limit)
    return number
