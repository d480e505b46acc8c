"""The engine has its own Python, GDAL and PROJ; what QGIS sets for its own would break them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

_DROPPED = {
    "PYTHONHOME",
    "PYTHONPATH",
    "PYTHONEXECUTABLE",
    "PYTHONSTARTUP",
    "PYTHONUSERBASE",
    "__PYVENV_LAUNCHER__",
    "PROJ_LIB",
    "PROJ_DATA",
    "GDAL_DATA",
    "GDAL_DRIVER_PATH",
    "HDF5_PLUGIN_PATH",
    "QT_PLUGIN_PATH",
}
_PATH_LISTS = {
    "PATH",
    "LD_LIBRARY_PATH",
    "DYLD_LIBRARY_PATH",
    "DYLD_FRAMEWORK_PATH",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
}
# A QGIS from the system's packages shares these folders with everything else.
_SYSTEM_FOLDERS = {Path("/"), Path("/usr"), Path("/usr/local")}


def clean_environment(inherited: Mapping[str, str], qgis_folders: Iterable[str]) -> dict[str, str]:
    """Without QGIS's own variables, and without its folders in the search paths."""
    own = {Path(folder) for folder in qgis_folders if folder} - _SYSTEM_FOLDERS
    cleaned = {"PYTHONUTF8": "1", "PYTHONNOUSERSITE": "1"}
    for name, value in inherited.items():
        if name.upper() in _PATH_LISTS:
            entries = value.split(os.pathsep)
            kept = [entry for entry in entries if not any(map(Path(entry).is_relative_to, own))]
            if kept:
                cleaned[name] = os.pathsep.join(kept)
        elif name.upper() not in _DROPPED:
            cleaned.setdefault(name, value)
    return cleaned
