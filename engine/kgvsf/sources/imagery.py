"""Where a request's imagery comes from: the public catalogues, a user's own, or a local cube."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from kgvsf.bands import BANDS
from kgvsf.days import Period, day_number, iso
from kgvsf.errors import InputError, NoImageryError, ServiceError
from kgvsf.progress import Progress
from kgvsf.request import Request
from kgvsf.sources import web
from kgvsf.sources.area import Area, read_area
from kgvsf.sources.catalogue import Catalogue, catalogues_at
from kgvsf.sources.cube import Cube, Subcube
from kgvsf.sources.scenes import Scene, group_passes

EARTH_SEARCH = "https://earth-search.aws.element84.com/v1"
PLANETARY_COMPUTER = "https://planetarycomputer.microsoft.com/api/stac/v1"
# Earth Search's main collection is incomplete before 2020 and in 2022.
_PATCHY: tuple[Period, ...] = ((0, 18261), (18993, 19357))
GAP_DAYS = 11  # a satellite returns every ten


class Imagery:
    """Hands out cubes of the request's area that hold nothing from after its `as_of`."""

    def __init__(self, request: Request, progress: Progress) -> None:
        self.area = None if request.aoi is None else read_area(request.aoi, request.aoi_crs)
        self._as_of, self._progress = day_number(request.as_of), progress
        self._opened: list[Cube] = []
        self._source: _Search | Cube
        if request.imagery == "auto" or web.is_web_address(request.imagery):
            if self.area is None:
                raise InputError("There is no area. Give aoi, or a local cube as imagery.")
            self._source = _Search(request.imagery, self.area, progress)
        else:
            self._source = self._open_local(request.imagery)

    def cube(self, periods: Sequence[Period]) -> Cube:
        """The acquisitions within `periods`; there may be none."""
        periods = _merged([(first, min(last, self._as_of)) for first, last in periods])
        if isinstance(self._source, _Search):
            self._opened.append(whole := self._source.cube(periods))
        else:
            whole = self._source
        dates = [i for i, day in enumerate(whole.days) if any(a <= day <= b for a, b in periods)]
        return Subcube(whole, dates, whole.whole)

    def last_day(self, as_of: int) -> int:
        """The last day up to `as_of` that can have imagery."""
        if isinstance(self._source, _Search):
            return as_of
        return int(max((day for day in self._source.days if day <= as_of), default=as_of))

    def nothing_found(self, first: int, last: int) -> NoImageryError:
        problem = (
            f"There are no scenes of this area from {iso(first)} to {iso(min(last, self._as_of))}."
        )
        if isinstance(self._source, _Search):
            return NoImageryError(
                f"{problem} Sentinel-2 covers land and coasts: check the area, longitude first, "
                "or try another period or catalogue."
            )
        days = self._source.days
        held = f"runs from {iso(days[0])} to {iso(days[-1])}" if len(days) else "is empty"
        return NoImageryError(f"{problem} The cube {held}: choose date and as_of to suit.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        for cube in self._opened:
            cube.close()

    def _open_local(self, name: str) -> Cube:
        from kgvsf.sources.netcdf_cube import NetcdfCube

        path = Path(name).expanduser()
        if not path.is_file():
            raise InputError(
                f"imagery '{name}' is not a file. Give auto, a STAC URL or a cube (.nc)."
            )
        cube = NetcdfCube(path)
        if self.area is None:
            self._opened.append(cube)
            return cube
        window, complete = self.area.window_in(cube.grid)
        if any(part.start >= part.stop for part in window):
            cube.close()
            raise NoImageryError(f"The area lies outside {path.name}. Move it, or leave aoi out.")
        if not complete:
            self._progress.warn(f"{path.name} covers only part of the area.")
        self._opened.append(cube)
        return Subcube(cube, range(len(cube.days)), window)


class _Search:
    """Asks catalogues in order of preference, each only for what the ones before it lack."""

    def __init__(self, imagery: str, area: Area, progress: Progress) -> None:
        area.check_size()
        self._area, self._progress, self._outline = area, progress, cache(area.outline)
        self._catalogues = (
            _public(progress) if imagery == "auto" else catalogues_at(imagery, progress)
        )
        self._found: dict[Period, list[Scene]] = {}
        self._down: dict[str, ServiceError] = {}
        self._grid: GeoBox | None = None
        self._latest: Cube | None = None

    def cube(self, periods: Sequence[Period]) -> Cube:
        from kgvsf.sources.remote_cube import RemoteCube

        if self._latest and not any(self._unsearched(period) for period in periods):
            return self._latest
        for period in self._progress.track(
            "Searching", [p for w in periods for p in self._unsearched(w)]
        ):
            self._found[period] = self._search(period)
        scenes = [scene for found in self._found.values() for scene in found]
        bands = _usual_bands(scenes)
        complete = [scene for scene in scenes if bands and set(bands) <= set(scene.assets)]
        for scene in sorted(set(scenes) - set(complete), key=lambda s: s.name):
            self._progress.warn(f"Skipped {scene.name}: it lacks a band, or needs a login.")
        grid = self._grid or self._area.grid(self._zone(complete))
        self._grid = grid if complete else self._grid
        signers = {catalogue.url: catalogue.sign for catalogue in self._catalogues}
        self._latest = RemoteCube(grid, bands or BANDS, complete, signers, self._progress)
        return self._latest

    def _unsearched(self, period: Period) -> list[Period]:
        parts, (first, last) = [], period
        for start, end in sorted(self._found):
            parts.append((first, min(last, start - 1)))
            first = max(first, end + 1)
        return _merged([*parts, (first, last)])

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
            raise ServiceError(" ".join(map(str, self._down.values())))
        for outage in self._down.values():
            self._progress.warn(f"Some scenes may be missing. {outage}")
        return scenes

    def _overlaps(self, scene: Scene) -> bool:
        """Near the antimeridian, searches also return tiles from the far side of the world."""
        if not (scene.epsg and scene.bounds):
            return True
        return bool(shapely.box(*scene.bounds).intersects(self._outline(f"EPSG:{scene.epsg}")))

    def _zone(self, scenes: Sequence[Scene]) -> int:
        """The UTM zone of the area's centre, unless all scenes are in a neighbouring one."""
        lon, lat = self._area.centre()
        own = (32600 if lat >= 0 else 32700) + int((lon + 180) // 6) + 1
        zones = Counter(s.epsg for s in scenes if s.epsg and s.epsg // 100 in (326, 327))
        return own if own in zones or not zones else max(sorted(zones), key=zones.__getitem__)


def _public(progress: Progress) -> list[Catalogue]:
    earth_search = os.environ.get("KGVSF_EARTH_SEARCH_URL", EARTH_SEARCH)
    planetary = os.environ.get("KGVSF_PLANETARY_COMPUTER_URL", PLANETARY_COMPUTER)
    return [
        Catalogue(earth_search, ["sentinel-2-c1-l2a"], progress),
        Catalogue(planetary, ["sentinel-2-l2a"], progress),
        Catalogue(earth_search, ["sentinel-2-l2a"], progress),
    ]


def _merged(periods: list[Period]) -> list[Period]:
    merged: list[Period] = []
    for first, last in sorted(p for p in periods if p[0] <= p[1]):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return merged


def _has_gaps(scenes: Sequence[Scene], period: Period) -> bool:
    days = [day_number(s.time.date()) for s in scenes if s.offset is not None and _has_bands(s)]
    return not days or bool(np.diff(sorted([*period, *days])).max() > GAP_DAYS)


def _has_bands(scene: Scene) -> bool:
    return bool(scene.assets.keys() - {"SCL"})


def _not_held(found: list[Scene], held: list[Scene]) -> list[Scene]:
    """Leaves out copies of the tiles that a preferred catalogue has already given for a pass."""
    good, new = {s for s in held if s.offset is not None and _has_bands(s)}, set(found) - set(held)
    return [
        scene
        for _, group in group_passes([*good, *new], 0)
        for scene in group
        if scene in new and scene.tile not in {other.tile for other in group if other in good}
    ]


def _usual_bands(scenes: Sequence[Scene]) -> tuple[str, ...]:
    def bands_of(scene: Scene) -> tuple[str, ...]:
        names = ["B08" if band == "B8A" and band not in scene.assets else band for band in BANDS]
        return tuple(name for name in names if name in scene.assets)

    counts = Counter(bands_of(scene) for scene in scenes if _has_bands(scene))
    return max(counts, key=lambda bands: (counts[bands], len(bands), bands), default=())
