from typing import Any

from qgis.core import QgsProcessingOutputFile, QgsProcessingOutputNumber, QgsProcessingOutputString

from ..about import tr
from . import parameters
from .base import ParcelAlgorithm


class NextClearDate(ParcelAlgorithm):
    task = "next-clear-date"

    def displayName(self) -> str:
        return tr("Next clear date")

    def shortHelpString(self) -> str:
        return tr(
            "The coming Sentinel-2 passes over an area, each with its chance of being clear "
            "there.\n"
            "Example: draw a rectangle around a field site and run. Book the pass with the best "
            "odds, keep a reserve, and import the calendar file."
        )

    def inputs(self) -> list[Any]:
        return [
            parameters.number("HORIZON", tr("Days to look ahead"), 30, 1),
            parameters.advanced(
                parameters.number(
                    "MIN_CLEAR", tr("Share of the area that must be clear"), 0.8, 0.01
                )
            ),
            parameters.advanced(parameters.day("START", tr("Or a trip from"), optional=True)),
            parameters.advanced(parameters.day("END", tr("Trip until"), optional=True)),
            *parameters.sources(),
            *parameters.computing(),
        ]

    def extra_outputs(self) -> list[Any]:
        return [
            *super().extra_outputs(),
            QgsProcessingOutputFile("TABLE", tr("Passes")),
            QgsProcessingOutputFile("CALENDAR", tr("Calendar file")),
            QgsProcessingOutputString("LIKELIEST_DATE", tr("Likeliest next clear date")),
            QgsProcessingOutputString("BEST_DATE", tr("Pass with the best odds")),
            QgsProcessingOutputString("SURE_BY_DATE", tr("Date by which it is 90% sure")),
            QgsProcessingOutputNumber(
                "P_ANY_CLEAR", tr("Chance of a clear pass within the horizon")
            ),
        ]
