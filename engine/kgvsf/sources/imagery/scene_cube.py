"""Scenes as one cube: one grid, one observation a pass, the offset removed."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyproj
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from kgvsf.data.bands import Sky
from kgvsf.data.cube import Cube
from kgvsf.data.sensors import ESA_OFFSET
from kgvsf.data.windows import CHIP, Window, middle, window_shape
from kgvsf.errors import AccessError, FileChangedError, SceneLostError, ServiceError
from kgvsf.progress import Progress
from kgvsf.sources.imagery.encoding import mask_codes
from kgvsf.sources.imagery.physics import Sample, Sign, judged_bands
from kgvsf.sources.imagery.radiometry import Radiometry, SceneFormat, Stored
from kgvsf.sources.imagery.raster import Raster
from kgvsf.sources.imagery.scenes import Scene, group_passes
from kgvsf.sources.imagery.settings import ImagerySettings
from kgvsf.sources.web import CANCEL_SECONDS
from kgvsf.timing import timed

RECENT_PIXELS = 120_000_000  # enough for the chip that is prefetched
UNCLASSIFIED = 255  # the scene class of pixels that came without any
Result = TypeVar("Result")


@dataclass(eq=False)
class UnreadableError(Exception):
    """A layer of a scene cannot be read, and trying again will not help."""

    scene: Scene
    layer: str
    cause: ServiceError


# Given the failures and the scenes seen to be overcast, returns what to read in place of each.
Mend = Callable[[Sequence[UnreadableError], set[Scene]], Mapping[Scene, Sequence[Scene]]]


class _Mosaic(NamedTuple):
    """One pass in a window; each array is (y, x)."""

    sky: NDArray[np.uint8]
    scl: NDArray[np.uint8]
    parts: dict[Scene, NDArray[np.bool_]]  # the pixels that each scene supplies


class SceneCube(Cube):
    """`rasters` go by the addresses in the scenes' `assets`, and are read by so many `threads`."""

    def __init__(
        self,
        grid: GeoBox,
        bands: tuple[str, ...],
        scenes: Sequence[Scene],
        rasters: Mapping[str, Raster],
        threads: int,
        settings: ImagerySettings,
        progress: Progress,
        mend: Mend = lambda *_: {},
    ) -> None:
        self.grid = grid
        self.bands = bands
        passes = group_passes(scenes, grid.crs.epsg or 0)  # type: ignore[union-attr]
        self.acquisitions = [acquisition for acquisition, _ in passes]
        self.radiometry = Radiometry(self._scene_format, self._read_stored, settings, progress)
        self._scenes = [group for _, group in passes]
        self._has_scl = {scene.mask for scene in scenes} - {None} <= {"SCL"}
        self._progress = progress
        self._rasters = rasters
        self._pool = ThreadPoolExecutor(threads)
        self._recent: dict[tuple[tuple[int, str], str], tuple[Future[Any], int]] = {}
        self._recent_pixels = 0
        self._is_offset_stated = settings.offset is not None
        self._offsets: dict[Scene, int | None] = {}  # of those whose catalogue leaves it open
        self._mend = mend
        self._masked: set[Scene] = set()  # the scenes whose masks have been read
        self._showing: set[Scene] = set()  # those of them that show ground
        self._used: set[Scene] = set()  # those whose bands have been handed out

    def read_sky(self, time_indices: Sequence[int], window: Window) -> NDArray[np.uint8]:
        sky = [mosaic.sky for mosaic in self._read_mosaics(time_indices, window)]
        return np.array(sky, np.uint8).reshape(-1, *window_shape(window))

    def read_scl(self, time_indices: Sequence[int], window: Window) -> NDArray[np.uint8] | None:
        if not self._has_scl:
            return None
        scl = [mosaic.scl for mosaic in self._read_mosaics(time_indices, window)]
        return np.array(scl, np.uint8).reshape(-1, *window_shape(window))

    def read_bands(self, time_indices: Sequence[int], window: Window) -> NDArray[np.uint16]:
        passes = self._read_passes(time_indices, window, self.bands)
        scenes = [scene for mosaic, _ in passes for scene in mosaic.parts]
        encodings = dict(zip(scenes, self.radiometry.encodings(scenes, window), strict=True))
        counts = np.zeros((len(time_indices), len(self.bands), *window_shape(window)), np.uint16)
        for images, (mosaic, stored) in zip(counts, passes, strict=True):
            for image, band in zip(images, self.bands, strict=True):
                for scene, own in mosaic.parts.items():
                    np.copyto(image, encodings[scene][band].counts(stored[band][scene]), where=own)
        self._used.update(scenes)
        if window != self.whole and max(window_shape(window)) > CHIP // 4:
            # It is one chip of many, which is read once.
            self._forget(lambda _, place: place == str(window))
        return counts

    def prefetch(self, time_indices: Sequence[int], window: Window) -> None:
        self._start_reading(time_indices, window, self.bands)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._recent.clear()

    def _read_mosaics(self, time_indices: Sequence[int], window: Window) -> list[_Mosaic]:
        return self._gather(
            "Reading cloud masks", partial(self._start_reading, time_indices, window, ())
        )

    def _read_passes(
        self, time_indices: Sequence[int], window: Window, bands: Sequence[str]
    ) -> list[tuple[_Mosaic, dict[str, dict[Scene, NDArray[Any]]]]]:
        """Each pass, with the stored values of each band in each of its scenes."""
        start = partial(self._start_reading, time_indices, window, bands)
        reads = iter(self._gather("Reading imagery", start))
        mosaics = [next(reads) for _ in time_indices]
        return [(mosaic, {band: next(reads) for band in bands}) for mosaic in mosaics]

    def _read_stored(self, scenes: Sequence[Scene], window: Window) -> dict[Scene, Stored]:
        wanted = set(scenes)
        time_indices = [at for at, group in enumerate(self._scenes) if wanted.intersection(group)]
        return {
            scene: Stored(
                {band: np.where(own, values[scene], 0) for band, values in stored.items()},
                np.where(own, mosaic.sky, np.uint8(Sky.NO_DATA)),
                mosaic.scl if scene.mask == "SCL" else None,
            )
            for mosaic, stored in self._read_passes(time_indices, window, judged_bands(self.bands))
            for scene, own in mosaic.parts.items()
            if scene in wanted
        }

    def _scene_format(self, scene: Scene) -> SceneFormat:
        encodings = {band: scene.encoding(band) for band in self.bands}
        if self._is_in_doubt(scene):
            return SceneFormat(
                scene.day, encodings, self._offsets.get(scene) or 0, is_declared=True
            )
        return SceneFormat(scene.day, encodings, scene.offset, is_declared=scene.offset is not None)

    def _start_reading(
        self, time_indices: Sequence[int], window: Window, bands: Sequence[str]
    ) -> list[Future[Any]]:
        """Each pass's mosaic, and then each pass's bands."""
        # The pool works in order, so a band never waits for a mask that has yet to start.
        mosaics = [
            self._started((at, "mask"), window, partial(self._mosaic, at, window))
            for at in time_indices
        ]
        images = [
            self._started((at, band), window, partial(self._band, band, window, mosaic))
            for at, mosaic in zip(time_indices, mosaics, strict=True)
            for band in bands
        ]
        return [*mosaics, *images]

    def _started(
        self, what: tuple[int, str], window: Window, read: Callable[[], Result]
    ) -> Future[Result]:
        """Recent reads are kept, since sample, chips and report often want the same window."""
        key = what, str(window)
        if key in self._recent:
            future, pixels = self._recent.pop(key)
        else:
            future = self._pool.submit(read)
            pixels = int(np.prod(window_shape(window)))
            self._recent_pixels += pixels
        self._recent[key] = future, pixels
        while self._recent_pixels > RECENT_PIXELS:
            self._recent_pixels -= self._recent.pop(next(iter(self._recent)))[1]
        return future

    def _forget(self, is_stale: Callable[[int, str], bool]) -> None:
        """`is_stale` is asked of the time index and the window of each recent read."""
        for key in [key for key in self._recent if is_stale(key[0][0], key[1])]:
            self._recent_pixels -= self._recent.pop(key)[1]

    @timed("imagery")
    def _gather(self, stage: str, start: Callable[[], list[Future[Any]]]) -> list[Any]:
        """The results of the reads that `start` gives, started anew after scenes are replaced."""
        while True:
            futures = start()
            for future in self._progress.track(stage, [f for f in futures if not f.done()]):
                while wait([future], timeout=CANCEL_SECONDS).not_done:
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
                    f"{failure.scene.date}.",
                    failure.cause.status,
                )
        changed = {at for at, group in enumerate(self._scenes) if stand_ins.keys() & set(group)}
        for time_index in changed:
            group = self._scenes[time_index]
            self._scenes[time_index] = [new for old in group for new in stand_ins.get(old, [old])]
        self._forget(lambda time_index, _: time_index in changed)

    def _band(
        self, band: str, window: Window, mosaic: Future[_Mosaic]
    ) -> dict[Scene, NDArray[Any]]:
        return {scene: self._layer(scene, band, window) for scene in mosaic.result().parts}

    def _mosaic(self, time_index: int, window: Window) -> _Mosaic:
        shape = window_shape(window)
        mosaic = _Mosaic(np.full(shape, Sky.NO_DATA, np.uint8), np.zeros(shape, np.uint8), {})
        for scene in self._scenes[time_index]:
            if mosaic.scl.all():
                break
            sky, classes = self._mask(scene, window)
            own = (mosaic.scl == 0) & (classes > 0)
            shows_ground = (sky[own] <= Sky.UNKNOWN).any()
            # A scene with a doubtful offset may say where cloud is, but supply no ground unchecked.
            if own.any() and (not shows_ground or self._is_vouched_for(scene)):
                np.copyto(mosaic.sky, sky, where=own)
                np.copyto(mosaic.scl, classes, where=own)
                mosaic.parts[scene] = own
                self._masked.add(scene)
                if shows_ground:
                    self._showing.add(scene)
        return mosaic

    def _mask(self, scene: Scene, window: Window) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """Its `Sky` states, and its scene classes: 0 where it has no data, with or without SCL."""
        sky = np.full(window_shape(window), Sky.UNKNOWN, np.uint8)
        shows_swath = False
        if name := scene.mask:
            mask = scene.sensor.masks[name]
            stored = self._layer(scene, name, window, mask.fill)
            codes = mask_codes(stored, name, mask, scene.encoding(name).no_data, scene.name)
            sky = mask.decode(codes)
            shows_swath = mask.shows_swath
            if name == "SCL":
                return sky, codes.astype(np.uint8)
        if self.bands and not shows_swath:
            band = self.bands[0]
            sky[scene.encoding(band).lacks_data(self._layer(scene, band, window))] = Sky.NO_DATA
        return sky, np.where(sky == Sky.NO_DATA, 0, UNCLASSIFIED).astype(np.uint8)

    def _is_in_doubt(self, scene: Scene) -> bool:
        """A catalogue's scene of unknown offset is judged alone, as other copies may stand in."""
        return bool(scene.catalogue) and scene.offset is None and not self._is_offset_stated

    def _is_vouched_for(self, scene: Scene) -> bool:
        if not self._is_in_doubt(scene):
            return True
        if scene not in self._offsets:
            self._offsets[scene] = self._offset_from_pixels(scene)
        if self._offsets[scene] is None:
            self._progress.warn(
                f"Skipped {scene.name}: neither its catalogue nor its pixels show whether "
                "the offset of 1000 has been removed."
            )
        return self._offsets[scene] is not None

    def _offset_from_pixels(self, scene: Scene) -> int | None:
        window = middle(self.whole, CHIP)
        sky, classes = self._mask(scene, window)
        stored = {band: self._layer(scene, band, window) for band in judged_bands(self.bands)}
        if any(
            values.dtype.kind == "f" and np.nanmax(values) < ESA_OFFSET
            for values in stored.values()
        ):
            return 0
        counts = {band: scene.encoding(band).unclipped(v).ravel() for band, v in stored.items()}
        sample = Sample(counts, sky.ravel(), classes.ravel())
        if sample.sign in (Sign.PRESENT, Sign.LIKELY):
            return ESA_OFFSET
        return 0 if sample.sign == Sign.ABSENT or sample.is_dark else None

    def _layer(self, scene: Scene, layer: str, window: Window, fill: int = 0) -> NDArray[Any]:
        raster = self._rasters[scene.assets[layer]]
        try:
            return raster.sample(*_centres(self.grid[window], raster.layout.crs), fill)
        except ServiceError as error:
            if error.is_loss or isinstance(error, AccessError | FileChangedError):
                raise UnreadableError(scene, layer, error) from error
            raise


@lru_cache(4)
def _centres(grid: GeoBox, crs: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Pixel centres in `crs`, projected one by one so that no window shifts them."""
    x = grid.affine.c + grid.affine.a * (np.arange(grid.width) + 0.5)[None]
    y = grid.affine.f + grid.affine.e * (np.arange(grid.height) + 0.5)[:, None]
    own = pyproj.CRS(str(grid.crs))
    other = pyproj.CRS(crs)
    if own.equals(other):
        return x, y
    transformer = pyproj.Transformer.from_crs(own, other, always_xy=True)
    x, y = np.broadcast_arrays(x, y)
    return transformer.transform(x, y)
