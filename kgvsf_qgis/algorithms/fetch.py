from typing import Any

from qgis.core import QgsProcessingOutputString, QgsProcessingParameterFileDestination

from ..about import tr
from . import parameters
from .base import EngineAlgorithm


class Fetch(EngineAlgorithm):
    task = "fetch"

    def displayName(self) -> str:
        return tr("Fetch imagery and weather")

    def shortHelpString(self) -> str:
        return tr(
            "Saves an area's Sentinel-2 images, cloud masks and daily weather as one cube. The "
            "other algorithms take the cube as their imagery, and then need no network.\n"
            "Example: fetch March to October before field work, and work offline there."
        )

    def inputs(self) -> list[Any]:
        return [
            *parameters.period(),
            *parameters.sources(),
        ]

    def destination(self) -> Any:
        return QgsProcessingParameterFileDestination("OUTPUT", tr("Cube"), "NetCDF (*.nc)")

    def extra_outputs(self) -> list[Any]:
        return [QgsProcessingOutputString("VERDICT", tr("The estimate of a dry run"))]
