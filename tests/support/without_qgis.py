"""Load and use the plugin with stand-ins for QGIS. It needs only the standard library."""

import importlib
import io
import os
import pkgutil
import platform
import sys
import types
import zipfile
from pathlib import Path
from unittest.mock import MagicMock

MODULES = (
    "processing processing.core processing.core.ProcessingConfig qgis qgis.core qgis.gui "
    "qgis.utils qgis.PyQt qgis.PyQt.QtCore qgis.PyQt.QtGui qgis.PyQt.QtNetwork qgis.PyQt.QtWidgets"
)


class AnyClass(type):
    def __getattr__(cls, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return MagicMock()


class Anything(metaclass=AnyClass):
    """A real class, so that `Anything | None` fails on Python 3.9 as QGIS's classes do."""

    def __init__(self, *arguments, **options):
        pass

    def __getattr__(self, name):
        return MagicMock()


class StandIn(types.ModuleType):
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        is_class = name[0].isupper()
        setattr(self, name, AnyClass(name, (Anything,), {}) if is_class else MagicMock())
        return getattr(self, name)


def load_plugin():
    sys.modules.update({name: StandIn(name) for name in MODULES.split()})
    sys.modules["qgis.PyQt.QtCore"].QCoreApplication.translate = lambda context, text: text
    plugin = importlib.import_module("kgvsf_qgis")
    for module in pkgutil.walk_packages(plugin.__path__, "kgvsf_qgis."):
        importlib.import_module(module.name)
    loaded = plugin.classFactory(None)
    loaded.initGui()
    loaded.unload()
    for algorithm in sys.modules["kgvsf_qgis.algorithms"].all_algorithms():
        algorithm.initAlgorithm()


def install_and_remove(home):
    from kgvsf_qgis import installer

    with zipfile.ZipFile(uv := io.BytesIO(), "w") as wheel:
        wheel.writestr("uv-1.data/scripts/uv", "")
    (engine := home / "kgvsf.whl").touch()
    python, options = installer.online_options("cpu", "")
    program = installer.install(home, uv.getvalue(), engine, python, options, lambda command: "")
    assert len(list(home.iterdir())) == 2
    installer.remove(program, home)
    assert list(home.iterdir()) == [engine]


def ask_the_engine(program):
    from kgvsf_qgis import engine
    from kgvsf_qgis.environment import clean_environment

    environment, events = clean_environment(os.environ, ["/opt/qgis"]), []
    try:
        engine.run_job(program, environment, {"request": {}}, events.append, lambda: False)
    except engine.EngineError as error:
        events.append(str(error))
    engine.shut_down_engines()
    assert events[0]["event"] == "hello" and "task" in events[-1], events


if __name__ == "__main__":
    load_plugin()
    install_and_remove(Path(sys.argv[1]))
    ask_the_engine(Path(sys.argv[2]))
    print(platform.python_version())
