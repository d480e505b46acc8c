"""An empty QGIS profile with the plugin's zip unpacked in it, driven through `qgis_process`."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any


class Profile:
    """Its engine is the one beside this Python, unless `KGVSF_ENGINE` names another."""

    def __init__(self, folder: Path, archive: Path) -> None:
        self.folder = folder
        self.program = shutil.which("qgis_process") or "qgis_process"
        self.plugins = folder / "profiles" / "default" / "python" / "plugins"
        with zipfile.ZipFile(archive) as plugin:
            plugin.extractall(self.plugins)
        command = [self.program, "plugins", "enable", "kgvsf_qgis"]
        subprocess.run(command, env=self.environment(), check=True, capture_output=True)

    def environment(self) -> dict[str, str]:
        """The variables that start QGIS in this profile, off screen."""
        variables = {
            "KGVSF_ENGINE": str(Path(sys.executable).with_name("kgvsf"))
        } | os.environ.copy()
        variables |= {"QGIS_CUSTOM_CONFIG_PATH": str(self.folder), "QT_QPA_PLATFORM": "offscreen"}
        prefix = Path(self.program).parent.parent
        if (prefix / "conda-meta").exists():  # what activating the environment would set
            python = prefix / "share" / "qgis" / "python"
            variables |= {
                "QGIS_PREFIX_PATH": str(prefix),
                "PYTHONPATH": os.pathsep.join([str(python), str(python / "plugins")]),
                "PROJ_DATA": str(prefix / "share" / "proj"),
                "GDAL_DATA": str(prefix / "share" / "gdal"),
                "GDAL_DRIVER_PATH": str(prefix / "lib" / "gdalplugins"),
            }
        return variables

    def call(self, algorithm: str, **inputs: Any) -> subprocess.CompletedProcess[str]:
        """Run an algorithm, named without `kgvsf:`, whether it succeeds or not."""
        request = json.dumps({"inputs": inputs}, default=str)
        command = [self.program, "run", f"kgvsf:{algorithm}", "-"]
        return subprocess.run(
            command, input=request, env=self.environment(), capture_output=True, encoding="utf-8"
        )

    def run(self, algorithm: str, **inputs: Any) -> dict[str, Any]:
        """Likewise, but it must succeed. Returns its outputs."""
        answer = self.call(algorithm, **inputs)
        if answer.returncode:
            raise RuntimeError(f"kgvsf:{algorithm} failed: {answer.stderr}")
        return json.loads(answer.stdout)["results"]
