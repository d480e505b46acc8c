from pathlib import Path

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
