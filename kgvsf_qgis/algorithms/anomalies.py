from typing import Any

from qgis.core import QgsProcessingOutputFile

from ..about import tr
from . import parameters
from .base import EngineAlgorithm


class Anomalies(EngineAlgorithm):
    task = "anomalies"

    def displayName(self) -> str:
        return tr("Anomalies")

    def shortHelpString(self) -> str:
        return tr(
            "Ranks an area's acquisitions by how badly they fit the model's prediction, and maps "
            "where. It finds missed cloud, haze, snow, flood and harvest alike.\n"
            "Example: rank last season before computing statistics from it, and look at the top "
            "five."
        )

    def inputs(self) -> list[Any]:
        return [*parameters.period(), *parameters.sources(), *parameters.computing()]

    def extra_outputs(self) -> list[Any]:
        return [*super().extra_outputs(), QgsProcessingOutputFile("TABLE", tr("Ranking"))]
