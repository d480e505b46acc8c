"""Where a request's imagery comes from: the public catalogues, a user's own, or a local cube."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from types import TracebackType
from typing import Self

import shapely
from odc.geo.geobox import GeoBox

from kgvsf.data.cube import Cube, Subcube
from kgvsf.days import Period, day_number, iso, merged
from kgvsf.errors import InputError, NoImageryError
from kgvsf.sources.imagery.local_scenes import find_scenes
from kgvsf.sources.imagery.losses import Losses
from kgvsf.sources.imagery.netcdf_cube import NetcdfCube
from kgvsf.sources.imagery.scene_cube import SceneCube
from kgvsf.sources.imagery.scenes import complete_scenes, usual_bands
from kgvsf.sources.imagery.search import Search
from kgvsf.sources.imagery.settings import ImagerySettings
from kgvsf.sources.session import Session
from kgvsf.sources.vectors.area import Area, read_area


class Imagery:
    """Hands out cubes of the request's area that hold nothing excluded or after its `as_of`."""

    def __init__(
        self,
        settings: ImagerySettings,
        session: Session,
        losses: Losses | None = None,
    ) -> None:
        """`losses` are the scenes that an earlier try of this job could not read."""
        self.area = read_area(settings.aoi, settings.aoi_crs) if settings.aoi else None
        self._as_of = day_number(settings.as_of)
        self.progress = session.progress
        self.losses = losses or Losses()
        self._excluded = {day_number(date) for date in settings.exclude or ()}
        self._unchecked = set(self._excluded)  # not yet known to match an acquisition
        self._opened: list[Cube] = []
        self._source: Search | Cube
        if settings.is_remote:
            if self.area is None:
                raise InputError("There is no area. Give aoi, or a local cube as imagery.")
            self._source = Search(settings.imagery, self.area, self._excluded, session, self.losses)
        else:
            self._source = self._open_local(settings)

    def cube(self, periods: Sequence[Period]) -> Cube:
        """The acquisitions within `periods`; there may be none."""
        periods = merged([(first, min(last, self._as_of)) for first, last in periods])
        if isinstance(self._source, Search):
            self._opened.append(whole := self._source.cube(periods))
        else:
            whole = self._source
        self._check_excluded()
        dates = [i for i, day in enumerate(whole.days) if any(a <= day <= b for a, b in periods)]
        return Subcube(whole, dates, whole.whole)

    @property
    def is_remote(self) -> bool:
        return isinstance(self._source, Search)

    def _check_excluded(self) -> None:
        """A date that matches nothing is probably mistyped."""
        for day in sorted(self._unchecked):
            if not isinstance(self._source, Search) or self._source.lacks(day):
                self.progress.warn(
                    f"exclude names {iso(day)}, but the imagery has no acquisition of this area "
                    "on that day (UTC)."
                )
        self._unchecked.clear()

    def last_day(self, as_of: int) -> int:
        """The last day up to `as_of` that can have imagery."""
        if isinstance(self._source, Search):
            return as_of
        return int(max((day for day in self._source.days if day <= as_of), default=as_of))

    def nothing_found(self, first: int, last: int) -> NoImageryError:
        problem = (
            f"There are no scenes of this area from {iso(first)} to {iso(min(last, self._as_of))}."
        )
        if any(first <= day <= last for day in self._excluded):
            problem = f"{problem.removesuffix('.')}, apart from any that exclude names."
        if isinstance(self._source, Search):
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
        if isinstance(self._source, Search):
            self._source.cache.trim()

    def _open_local(self, settings: ImagerySettings) -> Cube:
        paths = settings.files or [Path(settings.imagery).expanduser()]
        if settings.imagery == "none":
            raise InputError(
                "Only soil moisture works with no imagery. Give auto, a STAC URL or local imagery."
            )
        if missing := [path for path in paths if not path.exists()]:
            raise InputError(
                f"imagery '{missing[0]}' is not a file. Give auto, a STAC URL, a cube (.nc) or a "
                "folder of scenes."
            )
        self._opened.append(
            cube := NetcdfCube(paths[0])
            if _is_cube(paths[0])
            else self._from_scenes(paths, settings)
        )
        self._unchecked -= set(cube.days.tolist())
        dates = [date for date, day in enumerate(cube.days) if day not in self._excluded]
        if self.area is None:
            return Subcube(cube, dates, cube.whole)
        window, complete = self.area.window_in(cube.grid)
        if any(part.start >= part.stop for part in window):
            cube.close()
            raise NoImageryError(
                f"The area lies outside {paths[0].name}. Move it, or leave aoi out."
            )
        if not complete:
            self.progress.warn(f"{paths[0].name} covers only part of the area.")
        return Subcube(cube, dates, window)

    def _from_scenes(self, paths: Sequence[Path], settings: ImagerySettings) -> Cube:
        """On the finest grid of the commonest CRS, as far as the scenes reach."""
        found = find_scenes(paths, settings)
        self._unchecked -= {day_number(date) for date in found.excluded}
        bands = usual_bands(found.scenes)
        scenes = complete_scenes(found.scenes, bands, self.progress)
        layouts = [found.rasters[scene.assets[(bands or ("SCL",))[0]]].layout for scene in scenes]
        grids = [GeoBox(layout.shape, layout.transform, layout.crs) for layout in layouts]
        if self.area:
            grids = [
                g for g in grids if all(p.start < p.stop for p in self.area.window_in(g)[0])
            ] or grids
        uses = Counter(str(grid.crs) for grid in grids)
        base = min(grids, key=lambda grid: (-uses[str(grid.crs)], abs(grid.resolution.x)))
        extent = shapely.union_all([grid.extent.to_crs(base.crs).geom for grid in set(grids)])  # type: ignore[arg-type]
        whole = Area(extent, base.crs.proj, is_box=True)  # type: ignore[union-attr]
        if self.area is None:
            whole.check_size()
        if unmasked := sum("SCL" not in scene.assets for scene in scenes):
            self.progress.warn(
                f"{unmasked} scenes have no cloud mask, so their cloud is found by screening alone."
            )
        self.progress.info(f"{len(scenes)} local scenes with {' '.join(bands)}.")
        return SceneCube(
            whole.on_lattice(base),
            bands,
            scenes,
            found.rasters,
            os.cpu_count() or 2,
            self.progress,
        )


def carries_weather(settings: ImagerySettings) -> bool:
    path = settings.files[0] if settings.files else Path(settings.imagery).expanduser()
    if settings.is_remote or not _is_cube(path):
        return False
    with closing(NetcdfCube(path)) as cube:
        return bool(cube.weather)


def _is_cube(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() not in (".zip", ".tif", ".tiff", ".jp2")
