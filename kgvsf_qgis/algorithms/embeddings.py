from typing import Any

from qgis.core import QgsProcessingOutputRasterLayer

from ..about import tr
from . import parameters
from .base import EngineAlgorithm


class Embeddings(EngineAlgorithm):
    task = "embeddings"

    def displayName(self) -> str:
        return tr("Embeddings")

    def shortHelpString(self) -> str:
        return tr(
            "A season of imagery as SPEAR-NeXT's or KG-VSF's embeddings, with a colour preview.\n"
            "Example: embed March to October and give the bands to a classifier of your own."
        )

    def inputs(self) -> list[Any]:
        network = parameters.choice("NETWORK", tr("Network"), ["spear", "kgvsf"])
        return [*parameters.period(), network, *parameters.sources(), *parameters.computing()]

    def extra_outputs(self) -> list[Any]:
        return [*super().extra_outputs(), QgsProcessingOutputRasterLayer("PREVIEW", tr("Preview"))]
