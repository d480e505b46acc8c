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

CHECKSUM_BYTES = 4
TRIMS_A_FILLING = 20  # so the cache is at most a twentieth over its limit


class Cache:
    """A damaged or vanished entry is a miss; a cache that cannot be written only costs time."""

    def __init__(self, name: str, limit_bytes: int | None = None) -> None:
        self.folder = cache_folder() / name
        self.limit = _configured_limit() if limit_bytes is None else limit_bytes
        self._unchecked = 0  # bytes added since the last trim
        self._lock = threading.Lock()

    def get(self, key: str) -> bytes | None:
        """None if there is no sound entry."""
        try:
            stored = self._path(key).read_bytes()
            os.utime(self._path(key))
        except OSError:
            return None
        value = stored[CHECKSUM_BYTES:]
        return value if stored[:CHECKSUM_BYTES] == _checksum(value) else None

    def put(self, key: str, value: bytes) -> None:
        """Replaces any earlier entry, all at once."""
        with contextlib.suppress(OSError), replacing(self._path(key)) as path:
            path.write_bytes(_checksum(value) + value)
        with self._lock:
            self._unchecked += len(value)
        if self._unchecked > self.limit / TRIMS_A_FILLING:
            self.trim()

    def trim(self) -> None:
        """Come back under the limit, if anything was added."""
        with self._lock:
            if not self._unchecked:
                return
            self._unchecked = 0
            entries = []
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
    return zlib.crc32(value, 1).to_bytes(CHECKSUM_BYTES)


def _configured_limit() -> int:
    setting = os.environ.get("KGVSF_CACHE_GB", "10")
    try:
        return int(float(setting) * 1e9)
    except (ValueError, OverflowError):
        raise InputError(
            f"KGVSF_CACHE_GB is '{setting}'. Set it to a number, such as 10."
        ) from None
