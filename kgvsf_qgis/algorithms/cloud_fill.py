from typing import Any

from qgis.core import QgsProcessingOutputMultipleLayers

from ..about import tr
from . import parameters
from .image import ImageAlgorithm


class CloudFill(ImageAlgorithm):
    task = "cloud-fill"

    def displayName(self) -> str:
        return tr("Cloud fill")

    def shortHelpString(self) -> str:
        return tr(
            "A cloud-free Sentinel-2 image of any past day. Clear pixels stay as observed; the "
            "rest are modelled and marked in the quality layer. The report says how far to trust "
            "them.\n"
            "Example: draw a rectangle over your fields, pick 3 June and run. For a series that "
            "plays in the temporal controller, leave the date empty and set a start and an end."
        )

    def inputs(self) -> list[Any]:
        return [
            parameters.day("DATE", tr("Date"), optional=True),
            parameters.advanced(parameters.day("START", tr("Or a series from"), optional=True)),
            parameters.advanced(parameters.day("END", tr("Series until"), optional=True)),
            parameters.advanced(parameters.number("STEP", tr("Days between its images"), 10, 1)),
            *self.image_inputs("prithvi"),
        ]

    def extra_outputs(self) -> list[Any]:
        return [*super().extra_outputs(), QgsProcessingOutputMultipleLayers("SERIES", tr("Series"))]
