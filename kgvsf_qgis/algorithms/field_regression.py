from typing import Any

from qgis.core import QgsProcessingOutputVectorLayer

from ..about import tr
from . import parameters
from .base import EngineAlgorithm


class FieldRegression(EngineAlgorithm):
    task = "field-regression"

    def displayName(self) -> str:
        return tr("Field regression")

    def shortHelpString(self) -> str:
        return tr(
            "Learns a number or a date by parcel, such as yield or sowing, from your records and "
            "the season's imagery, and states its error on parcels that it held out.\n"
            "Example: choose a layer in which thirty fields have a yield, and get the rest. "
            "The area may be left empty."
        )

    def inputs(self) -> list[Any]:
        return [
            parameters.features("RECORDS", tr("Parcels"), optional=False),
            parameters.attribute("VALUE_FIELD", tr("Field with the number or date"), "RECORDS"),
            *parameters.period(),
            *parameters.sources(),
            *parameters.computing(),
        ]

    def extra_outputs(self) -> list[Any]:
        return [
            *super().extra_outputs(),
            QgsProcessingOutputVectorLayer("PREDICTIONS", tr("Predictions")),
        ]
