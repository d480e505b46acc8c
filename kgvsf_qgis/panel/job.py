"""Run one Processing algorithm as a background task."""

from typing import Any

from qgis.core import (
    QgsApplication,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProject,
)
from qgis.PyQt.QtCore import QObject, pyqtSignal

from ..about import tr
from ..engine import CANCEL_SECONDS

ABANDON_MILLISECONDS = 1000 * (CANCEL_SECONDS + 1)


class _Feedback(QgsProcessingFeedback):
    """Called from the worker thread, so it touches no widget."""

    stage = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self.errors: list[str] = []
        self.warnings: list[str] = []

    def setProgressText(self, text: str) -> None:
        self.stage.emit(text)

    def pushWarning(self, warning: str) -> None:
        self.warnings.append(warning)

    def reportError(self, error: str, fatalError: bool = False) -> None:
        self.errors.append(error.strip())


class Job(QObject):
    """It ends by emitting `succeeded` with the results, or `failed` with a message."""

    succeeded = pyqtSignal(dict)
    failed = pyqtSignal(str)

    def __init__(self, algorithm: str, inputs: dict[str, Any]) -> None:
        # The task only borrows the context, feedback and layers. With this parent they outlive
        # it, even if the panel goes first.
        super().__init__(QgsApplication.taskManager())
        self._inputs = inputs
        self._is_running = True
        self.feedback = _Feedback()
        self.context = QgsProcessingContext()
        self.context.setProject(QgsProject.instance())
        definition = QgsApplication.processingRegistry().algorithmById(algorithm)
        self._task = QgsProcessingAlgRunnerTask(definition, inputs, self.context, self.feedback)
        self._task.executed.connect(self._finish)

    def start(self) -> None:
        """Returns at once."""
        QgsApplication.taskManager().addTask(self._task)

    def cancel(self) -> None:
        """It emits `failed` once the engine has stopped."""
        if self._is_running:
            self._task.cancel()

    def abandon(self) -> None:
        """Cancel, and tell nobody how it ended."""
        if self._is_running:
            self.blockSignals(True)
            self._task.cancel()

    @staticmethod
    def abandon_all() -> None:
        """Waits for their threads, which must end before the provider is removed."""
        jobs = QgsApplication.taskManager().findChildren(Job)
        for job in jobs:
            job.abandon()
        for job in jobs:
            if job._is_running:
                job._task.waitForFinished(ABANDON_MILLISECONDS)

    def _finish(self, succeeded: bool, results: dict[str, Any]) -> None:
        self._is_running = False
        if self.feedback.isCanceled():
            self.failed.emit(tr("Cancelled."))
        elif succeeded:
            self.succeeded.emit(results)
        else:
            self.failed.emit("\n".join(self.feedback.errors))
        self.deleteLater()
