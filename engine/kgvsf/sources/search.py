"""Find an area's scenes in the public catalogues, or in a user's own."""

import os
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from kgvsf.bands import BANDS
from kgvsf.days import Period, day_number, iso, merged
from kgvsf.errors import ServiceError
from kgvsf.progress import Progress
from kgvsf.sources import web
from kgvsf.sources.area import Area
from kgvsf.sources.cache import Cache
from kgvsf.sources.catalogue import Catalogue, catalogues_at
from kgvsf.sources.cube import Cube
from kgvsf.sources.remote_raster import RemoteRaster
from kgvsf.sources.scene_cube import SceneCube
from kgvsf.sources.scenes import Scene, complete_scenes, group_passes, has_bands, usual_bands
from kgvsf.timing import timed

EARTH_SEARCH = "https://earth-search.aws.element84.com/v1"
PLANETARY_COMPUTER = "https://planetarycomputer.microsoft.com/api/stac/v1"
# Earth Search's main collection is incomplete before 2020 and in 2022.
_PATCHY: tuple[Period, ...] = ((0, 18261), (18993, 19357))
THREADS, SEARCHES_AT_ONCE = 32, 4
GAP_DAYS = 11  # a satellite returns every ten


class Search:
    """Asks catalogues in order of preference, each only for what the ones before it lack."""

    def __init__(self, imagery: str, area: Area, progress: Progress) -> None:
        area.check_size()
        self._area, self._progress = area, progress
        self._catalogues = (
            public_catalogues(progress) if imagery == "auto" else catalogues_at(imagery, progress)
        )
        self._found: dict[Period, list[Scene]] = {}
        self._down: dict[str, ServiceError] = {}
        self._grid: GeoBox | None = None
        self._latest: Cube | None = None
        self.cache, self._rasters = Cache("imagery"), dict[str, RemoteRaster]()

    def cube(self, periods: Sequence[Period]) -> Cube:
        if self._latest and not any(self._unsearched(period) for period in periods):
            return self._latest
        wanted = [part for period in periods for part in self._unsearched(period)]
        self._ask_ahead(wanted)
        for period in self._progress.track("Searching", wanted):
            self._found[period] = self._search(period)
        scenes = [scene for found in self._found.values() for scene in found]
        bands = usual_bands(scenes)
        complete = complete_scenes(scenes, bands or BANDS, self._progress)
        grid = self._grid or self._area.grid(self._zone(complete))
        self._grid = grid if complete else self._grid
        signers = {catalogue.url: catalogue.sign for catalogue in self._catalogues}
        for scene in complete:
            for href in set(scene.assets.values()) - self._rasters.keys():
                self._rasters[href] = RemoteRaster(
                    href, signers[scene.catalogue], self.cache, self._progress
                )
        self._latest = SceneCube(
            grid, bands or BANDS, complete, self._rasters, THREADS, self._progress
        )
        return self._latest

    @timed("search")
    def _ask_ahead(self, periods: Sequence[Period]) -> None:
        """The first catalogue is asked for all periods at once, and remembers its answers."""
        first = self._catalogues[0]
        if len(periods) > 1 and first.url not in self._down:
            with ThreadPoolExecutor(SEARCHES_AT_ONCE) as pool:
                try:
                    list(pool.map(partial(first.search, self._area), periods))
                except ServiceError as error:
                    self._down[first.url] = error

    def _unsearched(self, period: Period) -> list[Period]:
        parts, (first, last) = [], period
        for start, end in sorted(self._found):
            parts.append((first, min(last, start - 1)))
            first = max(first, end + 1)
        return merged([*parts, (first, last)])

    @timed("search")
    def _search(self, period: Period) -> list[Scene]:
        scenes: list[Scene] = []
        answered = False
        for rank, catalogue in enumerate(self._catalogues):
            patchy = rank == 1 and any(
                period[0] <= last and first <= period[1] for first, last in _PATCHY
            )
            if catalogue.url in self._down or not (patchy or _has_gaps(scenes, period)):
                continue
            try:
                found = [s for s in catalogue.search(self._area, period) if self._overlaps(s)]
            except ServiceError as error:
                self._down[catalogue.url] = error
                continue
            answered, new = True, _not_held(found, scenes)
            scenes += new
            source = " ".join([web.host_of(catalogue.url), *catalogue.collections])
            self._progress.info(
                f"{len(new)} scenes from {source}, {iso(period[0])} to {iso(period[1])}."
            )
        if self._down and not (answered and (scenes or self._grid)):
            raise ServiceError(
                " ".join(map(str, self._down.values())), next(iter(self._down.values())).status
            )
        for outage in self._down.values():
            self._progress.warn(f"Some scenes may be missing. {outage}")
        return scenes

    def _overlaps(self, scene: Scene) -> bool:
        """Near the antimeridian, searches also return tiles from the far side of the world."""
        if not (scene.epsg and scene.bounds):
            return True
        return bool(shapely.box(*scene.bounds).intersects(self._area.outline(f"EPSG:{scene.epsg}")))

    def _zone(self, scenes: Sequence[Scene]) -> int:
        """The UTM zone of the area's centre, unless all scenes are in a neighbouring one."""
        own = self._area.zone()
        zones = Counter(s.epsg for s in scenes if s.epsg and s.epsg // 100 in (326, 327))
        return own if own in zones or not zones else max(sorted(zones), key=zones.__getitem__)


def planetary_computer_url() -> str:
    return os.environ.get("KGVSF_PLANETARY_COMPUTER_URL", PLANETARY_COMPUTER)


def public_catalogues(progress: Progress) -> list[Catalogue]:
    earth_search = os.environ.get("KGVSF_EARTH_SEARCH_URL", EARTH_SEARCH)
    return [
        Catalogue(earth_search, ["sentinel-2-c1-l2a"], progress),
        Catalogue(planetary_computer_url(), ["sentinel-2-l2a"], progress),
        Catalogue(earth_search, ["sentinel-2-l2a"], progress),
    ]


def _has_gaps(scenes: Sequence[Scene], period: Period) -> bool:
    days = [day_number(s.time.date()) for s in scenes if s.offset is not None and has_bands(s)]
    return not days or bool(np.diff(sorted([*period, *days])).max() > GAP_DAYS)


def _not_held(found: list[Scene], held: list[Scene]) -> list[Scene]:
    """Leaves out copies of the tiles that a preferred catalogue has already given for a pass."""
    good, new = {s for s in held if s.offset is not None and has_bands(s)}, set(found) - set(held)
    return [
        scene
        for _, group in group_passes([*good, *new], 0)
        for scene in group
        if scene in new and scene.tile not in {other.tile for other in group if other in good}
    ]
