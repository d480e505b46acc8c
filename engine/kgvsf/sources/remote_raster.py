"""Read windows of one remote raster band, moving as few bytes as possible.

Sentinel-2 COGs have DEFLATE blocks of 1024 pixels, far larger than most areas need. A block is
therefore fetched only as far as the last row wanted, and the cache keeps that beginning. GDAL reads
the layout, and reads every file that is laid out otherwise.
"""

import io
import math
import threading
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.errors import RasterioError
from rasterio.io import MemoryFile

from kgvsf.errors import ServiceError
from kgvsf.progress import Progress
from kgvsf.sources import web
from kgvsf.sources.cache import Cache
from kgvsf.sources.cube import Window, window_shape
from kgvsf.sources.raster import GDAL_BLOCK, Layout, Raster, plain_layout

HEADER_BYTES = 16_384
GDAL_OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_HTTP_MAX_RETRY": 4,
    "GDAL_HTTP_RETRY_DELAY": 1,
    "GDAL_HTTP_CONNECTTIMEOUT": 10,
    "GDAL_HTTP_LOW_SPEED_TIME": 20,
    "GDAL_HTTP_LOW_SPEED_LIMIT": 1000,
    "GDAL_NUM_THREADS": 1,  # with more, one passing error fails the read
    "CPL_VSIL_CURL_NON_CACHED": "/vsicurl/",  # or GDAL remembers a failed open
}
# One thread reads all headers: each new one would load the database of projections again.
_HEADER_READER = ThreadPoolExecutor(1)
# Given an address and whether its last signature was refused, returns the address to call.
Signer = Callable[[str, bool], str]


class RemoteRaster(Raster):
    def __init__(self, url: str, sign: Signer, cache: Cache, progress: Progress) -> None:
        self._url, self._sign, self._cache, self._progress = url, sign, cache, progress
        self._key = url.partition("?")[0] if "sig" in url.partition("?")[2].lower() else url
        self._layout: Layout | None = None
        self._lock = threading.Lock()

    @property
    def layout(self) -> Layout:
        with self._lock:
            if self._layout is None:
                self._layout = self._read_layout()
            return self._layout

    def read(self, window: Window) -> NDArray[Any]:
        (rows, columns), (height, width) = window, self.layout.block
        result = np.empty(window_shape(window), self.layout.dtype)
        for top in range(rows.start // height * height, rows.stop, height):
            for left in range(columns.start // width * width, columns.stop, width):
                block = self._block(top // height, left // width, min(height, rows.stop - top))
                down, across = max(0, rows.start - top), max(0, columns.start - left)
                part = block[down : rows.stop - top, across : columns.stop - left]
                y, x = top + down - rows.start, left + across - columns.start
                result[y : y + part.shape[0], x : x + part.shape[1]] = part
        return result

    def _read_layout(self) -> Layout:
        key = f"{self._key} header"
        header = cached = self._cache.get(key)
        header = header or self._range(0, HEADER_BYTES)
        layout = _HEADER_READER.submit(_layout_from_header, header).result()
        if layout and not cached:
            self._cache.put(key, header)
        return layout or self._with_gdal(plain_layout)

    def _block(self, row: int, column: int, rows_needed: int) -> NDArray[Any]:
        layout, key = self.layout, f"{self._key} block {row} {column}"
        if layout.extents is None:
            return self._gdal_block(key, row, column)
        (offset, length), (height, width) = layout.extents[row, column], layout.block
        wanted = rows_needed * width * np.dtype(layout.dtype).itemsize
        held = stored = self._cache.get(key) or b""
        inflater = zlib.decompressobj()
        try:
            raw = inflater.decompress(held, wanted)
            while len(raw) < wanted:
                if len(held) >= length:
                    raise zlib.error("the block ends early")
                # Aim a little past the estimate, which improves once some rows are in.
                guess = len(held) * wanted / len(raw) if raw else length * rows_needed / height
                end = min(length, math.ceil(max(len(held), guess) * 1.03) + 8192)
                more = self._range(offset + len(held), end - len(held))
                held += more
                raw += inflater.decompress(more, wanted - len(raw))
        except zlib.error as error:
            raise self._damaged() from error
        if len(held) > len(stored):
            self._cache.put(key, held)
        values = np.frombuffer(raw, layout.dtype).reshape(rows_needed, width)
        return values.cumsum(1, dtype=values.dtype) if layout.differenced else values

    def _range(self, start: int, length: int) -> bytes:
        headers = {"Range": f"bytes={start}-{start + length - 1}", "Accept-Encoding": "identity"}
        try:
            reply = web.request(self._sign(self._url, False), self._progress, headers=headers)
        except ServiceError as error:
            if error.status not in (401, 403):
                raise ServiceError(f"Cannot read {self._name}: {error}", error.status) from None
            reply = web.request(self._sign(self._url, True), self._progress, headers=headers)
        content = (
            reply.content if reply.status_code == 206 else reply.content[start : start + length]
        )
        if not content:
            raise self._damaged()
        return content

    def _gdal_block(self, key: str, row: int, column: int) -> NDArray[Any]:
        if stored := self._cache.get(f"{key} array"):
            return np.load(io.BytesIO(zlib.decompress(stored)))
        window = tuple((at * GDAL_BLOCK, (at + 1) * GDAL_BLOCK) for at in (row, column))
        values: NDArray[Any] = self._with_gdal(lambda raster: raster.read(1, window=window))
        np.save(buffer := io.BytesIO(), values)
        self._cache.put(f"{key} array", zlib.compress(buffer.getvalue(), 1))
        return values

    def _with_gdal(self, use: Callable[[Any], Any]) -> Any:
        # Naming the driver keeps out formats, such as VRT, that can point at local files.
        driver = "JP2OpenJPEG" if self._name.lower().endswith(".jp2") else "GTiff"
        for refused in (False, True):
            self._progress.check()
            address = f"/vsicurl/{self._sign(self._url, refused)}"
            try:
                with rasterio.Env(**GDAL_OPTIONS), rasterio.open(address, driver=driver) as raster:
                    if raster.crs:
                        return use(raster)
            except RasterioError:
                continue
        raise self._damaged()

    @property
    def _name(self) -> str:
        return "/".join(self._url.partition("?")[0].split("/")[3:][-2:])

    def _damaged(self) -> ServiceError:
        return ServiceError(
            f"{self._name} from {web.host_of(self._url)} is damaged or not a georeferenced image. "
            "Try again later, or use another catalogue.",
            415,
        )


def _layout_from_header(header: bytes) -> Layout | None:
    """None unless the header alone describes a little-endian, tiled DEFLATE image of integers."""
    if not header.startswith(b"II"):
        return None
    try:
        with MemoryFile(header) as file, file.open(driver="GTiff") as raster:
            structure = raster.tags(ns="IMAGE_STRUCTURE")
            predictor, block = structure.get("PREDICTOR", "1"), raster.block_shapes[0]
            simple = raster.count == 1 and raster.dtypes[0] in ("uint8", "uint16", "int16")
            simple &= structure.get("COMPRESSION") == "DEFLATE" and predictor in "12"
            if not (
                simple and raster.crs and not raster.tags(1, ns="IMAGE_STRUCTURE").get("NBITS")
            ):
                return None
            extents = {
                (row, column): (
                    int(raster.get_tag_item(f"BLOCK_OFFSET_{column}_{row}", "TIFF", bidx=1) or 0),
                    int(raster.get_tag_item(f"BLOCK_SIZE_{column}_{row}", "TIFF", bidx=1) or 0),
                )
                for (row, column), _ in raster.block_windows(1)
            }
            # An empty entry may be a sparse block, or lie beyond this header: let GDAL decide.
            if not all(offset and length for offset, length in extents.values()):
                return None
            plain = plain_layout(raster)
    except RasterioError:
        return None
    return Layout(
        plain.crs, plain.transform, plain.shape, plain.dtype, block, predictor == "2", extents
    )
