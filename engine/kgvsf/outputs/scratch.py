"""Where a job keeps its large values until they are written: in memory while that is cheap."""

import contextlib
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from kgvsf.errors import KgvsfError

if TYPE_CHECKING:
    from odc.geo.geobox import GeoBox
    from rasterio.io import MemoryFile

    from kgvsf.outputs.raster import RasterDraft, RasterSpec

MEMORY_BYTES = 32_000_000  # of pixels, before they are compressed


class Scratch:
    """`folder` is made on first use, and removed by `clear`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._drafts: list[RasterDraft] = []
        self._in_memory: list[MemoryFile] = []
        self._memory_left = MEMORY_BYTES

    def raster(self, grid: "GeoBox", spec: "RasterSpec") -> "RasterDraft":
        """An empty raster to fill."""
        import numpy as np
        from rasterio.io import MemoryFile

        from kgvsf.outputs.raster import RasterDraft

        size = grid.width * grid.height * len(spec.names) * np.dtype(spec.dtype).itemsize
        if size <= self._memory_left:
            self._memory_left -= size
            self._in_memory.append(MemoryFile())
            address = self._in_memory[-1].name
        else:
            address = str(self.file(f"draft-{len(self._drafts)}.tif"))
        self._drafts.append(RasterDraft(address, grid, spec))
        return self._drafts[-1]

    def file(self, name: str) -> Path:
        """Where to build a value that can only be a file, such as a cube."""
        self._folder.mkdir(exist_ok=True)
        return self._folder / name

    def clear(self) -> None:
        """Ends the life of all its values."""
        while self._drafts:
            with contextlib.suppress(KgvsfError):  # one that a full disk has cut short
                self._drafts.pop().finish()
        while self._in_memory:
            self._in_memory.pop().close()
        self._memory_left = MEMORY_BYTES
        shutil.rmtree(self._folder, ignore_errors=True)
