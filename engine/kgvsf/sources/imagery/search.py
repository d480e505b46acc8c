"""Find an area's scenes in the public catalogues, or in a user's own."""

import os
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from functools import partial

import numpy as np
from odc.geo.geobox import GeoBox

from kgvsf.data.bands import BANDS
from kgvsf.data.cube import Cube
from kgvsf.data.sensors import ESA_OFFSET, SENTINEL_2
from kgvsf.days import Period, day_number, iso, merged
from kgvsf.errors import AccessError, FileChangedError, ServiceError
from kgvsf.sources import web
from kgvsf.sources.cache import Cache
from kgvsf.sources.imagery.catalogue import Catalogue, catalogues_at
from kgvsf.sources.imagery.losses import Losses
from kgvsf.sources.imagery.placing import placed
from kgvsf.sources.imagery.raster import Layout
from kgvsf.sources.imagery.remote_raster import RemoteRaster
from kgvsf.sources.imagery.scene_cube import SceneCube, UnreadableError
from kgvsf.sources.imagery.scenes import (
    Scene,
    complete_scenes,
    group_passes,
    has_all_bands,
    is_copy,
    usual_bands,
)
from kgvsf.sources.imagery.settings import ImagerySettings
from kgvsf.sources.session import Session
from kgvsf.sources.vectors.area import Area
from kgvsf.timing import timed

EARTH_SEARCH = "https://earth-search.aws.element84.com/v1"
PLANETARY_COMPUTER = "https://planetarycomputer.microsoft.com/api/stac/v1"
# Earth Search's main collection is incomplete before 2020 and in 2022.
_PATCHY: tuple[Period, ...] = (
    (0, day_number(date(2019, 12, 31))),
    (day_number(date(2022, 1, 1)), day_number(date(2022, 12, 31))),
)
THREADS = 32
SEARCHES_AT_ONCE = 4
GAP_DAYS = SENTINEL_2.cycle_days + 1
UTM_HEMISPHERES = (326, 327)  # the first digits of their EPSG codes


class Search:
    """Asks catalogues in order of preference, each only for what the ones before it lack."""

    def __init__(
        self, settings: ImagerySettings, area: Area, session: Session, losses: Losses
    ) -> None:
        area.check_size()
        self._settings = settings
        self._area = area
        self._progress = session.progress
        self._excluded = {day_number(excluded) for excluded in settings.exclude or ()}
        self._is_public = settings.imagery == "auto"
        if self._is_public:
            self._catalogues = public_catalogues(session)
            # They say how they are stored; only the remedy for an offset left in still applies.
            offset = ESA_OFFSET if settings.offset == ESA_OFFSET else None
            self._settings = replace(settings, scale=None, offset=offset)
        else:
            self._catalogues = catalogues_at(settings.imagery, session)
        self._found: dict[Period, list[Scene]] = {}
        self._down: dict[str, ServiceError] = {}
        self._grid: GeoBox | None = None
        self._latest: Cube | None = None
        self._listed: list[Scene] = []  # the scenes found that have `_bands`, lost or not
        self._bands: tuple[str, ...] = BANDS
        self._losses = losses
        self._rasters: dict[str, RemoteRaster] = {}
        self._told = ""
        self.cache = Cache("imagery")

    def cube(self, periods: Sequence[Period]) -> Cube:
        """Of all the periods asked for so far. Nothing is read yet."""
        if self._latest and not any(self._unsearched(period) for period in periods):
            return self._latest
        wanted = [part for period in periods for part in self._unsearched(period)]
        self._ask_ahead(wanted)
        for period in self._progress.track("Searching", wanted):
            self._found[period] = self._search(period)
        scenes = [s for found in self._found.values() for s in found if not self._is_excluded(s)]
        # A user's own catalogue may have fewer bands; in a public one that is a fault of the item.
        typical = [scene for scene in scenes if has_all_bands(scene) or not self._is_public]
        self._bands = usual_bands(typical or scenes) or BANDS
        self._listed = complete_scenes(scenes, self._bands, self._progress)
        grid = self._grid or self._area.grid(self._zone(self._listed))
        self._grid = grid if self._listed else self._grid
        standing = self._losses.standing(self._listed)
        for scene in standing:
            self._open(scene)
        self._latest = SceneCube(
            grid,
            self._bands,
            standing,
            self._rasters,
            THREADS,
            self._settings,
            self._progress,
            self._mend,
        )
        masks = " ".join(sorted({scene.mask or "none" for scene in standing}))
        if standing and self._told != (told := f"Bands {' '.join(self._bands)}; mask {masks}."):
            self._told = told
            self._progress.info(told)
        return self._latest

    def lacks(self, day: int) -> bool:
        """Whether the catalogues are known to have no scene of that day."""
        scenes = [scene for found in self._found.values() for scene in found]
        if self._unsearched((day, day)):
            return not any(self._ask(catalogue, (day, day)) for catalogue in self._catalogues)
        return not any(scene.day == day for scene in scenes)

    def _is_excluded(self, scene: Scene) -> bool:
        return scene.day in self._excluded

    def _open(self, scene: Scene) -> list[RemoteRaster]:
        """The scene's rasters. Nothing is read yet."""
        sign = next(c.sign for c in self._catalogues if c.url == scene.catalogue)
        for href in set(scene.assets.values()) - self._rasters.keys():
            self._rasters[href] = RemoteRaster(
                href, sign, self.cache, self._progress, scene.edition
            )
        return [self._rasters[href] for href in scene.assets.values()]

    def _mend(
        self, failures: Sequence[UnreadableError], overcast: set[Scene]
    ) -> dict[Scene, list[Scene]]:
        """What to read in place of each scene that failed: itself anew, a copy, or nothing."""
        self._latest = None
        stand_ins = {failure.scene: self._stand_ins(failure) for failure in failures}
        left_out = [failure for failure in failures if not stand_ins[failure.scene]]
        if left_out:
            self._check_enough_left(left_out[0], overcast)
        for failure in left_out:
            reason = "damaged" if failure.cause.status in (415, 416) else "missing"
            self._progress.warn(
                f"Left out {failure.scene.name} of {failure.scene.date}: the catalogue "
                f"lists it, but its {failure.layer} file is {reason}."
            )
        return stand_ins

    def _stand_ins(self, failure: UnreadableError) -> list[Scene]:
        scene = failure.scene
        cause = failure.cause
        if isinstance(cause, FileChangedError):
            if scene in self._losses.changed:
                raise cause
            self._losses.changed.add(scene)
            for raster in self._open(scene):
                raster.forget()
            return [scene]
        copies = self._copies(scene)
        if isinstance(cause, AccessError) and not copies:
            raise cause  # it may pass, so the scene is not given up
        self._losses.stand_ins[scene] = copies
        for copy in copies:
            self._open(copy)
            self._progress.info(f"Taking {copy.name} in place of {scene.name}. {cause}")
        return copies

    def _copies(self, scene: Scene) -> list[Scene]:
        """The same tile and pass, from the first catalogue in which it has not failed."""
        period = next((p for p in self._found if p[0] <= scene.day <= p[1]), (scene.day,) * 2)
        failed = {scene, *self._losses.stand_ins}
        for catalogue in self._catalogues:
            copies = self._over_area([s for s in self._ask(catalogue, period) if is_copy(s, scene)])
            complete = [copy for copy in copies if copy.assets.keys() >= set(self._bands)]
            if complete and failed.isdisjoint(copies):
                return [
                    copy for _, group in group_passes(complete, scene.epsg or 0) for copy in group
                ]
        return []

    def _check_enough_left(self, failure: UnreadableError, overcast: set[Scene]) -> None:
        gone = [scene for scene in self._listed if not self._losses.standing([scene])]
        only_cloud = failure.layer != failure.scene.mask and overcast >= set(
            self._losses.standing(self._listed)
        )
        if only_cloud or 2 * len(gone) > len(self._listed):
            raise ServiceError(
                f"{len(gone)} of {len(self._listed)} scenes are missing or damaged, which leaves "
                f"too few. {failure.cause}",
                failure.cause.status,
            )

    def _ask(self, catalogue: Catalogue, period: Period) -> list[Scene]:
        """Nothing, if the catalogue is down."""
        if catalogue.url not in self._down:
            try:
                return catalogue.search(self._area, period)
            except ServiceError as error:
                self._down[catalogue.url] = error
        return []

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
        parts = []
        first, last = period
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
            if not (patchy or _has_gaps(scenes, period) or not all(map(has_all_bands, scenes))):
                continue
            found = self._ask(catalogue, period)
            if catalogue.url in self._down:
                continue
            answered = True
            new = _not_held(self._over_area(found), scenes)
            scenes = _without_superseded(scenes + new)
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

    def _over_area(self, scenes: Sequence[Scene]) -> list[Scene]:
        def layout_of(scene: Scene) -> Layout:
            self._open(scene)
            layer = scene.mask or next(iter(scene.assets))  # the mask is read in any case
            return self._rasters[scene.assets[layer]].layout

        kept = (s if self._is_excluded(s) else placed(s, self._area, layout_of) for s in scenes)
        return [scene for scene in kept if scene]

    def _zone(self, scenes: Sequence[Scene]) -> int:
        """The UTM zone of the area's centre, unless all scenes are in a neighbouring one."""
        own = self._area.zone()
        zones = Counter(s.epsg for s in scenes if s.epsg and s.epsg // 100 in UTM_HEMISPHERES)
        return own if own in zones or not zones else max(sorted(zones), key=zones.__getitem__)


def planetary_computer_url() -> str:
    """Its STAC API, unless the environment names another address."""
    return os.environ.get("KGVSF_PLANETARY_COMPUTER_URL", PLANETARY_COMPUTER)


def public_catalogues(session: Session) -> list[Catalogue]:
    """In order of preference."""
    earth_search = os.environ.get("KGVSF_EARTH_SEARCH_URL", EARTH_SEARCH)
    return [
        Catalogue(earth_search, ["sentinel-2-c1-l2a"], session),
        Catalogue(planetary_computer_url(), ["sentinel-2-l2a"], session),
        Catalogue(earth_search, ["sentinel-2-l2a"], session),
    ]


def _is_sound(scene: Scene) -> bool:
    return scene.offset is not None and has_all_bands(scene)


def _without_superseded(scenes: list[Scene]) -> list[Scene]:
    """Leaves out the items that lack a band, where a copy has them all."""
    whole = [scene for scene in scenes if has_all_bands(scene)]
    return [s for s in scenes if has_all_bands(s) or not any(is_copy(s, other) for other in whole)]


def _has_gaps(scenes: Sequence[Scene], period: Period) -> bool:
    days = [scene.day for scene in scenes if _is_sound(scene)]
    return not days or bool(np.diff(sorted([*period, *days])).max() > GAP_DAYS)


def _not_held(found: list[Scene], held: list[Scene]) -> list[Scene]:
    """Leaves out copies of the tiles that a preferred catalogue has already given for a pass."""
    good = set(filter(_is_sound, held))
    new = set(found) - set(held)
    return [
        scene
        for _, group in group_passes([*good, *new], 0)
        for scene in group
        if scene in new and scene.tile not in {other.tile for other in group if other in good}
    ]
