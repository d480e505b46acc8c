"""Build the engine's wheel and the plugin's zip into a folder."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from kgvsf import __version__
from scripts.demo_data import plugin_example
from scripts.plugin_tasks import plugin_file

ROOT = Path(__file__).parent.parent
PLUGIN = "kgvsf_qgis"
BESIDE_THE_CODE = ("metadata.txt", "constraints.txt", "LICENSE", "README.md")
DOWNLOADS = ROOT / "build" / "demo" / "data"  # shared with the demo


def build_wheel(folder: Path) -> Path:
    """From a clean copy, so that no file of an earlier build gets in."""
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(
            ROOT / "engine",
            Path(copy, "engine"),
            ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"),
        )
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(ROOT / name, copy)
        pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--wheel-dir", folder, copy], check=True)
    return folder / f"kgvsf-{__version__}-py3-none-any.whl"


def build(folder: Path) -> Path:
    """Returns the zip, which holds the wheel and the panel's example too."""
    folder.mkdir(parents=True, exist_ok=True)
    files = {path.relative_to(ROOT / PLUGIN): path for path in (ROOT / PLUGIN).rglob("*.py")}
    files |= {path.relative_to(ROOT): path for path in (ROOT / "resources").iterdir()}
    files |= {Path(name): ROOT / name for name in BESIDE_THE_CODE}
    wheel = build_wheel(folder)
    files[Path(wheel.name)] = wheel
    archive = folder / f"{PLUGIN}-{__version__}.zip"
    with (
        tempfile.TemporaryDirectory() as scratch,
        zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as output,
    ):
        example = plugin_example(Path(scratch), DOWNLOADS)
        files |= {Path("example", path.name): path for path in example}
        for name, path in sorted(files.items()):
            output.write(path, PLUGIN / name)
        output.writestr(f"{PLUGIN}/tasks.json", plugin_file())  # as the wheel's requests have them
    return archive


if __name__ == "__main__":
    print(build(Path(sys.argv[1])))
