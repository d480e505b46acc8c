"""The Processing provider and its settings."""

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from .about import icon, tr
from .algorithms import all_algorithms
from .settings import ENGINE_SETTING


class Provider(QgsProcessingProvider):
    """Its one setting is the path of the engine."""

    def id(self) -> str:
        return "kgvsf"

    def name(self) -> str:
        return "KG-VSF"

    def icon(self) -> QIcon:
        return icon()

    def load(self) -> bool:
        ProcessingConfig.settingIcons[self.name()] = self.icon()
        setting = Setting(
            self.name(),
            ENGINE_SETTING,
            tr("Engine (the kgvsf program)"),
            "",
            valuetype=Setting.FILE,
        )
        ProcessingConfig.addSetting(setting)
        setting.read()
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        ProcessingConfig.removeSetting(ENGINE_SETTING)

    def loadAlgorithms(self) -> None:
        for algorithm in all_algorithms():
            self.addAlgorithm(algorithm)

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["tif"]

    def supportsNonFileBasedOutput(self) -> bool:
        return False
