"""What the panel does: from an area, a product and a date to layers on the map."""

from __future__ import annotations

from itertools import count
from pathlib import Path
from typing import Any

from processing import execAlgorithmDialog
from qgis.core import (
    QgsApplication,
    QgsGeometry,
    QgsProcessing,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsVectorLayer,
)
from qgis.gui import QgisInterface, QgsDockWidget
from qgis.PyQt.QtCore import QDate, Qt, QUrl
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QFrame, QScrollArea

from ..about import tr
from ..layers import load_as_group
from .area import hectares, outline, polygon_layer, selected_polygons
from .drawing import DrawingTool, PolygonTool, RectangleTool, rubber_band
from .example import CUBE, Example
from .form import Form
from .job import Job
from .products import FIRST_IMAGE, Product, products
from .timeline import SPAN_DAYS, read_acquisitions

VIEW_MARGIN = 1.1  # the width of the map, as a multiple of the example's


class Dock(QgsDockWidget):
    """The panel. It only calls Processing algorithms, in the background."""

    def __init__(self, iface: QgisInterface) -> None:
        super().__init__("KG-VSF", iface.mainWindow())
        self.setObjectName("kgvsf_panel")
        self._iface = iface
        self._canvas = iface.mapCanvas()
        self._area: QgsVectorLayer | None = None
        self._example: Example | None = None
        self._job: Job | None = None
        self._listing: Job | None = None
        self._title = ""
        self._report = ""
        self._outline = rubber_band(self._canvas)
        self._products = products()
        self.form = Form()
        scroller = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        scroller.setWidget(self.form)
        self.setWidget(scroller)
        self._tools = {
            self.form.rectangle: RectangleTool(self._canvas),
            self.form.polygon: PolygonTool(self._canvas),
        }
        for product in self._products:
            algorithm = QgsApplication.processingRegistry().algorithmById(product.algorithm)
            self.form.product.addItem(algorithm.displayName())
        self._connect()
        self._offer_dates()
        self._enable_buttons()
        scroller.setMinimumWidth(self.form.minimumSizeHint().width())

    def shut_down(self) -> None:
        """Stop its jobs, and take its drawings off the map."""
        Job.abandon_all()
        for tool in self._tools.values():
            self._canvas.unsetMapTool(tool)
            self._canvas.scene().removeItem(tool.sketch)
            tool.deleteLater()
        self._canvas.scene().removeItem(self._outline)

    def _connect(self) -> None:
        form = self.form
        for button, tool in self._tools.items():
            tool.setButton(button)
            tool.drawn.connect(self._use_drawing)
            button.clicked.connect(lambda on, tool=tool: self._switch_tool(tool, on))
        form.selection.clicked.connect(self._use_selection)
        form.set_up.clicked.connect(lambda: execAlgorithmDialog("kgvsf:setup"))
        form.example.clicked.connect(self._try_example)
        form.earlier.clicked.connect(lambda: self._list(form.timeline.start))
        form.later.clicked.connect(lambda: self._list(form.timeline.end.addDays(SPAN_DAYS)))
        form.timeline.picked.connect(self._pick)
        form.date.dateChanged.connect(form.timeline.mark)
        form.product.currentIndexChanged.connect(self._offer_dates)
        form.run.clicked.connect(self._run)
        form.cancel.clicked.connect(self._cancel)
        form.report.clicked.connect(
            lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(self._report))
        )
        self.openedStateChanged.connect(self._show_outline)

    @property
    def _product(self) -> Product:
        return self._products[self.form.product.currentIndex()]

    @property
    def _today(self) -> QDate:
        return self._example.today if self._example else QDate.currentDate()

    def _enable_buttons(self) -> None:
        form = self.form
        is_idle = self._job is None
        has_area = self._area is not None
        form.run.setEnabled(is_idle and has_area)
        form.set_up.setEnabled(is_idle)
        form.example.setEnabled(is_idle and CUBE.exists())
        form.cancel.setEnabled(not is_idle)
        form.progress.setVisible(not is_idle)
        form.report.setEnabled(bool(self._report))
        form.earlier.setEnabled(has_area and form.timeline.start > FIRST_IMAGE)
        form.later.setEnabled(has_area and form.timeline.end < self._today)

    def _offer_dates(self) -> None:
        self.form.date_label.setText(self._product.date_label)
        self.form.date.setDateRange(*self._product.date_range(self._today))
        self.form.date.setDate(self._today.addDays(self._product.usual_lead))
        self.form.show_labels(self._product.algorithm == "kgvsf:cropmap")

    def _pick(self, date: QDate) -> None:
        if self._product.looks_back:
            self.form.date.setDate(date)

    def _switch_tool(self, tool: DrawingTool, on: bool) -> None:
        if on:
            self._canvas.setMapTool(tool)
            self.form.area_note.setText(tool.button().toolTip())
        else:
            self._canvas.unsetMapTool(tool)

    def _use_drawing(self, shape: QgsGeometry) -> None:
        self._iface.actionPan().trigger()
        crs = self._canvas.mapSettings().destinationCrs()
        if crs.isValid():
            self._set_area(polygon_layer(shape, crs))
        else:
            self.form.area_note.setText(tr("The map has no CRS. Add a layer, then draw again."))

    def _use_selection(self) -> None:
        area = selected_polygons(self._iface.activeLayer())
        if area is None:
            self.form.area_note.setText(tr("Select polygons in the active layer first."))
        else:
            self._set_area(area)

    def _try_example(self) -> None:
        example = Example()
        self._example = example
        if not QgsProject.instance().count():
            QgsProject.instance().setCrs(example.area.crs())
        self._set_area(example.area)
        view = outline(example.area, self._canvas.mapSettings().destinationCrs()).boundingBox()
        self._canvas.setExtent(view.scaled(VIEW_MARGIN))
        self._canvas.refresh()
        self.form.product.setCurrentIndex(0)
        self._offer_dates()
        self.form.date.setDate(example.cloudy_date)
        self._run()

    def _set_area(self, area: QgsVectorLayer) -> None:
        self._area = area
        if self._example and not self._example.overlaps(area):
            self._example = None
            self._offer_dates()
        size = tr("{:,.1f} ha.").format(hectares(area))
        source = self._example.note if self._example else ""
        self.form.area_note.setText(f"{size} {source}".strip())
        self._outline.setToGeometry(outline(area, area.crs()), area.crs())
        self._list(self._today)

    def _show_outline(self, shown: bool) -> None:
        self._outline.setVisible(shown)

    def _new_job(self, algorithm: str, inputs: dict[str, Any]) -> Job:
        source = self._example.inputs(algorithm) if self._example else {}
        return Job(algorithm, {"AOI": self._area} | source | inputs)

    def _list(self, end: QDate) -> None:
        """Fill the timeline up to `end`."""
        if self._listing:
            self._listing.abandon()
        timeline = self.form.timeline
        timeline.display(min(end, self._today), [])
        self.form.timeline_note.setText(tr("Looking for acquisitions…"))
        period = {"START": timeline.start, "END": timeline.end}
        self._listing = self._new_job(
            "kgvsf:passes", period | {"OUTPUT": QgsProcessing.TEMPORARY_OUTPUT}
        )
        self._listing.succeeded.connect(self._show_acquisitions)
        self._listing.failed.connect(self.form.timeline_note.setText)
        self._listing.start()
        self._enable_buttons()

    def _show_acquisitions(self, results: dict[str, Any]) -> None:
        timeline = self.form.timeline
        timeline.display(timeline.end, read_acquisitions(results["OUTPUT"]))
        self.form.timeline_note.setText(
            tr("{} acquisitions up to {}. Green is clear, grey is cloudy.").format(
                len(timeline.acquisitions), timeline.end.toString(Qt.DateFormat.ISODate)
            )
        )

    def _run(self) -> None:
        form = self.form
        product = self._product
        iso_date = form.date.date().toString(Qt.DateFormat.ISODate)
        self._title = f"{form.product.currentText()} {iso_date}"
        inputs = product.inputs(form.date.date(), self._today)
        if not form.labels.isHidden() and form.labels.currentLayer() is not None:
            inputs["LABELS"] = form.labels.currentLayer().id()
            inputs["LABEL_FIELD"] = form.label_field.currentField()
        path = _free_path(
            form.folder.filePath(), f"{product.algorithm.partition(':')[2]}-{iso_date}"
        )
        inputs["OUTPUT"] = QgsProcessingOutputLayerDefinition(path, QgsProject.instance())
        self._job = self._new_job(product.algorithm, inputs)
        self._job.feedback.stage.connect(form.status.setText)
        self._job.feedback.progressChanged.connect(self._show_progress)
        self._job.succeeded.connect(self._show_results)
        self._job.failed.connect(self._end_job)
        self._job.start()
        form.progress.setValue(0)
        form.status.setText(tr("Starting…"))
        self._enable_buttons()

    def _cancel(self) -> None:
        if self._job:
            self.form.status.setText(tr("Cancelling…"))
            self._job.cancel()

    def _show_progress(self, percent: float) -> None:
        self.form.progress.setValue(round(percent))

    def _show_results(self, results: dict[str, Any]) -> None:
        if self._job:
            load_as_group(self._job.context, self._job.feedback, self._title)
            self._report = results.get("PARCEL_REPORT") or results.get("REPORT", "")
            self._end_job("\n\n".join([results.get("VERDICT", ""), *self._job.feedback.warnings]))

    def _end_job(self, message: str) -> None:
        self._job = None
        self.form.status.setText(message)
        self._enable_buttons()


def _free_path(folder: str, stem: str) -> str:
    """An earlier result may be on the map, so it is never overwritten."""
    if not folder:
        return QgsProcessing.TEMPORARY_OUTPUT
    paths = (Path(folder, f"{stem}-{number}.tif") for number in count(1))
    return str(next(path for path in paths if not path.exists()))
