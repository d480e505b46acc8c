"""Starts the real QGIS desktop and runs the tests of `tests/desktop` inside it."""

import shutil
import subprocess
import sysconfig
from datetime import date, timedelta
from pathlib import Path

import pytest

from scripts.with_qgis import is_recent
from tests.support import landscape
from tests.support.scenes import Product

TESTS = Path(__file__).parents[1] / "desktop"


def test_in_the_desktop(profile, fake, services, tmp_path):
    services.earth_search += [Product(date.today() - timedelta(age)) for age in (12, 7, 2)]
    fake.cloud("2021-06-10", landscape.disc(fake.shape, 40, 40, 25))
    with (profile.folder / "profiles/default/QGIS/QGIS3.ini").open("a") as settings:
        settings.write("\n[core]\nNewsFeed\\httpsfeedqgisorg\\disabled=true\n")
    (log := tmp_path / "log.txt").touch()
    variables = {
        "DISPLAY": "none",  # QGIS insists on one, even off screen
        "TEST_CUBE": fake.save(tmp_path / "cube.nc"),
        "TEST_FOLDER": str(TESTS),
        "TEST_LOG": str(log),
        "TEST_TOOLS": sysconfig.get_path("purelib"),
    }
    command = [
        Path(profile.program).with_name("qgis"),
        "--nologo",
        "--noversioncheck",
        "--code",
        TESTS / "start.py",
    ]
    if not is_recent(profile.program, (3, 44)):
        if not shutil.which("xvfb-run"):
            pytest.skip("this QGIS crashes off screen, and xvfb-run is not installed")
        command, variables["QT_QPA_PLATFORM"] = ["xvfb-run", "--auto-servernum", *command], "xcb"
    answer = subprocess.run(
        command, env=profile.environment() | variables, capture_output=True, timeout=400
    )
    assert answer.returncode == 0, log.read_text() + answer.stderr.decode()[-2000:]
