"""Read windows of one remote raster band, moving as few bytes as possible.

Sentinel-2 COGs have DEFLATE blocks of 1024 pixels, far larger than most areas need. A block is
therefore fetched only as far as the last row wanted, and the cache keeps that beginning. GDAL reads
the layout, and reads every file that is laid out otherwise.
"""

import io
import json
import math
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio.errors import RasterioError
from rasterio.io import MemoryFile

from kgvsf.data.windows import Window, window_shape
from kgvsf.progress import Progress
from kgvsf.sources.cache import Cache
from kgvsf.sources.imagery.raster import GDAL_BLOCK, Layout, Raster, plain_layout
from kgvsf.sources.imagery.remote_file import RemoteFile, Signer, Version

HEADER_BYTES = 16_384
# A read aims past the bytes that it is thought to need, by this factor and then by so many more.
OVERSHOOT = 1.03
SPARE_BYTES = 8192
TRUSTED_SECONDS = 30 * 86_400  # after which a cached file's header is compared with the server's
# One thread reads all headers: each new one would load the database of projections again.
_HEADER_READER = ThreadPoolExecutor(1)


class RemoteRaster(Raster):
    """`edition` is whatever the catalogue says that would change if the file were replaced."""

    def __init__(
        self, url: str, sign: Signer, cache: Cache, progress: Progress, edition: str = ""
    ) -> None:
        self._file = RemoteFile(url, sign, progress)
        self._cache = cache
        unsigned = url.partition("?")[0] if "sig" in url.partition("?")[2].lower() else url
        self._key = f"{unsigned} {edition}"
        self._known: tuple[Layout, Version] | None = None
        self._header = b""
        self._lock = threading.Lock()

    @property
    def layout(self) -> Layout:
        return self._described()[0]

    def forget(self) -> None:
        with self._lock:
            self._known = None
            self._header = b""
            self._cache.put(f"{self._key} layout", b"")

    def read(self, window: Window) -> NDArray[Any]:
        rows, columns = window
        height, width = self.layout.block
        result = np.empty(window_shape(window), self.layout.dtype)
        for top in range(rows.start // height * height, rows.stop, height):
            for left in range(columns.start // width * width, columns.stop, width):
                block = self._block(top // height, left // width, min(height, rows.stop - top))
                down = max(0, rows.start - top)
                across = max(0, columns.start - left)
                part = block[down : rows.stop - top, across : columns.stop - left]
                y = top + down - rows.start
                x = left + across - columns.start
                result[y : y + part.shape[0], x : x + part.shape[1]] = part
        return result

    def _described(self) -> tuple[Layout, Version]:
        with self._lock:
            self._known = self._known or self._cached_layout() or self._read_layout()
            return self._known

    def _cached_layout(self) -> tuple[Layout, Version] | None:
        if not (stored := self._cache.get(f"{self._key} layout")):
            return None
        fields, version, checked = json.loads(stored)
        if time.time() - checked > TRUSTED_SECONDS:
            return None
        fields["transform"] = Affine(*fields["transform"])
        fields["shape"] = tuple(fields["shape"])
        fields["block"] = tuple(fields["block"])
        fields["extents"] = {tuple(at): tuple(extent) for at, extent in fields["extents"]} or None
        return Layout(**fields), tuple(version)

    def _read_layout(self) -> tuple[Layout, Version]:
        header, version = self._file.start(HEADER_BYTES)
        layout = _HEADER_READER.submit(_layout_from_header, header).result()
        if layout is None:
            self._header = header
            layout = self._file.with_gdal(plain_layout, version, header)
        fields = vars(layout) | {
            "transform": list(layout.transform)[:6],
            "extents": list((layout.extents or {}).items()),
        }
        self._cache.put(f"{self._key} layout", json.dumps([fields, version, time.time()]).encode())
        return layout, version

    def _block(self, row: int, column: int, rows_needed: int) -> NDArray[Any]:
        layout, version = self._described()
        key = f"{self._key} {version} block {row} {column}"
        if layout.extents is None:
            return self._gdal_block(key, row, column, version)
        offset, length = layout.extents[row, column]
        height, width = layout.block
        bits = layout.packed_bits or 8 * np.dtype(layout.dtype).itemsize
        wanted = rows_needed * math.ceil(width * bits / 8)
        stored = self._cache.get(key) or b""
        held = stored
        inflater = zlib.decompressobj()
        try:
            raw = inflater.decompress(held, wanted)
            while len(raw) < wanted:
                if len(held) >= length:
                    raise zlib.error("the block ends early")
                # The estimate improves once some rows are in.
                guess = len(held) * wanted / len(raw) if raw else length * rows_needed / height
                end = min(length, math.ceil(max(len(held), guess) * OVERSHOOT) + SPARE_BYTES)
                more = self._file.read(offset + len(held), end - len(held), version)
                held += more
                raw += inflater.decompress(more, wanted - len(raw))
            if len(stored) < len(held) == length:  # a whole block ends in a checksum
                inflater.decompress(inflater.unconsumed_tail, height * width * 2 + 1)
                if not inflater.eof:
                    raise zlib.error("the block does not end")
        except zlib.error as error:
            self._cache.put(key, b"")
            raise self._file.damaged() from error
        if len(held) > len(stored):
            self._cache.put(key, held)
        if layout.packed_bits:
            return _unpacked(raw, rows_needed, width, bits)
        values = np.frombuffer(raw, layout.dtype).reshape(rows_needed, width)
        return values.cumsum(1, dtype=values.dtype) if layout.differenced else values

    def _gdal_block(self, key: str, row: int, column: int, version: Version) -> NDArray[Any]:
        if stored := self._cache.get(f"{key} array"):
            return np.load(io.BytesIO(zlib.decompress(stored)))
        window = tuple((at * GDAL_BLOCK, (at + 1) * GDAL_BLOCK) for at in (row, column))
        values: NDArray[Any] = self._file.with_gdal(
            lambda raster: raster.read(1, window=window), version, self._header
        )
        np.save(buffer := io.BytesIO(), values)
        self._cache.put(f"{key} array", zlib.compress(buffer.getvalue(), 1))
        return values


def _unpacked(raw: bytes, rows: int, width: int, bits: int) -> NDArray[np.uint16]:
    """(row, column) from TIFF's packing: highest bit first, and each row on a new byte."""
    # Each value lies within the four bytes that start at its first one.
    row_bytes = len(raw) // rows
    words = np.ndarray((rows, row_bytes), ">u4", raw + bytes(3), strides=(row_bytes, 1))
    first_byte, skipped_bits = np.divmod(np.arange(width, dtype=np.uint32) * bits, 8)
    values = words[:, first_byte] >> (32 - bits - skipped_bits)
    return (values & (2**bits - 1)).astype(np.uint16)


def _layout_from_header(header: bytes) -> Layout | None:
    """None unless the header alone describes a little-endian, tiled DEFLATE image of integers."""
    if not header.startswith(b"II"):
        return None
    try:
        with MemoryFile(header) as file, file.open(driver="GTiff") as raster:
            structure = raster.tags(ns="IMAGE_STRUCTURE")
            predictor = structure.get("PREDICTOR", "1")
            block = raster.block_shapes[0]
            simple = raster.count == 1 and raster.dtypes[0] in ("uint8", "uint16", "int16")
            simple &= structure.get("COMPRESSION") == "DEFLATE" and predictor in "12"
            packed_bits = int(raster.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 0)) or None
            if packed_bits:
                simple &= predictor == "1" and raster.dtypes[0] != "int16"
            if not (simple and raster.crs):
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
    return replace(
        plain, block=block, differenced=predictor == "2", packed_bits=packed_bits, extents=extents
    )
