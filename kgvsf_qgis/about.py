"""The plugin's version and icon, and the mark on texts that could be translated."""

import configparser
from pathlib import Path

from qgis.PyQt.QtCore import QCoreApplication
from qgis.PyQt.QtGui import QIcon

FOLDER = Path(__file__).parent


def version() -> str:
    """As `metadata.txt` states it."""
    metadata = configparser.ConfigParser()
    metadata.read(FOLDER / "metadata.txt", encoding="utf-8")
    return metadata["general"]["version"]


def icon() -> QIcon:
    """Of the provider, its algorithms and the panel's button."""
    return QIcon(str(FOLDER / "resources" / "icon.svg"))


def tr(text: str) -> str:
    """Qt's hook for translation. No translation ships, so it returns the English text."""
    return QCoreApplication.translate("kgvsf", text)
