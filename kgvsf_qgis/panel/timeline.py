"""An area's acquisitions along a time axis, coloured by cloud."""

from __future__ import annotations

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qgis.core import QgsGradientColorRamp
from qgis.PyQt.QtCore import QDate, QLocale, QPointF, QRectF, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QPainter, QPolygonF
from qgis.PyQt.QtWidgets import QWidget

from ..about import tr

SPAN_DAYS = 180
CLEAR, CLOUDY = "#1b9e77", "#c4c4c4"
MARGIN, TOP, BAR_HEIGHT, REACH = 6, 9, 34, 8  # pixels


@dataclass(frozen=True)
class Acquisition:
    day: QDate
    clear_share: float


def read_acquisitions(table: str) -> list[Acquisition]:
    with Path(table).open(encoding="utf-8", newline="") as file:
        return [
            Acquisition(
                QDate.fromString(row["date"], Qt.DateFormat.ISODate), float(row["clear_share"])
            )
            for row in csv.DictReader(file)
        ]


class Timeline(QWidget):
    picked = pyqtSignal(QDate)

    def __init__(self) -> None:
        super().__init__()
        self.end, self._chosen = QDate.currentDate(), QDate()
        self.acquisitions: list[Acquisition] = []
        self.setFixedHeight(TOP + BAR_HEIGHT + self.fontMetrics().height() + 4)
        self.setMouseTracking(True)

    @property
    def start(self) -> QDate:
        return self.end.addDays(-SPAN_DAYS)

    def display(self, end: QDate, acquisitions: list[Acquisition]) -> None:
        self.end, self.acquisitions = end, acquisitions
        self.update()

    def mark(self, day: QDate) -> None:
        self._chosen = day
        self.update()

    def position(self, day: QDate) -> float:
        return MARGIN + (self.width() - 2 * MARGIN) * self.start.daysTo(day) / SPAN_DAYS

    def paintEvent(self, event: Any) -> None:
        painter, axis = QPainter(self), TOP + BAR_HEIGHT
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.fillRect(0, TOP, self.width(), BAR_HEIGHT, self.palette().base())
        ramp = QgsGradientColorRamp(QColor(CLOUDY), QColor(CLEAR))
        for acquisition in self.acquisitions:
            # Height repeats what colour says, for those who cannot tell the two colours apart.
            height = BAR_HEIGHT * (0.4 + 0.6 * acquisition.clear_share)
            bar = QRectF(self.position(acquisition.day) - 2, axis - height, 4, height)
            painter.fillRect(bar, ramp.color(acquisition.clear_share))
        for day in map(self.start.addDays, range(SPAN_DAYS)):
            if day.day() == 1:
                x, name = self.position(day), QLocale().toString(day, "MMM")
                painter.drawLine(QPointF(x, axis), QPointF(x, axis + 4))
                if x + 3 + self.fontMetrics().horizontalAdvance(name) < self.width():
                    painter.drawText(QPointF(x + 3, axis + 2 + self.fontMetrics().ascent()), name)
        if self.start <= self._chosen <= self.end:
            x = self.position(self._chosen)
            painter.setBrush(self.palette().text())
            painter.drawPolygon(QPolygonF([QPointF(x - 4, 1), QPointF(x + 4, 1), QPointF(x, TOP)]))
        painter.end()

    def mouseMoveEvent(self, event: Any) -> None:
        near = self._nearest(event.pos().x())
        self.setToolTip(
            tr("{}: {:.0%} clear").format(
                near.day.toString(Qt.DateFormat.ISODate), near.clear_share
            )
            if near
            else ""
        )

    def mousePressEvent(self, event: Any) -> None:
        if near := self._nearest(event.pos().x()):
            self.picked.emit(near.day)

    def _nearest(self, x: int) -> Acquisition | None:
        near = [a for a in self.acquisitions if abs(self.position(a.day) - x) <= REACH]
        return min(near, key=lambda a: abs(self.position(a.day) - x), default=None)
