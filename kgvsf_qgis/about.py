"""The plugin's version, icon and translations."""

import configparser
from pathlib import Path

from qgis.PyQt.QtCore import QCoreApplication
from qgis.PyQt.QtGui import QIcon

FOLDER = Path(__file__).parent


def version() -> str:
    metadata = configparser.ConfigParser()
    metadata.read(FOLDER / "metadata.txt", encoding="utf-8")
    return metadata["general"]["version"]


def icon() -> QIcon:
    return QIcon(str(FOLDER / "resources" / "icon.svg"))


def tr(text: str) -> str:
    return QCoreApplication.translate("kgvsf", text)
