import io
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from kgvsf_qgis import installer
from kgvsf_qgis.engine import EngineError, run_command


@pytest.mark.parametrize(
    ("answer", "build"),
    [
        ("8.9, 581.15\n6.1, 581.15", "cu130"),
        ("6.1, 581.15", "cu126"),
        ("8.6, 550.54.14", "cu126"),
        ("12.0, 570.1", "cpu"),
        ("3.5, 470.1", "cpu"),
        ("No devices were found", "cpu"),
    ],
)
def test_the_build_suits_the_card_and_its_driver(answer, build):
    assert installer.torch_build(answer) == build


def test_where_each_system_keeps_programs():
    assert installer.program_in(Path("env"), "kgvsf", "Windows") == Path("env/Scripts/kgvsf.exe")
    assert installer.program_in(Path("env"), "kgvsf", "Darwin") == Path("env/bin/kgvsf")


def test_an_altered_uv_is_refused():
    with pytest.raises(EngineError, match="altered"):
        installer.downloaded_uv(lambda url: b"something else")


def test_only_an_engine_that_setup_made_is_removed(tmp_path):
    ours, theirs = tmp_path / "home/ab12/env/bin/kgvsf", tmp_path / "work/project/env/bin/kgvsf"
    for program in (ours, theirs):
        program.parent.mkdir(parents=True)
        program.touch()
        installer.remove(program, tmp_path / "home")
    assert theirs.exists() and not (tmp_path / "home/ab12").exists()


def test_a_step_can_be_cancelled():
    said = []
    command = ["/bin/sh", "-c", "echo started; exec sleep 600"]
    with pytest.raises(EngineError, match="Cancelled"):
        run_command(command, {}, said.append, lambda: bool(said))
    assert said == ["started"]


@pytest.fixture
def install(tmp_path):
    """Installs with a stand-in for uv; `failure` is what the engine's self-test then says."""
    with zipfile.ZipFile(uv := io.BytesIO(), "w") as wheel:
        wheel.writestr("uv-1.data/scripts/uv", "")
    (engine := tmp_path / "kgvsf.whl").touch()

    def install(failure=None, build="cpu"):
        def run(command):
            commands.append(" ".join(command))
            if failure and "doctor" in command:
                raise EngineError(failure)

        commands = []
        python, options = installer.online_options(build, "")
        installer.install(tmp_path / "home", uv.getvalue(), engine, python, options, run)
        return commands

    return install


def pretend_mac(monkeypatch, translated, kernel="23.6.0"):
    def sysctlbyname(name, value, *rest):
        value._obj.value = translated and name == b"sysctl.proc_translated"

    library = SimpleNamespace(sysctlbyname=sysctlbyname)
    monkeypatch.setattr(installer.ctypes, "CDLL", lambda name: library)
    monkeypatch.setattr(installer.platform, "system", lambda: "Darwin")
    monkeypatch.setattr(installer.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(installer.platform, "release", lambda: kernel)


def test_only_wheels_of_the_tested_versions_are_installed(install):
    _, libraries, _ = install()
    assert "--only-binary :all:" in libraries
    assert f"--constraints {installer.CONSTRAINTS.as_uri()}" in libraries


def test_under_rosetta_the_engine_is_for_apple_silicon(install, monkeypatch):
    pretend_mac(monkeypatch, translated=True)
    asked = []
    with pytest.raises(EngineError, match="altered"):
        installer.downloaded_uv(lambda url: asked.append(url) or b"")
    assert asked[0].endswith("arm64.whl")
    assert "--python cpython-3.11-macos-aarch64-none --managed-python" in install()[0]


@pytest.mark.parametrize(
    ("translated", "kernel", "message"),
    [(False, "23.6.0", "no build"), (True, "22.6.0", "macOS 14")],
)
def test_a_mac_that_cannot_run_torch_downloads_nothing(monkeypatch, translated, kernel, message):
    pretend_mac(monkeypatch, translated, kernel)
    with pytest.raises(EngineError, match=message):
        installer.downloaded_uv(pytest.fail)


def test_nothing_is_installed_twice_for_want_of_the_visual_cpp_runtime(install, tmp_path):
    for build, code in (("cu130", 126), ("cpu", 126), ("cpu", 1114)):
        with pytest.raises(EngineError, match=r"Install the latest Microsoft Visual C\+\+"):
            install(f"Models: FAILED. (WinError {code})", build)
    (only,) = install()
    assert only.endswith("doctor --offline") and len(list((tmp_path / "home").iterdir())) == 1
    assert len(install()) == 3  # the engine that passed is in use, and is never taken over
