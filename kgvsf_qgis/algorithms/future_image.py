from typing import Any

from qgis.core import QgsProcessingOutputRasterLayer

from ..about import tr
from . import parameters
from .image import ImageAlgorithm


class FutureImage(ImageAlgorithm):
    task = "future-image"

    def displayName(self) -> str:
        return tr("Future image")

    def shortHelpString(self) -> str:
        return tr(
            "A forecast of the Sentinel-2 image up to 180 days ahead, with a 90% interval for each "
            "pixel. It cannot foresee a harvest or a storm.\n"
            "Example: draw a rectangle, pick a day next month and run. Set a scenario such as "
            "'drier' to see the difference that other weather would make."
        )

    def inputs(self) -> list[Any]:
        scenario = tr("Scenario: drier, wetter, hotter, colder, a past year or a CSV file")
        return [
            parameters.day("DATE", tr("Day to predict")),
            parameters.advanced(parameters.text("SCENARIO", scenario)),
            *self.image_inputs(),
        ]

    def extra_outputs(self) -> list[Any]:
        difference = QgsProcessingOutputRasterLayer(
            "DIFFERENCE", tr("Scenario less normal forecast")
        )
        return [*super().extra_outputs(), difference]
