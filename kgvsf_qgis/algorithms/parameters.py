"""Declare Processing parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingParameterAuthConfig,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDateTime,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)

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
        name,
        label,
        kinds.Folder if folder else kinds.File,
        optional=True,
        fileFilter=tr("All files (*)"),
    )


def features(name: str, label: str, *, optional: bool = True) -> Any:
    return QgsProcessingParameterFeatureSource(
        name, label, [Qgis.ProcessingSourceType.VectorAnyGeometry], optional=optional
    )


def attribute(name: str, label: str, layer: str) -> Any:
    return QgsProcessingParameterField(name, label, parentLayerParameterName=layer, optional=True)


def raster(name: str, label: str) -> Any:
    return QgsProcessingParameterRasterLayer(name, label, optional=True)


def area() -> list[Any]:
    polygons = [Qgis.ProcessingSourceType.VectorPolygon]
    return [
        QgsProcessingParameterExtent("EXTENT", tr("Area as a rectangle"), optional=True),
        QgsProcessingParameterFeatureSource(
            "AOI", tr("Or area as polygons"), polygons, optional=True
        ),
    ]


def period() -> list[Any]:
    return [day("START", tr("From")), day("END", tr("Until"))]


def sources() -> list[Any]:
    rasters = Qgis.ProcessingSourceType.Raster
    rarely = [
        text(
            "IMAGERY",
            tr("Imagery: auto, a STAC API URL, a cube (.nc) or a folder of scenes"),
            "auto",
        ),
        QgsProcessingParameterMultipleLayers(
            "FILES", tr("Or imagery as raster layers"), rasters, optional=True
        ),
        text("BANDS", tr("Bands of stacked files, such as B02,B03,B04,B8A,SCL")),
        text("DATE_FORMAT", tr("Date in file names, such as %d-%m-%Y")),
        text("SCALE", tr("Reflectance for one unit of the files")),
        text("OFFSET", tr("Offset in the files: 0 or 1000")),
        text("WEATHER", tr("Weather: auto, power, none or a CSV file"), "auto"),
        QgsProcessingParameterAuthConfig(
            "WEATHER_KEY", tr("Open-Meteo key (as a password)"), optional=True
        ),
        day("AS_OF", tr("Use nothing observed after (default: today)"), optional=True),
        text("EXCLUDE", tr("Dates to leave out, such as 2024-06-03,2024-06-08")),
        switch("DRY_RUN", tr("Only estimate download, disk and time")),
    ]
    return list(map(advanced, rarely))


def computing() -> list[Any]:
    return [
        advanced(
            text(
                "MODEL", tr("Model folder or Hugging Face repository (default: the shipped model)")
            )
        ),
        advanced(choice("DEVICE", tr("Device"), ["auto", "cpu", "cuda", "mps"])),
        advanced(text("SCHEDULER", tr("Address of a Dask scheduler"))),
    ]
