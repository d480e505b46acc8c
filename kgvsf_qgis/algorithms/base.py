"""What all of the provider's algorithms share."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsApplication,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
)
from qgis.PyQt.QtCore import QCoreApplication, QThread
from qgis.PyQt.QtGui import QIcon

from ..about import icon
from ..engine import EngineError

Values = dict[str, Any]  # of parameters or outputs, by name


class Algorithm(QgsProcessingAlgorithm):
    """It has the plugin's icon, and shows an error of the engine as one plain message."""

    def work(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        """In place of `processAlgorithm`. It may raise an `EngineError`."""
        raise NotImplementedError

    def groupId(self) -> str:
        return self.group().lower().replace(" ", "")

    def icon(self) -> QIcon:
        return icon()

    def createInstance(self) -> Algorithm:
        return type(self)()

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        try:
            return self.work(values, context, feedback)
        except EngineError as error:
            failure = QgsProcessingException(str(error))
        raise failure  # outside the handler, or QGIS prints the chain of tracebacks


def is_cancelled(feedback: QgsProcessingFeedback) -> bool:
    """Also lets Ctrl-C arrive, which in `qgis_process` it does only while Qt handles events."""
    is_headless = QgsApplication.platform() == "qgis_process"
    if is_headless and QThread.currentThread() == QCoreApplication.instance().thread():
        QCoreApplication.processEvents()
    return feedback.isCanceled()
