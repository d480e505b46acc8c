"""Where the engine keeps its files, and the key that its user has set."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return _folder("cache", platformdirs.user_cache_path("kgvsf", appauthor=False))


def adapted_folder() -> Path:
    return _folder("adapted", platformdirs.user_data_path("kgvsf", appauthor=False) / "adapted")


def log_folder() -> Path:
    return _folder("logs", platformdirs.user_log_path("kgvsf", appauthor=False))


def weather_key() -> str | None:
    """For Open-Meteo's paid service, unless a job brings its own."""
    return os.environ.get("KGVSF_OPEN_METEO_KEY") or None


def _folder(name: str, default: Path) -> Path:
    home = os.environ.get("KGVSF_HOME")
    return Path(home) / name if home else default
