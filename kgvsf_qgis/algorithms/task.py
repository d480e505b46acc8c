"""The algorithm of any task: it builds a request, runs the engine and hands back its files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingContext, QgsProcessingFeedback, QgsProcessingParameterAuthConfig

from ..about import tr, version
from ..engine import Event, run_job
from ..layers import load_on_completion
from ..settings import engine_environment, engine_program, stored_key
from ..tasks import Task
from . import parameters
from .base import Algorithm, Values, is_cancelled
from .checks import first_problem, without_empty
from .fields import read_fields

COMMON_TAGS = ("sentinel-2", "satellite", "agriculture")
ISO_DATE_LENGTH = len("YYYY-MM-DD")
FULL_STAGE_PERCENT = 99  # 100 is kept for the end of the job


class TaskAlgorithm(Algorithm):
    """Everything that differs between tasks comes from its `Task`."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        self._weather_key: str | None = None

    def createInstance(self) -> TaskAlgorithm:
        return TaskAlgorithm(self.task)

    def name(self) -> str:
        return self.task.name.replace("-", "")

    def displayName(self) -> str:
        return self.task.title

    def group(self) -> str:
        return self.task.group

    def tags(self) -> list[str]:
        return [*self.task.tags, *COMMON_TAGS]

    def shortHelpString(self) -> str:
        return self.task.help

    def initAlgorithm(self, configuration: Any = None) -> None:
        for parameter in self.task.parameters:
            self.addParameter(parameters.definition_of(parameter))
            if parameter.field == "weather":
                self.addParameter(_weather_key(is_hidden=parameter.is_hidden))
        self.addParameter(parameters.destination_of(self.task.destination))
        for output in self.task.outputs:
            self.addOutput(parameters.output_of(output))

    def checkParameterValues(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[bool, str]:
        if problem := first_problem(self, self.task.parameters, values, context):
            return False, problem
        return super().checkParameterValues(values, context)

    def prepareAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        # Unlocking the authentication store from the worker thread can hang.
        entry = self.parameterAsString(without_empty(values), "WEATHER_KEY", context)
        self._weather_key = stored_key(entry)
        return True

    def work(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        output = self.parameterAsOutputLayer(values, "OUTPUT", context)
        request = read_fields(self, self.task.parameters, values, context)
        request |= {"task": self.task.name, "output": str(Path(output).absolute())}
        result = run_job(
            engine_program(),
            engine_environment(),
            {"request": request, "weather_key": self._weather_key},
            _Relay(feedback),
            lambda: is_cancelled(feedback),
        )
        feedback.setProgress(100)
        if "verdict" in result:
            feedback.pushInfo(result["verdict"])
        load_on_completion(context, output, self._layers(request, result))
        names = [definition.name() for definition in self.outputDefinitions()]
        return {name: result[name.lower()] for name in names if name.lower() in result}

    def _layers(self, request: dict[str, Any], result: dict[str, Any]) -> dict[str, str]:
        """Paths and names of the layers to load, bottom first."""
        if "output" not in result:  # a dry run
            return {}
        title = f"{self.task.title} {request.get('date', '')[:ISO_DATE_LENGTH]}".strip()
        series: dict[str, str] = {}
        others: list[tuple[int, str, str]] = []
        for output in self.task.outputs:
            if output.role not in result or output.level is None:
                continue
            if output.kind == "series":
                for path in result[output.role]:
                    series[path] = f"{title} {Path(path).stem[-ISO_DATE_LENGTH:]}"
            else:
                others.append((output.level, result[output.role], f"{title}: {output.label}"))
        others.sort(key=lambda layer: layer[0])
        under = {path: name for level, path, name in others if level < 0}
        over = {path: name for level, path, name in others if level > 0}
        if series:  # what lies under the main layer would explain only its last image
            return series | over
        return under | {result["output"]: title} | over


def _weather_key(*, is_hidden: bool) -> QgsProcessingParameterAuthConfig:
    """It is no field: the key goes beside the request, so that no record of that can hold it."""
    key = QgsProcessingParameterAuthConfig(
        "WEATHER_KEY", tr("Open-Meteo key (as a password)"), optional=True
    )
    key.setHelp(tr("a Basic authentication entry whose password is your key for the paid service"))
    return parameters.hidden(key) if is_hidden else parameters.advanced(key)


class _Relay:
    """Shows the engine's events; each stage fills the bar anew, under its name."""

    def __init__(self, feedback: QgsProcessingFeedback) -> None:
        self._feedback = feedback
        self._stages: set[str] = set()

    def __call__(self, event: Event) -> None:
        if event["event"] == "progress":
            if event["stage"] not in self._stages:
                self._stages.add(event["stage"])
                self._feedback.setProgressText(event["stage"])
            self._feedback.setProgress(FULL_STAGE_PERCENT * event["done"] / max(1, event["total"]))
        elif event["event"] == "warning":
            self._feedback.pushWarning(event["message"])
        elif event["event"] == "hello" and event.get("version") != version():
            offer = tr("The engine is {} and the plugin {}. Run 'Set up engine' to upgrade.")
            self._feedback.pushWarning(offer.format(event.get("version"), version()))
        elif event["event"] == "info":
            self._feedback.pushInfo(event["message"])
