"""Setting up and examining the engine: the algorithms that make no map."""

import os
import shutil
from pathlib import Path
from typing import Any

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import (
    Qgis,
    QgsApplication,
    QgsBlockingNetworkRequest,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputString,
    QgsProcessingParameterBoolean,
)
from qgis.PyQt.QtCore import QT_VERSION_STR, QUrl
from qgis.PyQt.QtNetwork import QNetworkRequest

from .. import installer
from ..about import FOLDER, tr, version
from ..engine import EngineError, run_command, shut_down_engines
from ..settings import ENGINE_SETTING, configured_engine, engine_environment, engine_program
from . import parameters
from .base import Algorithm, Values, is_cancelled

UV_PERCENT = 10  # of the setup's progress bar, for getting uv
COMMAND_PERCENT = 25  # and for each program that it runs


class Setup(Algorithm):
    """Installs the engine, or adopts one that the user has, and makes it the one in use."""

    def name(self) -> str:
        return "setup"

    def group(self) -> str:
        return tr("Engine")

    def tags(self) -> list[str]:
        return ["install", "upgrade", "pytorch", "cuda"]

    def displayName(self) -> str:
        return tr("Set up engine")

    def shortHelpString(self) -> str:
        return tr(
            "Installs or upgrades the engine in a private folder of your QGIS profile, and tests "
            "it. Running this downloads about 400 MB, or about 3.5 GB if you have an NVIDIA card. "
            "An engine that you already have stays until the new one has passed its test.\n"
            "Example: leave everything as it is and press Run."
        )

    def initAlgorithm(self, configuration: Any = None) -> None:
        self.addParameter(
            QgsProcessingParameterBoolean("CPU_ONLY", tr("Ignore the graphics card"), False)
        )
        for rarely in (
            parameters.path(
                "WHEELS", tr("Install offline from a folder of wheels"), is_folder=True
            ),
            parameters.path("EXISTING", tr("Or use this kgvsf program")),
        ):
            self.addParameter(parameters.advanced(rarely))
        self.addOutput(QgsProcessingOutputString("ENGINE", tr("Engine")))

    def work(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        def run(command: list[str]) -> str:
            answer = _run(command, feedback)
            feedback.setProgress(feedback.progress() + COMMAND_PERCENT)
            return answer

        if existing := self.parameterAsFile(values, "EXISTING", context):
            self._program = Path(existing).absolute()
            installer.self_test(self._program, run)
            return {"ENGINE": str(self._program)}
        if wheels := self.parameterAsFile(values, "WHEELS", context):
            uv = installer.wheel_in(Path(wheels), "uv").read_bytes()
            python, options = installer.offline_options(Path(wheels))
        else:
            build = "cpu" if self.parameterAsBool(values, "CPU_ONLY", context) else _build(feedback)
            size = "400 MB" if build == "cpu" else "3.5 GB"
            feedback.pushInfo(tr("Downloading about {} (PyTorch build: {}).").format(size, build))
            uv = installer.downloaded_uv(lambda url: _download(url, feedback))
            python, options = installer.online_options(build, os.environ.get("PIP_FIND_LINKS", ""))
        feedback.setProgress(UV_PERCENT)
        engine = installer.wheel_in(FOLDER, "kgvsf")
        self._program = installer.install(_home(), uv, engine, python, options, run)
        return {"ENGINE": str(self._program)}

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        former = configured_engine()
        ProcessingConfig.setSettingValue(ENGINE_SETTING, str(self._program))
        if former and Path(former).resolve() != self._program.resolve():
            shut_down_engines()
            installer.remove(Path(former), _home())
        if os.environ.get("KGVSF_ENGINE"):
            feedback.pushWarning(tr("KGVSF_ENGINE names an engine too. Unset it to use this one."))
        feedback.setProgress(100)
        return {}


class Doctor(Algorithm):
    """Shows what `kgvsf doctor` finds, and the versions of QGIS and the plugin."""

    def name(self) -> str:
        return "doctor"

    def group(self) -> str:
        return tr("Engine")

    def tags(self) -> list[str]:
        return ["doctor", "diagnose", "cache", "version"]

    def displayName(self) -> str:
        return tr("Check engine and services")

    def shortHelpString(self) -> str:
        return tr(
            "Lists versions, device and cache size, and tries each imagery and weather service.\n"
            "Example: run it when something fails, and paste its log into your bug report."
        )

    def initAlgorithm(self, configuration: Any = None) -> None:
        self.addParameter(
            QgsProcessingParameterBoolean("OFFLINE", tr("Do not try the services"), False)
        )
        self.addParameter(
            QgsProcessingParameterBoolean("CLEAR_CACHE", tr("Delete cached downloads"), False)
        )
        self.addOutput(QgsProcessingOutputString("FINDINGS", tr("Findings")))

    def work(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        host = f"Plugin: {version()}, QGIS {Qgis.version()}, Qt {QT_VERSION_STR}"
        feedback.pushInfo(host)
        switches = {"OFFLINE": "--offline", "CLEAR_CACHE": "--clear-cache"}
        chosen = [
            flag for name, flag in switches.items() if self.parameterAsBool(values, name, context)
        ]
        findings = _run([str(engine_program()), "doctor", *chosen], feedback)
        return {"FINDINGS": f"{host}\n{findings}"}


def _home() -> Path:
    return Path(QgsApplication.qgisSettingsDirPath(), "kgvsf").absolute()


def _run(command: list[str], feedback: QgsProcessingFeedback) -> str:
    return run_command(
        command, engine_environment(), feedback.pushConsoleInfo, lambda: is_cancelled(feedback)
    )


def _build(feedback: QgsProcessingFeedback) -> str:
    if not (program := shutil.which("nvidia-smi")):
        return "cpu"
    try:
        return installer.torch_build(_run([program, *installer.CARD_QUERY], feedback))
    except EngineError:  # the tool is there without a working driver
        return "cpu"


def _download(url: str, feedback: QgsProcessingFeedback) -> bytes:
    """Through QGIS, for its proxy and certificates."""
    request = QgsBlockingNetworkRequest()
    outcome = request.get(QNetworkRequest(QUrl(url)), True, feedback)
    if feedback.isCanceled():
        raise EngineError("Cancelled.")
    if outcome != QgsBlockingNetworkRequest.ErrorCode.NoError:
        remedy = tr("Check the proxy under Settings > Options > Network, or install from wheels.")
        raise EngineError(f"{request.errorMessage()}. {remedy}")
    return bytes(request.reply().content())
