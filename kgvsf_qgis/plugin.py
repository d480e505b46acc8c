"""What QGIS loads and unloads."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QAction

from .about import icon, tr
from .engine import shut_down_engines
from .provider import Provider


class Plugin:
    """The provider, and in the desktop the panel too. QGIS calls its methods by these names."""

    def __init__(self) -> None:
        self._provider: Provider | None = None
        self._iface: Any = None
        self.action: QAction | None = None
        self.dock: Any = None

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = Provider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        from qgis.utils import iface

        self.initProcessing()
        self._iface = iface
        self.action = QAction(icon(), tr("KG-VSF panel"), iface.mainWindow())
        self.action.triggered.connect(self._show_panel)
        iface.addToolBarIcon(self.action)
        iface.rasterMenu().addAction(self.action)

    def unload(self) -> None:
        if self.dock is not None:
            self.dock.shut_down()
            self._iface.removeDockWidget(self.dock)
            self.dock.deleteLater()
            self.dock = None
        if self.action is not None:
            self._iface.removeToolBarIcon(self.action)
            self._iface.rasterMenu().removeAction(self.action)
            self.action.deleteLater()
            self.action = None
        if self._provider is not None:
            QgsApplication.processingRegistry().removeProvider(self._provider)
            self._provider = None
        shut_down_engines()

    def _show_panel(self) -> None:
        if self.dock is None:
            from .panel.dock import Dock  # not before it is wanted, so that QGIS starts fast

            self.dock = Dock(self._iface)
            self._iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self.dock)
        self.dock.setUserVisible(True)
