"""The panel's widgets and their layout. `dock` gives them their behaviour."""

from qgis.core import Qgis
from qgis.gui import QgsFieldComboBox, QgsFileWidget, QgsMapLayerComboBox
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import (
    QComboBox,
    QDateEdit,
    QFormLayout,
    QGroupBox,
    QHBoxLayout,
    QLabel,
    QProgressBar,
    QPushButton,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from ..about import tr
from .timeline import Timeline


class Form(QWidget):
    """From the top: the area, the product, and the job's buttons and status."""

    def __init__(self) -> None:
        super().__init__()
        self.set_up = QPushButton(tr("Set up engine"))
        self.example = QPushButton(tr("Try the example"))
        self.run = QPushButton(tr("Run"))
        self.cancel = QPushButton(tr("Cancel"))
        self.report = QPushButton(tr("Open report"))
        self.progress = QProgressBar()
        self.status = _note()
        column = QVBoxLayout(self)
        column.addLayout(_row(self.set_up, self.example))
        column.addWidget(self._area_box())
        column.addWidget(self._product_box())
        column.addLayout(_row(self.run, self.cancel, self.report))
        column.addWidget(self.progress)
        column.addWidget(self.status)
        column.addStretch()

    def show_labels(self, shown: bool) -> None:
        """Show or hide the rows that only a crop map needs."""
        for field in (self.labels, self.label_field):
            field.setVisible(shown)
            self._fields.labelForField(field).setVisible(shown)

    def _area_box(self) -> QGroupBox:
        self.rectangle = QPushButton(tr("Rectangle"), checkable=True)
        self.rectangle.setToolTip(tr("Drag on the map from corner to corner."))
        self.polygon = QPushButton(tr("Polygon"), checkable=True)
        self.polygon.setToolTip(tr("Click each corner on the map, and right-click to finish."))
        self.selection = QPushButton(tr("Selected features"))
        self.selection.setToolTip(tr("Use the polygons selected in the active layer."))
        self.area_note = _note(tr("Draw an area, or select polygons."))
        self.timeline = Timeline()
        self.timeline_note = _note()
        self.earlier = QToolButton(arrowType=Qt.ArrowType.LeftArrow, toolTip=tr("Earlier"))
        self.later = QToolButton(arrowType=Qt.ArrowType.RightArrow, toolTip=tr("Later"))
        box = QGroupBox(tr("Area"))
        column = QVBoxLayout(box)
        column.addLayout(_row(self.rectangle, self.polygon, self.selection))
        column.addWidget(self.area_note)
        column.addLayout(_row(self.earlier, self.timeline, self.later))
        column.addWidget(self.timeline_note)
        return box

    def _product_box(self) -> QGroupBox:
        self.product = QComboBox()
        self.date_label = QLabel()
        self.date = QDateEdit(calendarPopup=True, displayFormat="yyyy-MM-dd")
        self.labels = QgsMapLayerComboBox()
        self.label_field = QgsFieldComboBox()
        self.labels.setFilters(
            Qgis.LayerFilters(Qgis.LayerFilter.PointLayer | Qgis.LayerFilter.PolygonLayer)
        )
        self.labels.setAllowEmptyLayer(True, tr("None"))
        self.labels.setLayer(None)
        self.labels.layerChanged.connect(self.label_field.setLayer)
        self.folder = QgsFileWidget()
        self.folder.setStorageMode(QgsFileWidget.StorageMode.GetDirectory)
        self.folder.lineEdit().setPlaceholderText(tr("Temporary files"))
        box = QGroupBox(tr("Product"))
        self._fields = QFormLayout(box)
        self._fields.addRow(self.product)
        self._fields.addRow(self.date_label, self.date)
        self._fields.addRow(tr("Labels"), self.labels)
        self._fields.addRow(tr("Class field"), self.label_field)
        self._fields.addRow(tr("Save in"), self.folder)
        return box


def _note(text: str = "") -> QLabel:
    note = QLabel(text, wordWrap=True, textFormat=Qt.TextFormat.PlainText)
    note.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return note


def _row(*widgets: QWidget) -> QHBoxLayout:
    row = QHBoxLayout()
    for widget in widgets:
        row.addWidget(widget)
    return row
