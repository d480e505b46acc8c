from typing import Any

from qgis.core import QgsProcessingOutputBoolean, QgsProcessingParameterFolderDestination

from ..about import tr
from . import parameters
from .base import EngineAlgorithm


class Adapt(EngineAlgorithm):
    task = "adapt"

    def displayName(self) -> str:
        return tr("Adapt model to area")

    def shortHelpString(self) -> str:
        return tr(
            "Fine-tunes the model on the area's own past images and tests it on later ones. It is "
            "kept only if it does better; later runs on the same area then use it by themselves.\n"
            "Example: run it once on the rectangle that you forecast every week."
        )

    def inputs(self) -> list[Any]:
        return [
            parameters.number("MINUTES", tr("Most minutes to train"), 3.0, 0.01),
            parameters.advanced(parameters.number("YEARS", tr("Years of imagery"), 2, 1)),
            parameters.advanced(
                parameters.choice("METHOD", tr("What to tune"), ["auto", "prithvi"])
            ),
            parameters.advanced(
                parameters.choice("EXPERIMENT", tr("Masks for Prithvi"), ["E1", "E2"])
            ),
            *parameters.sources(),
            *parameters.computing(),
        ]

    def destination(self) -> Any:
        return QgsProcessingParameterFolderDestination("OUTPUT", tr("Model folder"))

    def extra_outputs(self) -> list[Any]:
        return [
            *super().extra_outputs(),
            QgsProcessingOutputBoolean("KEPT", tr("Whether it was kept")),
        ]
