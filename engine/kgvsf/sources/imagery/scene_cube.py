"""Scenes as one cube: one grid, one observation a pass, the offset removed."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np
import pyproj
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from kgvsf.data.bands import Sky, sky_from_scl
from kgvsf.data.cube import Cube
from kgvsf.data.windows import CHIP, Window, window_shape
from kgvsf.errors import AccessError, FileChangedError, SceneLostError, ServiceError
from kgvsf.progress import Progress
from kgvsf.sources.imagery.raster import Raster
from kgvsf.sources.imagery.scenes import Scene, group_passes
from kgvsf.timing import timed

OFFSET = 1000
RECENT_PIXELS = 120_000_000  # enough for the chip that is prefetched
Result = TypeVar("Result")
Parts = list[tuple[Scene, NDArray[np.bool_]]]  # the pixels that each scene supplies


@dataclass(eq=False)
class UnreadableError(Exception):
    """A layer of a scene cannot be read, and trying again will not help."""

    scene: Scene
    layer: str
    cause: ServiceError


# Given the failures and the scenes seen to be overcast, returns what to read in place of each.
Mend = Callable[[Sequence[UnreadableError], set[Scene]], Mapping[Scene, Sequence[Scene]]]


class SceneCube(Cube):
    def __init__(
        self,
        grid: GeoBox,
        bands: tuple[str, ...],
        scenes: Sequence[Scene],
        rasters: Mapping[str, Raster],
        threads: int,
        progress: Progress,
        mend: Mend = lambda *_: {},
    ) -> None:
        self.grid, self.bands, self._progress = grid, bands, progress
        passes = group_passes(scenes, grid.crs.epsg or 0)  # type: ignore[union-attr]
        self.acquisitions = [acquisition for acquisition, _ in passes]
        self._scenes = [group for _, group in passes]
        self._rasters, self._pool = rasters, ThreadPoolExecutor(threads)
        self._recent: dict[tuple[tuple[int, str], str], tuple[Future[Any], int]] = {}
        self._recent_pixels = 0
        self._offsets: dict[Scene, int | None] = {}
        self._mend = mend
        self._masked: set[Scene] = set()  # the scenes whose masks have been read
        self._showing: set[Scene] = set()  # those of them that show ground
        self._used: set[Scene] = set()  # those whose bands have been handed out

    def read_sky(self, dates: Sequence[int], window: Window) -> NDArray[np.uint8]:
        return sky_from_scl(self.read_scl(dates, window))

    def read_scl(self, dates: Sequence[int], window: Window) -> NDArray[np.uint8]:
        merged = self._gather(
            "Reading cloud masks", lambda: [self._merged(date, window) for date in dates]
        )
        return np.array([scl for scl, _ in merged], np.uint8).reshape(-1, *window_shape(window))

    def read_bands(self, dates: Sequence[int], window: Window) -> NDArray[np.uint16]:
        reads = self._gather("Reading imagery", partial(self._start_reading, dates, window))
        masks, images = reads[: len(dates)], reads[len(dates) :]
        counts = np.array(images, np.uint16)
        counts = counts.reshape(len(dates), len(self.bands), *window_shape(window))
        self._check_plausible(dates, counts, [scl for scl, _ in masks])
        self._used.update(scene for _, parts in masks for scene, _ in parts)
        if window != self.whole and max(window_shape(window)) > CHIP // 4:
            self._forget(
                lambda _, place: place == str(window)
            )  # one chip of many, which is read once
        return counts

    def prefetch(self, dates: Sequence[int], window: Window) -> None:
        self._start_reading(dates, window)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._recent.clear()

    def _merged(self, date: int, window: Window) -> Future[tuple[NDArray[np.uint8], Parts]]:
        return self._started((date, "SCL"), window, partial(self._merge, date, window))

    def _start_reading(self, dates: Sequence[int], window: Window) -> list[Future[Any]]:
        """Each date's mask, and then each date's bands."""
        # The pool works in order, so a band never waits for a mask that has yet to start.
        masks = [self._merged(date, window) for date in dates]
        bands = [
            self._started((date, band), window, partial(self._band, band, window, mask))
            for date, mask in zip(dates, masks, strict=True)
            for band in self.bands
        ]
        return [*masks, *bands]

    def _started(
        self, what: tuple[int, str], window: Window, read: Callable[[], Result]
    ) -> Future[Result]:
        """Recent reads are kept, since sample, chips and report often want the same window."""
        key = what, str(window)
        future, size = (
            self._recent.pop(key) if key in self._recent else (self._pool.submit(read), 0)
        )
        self._recent[key] = future, (pixels := int(np.prod(window_shape(window))))
        self._recent_pixels += pixels - size
        while self._recent_pixels > RECENT_PIXELS:
            self._recent_pixels -= self._recent.pop(next(iter(self._recent)))[1]
        return future

    def _forget(self, is_stale: Callable[[int, str], bool]) -> None:
        """`is_stale` is asked of the date and the window of each recent read."""
        for key in [key for key in self._recent if is_stale(key[0][0], key[1])]:
            self._recent_pixels -= self._recent.pop(key)[1]

    @timed("imagery")
    def _gather(self, stage: str, start: Callable[[], list[Future[Result]]]) -> list[Result]:
        """The results of the reads that `start` gives, started anew after scenes are replaced."""
        while True:
            futures = start()
            for future in self._progress.track(stage, [f for f in futures if not f.done()]):
                while wait([future], timeout=0.2).not_done:
                    self._progress.check()
                if not isinstance(future.exception(), UnreadableError):
                    future.result()
            errors = [future.exception() for future in futures]
            failures = {e.scene: e for e in reversed(errors) if isinstance(e, UnreadableError)}
            if not failures:
                return [future.result() for future in futures]
            self._replace(sorted(failures.values(), key=lambda failure: failure.scene.time))

    def _replace(self, failures: Sequence[UnreadableError]) -> None:
        stand_ins = self._mend(failures, self._masked - self._showing)
        for failure in failures:
            if failure.scene in self._used or failure.scene not in stand_ins:
                # Going on would make one part of the result with the scene and another without.
                raise SceneLostError(
                    f"{failure.cause} To leave that scene out, set exclude to "
                    f"{failure.scene.time.date()}.",
                    failure.cause.status,
                )
        dates = {date for date, group in enumerate(self._scenes) if stand_ins.keys() & set(group)}
        for date in dates:
            group = self._scenes[date]
            self._scenes[date] = [new for old in group for new in stand_ins.get(old, [old])]
        self._forget(lambda date, _: date in dates)

    def _band(
        self, band: str, window: Window, mask: Future[tuple[NDArray[np.uint8], Parts]]
    ) -> NDArray[np.uint16]:
        image = np.zeros(window_shape(window), np.uint16)
        for scene, own in mask.result()[1]:
            stored, offset = self._layer(scene, band, window), self._offset(scene) or 0
            np.copyto(
                image, np.maximum(stored, offset + 1) - offset, "unsafe", where=own & (stored > 0)
            )
        return image

    def _merge(self, date: int, window: Window) -> tuple[NDArray[np.uint8], Parts]:
        """The pass's scene classes, and which pixels each of its scenes supplies."""
        scl, parts = np.zeros(window_shape(window), np.uint8), []
        for scene in self._scenes[date]:
            if scl.all():
                break
            classes = self._classes(scene, window)
            own = (scl == 0) & (classes > 0)
            if own.any() and (
                scene.offset is not None or self._is_vouched_for(scene, classes[own])
            ):
                scl[own] = classes[own]
                parts.append((scene, own))
                self._masked.add(scene)
                if scene not in self._showing and (sky_from_scl(classes[own]) <= Sky.UNKNOWN).any():
                    self._showing.add(scene)
        return scl, parts

    def _classes(self, scene: Scene, window: Window) -> NDArray[Any]:
        if "SCL" in scene.assets:
            return self._layer(scene, "SCL", window)
        return (self._layer(scene, self.bands[0], window) > 0) * np.uint8(255)

    def _is_vouched_for(self, scene: Scene, classes: NDArray[np.uint8]) -> bool:
        """A scene with a doubtful offset may say where cloud is, but supply no ground unchecked."""
        if (sky_from_scl(classes) > Sky.UNKNOWN).all() or self._offset(scene) is not None:
            return True
        self._progress.warn(
            f"Skipped {scene.name}: neither its catalogue nor its pixels show whether "
            "the offset of 1000 has been removed."
        )
        return False

    def _offset(self, scene: Scene) -> int | None:
        if scene.offset is None and scene not in self._offsets:
            self._offsets[scene] = self._offset_from_pixels(scene)
        return self._offsets.get(scene, scene.offset)

    def _offset_from_pixels(self, scene: Scene) -> int | None:
        """With the offset nothing is much under 1000; without it, plants and water are."""
        rows, columns = (
            slice(max(0, n // 2 - 256), min(n, n // 2 + 256)) for n in self.grid.shape.yx
        )
        darkest = self._layer(scene, self.bands[0], (rows, columns))
        classes = self._classes(scene, (rows, columns))
        valid = darkest[darkest > 0]
        if valid.size and (valid < 0.9 * OFFSET).mean() > 0.02:
            return 0
        dark_ground = darkest[np.isin(classes, (4, 6)) & (darkest > 0)]
        return (
            OFFSET if dark_ground.size >= 50 and np.quantile(dark_ground, 0.02) >= OFFSET else None
        )

    def _check_plausible(self, dates: Sequence[int], counts: Any, classes: Any) -> None:
        for date, images, scl in zip(dates, counts, classes, strict=True):
            plants = images[0, ::4, ::4][scl[::4, ::4] == 4]
            if plants.size >= 50 and (plants == 1).mean() > 0.5:
                self._progress.warn(
                    "Vegetation has negative reflectance on "
                    f"{self.acquisitions[date].time.date()}: the catalogue may declare an offset "
                    "that it has already removed."
                )

    def _layer(self, scene: Scene, layer: str, window: Window) -> NDArray[Any]:
        raster = self._rasters[scene.assets[layer]]
        try:
            return raster.sample(*_centres(self.grid[window], raster.layout.crs))
        except ServiceError as error:
            if error.is_loss or isinstance(error, AccessError | FileChangedError):
                raise UnreadableError(scene, layer, error) from error
            raise


@lru_cache(4)
def _centres(grid: GeoBox, crs: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Pixel centres in `crs`, projected one by one so that no window shifts them."""
    x = grid.affine.c + grid.affine.a * (np.arange(grid.width) + 0.5)[None]
    y = grid.affine.f + grid.affine.e * (np.arange(grid.height) + 0.5)[:, None]
    own, other = pyproj.CRS(str(grid.crs)), pyproj.CRS(crs)
    if own.equals(other):
        return x, y
    transformer = pyproj.Transformer.from_crs(own, other, always_xy=True)
    x, y = np.broadcast_arrays(x, y)
    return transformer.transform(x, y)
