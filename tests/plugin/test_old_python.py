"""The plugin on the Python 3.9 of QGIS 3.40 for macOS."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.files import KGVSF

ROOT = Path(__file__).parents[2]


def old_python():
    program = os.environ.get("KGVSF_OLD_PYTHON") or shutil.which("python3.9")
    if not program or subprocess.run([program, "--version"], capture_output=True).returncode:
        pytest.skip("there is no python3.9 on PATH, and KGVSF_OLD_PYTHON names none")
    return program


def test_the_plugin_loads_installs_and_talks_to_the_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("PYENV_VERSION", "3.9")  # if python3.9 is pyenv's
    command = [old_python(), "-B", "-m", "tests.support.without_qgis", tmp_path, KGVSF]
    answer = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert answer.returncode == 0, answer.stderr
    assert answer.stdout.startswith("3.9.")
