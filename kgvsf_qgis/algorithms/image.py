"""What the algorithms that return an image share."""

from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingOutputRasterLayer

from ..about import tr
from . import parameters
from .base import EngineAlgorithm


class ImageAlgorithm(EngineAlgorithm):
    def image_inputs(self) -> list[Any]:
        return [
            parameters.switch("NDVI", tr("Also make an NDVI layer")),
            *parameters.sources(),
            parameters.advanced(
                parameters.choice("METHOD", tr("Method"), ["auto", "anchor", "network"])
            ),
            *parameters.computing(),
        ]

    def extra_outputs(self) -> list[Any]:
        return [
            *super().extra_outputs(),
            QgsProcessingOutputRasterLayer("QUALITY", tr("Source, age and error of each pixel")),
            QgsProcessingOutputRasterLayer("NDVI", tr("NDVI")),
        ]

    def layers(self, request: dict[str, Any], result: dict[str, Any]) -> dict[str, str]:
        name = f"{self.displayName()} {request.get('date', '')[:10]}".strip()
        series = {path: f"{name} {Path(path).stem[-10:]}" for path in result.get("series", [])}
        below = {} if series else {result["quality"]: tr("{}: observed or modelled").format(name)}
        above = {"ndvi": tr("{}: NDVI"), "difference": tr("{}: NDVI change under the scenario")}
        extras = {
            result[role]: label.format(name) for role, label in above.items() if role in result
        }
        return below | (series or {result["output"]: name}) | extras
