import shutil

import pytest

from scripts import package
from scripts.qgis_profile import Profile


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    return package.build(tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="session")
def profile(archive, tmp_path_factory):
    assert shutil.which("qgis_process"), "QGIS is not on PATH: run the tests with 'make test'"
    return Profile(tmp_path_factory.mktemp("qgis"), archive)
