from typing import Any

from qgis.core import QgsProcessingParameterFileDestination

from ..about import tr
from . import parameters
from .base import EngineAlgorithm


class Passes(EngineAlgorithm):
    task = "passes"

    def displayName(self) -> str:
        return tr("List acquisitions")

    def shortHelpString(self) -> str:
        return tr(
            "A table of an area's Sentinel-2 acquisitions, with the share of the area that was "
            "clear, under cloud or missing in each. It reads only the cloud masks.\n"
            "Example: list last summer's, and sort by clear_share to find the best images."
        )

    def inputs(self) -> list[Any]:
        return [*parameters.period(), *parameters.sources()]

    def destination(self) -> Any:
        return QgsProcessingParameterFileDestination("OUTPUT", tr("Acquisitions"), "CSV (*.csv)")

    def extra_outputs(self) -> list[Any]:
        return []
