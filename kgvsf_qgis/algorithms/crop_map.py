from typing import Any

from qgis.core import (
    QgsProcessingOutputFile,
    QgsProcessingOutputRasterLayer,
    QgsProcessingOutputVectorLayer,
)

from ..about import tr
from . import parameters
from .base import ParcelAlgorithm


class CropMap(ParcelAlgorithm):
    task = "crop-map"

    def displayName(self) -> str:
        return tr("Crop map")

    def shortHelpString(self) -> str:
        return tr(
            "A crop map of one season from a few labelled points or fields. With no labels it "
            "learns from the Cropland Data Layer in the US, and returns clusters elsewhere.\n"
            "Example: put five points in each crop, choose their layer and its class field, set "
            "the season to March to October, and run. Then label the suggested points and run "
            "again."
        )

    def inputs(self) -> list[Any]:
        rarely = [
            parameters.raster("LABEL_RASTER", tr("Or labels as a raster")),
            parameters.path("CLASSIFIER", tr("Or a saved classifier")),
            parameters.number("CLUSTERS", tr("Clusters, if there are no labels"), 8, 2),
            parameters.number(
                "SAMPLE_SIZE", tr("Draw a validation sample of this many points"), 0, 0
            ),
            parameters.features("VALIDATION", tr("Validation sample, filled in")),
        ]
        return [
            *parameters.period(),
            parameters.features("LABELS", tr("Labelled points or polygons")),
            parameters.attribute("LABEL_FIELD", tr("Class field"), "LABELS"),
            *map(parameters.advanced, rarely),
            *parameters.sources(),
            *parameters.computing(),
        ]

    def extra_outputs(self) -> list[Any]:
        return [
            *super().extra_outputs(),
            QgsProcessingOutputRasterLayer("CONFIDENCE", tr("Confidence")),
            QgsProcessingOutputFile("CLASSIFIER", tr("Classifier")),
            QgsProcessingOutputFile("TABLE", tr("Hectares")),
            QgsProcessingOutputVectorLayer("LABEL_NEXT", tr("Where to label next")),
            QgsProcessingOutputVectorLayer("SAMPLE", tr("Validation sample")),
        ]
