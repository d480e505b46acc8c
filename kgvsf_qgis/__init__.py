"""KG-VSF for QGIS. The plugin imports only QGIS and the standard library."""

from typing import Any


def classFactory(iface: Any) -> Any:
    from .plugin import Plugin

    return Plugin()
