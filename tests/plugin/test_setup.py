"""Setting up, adopting and examining the engine, through real `qgis_process`."""

import os
import sys
import zipfile
from pathlib import Path

import pytest

import kgvsf
from scripts.qgis_profile import Profile
from tests.support import landscape

ENGINE = Path(sys.executable).with_name("kgvsf")


@pytest.fixture
def empty(archive, tmp_path, monkeypatch):
    monkeypatch.setenv("KGVSF_ENGINE", "")
    return Profile(tmp_path / "Perfil é novo", archive)


def test_an_adopted_engine_outlives_a_failed_setup(empty, tmp_path):
    assert empty.run("setup", EXISTING=ENGINE)["ENGINE"] == str(ENGINE)
    (wheels := tmp_path / "wheels").mkdir()
    assert "holds no wheel of uv" in empty.call("setup", WHEELS=wheels).stderr
    (wheels / "torch-2.13.0-cp311-cp311-any.whl").touch()
    with zipfile.ZipFile(wheels / "uv-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("uv-1.data/scripts/uv", "#!/bin/sh\necho No space left >&2\nexit 2\n")
    failed = empty.call("setup", WHEELS=wheels)
    assert failed.returncode and "No space left" in failed.stderr
    assert not list(empty.folder.glob("profiles/default/kgvsf/*"))
    findings = empty.run("doctor")["FINDINGS"]
    assert f"Engine: {kgvsf.__version__}" in findings and "QGIS 3" in findings
    assert "Models: ok" in findings and "Earth Search: ok" in findings


@pytest.mark.skipif(not os.environ.get("KGVSF_TEST_SETUP"), reason="downloads the whole engine")
def test_from_an_empty_profile_to_a_map(empty, catalogue, tmp_path):
    assert Path(empty.run("setup")["ENGINE"]).is_relative_to(empty.folder)
    box = landscape.grid(40).boundingbox
    extent = f"{box.left},{box.right},{box.bottom},{box.top} [EPSG:32631]"
    result = empty.run("cloudfill", EXTENT=extent, DATE="2021-06-10", OUTPUT=tmp_path / "a.tif")
    assert Path(result["OUTPUT"]).exists()
