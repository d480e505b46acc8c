"""What the engine needs from QGIS's settings: where it is, the proxy, and a stored key."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path
from urllib.parse import quote

from qgis.core import (
    QgsApplication,
    QgsAuthMethodConfig,
    QgsNetworkAccessManager,
    QgsProcessingException,
    QgsSettings,
)
from qgis.PyQt.QtNetwork import QNetworkProxy

from .about import tr
from .engine import EngineError
from .environment import clean_environment

ENGINE_SETTING = "KGVSF_ENGINE"


def configured_engine() -> str:
    """The path in Processing's settings; empty if there is none."""
    return QgsSettings().value(f"Processing/Configuration/{ENGINE_SETTING}", "") or ""


def engine_environment() -> dict[str, str]:
    """The variables that the engine starts with."""
    folders = [QgsApplication.prefixPath(), sys.prefix, os.environ.get("OSGEO4W_ROOT", "")]
    return clean_environment(os.environ, folders) | proxy_variables()


def engine_program() -> Path:
    """From `KGVSF_ENGINE`, else from the setting, else from `PATH`."""
    named = os.environ.get("KGVSF_ENGINE") or configured_engine() or shutil.which("kgvsf")
    if not named or not Path(named).is_file():
        cause = (
            tr("There is no engine at {}.").format(named)
            if named
            else tr("The engine is not set up.")
        )
        remedy = tr(
            "Run 'Set up engine' (kgvsf:setup), or give the path of a kgvsf program under "
            "Settings > Options > Processing > Providers > KG-VSF, or in KGVSF_ENGINE."
        )
        raise EngineError(f"{cause} {remedy}")
    return Path(named).absolute()


def stored_key(config_id: str) -> str | None:
    """The password of an entry in QGIS's authentication store."""
    if not config_id:
        return None
    _, config = QgsApplication.authManager().loadAuthenticationConfig(
        config_id, QgsAuthMethodConfig(), True
    )
    if not config.config("password"):
        raise QgsProcessingException(
            tr("Cannot read the key. Store it as the password of a Basic authentication entry.")
        )
    return config.config("password")


def proxy_variables() -> dict[str, str]:
    """QGIS's HTTP proxy as the variables that other programs read; none if it has no such proxy."""
    manager = QgsNetworkAccessManager.instance()
    proxy = manager.fallbackProxy()
    kinds = QNetworkProxy.ProxyType
    if proxy.type() not in (kinds.HttpProxy, kinds.HttpCachingProxy) or not proxy.hostName():
        return {}
    login = f"{quote(proxy.user(), '')}:{quote(proxy.password(), '')}@" if proxy.user() else ""
    address = f"http://{login}{proxy.hostName()}:{proxy.port()}"
    direct = [url.rpartition("://")[2].partition("/")[0] for url in manager.noProxyList()]
    variables = {"http_proxy": address, "https_proxy": address}
    return variables | {"no_proxy": ",".join(["localhost", "127.0.0.1", *direct])}
