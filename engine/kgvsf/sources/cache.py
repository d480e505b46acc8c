"""A bounded disk cache that several runs can share. What was used longest ago goes first."""

import contextlib
import hashlib
import os
import threading
import zlib
from pathlib import Path

from kgvsf.atomic import replacing
from kgvsf.errors import InputError
from kgvsf.home import cache_folder


class Cache:
    """A damaged or vanished entry is a miss; a cache that cannot be written only costs time."""

    def __init__(self, name: str, limit_bytes: int | None = None) -> None:
        self.folder = cache_folder() / name
        self.limit = _configured_limit() if limit_bytes is None else limit_bytes
        self._unchecked, self._lock = 0, threading.Lock()

    def get(self, key: str) -> bytes | None:
        try:
            stored = self._path(key).read_bytes()
            os.utime(self._path(key))
        except OSError:
            return None
        return stored[4:] if stored[:4] == _checksum(stored[4:]) else None

    def put(self, key: str, value: bytes) -> None:
        with contextlib.suppress(OSError), replacing(self._path(key)) as path:
            path.write_bytes(_checksum(value) + value)
        with self._lock:
            self._unchecked += len(value)
        if self._unchecked > self.limit / 20:
            self.trim()

    def trim(self) -> None:
        """Come back under the limit, if anything was added."""
        with self._lock:
            if not self._unchecked:
                return
            self._unchecked, entries = 0, []
            for path in self.folder.glob("*/*"):
                with contextlib.suppress(OSError):
                    status = path.stat()
                    entries.append((status.st_mtime_ns, status.st_size, path))
            kept = 0
            for _, size, path in sorted(entries, reverse=True):
                kept += size
                if kept > self.limit:
                    with contextlib.suppress(OSError):
                        path.unlink()

    def _path(self, key: str) -> Path:
        name = hashlib.sha256(key.encode()).hexdigest()[:32]
        return self.folder / name[:2] / name[2:]


def _checksum(value: bytes) -> bytes:
    return zlib.crc32(value, 1).to_bytes(4)


def _configured_limit() -> int:
    setting = os.environ.get("KGVSF_CACHE_GB", "10")
    try:
        return int(float(setting) * 1e9)
    except (ValueError, OverflowError):
        raise InputError(
            f"KGVSF_CACHE_GB is '{setting}'. Set it to a number, such as 10."
        ) from None
