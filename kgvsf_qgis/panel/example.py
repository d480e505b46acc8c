"""The cube of real imagery that the zip carries, so that a first map needs no service."""

import json
from pathlib import Path
from typing import Any

from qgis.core import QgsCoordinateReferenceSystem, QgsGeometry, QgsRectangle
from qgis.PyQt.QtCore import QDate, Qt

from ..about import tr
from .area import outline, polygon_layer

CUBE = Path(__file__).parents[1] / "example" / "forest.nc"


class Example:
    def __init__(self) -> None:
        facts = json.loads(CUBE.with_suffix(".json").read_text("utf-8"))
        self.note = tr(
            "The model was trained on this forest, so its scores here flatter it. {}."
        ).format(facts["credit"])
        self.cloudy_day, self.today = (
            QDate.fromString(facts[name], Qt.DateFormat.ISODate)
            for name in ("cloudy_day", "last_day")
        )
        self.area = polygon_layer(
            QgsGeometry.fromRect(QgsRectangle(*facts["bounds"])),
            QgsCoordinateReferenceSystem(facts["crs"]),
        )

    def overlaps(self, area: Any) -> bool:
        return outline(area, self.area.crs()).intersects(self.area.extent())

    def inputs(self, algorithm: str) -> dict[str, Any]:
        # The cube holds no weather, and soil moisture alone cannot do without it.
        weather = "auto" if algorithm == "kgvsf:soilmoisture" else "none"
        return {"IMAGERY": str(CUBE), "AS_OF": self.today, "WEATHER": weather}
