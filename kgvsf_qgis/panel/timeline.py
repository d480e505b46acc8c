"""An area's acquisitions along a time axis, coloured by cloud."""

from __future__ import annotations

import csv
from dataclasses import dataclass
from pathlib import Path

from qgis.core import QgsGradientColorRamp
from qgis.PyQt.QtCore import QDate, QLocale, QPointF, QRectF, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPolygonF
from qgis.PyQt.QtWidgets import QWidget

from ..about import tr

SPAN_DAYS = 180
CLEAR = "#1b9e77"
CLOUDY = "#c4c4c4"
OVERCAST_HEIGHT = 0.4  # of a bar, as a share of a clear one's
# In pixels.
MARGIN = 6
TOP = 9  # the room for the marker of the chosen date
MARKER_WIDTH = 8
BAR_HEIGHT = 34
BAR_WIDTH = 4
TICK_LENGTH = 4
LABEL_GAP = 3
REACH = 8  # how far from a bar a click still picks it


@dataclass(frozen=True)
class Acquisition:
    """One bar."""

    date: QDate
    clear_share: float


def read_acquisitions(table: str) -> list[Acquisition]:
    """From the CSV file of `kgvsf:passes`."""
    with Path(table).open(encoding="utf-8", newline="") as file:
        return [
            Acquisition(
                QDate.fromString(row["date"], Qt.DateFormat.ISODate), float(row["clear_share"])
            )
            for row in csv.DictReader(file)
        ]


class Timeline(QWidget):
    """Shows the `SPAN_DAYS` up to `end`, and emits `picked` when a bar is clicked."""

    picked = pyqtSignal(QDate)

    def __init__(self) -> None:
        super().__init__()
        self.end = QDate.currentDate()
        self._chosen = QDate()
        self.acquisitions: list[Acquisition] = []
        self.setFixedHeight(TOP + BAR_HEIGHT + self.fontMetrics().height() + TICK_LENGTH)
        self.setMouseTracking(True)

    @property
    def start(self) -> QDate:
        """The first date shown."""
        return self.end.addDays(-SPAN_DAYS)

    def display(self, end: QDate, acquisitions: list[Acquisition]) -> None:
        """Replace the period and its bars."""
        self.end = end
        self.acquisitions = acquisitions
        self.update()

    def mark(self, date: QDate) -> None:
        """Move the marker there."""
        self._chosen = date
        self.update()

    def position(self, date: QDate) -> float:
        """In pixels from the left edge."""
        return MARGIN + (self.width() - 2 * MARGIN) * self.start.daysTo(date) / SPAN_DAYS

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.fillRect(0, TOP, self.width(), BAR_HEIGHT, self.palette().base())
        self._paint_bars(painter)
        self._paint_months(painter)
        if self.start <= self._chosen <= self.end:
            self._paint_marker(painter)
        painter.end()

    def _paint_bars(self, painter: QPainter) -> None:
        ramp = QgsGradientColorRamp(QColor(CLOUDY), QColor(CLEAR))
        for acquisition in self.acquisitions:
            # Height repeats what colour says, for those who cannot tell the two colours apart.
            share = OVERCAST_HEIGHT + (1 - OVERCAST_HEIGHT) * acquisition.clear_share
            height = BAR_HEIGHT * share
            left = self.position(acquisition.date) - BAR_WIDTH / 2
            bar = QRectF(left, TOP + BAR_HEIGHT - height, BAR_WIDTH, height)
            painter.fillRect(bar, ramp.color(acquisition.clear_share))

    def _paint_months(self, painter: QPainter) -> None:
        axis = TOP + BAR_HEIGHT
        baseline = axis + TICK_LENGTH / 2 + self.fontMetrics().ascent()
        for date in map(self.start.addDays, range(SPAN_DAYS)):
            if date.day() != 1:
                continue
            x = self.position(date)
            painter.drawLine(QPointF(x, axis), QPointF(x, axis + TICK_LENGTH))
            name = QLocale().toString(date, "MMM")
            if x + LABEL_GAP + self.fontMetrics().horizontalAdvance(name) < self.width():
                painter.drawText(QPointF(x + LABEL_GAP, baseline), name)

    def _paint_marker(self, painter: QPainter) -> None:
        x = self.position(self._chosen)
        half = MARKER_WIDTH / 2
        painter.setBrush(self.palette().text())
        painter.drawPolygon(
            QPolygonF([QPointF(x - half, 1), QPointF(x + half, 1), QPointF(x, TOP)])
        )

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        near = self._nearest(event.pos().x())
        self.setToolTip(
            tr("{}: {:.0%} clear").format(
                near.date.toString(Qt.DateFormat.ISODate), near.clear_share
            )
            if near
            else ""
        )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if near := self._nearest(event.pos().x()):
            self.picked.emit(near.date)

    def _nearest(self, x: int) -> Acquisition | None:
        near = [a for a in self.acquisitions if abs(self.position(a.date) - x) <= REACH]
        return min(near, key=lambda a: abs(self.position(a.date) - x), default=None)
