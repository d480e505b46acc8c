"""Ranges of bytes from one remote file, all from the same version of it."""

import io
import threading
from collections.abc import Callable
from typing import TypeVar

import rasterio
import requests
from rasterio.errors import RasterioError

from kgvsf.errors import AccessError, FileChangedError, KgvsfError, ServiceError
from kgvsf.progress import Progress
from kgvsf.sources import web

READ_AHEAD = 65_536
GDAL_OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_NUM_THREADS": 1,  # an opener serves only the thread that gave it
}
# Each opener changes GDAL's table of file systems, which has no lock of its own.
_gdal_lock = threading.Lock()
# Given an address, and its signed form if that was refused, returns the address to call.
Signer = Callable[[str, str | None], str]
Result = TypeVar("Result")
Version = tuple[int, str]  # the length (0 if the server does not say), and the ETag or the date


class RemoteFile:
    """Its address is signed anew for each request."""

    def __init__(self, url: str, sign: Signer, progress: Progress) -> None:
        self._url = url
        self._sign = sign
        self._progress = progress
        self.name = "/".join(url.partition("?")[0].split("/")[3:][-2:])

    def start(self, length: int) -> tuple[bytes, Version]:
        """The first bytes of the file as it is today."""
        return self._get(0, length)

    def read(self, start: int, length: int, version: Version) -> bytes:
        """Raises `FileChangedError` if the file is not that version any more."""
        try:
            content, found = self._get(start, length)
        except ServiceError as error:
            # Asking beyond the end fails for a damaged file, and for one replaced by a shorter.
            if error.status not in (415, 416) or self.start(1)[1] == version:
                raise
            raise self._changed() from None
        if found != version:
            raise self._changed()
        return content

    def with_gdal(
        self, use: Callable[[rasterio.DatasetReader], Result], version: Version, head: bytes
    ) -> Result:
        """`use` of the open raster. GDAL's bytes come through `read`, but for the file's `head`."""
        # Naming the driver keeps out formats, such as VRT, that can point at local files.
        driver = "JP2OpenJPEG" if self.name.lower().endswith(".jp2") else "GTiff"
        failures: list[KgvsfError] = []

        def fetch(start: int, length: int) -> bytes:
            if start + length <= len(head):
                return head[start : start + length]
            _gdal_lock.release()  # others may work while this one waits for the network
            try:
                return b"" if failures else self.read(start, max(length, READ_AHEAD), version)
            except KgvsfError as error:  # it cannot pass through GDAL
                failures.append(error)
                return b""
            finally:
                _gdal_lock.acquire()

        def opener(path: str, mode: str = "rb") -> io.RawIOBase:
            if path != "image":
                raise FileNotFoundError(path)
            return _Stream(fetch, version[0])

        try:
            with (
                _gdal_lock,
                rasterio.Env(**GDAL_OPTIONS),
                rasterio.open("image", driver=driver, opener=opener) as raster,
            ):
                if raster.crs:
                    result = use(raster)
                    if not failures:
                        return result
        except RasterioError:
            pass
        raise failures[0] if failures else self.damaged()

    def damaged(self) -> ServiceError:
        """The error to raise when its bytes make no sense."""
        return ServiceError(
            f"{self.name} from {web.host_of(self._url)} is damaged or not a georeferenced image. "
            "Try again later, or use another catalogue.",
            415,
        )

    def _changed(self) -> FileChangedError:
        return FileChangedError(
            f"{self.name} from {web.host_of(self._url)} changed while it was read. Run again."
        )

    def _get(self, start: int, length: int) -> tuple[bytes, Version]:
        headers = {"Range": f"bytes={start}-{start + length - 1}", "Accept-Encoding": "identity"}
        reply = self._request(headers)
        if reply.status_code == 206:
            content = reply.content
            size = reply.headers.get("Content-Range", "").rpartition("/")[2]
        else:
            content = reply.content[start : start + length]
            size = str(len(reply.content))
        if not content:
            raise self.damaged()
        mark = reply.headers.get("ETag") or reply.headers.get("Last-Modified", "")
        return content, (int(size) if size.isdecimal() else 0, mark)

    def _request(self, headers: dict[str, str], refused: str | None = None) -> requests.Response:
        address = self._sign(self._url, refused)
        try:
            return web.request(address, self._progress, headers=headers)
        except ServiceError as error:
            denied = error.status in (401, 403)
            if denied and not refused:
                return self._request(headers, address)
            kind = AccessError if denied else ServiceError
            raise kind(f"Cannot read {self.name}: {error}", error.status) from None


class _Stream(io.RawIOBase):
    """A file for GDAL. It keeps the last range fetched, which is often longer than was asked."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch = fetch
        self._size = size
        self._position = 0
        self._held_from = 0
        self._held = b""

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        if self._size:
            size = min(size, self._size - self._position)
        if size <= 0:
            return b""
        if not 0 <= self._position - self._held_from <= len(self._held) - size:
            self._held_from = self._position
            self._held = self._fetch(self._position, size)
        skipped = self._position - self._held_from
        content = self._held[skipped : skipped + size]
        self._position += len(content)
        return content
