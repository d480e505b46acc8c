"""The plugin's icon and translations."""

from pathlib import Path

from qgis.PyQt.QtCore import QCoreApplication
from qgis.PyQt.QtGui import QIcon


def icon() -> QIcon:
    return QIcon(str(Path(__file__).parent / "resources" / "icon.svg"))


def tr(text: str) -> str:
    return QCoreApplication.translate("kgvsf", text)
