"""Run by `qgis --code`: pytest, which is pure Python, is borrowed from the engine's environment."""

import contextlib
import os
import sys
import traceback
from pathlib import Path

from qgis.PyQt.QtCore import QT_VERSION_STR, QTimer


def run_tests():
    status = 99
    try:
        sys.path.append(os.environ["TEST_TOOLS"])
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        os.environ["PYTEST_QT_API"] = f"pyqt{QT_VERSION_STR[0]}"
        import pytest

        folder = os.environ["TEST_FOLDER"]
        options = [
            "-o",
            "python_files=check_*.py",
            "-p",
            "no:cacheprovider",
            "-p",
            "pytestqt.plugin",
            "--no-qt-log",
            "--durations=5",
            "--confcutdir",
            folder,
        ]
        with Path(os.environ["TEST_LOG"]).open("w") as log, contextlib.redirect_stdout(log):
            status = pytest.main(
                [*options, "-c", os.devnull, "--capture=sys", "--tb=short", folder]
            )
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    finally:
        os._exit(status)


QTimer.singleShot(0, run_tests)
