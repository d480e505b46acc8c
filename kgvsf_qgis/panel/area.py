"""An area is a polygon layer in memory, which later edits and selections cannot change."""

from __future__ import annotations

import contextlib
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateTransform,
    QgsCsException,
    QgsDistanceArea,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsProject,
    QgsVectorLayer,
)


def polygon_layer(shape: QgsGeometry, crs: Any) -> QgsVectorLayer:
    layer, feature = QgsVectorLayer("Polygon", "area", "memory"), QgsFeature()
    layer.setCrs(crs)
    feature.setGeometry(shape)
    layer.dataProvider().addFeatures([feature])
    layer.updateExtents()
    return layer


def selected_polygons(layer: Any) -> QgsVectorLayer | None:
    if (
        not isinstance(layer, QgsVectorLayer)
        or layer.geometryType() != Qgis.GeometryType.Polygon
        or not layer.selectedFeatureCount()
    ):
        return None
    return layer.materialize(QgsFeatureRequest().setFilterFids(layer.selectedFeatureIds()))


def outline(area: QgsVectorLayer, crs: Any) -> QgsGeometry:
    """All its polygons in `crs`; empty if they lie where that CRS cannot reach."""
    shape = QgsGeometry.collectGeometry([feature.geometry() for feature in area.getFeatures()])
    with contextlib.suppress(QgsCsException):
        shape.transform(QgsCoordinateTransform(area.crs(), crs, QgsProject.instance()))
        return shape
    return QgsGeometry()


def hectares(area: QgsVectorLayer) -> float:
    ruler = QgsDistanceArea()
    ruler.setSourceCrs(area.crs(), QgsProject.instance().transformContext())
    ruler.setEllipsoid("EPSG:7030")
    with contextlib.suppress(QgsCsException):
        return ruler.measureArea(outline(area, area.crs())) / 10_000
    return 0
