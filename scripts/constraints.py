"""Write constraints.txt: the versions of this environment, which the tests run with.

A system that has no wheel of such a version gets the newest one that it has a wheel of.
"""

import os
import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).parent.parent
FILE = ROOT / "constraints.txt"
HEADER = "# The versions that setup installs. Written by 'make constraints'.\n"
# uv's name for each system that setup supports, and the marker that selects it.
SYSTEMS = {
    "x86_64-pc-windows-msvc": "sys_platform == 'win32'",
    "aarch64-apple-darwin": "sys_platform == 'darwin'",
    "x86_64-manylinux_2_28": "sys_platform == 'linux' and platform_machine == 'x86_64'",
    "aarch64-manylinux_2_28": "sys_platform == 'linux' and platform_machine == 'aarch64'",
}
OLDEST_MACOS = "14.0"
OLDEST_PYTHON = "3.11"
NEWER_PYTHONS = ("3.12", "3.13", "3.14")
CHOSEN_BY_TORCH = ("cuda-", "nvidia-", "triton")  # they differ between its builds


def resolve(system: str, python: str, *options: str) -> dict[str, str]:
    """The version of each package that the engine needs there, from wheels only."""
    installed = [f"{each.name}=={each.version.partition('+')[0]}" for each in distributions()]
    with tempfile.TemporaryDirectory() as folder:
        pins = Path(folder, "pins.txt")
        pins.write_text("\n".join(installed), "utf-8")  # uv prefers what its output file holds
        command = [sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", *options]
        command += ["--quiet", "--system-certs", "--no-header", "--no-annotate"]
        command += ["--only-binary", ":all:", "--output-file", str(pins)]
        command += ["--python-platform", system, "--python-version", python]
        environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS}
        subprocess.run(command, cwd=ROOT, env=environment, check=True)
        return dict(line.split("==") for line in pins.read_text("utf-8").splitlines())


def lines_for(package: str, resolved: dict[str, dict[str, str]]) -> list[str]:
    """One line, or one for each system if they differ."""
    versions = {system: pins[package] for system, pins in resolved.items() if package in pins}
    if len(set(versions.values())) == 1:
        return [f"{package}=={next(iter(versions.values()))}\n"]
    return [f"{package}=={version} ; {SYSTEMS[system]}\n" for system, version in versions.items()]


def main() -> None:
    """Write the file, then check that the newer Pythons have wheels of its versions."""
    resolved = {system: resolve(system, OLDEST_PYTHON) for system in SYSTEMS}
    packages = {name for pins in resolved.values() for name in pins}
    pinned = sorted(name for name in packages if not name.startswith(CHOSEN_BY_TORCH))
    lines = [line for package in pinned for line in lines_for(package, resolved)]
    FILE.write_text(HEADER + "".join(lines), "utf-8")
    for system in SYSTEMS:
        for python in NEWER_PYTHONS:
            resolve(system, python, "--constraints", FILE.name)  # fails if a wheel is missing


if __name__ == "__main__":
    main()
