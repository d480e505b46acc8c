from typing import Any

from qgis.core import QgsProcessingOutputFile, QgsProcessingOutputRasterLayer

from ..about import tr
from . import parameters
from .base import ParcelAlgorithm


class SoilMoisture(ParcelAlgorithm):
    task = "soil-moisture"

    def displayName(self) -> str:
        return tr("Soil moisture")

    def shortHelpString(self) -> str:
        return tr(
            "Daily moisture of the top 5 cm, past and forecast, with its interval and its "
            "percentile for the season. It comes from weather, which does not see irrigation; "
            "probes set the level.\n"
            "Example: draw a farm, run from a month ago to two weeks ahead, and add a CSV file of "
            "your probes with the columns date and soil_moisture."
        )

    def inputs(self) -> list[Any]:
        return [
            *parameters.period(),
            parameters.path("PROBES", tr("Probe readings (CSV file)")),
            parameters.advanced(
                parameters.features("PROBE_LAYER", tr("Or probe readings as points"))
            ),
            parameters.advanced(
                parameters.number("STEP", tr("Days between the map's bands"), 1, 1)
            ),
            parameters.advanced(parameters.path("SMAP", tr("Folder of SMAP files"), folder=True)),
            *parameters.sources(),
            *parameters.computing(),
        ]

    def extra_outputs(self) -> list[Any]:
        return [
            *super().extra_outputs(),
            QgsProcessingOutputRasterLayer("WETNESS", tr("Relative wetness")),
            QgsProcessingOutputFile("TABLE", tr("Daily values")),
        ]
