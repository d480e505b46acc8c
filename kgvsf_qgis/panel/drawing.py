"""Map tools that draw an area."""

from qgis.core import Qgis, QgsGeometry, QgsPointXY, QgsRectangle
from qgis.gui import QgsMapCanvas, QgsMapMouseEvent, QgsMapTool, QgsRubberBand
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QKeyEvent


def rubber_band(canvas: QgsMapCanvas) -> QgsRubberBand:
    """An empty orange outline on the map."""
    band = QgsRubberBand(canvas, Qgis.GeometryType.Polygon)
    band.setStrokeColor(QColor("#e6a117"))
    band.setFillColor(QColor(Qt.GlobalColor.transparent))
    band.setWidth(2)
    return band


class DrawingTool(QgsMapTool):
    """Emits `drawn` with the finished shape, in the map's CRS. Escape discards the sketch."""

    drawn = pyqtSignal(QgsGeometry)

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__(canvas)
        self.sketch = rubber_band(canvas)
        self._corners: list[QgsPointXY] = []

    def shape(self, corners: list[QgsPointXY]) -> QgsGeometry:
        """The polygon that these points of the map stand for."""
        raise NotImplementedError

    def canvasMoveEvent(self, event: QgsMapMouseEvent) -> None:
        if self._corners:
            self.sketch.setToGeometry(self.shape([*self._corners, event.mapPoint()]))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self._discard()

    def deactivate(self) -> None:
        self._discard()
        super().deactivate()

    def _finish(self) -> None:
        shape = self.shape(self._corners)
        self._discard()
        if shape.area() > 0:
            self.drawn.emit(shape)

    def _discard(self) -> None:
        self._corners = []
        self.sketch.reset(Qgis.GeometryType.Polygon)


class RectangleTool(DrawingTool):
    """Drag from corner to corner."""

    def shape(self, corners: list[QgsPointXY]) -> QgsGeometry:
        return QgsGeometry.fromRect(QgsRectangle(corners[0], corners[-1]))

    def canvasPressEvent(self, event: QgsMapMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._corners = [event.mapPoint()]

    def canvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        if self._corners:
            self._corners.append(event.mapPoint())
            self._finish()


class PolygonTool(DrawingTool):
    """Click each corner, and right-click to finish."""

    def shape(self, corners: list[QgsPointXY]) -> QgsGeometry:
        return QgsGeometry.fromPolygonXY([corners])

    def canvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._corners.append(event.mapPoint())
        elif event.button() == Qt.MouseButton.RightButton:
            self._finish()
