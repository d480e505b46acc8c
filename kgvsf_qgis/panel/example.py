"""The cube of real imagery that the zip carries, so that a first map needs no service."""

import json
from pathlib import Path
from typing import Any

from qgis.core import QgsCoordinateReferenceSystem, QgsGeometry, QgsRectangle, QgsVectorLayer
from qgis.PyQt.QtCore import QDate, Qt

from ..about import tr
from .area import outline, polygon_layer

CUBE = Path(__file__).parents[1] / "example" / "forest.nc"


class Example:
    """Its `today` is the date of its last image."""

    def __init__(self) -> None:
        facts = json.loads(CUBE.with_suffix(".json").read_text("utf-8"))
        self.note = tr(
            "The model was trained on this forest, so its scores here flatter it. {}."
        ).format(facts["credit"])
        self.cloudy_date = QDate.fromString(facts["cloudy_day"], Qt.DateFormat.ISODate)
        self.today = QDate.fromString(facts["last_day"], Qt.DateFormat.ISODate)
        self.area = polygon_layer(
            QgsGeometry.fromRect(QgsRectangle(*facts["bounds"])),
            QgsCoordinateReferenceSystem(facts["crs"]),
        )

    def overlaps(self, area: QgsVectorLayer) -> bool:
        """Whether the example's cube has any of that area."""
        return outline(area, self.area.crs()).intersects(self.area.extent())

    def inputs(self, algorithm: str) -> dict[str, Any]:
        """The parameters that make an algorithm use the example."""
        # The cube holds no weather, and soil moisture alone cannot do without it.
        weather = "auto" if algorithm == "kgvsf:soilmoisture" else "none"
        return {"IMAGERY": str(CUBE), "AS_OF": self.today, "WEATHER": weather}
