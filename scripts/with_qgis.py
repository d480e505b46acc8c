"""Run a command with QGIS 3.40 or newer on PATH, installing one from conda-forge if need be."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

PREFIX = Path(__file__).parent.parent / ".qgis"
HEADLESS = {"QT_QPA_PLATFORM": "offscreen"}


def is_recent(program: str | Path | None, least: tuple[int, int] = (3, 40)) -> bool:
    """Whether this `qgis_process` exists and is of that major and minor version or newer."""
    if not program or not Path(program).exists():
        return False
    answer = subprocess.run(
        [program, "--version"], env=os.environ | HEADLESS, capture_output=True, text=True
    )
    version = re.search(r"QGIS (\d+)\.(\d+)", answer.stdout)
    return bool(version and (int(version[1]), int(version[2])) >= least)


def install() -> None:
    """Into `.qgis/`, with the first conda-like installer on PATH."""
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if installer is None:
        sys.exit(
            "This needs QGIS 3.40 or newer, with qgis_process on PATH (https://qgis.org/download). "
            "Or install micromamba, mamba or conda, and QGIS will be set up in .qgis/."
        )
    print(f"Installing QGIS into {PREFIX}", flush=True)
    channel = ["--override-channels", "--channel", "conda-forge"]
    command = [installer, "create", "--yes", "--quiet", "--prefix", str(PREFIX), *channel]
    subprocess.run([*command, "qgis=3.44"], check=True)


def main() -> int:
    """Returns the command's exit code."""
    environment = os.environ | HEADLESS
    if not is_recent(shutil.which("qgis_process")):
        if not is_recent(PREFIX / "bin" / "qgis_process"):
            install()
        environment["PATH"] = f"{PREFIX / 'bin'}{os.pathsep}{environment['PATH']}"
    return subprocess.run(sys.argv[1:], env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
