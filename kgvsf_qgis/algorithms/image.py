"""What the algorithms that return an image share."""

from typing import Any

from qgis.core import QgsProcessingOutputRasterLayer

from ..about import tr
from . import parameters
from .base import ParcelAlgorithm


class ImageAlgorithm(ParcelAlgorithm):
    def image_inputs(self, *more_methods: str) -> list[Any]:
        return [
            parameters.switch("NDVI", tr("Also make an NDVI layer")),
            *parameters.sources(),
            parameters.advanced(
                parameters.choice(
                    "METHOD", tr("Method"), ["auto", "anchor", "network", *more_methods]
                )
            ),
            *parameters.computing(),
        ]

    def extra_outputs(self) -> list[Any]:
        return [
            *super().extra_outputs(),
            QgsProcessingOutputRasterLayer("QUALITY", tr("observed or modelled")),
            QgsProcessingOutputRasterLayer("NDVI", tr("NDVI")),
        ]
