"""An area is a polygon layer in memory, which later edits and selections cannot change."""

from __future__ import annotations

import contextlib

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsDistanceArea,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsMapLayer,
    QgsProject,
    QgsVectorLayer,
)

SQUARE_METRES_A_HECTARE = 10_000
WGS84_ELLIPSOID = "EPSG:7030"


def polygon_layer(shape: QgsGeometry, crs: QgsCoordinateReferenceSystem) -> QgsVectorLayer:
    """The area of one shape."""
    layer = QgsVectorLayer("Polygon", "area", "memory")
    layer.setCrs(crs)
    feature = QgsFeature()
    feature.setGeometry(shape)
    layer.dataProvider().addFeatures([feature])
    layer.updateExtents()
    return layer


def selected_polygons(layer: QgsMapLayer | None) -> QgsVectorLayer | None:
    """A copy of them; None if the layer has no selected polygons."""
    if (
        not isinstance(layer, QgsVectorLayer)
        or layer.geometryType() != Qgis.GeometryType.Polygon
        or not layer.selectedFeatureCount()
    ):
        return None
    return layer.materialize(QgsFeatureRequest().setFilterFids(layer.selectedFeatureIds()))


def outline(area: QgsVectorLayer, crs: QgsCoordinateReferenceSystem) -> QgsGeometry:
    """All its polygons in `crs`; empty if they lie where that CRS cannot reach."""
    shape = QgsGeometry.collectGeometry([feature.geometry() for feature in area.getFeatures()])
    with contextlib.suppress(QgsCsException):
        shape.transform(QgsCoordinateTransform(area.crs(), crs, QgsProject.instance()))
        return shape
    return QgsGeometry()


def hectares(area: QgsVectorLayer) -> float:
    """On the ellipsoid; 0 if it cannot be measured."""
    ruler = QgsDistanceArea()
    ruler.setSourceCrs(area.crs(), QgsProject.instance().transformContext())
    ruler.setEllipsoid(WGS84_ELLIPSOID)
    with contextlib.suppress(QgsCsException):
        return ruler.measureArea(outline(area, area.crs())) / SQUARE_METRES_A_HECTARE
    return 0
