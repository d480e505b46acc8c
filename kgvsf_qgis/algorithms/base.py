"""What every algorithm does: build a request, run the engine, hand back its files."""

from pathlib import Path
from typing import Any, ClassVar

from qgis.core import (
    QgsApplication,
    QgsProcessingAlgorithm,
    QgsProcessingException,
    QgsProcessingOutputFile,
    QgsProcessingOutputHtml,
    QgsProcessingOutputString,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterRasterDestination,
)
from qgis.PyQt.QtCore import QCoreApplication, QThread
from qgis.PyQt.QtGui import QIcon

from ..about import icon, tr, version
from ..engine import EngineError, run_job
from ..layers import load_on_completion
from ..settings import engine_environment, engine_program, stored_key
from . import parameters
from .fields import read_fields

_BELOW = ("QUALITY", "CONFIDENCE")  # layers that explain the main one rather than add to it


class Algorithm(QgsProcessingAlgorithm):
    task: ClassVar[str]

    def work(self, values: dict[str, Any], context: Any, feedback: Any) -> dict[str, Any]:
        raise NotImplementedError

    def name(self) -> str:
        return self.task.replace("-", "")

    def icon(self) -> QIcon:
        return icon()

    def createInstance(self) -> "Algorithm":
        return type(self)()

    def processAlgorithm(
        self, values: dict[str, Any], context: Any, feedback: Any
    ) -> dict[str, Any]:
        try:
            return self.work(values, context, feedback)
        except EngineError as error:
            failure = QgsProcessingException(str(error))
        raise failure  # outside the handler, or QGIS prints the chain of tracebacks


class EngineAlgorithm(Algorithm):
    def inputs(self) -> list[Any]:
        """The parameters between the area and the output."""
        raise NotImplementedError

    def destination(self) -> Any:
        return QgsProcessingParameterRasterDestination("OUTPUT", self.displayName())

    def extra_outputs(self) -> list[Any]:
        """Each is named as in the engine's result, in capitals."""
        return [
            QgsProcessingOutputHtml("REPORT", tr("Report")),
            QgsProcessingOutputString("VERDICT", tr("Verdict")),
        ]

    def layers(self, request: dict[str, Any], result: dict[str, Any]) -> dict[str, str]:
        """Paths and names of the layers to load, bottom first."""
        title = f"{self.displayName()} {request.get('date', '')[:10]}".strip()
        extras = {
            result[output.name().lower()]: (output.name(), f"{title}: {output.description()}")
            for output in self.extra_outputs()
            if output.type() in ("outputRaster", "outputVector") and output.name().lower() in result
        }
        main = {path: f"{title} {Path(path).stem[-10:]}" for path in result.get("series", [])}
        below = {
            path: label for path, (name, label) in extras.items() if name in _BELOW and not main
        }
        above = {path: label for path, (name, label) in extras.items() if name not in _BELOW}
        return below | (main or {result["output"]: title}) | above

    def initAlgorithm(self, configuration: Any = None) -> None:
        for parameter in [*parameters.area(), *self.inputs(), self.destination()]:
            self.addParameter(parameter)
        for output in self.extra_outputs():
            self.addOutput(output)

    def prepareAlgorithm(self, values: dict[str, Any], context: Any, feedback: Any) -> bool:
        # Unlocking the authentication store from the worker thread can hang.
        self._key = stored_key(self.parameterAsString(values, "WEATHER_KEY", context))
        return True

    def work(self, values: dict[str, Any], context: Any, feedback: Any) -> dict[str, Any]:
        output = self.parameterAsOutputLayer(values, "OUTPUT", context)
        request = read_fields(self, values, context)
        request |= {"task": self.task, "output": str(Path(output).absolute())}
        result = run_job(
            engine_program(),
            engine_environment(),
            {"request": request, "weather_key": self._key},
            _Relay(feedback),
            lambda: is_cancelled(feedback),
        )
        feedback.setProgress(100)
        if "verdict" in result:
            feedback.pushInfo(result["verdict"])
        load_on_completion(
            context, output, self.layers(request, result) if "output" in result else {}
        )
        names = [definition.name() for definition in self.outputDefinitions()]
        return {name: result[name.lower()] for name in names if name.lower() in result}


class ParcelAlgorithm(EngineAlgorithm):
    """Given several polygons, it also returns them with a result each."""

    def extra_outputs(self) -> list[Any]:
        return [
            *super().extra_outputs(),
            QgsProcessingOutputVectorLayer("PARCELS", tr("Parcels")),
            QgsProcessingOutputHtml("PARCEL_REPORT", tr("Report on the parcels")),
            QgsProcessingOutputFile("PARCEL_DATES", tr("Parcels by date")),
        ]

    def initAlgorithm(self, configuration: Any = None) -> None:
        super().initAlgorithm(configuration)
        self.addParameter(
            parameters.advanced(
                parameters.features("PARCELS", tr("Parcels to summarise within the area"))
            )
        )


class _Relay:
    """Shows the engine's events; each stage fills the bar anew, under its name."""

    def __init__(self, feedback: Any) -> None:
        self._feedback, self._stages = feedback, set[str]()

    def __call__(self, event: dict[str, Any]) -> None:
        if event["event"] == "progress":
            if event["stage"] not in self._stages:
                self._stages.add(event["stage"])
                self._feedback.setProgressText(event["stage"])
            self._feedback.setProgress(99 * event["done"] / max(1, event["total"]))
        elif event["event"] == "warning":
            self._feedback.pushWarning(event["message"])
        elif event["event"] == "hello" and event.get("version") != version():
            offer = tr("The engine is {} and the plugin {}. Run 'Set up engine' to upgrade.")
            self._feedback.pushWarning(offer.format(event.get("version"), version()))
        elif event["event"] == "info":
            self._feedback.pushInfo(event["message"])


def is_cancelled(feedback: Any) -> bool:
    # In qgis_process, Ctrl-C arrives only while Qt's events are processed.
    headless = QgsApplication.platform() == "qgis_process"
    if headless and QThread.currentThread() == QCoreApplication.instance().thread():
        QCoreApplication.processEvents()
    return feedback.isCanceled()
