"""Open the user's own imagery, and log what was understood of it."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import shapely
from odc.geo.geobox import GeoBox

from kgvsf.data.cube import Cube, Subcube
from kgvsf.data.weather import VARIABLES
from kgvsf.data.windows import Window
from kgvsf.days import day_number, iso
from kgvsf.errors import InputError, NoImageryError
from kgvsf.progress import Progress
from kgvsf.sources.imagery.dataset_cube import DatasetCube
from kgvsf.sources.imagery.local_files import IMAGE_SUFFIXES
from kgvsf.sources.imagery.local_scenes import find_scenes
from kgvsf.sources.imagery.merged_cube import MergedCube
from kgvsf.sources.imagery.netcdf_cube import NetcdfCube, has_weather
from kgvsf.sources.imagery.scene_cube import SceneCube
from kgvsf.sources.imagery.scenes import common_bands, complete_scenes, usual_bands
from kgvsf.sources.imagery.settings import ImagerySettings
from kgvsf.sources.vectors.area import Area
from kgvsf.wording import listing

NAMES_LISTED = 12


def open_local(
    settings: ImagerySettings, area: Area | None, opened: ExitStack, progress: Progress
) -> tuple[Cube, set[int]]:
    """The area's part of it without the excluded days, and all the days that it has.

    What must be closed is put on `opened`.
    """
    excluded = {day_number(date) for date in settings.exclude or ()}

    def is_usable(day: int) -> bool:
        return day not in excluded and day <= day_number(settings.as_of)

    paths = _paths(settings)
    cube: Cube
    if settings.dataset is not None:
        cubes = [DatasetCube(settings.dataset, settings.imagery, settings, progress)]
    else:
        cubes = [
            opened.enter_context(closing(NetcdfCube(path, settings, progress)))
            for path in paths
            if _is_cube(path)
        ]
    if cubes:
        cube, window = _from_cubes(cubes, area, is_usable, progress)
        days = set(cube.days.tolist())
    else:
        cube, window, days = _from_scenes(paths, settings, area, is_usable, progress)
        opened.callback(cube.close)
    kept = [time_index for time_index, day in enumerate(cube.days) if day not in excluded]
    return Subcube(cube, kept, window), days


def carries_weather(settings: ImagerySettings) -> bool:
    """Whether the imagery is a cube with weather of its own. No values are read."""
    if settings.dataset is not None:
        return not settings.dataset.variables.keys().isdisjoint(VARIABLES)
    paths = settings.files or [Path(settings.imagery).expanduser()]
    return not settings.is_remote and any(has_weather(path) for path in paths if _is_cube(path))


def _paths(settings: ImagerySettings) -> Sequence[Path]:
    if settings.dataset is not None:
        return []
    if settings.imagery == "none":
        raise InputError(
            "Only soil moisture works with no imagery. Give auto, a STAC URL or local imagery."
        )
    paths = settings.files or [Path(settings.imagery).expanduser()]
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(
            f"imagery '{missing[0]}' is not a file. Give auto, a STAC URL, a cube (.nc) or a "
            "folder of scenes."
        )
    if 0 < len(cubes := [path for path in paths if _is_cube(path)]) < len(paths):
        raise InputError(
            f"files mixes scenes with {cubes[0].name}, which is no image and so must be a cube. "
            "Give only scenes or only cubes; fetch makes a cube of scenes."
        )
    return paths


def _is_cube(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() not in (".zip", *IMAGE_SUFFIXES)


def _from_cubes(
    cubes: Sequence[DatasetCube],
    area: Area | None,
    is_usable: Callable[[int], bool],
    progress: Progress,
) -> tuple[Cube, Window]:
    merged = MergedCube(cubes)
    window = _window_of(area, merged, cubes[0].name, progress)
    for cube in cubes:
        usable = [time_index for time_index, day in enumerate(cube.days) if is_usable(day)]
        cube.radiometry.compare_with(usable, window)
        unused = [*cube.unused, *(band for band in cube.bands if band not in merged.bands)]
        _tell(cube.name, cube, merged.bands, cube.masks, unused, progress)
        if not cube.masks:
            progress.warn(
                f"{cube.name} has no cloud mask, so its cloud is found by screening alone."
            )
    steps = sum(len(cube.acquisitions) for cube in cubes)
    if steps > len(merged.acquisitions):
        progress.info(f"{steps} time steps are merged into {len(merged.acquisitions)} passes.")
    return merged, window


def _from_scenes(
    paths: Sequence[Path],
    settings: ImagerySettings,
    area: Area | None,
    is_usable: Callable[[int], bool],
    progress: Progress,
) -> tuple[Cube, Window, set[int]]:
    found = find_scenes(paths, settings)
    scenes = complete_scenes(found.scenes, usual_bands(found.scenes), progress)
    bands = common_bands(scenes)
    layouts = [
        found.rasters[scene.assets[bands[0] if bands else str(scene.mask)]].layout
        for scene in scenes
    ]
    grid = _joint_grid([GeoBox(one.shape, one.transform, one.crs) for one in layouts], area)
    threads = os.cpu_count() or 2
    cube = SceneCube(grid, bands, scenes, found.rasters, threads, settings, progress)
    cube.credits = tuple(sorted({one.credit for one in found.producers if one.credit}))
    window = _window_of(area, cube, paths[0].name, progress)
    usable = sorted((scene for scene in scenes if is_usable(scene.day)), key=lambda s: s.time)
    cube.radiometry.compare_with(usable, window)

    masks = sorted({scene.mask for scene in scenes if scene.mask})
    spare = {layer for scene in scenes for layer in scene.assets} - {*bands, *masks}
    producers = ", ".join(sorted({producer.name for producer in found.producers}))
    origin = f"{len(scenes)} local scenes ({producers})"
    _tell(origin, cube, bands, masks, [*sorted(spare), *found.unused], progress)
    if unmasked := sum(scene.mask is None for scene in scenes):
        progress.warn(
            f"{unmasked} scenes have no cloud mask, so their cloud is found by screening alone."
        )
    return cube, window, found.excluded | set(cube.days.tolist())


def _joint_grid(grids: Sequence[GeoBox], area: Area | None) -> GeoBox:
    """The finest grid of the commonest CRS, as far as the scenes over the area reach."""
    if area:
        grids = [grid for grid in grids if not _is_empty(area.window_in(grid)[0])] or grids
    uses = Counter(str(grid.crs) for grid in grids)
    base = min(grids, key=lambda grid: (-uses[str(grid.crs)], abs(grid.resolution.x)))
    extent = shapely.union_all([grid.extent.to_crs(base.crs).geom for grid in set(grids)])  # type: ignore[arg-type]
    whole = Area(extent, base.crs.proj, is_box=True)  # type: ignore[union-attr]
    if area is None:
        whole.check_size()
    return whole.on_lattice(base)


def _window_of(area: Area | None, cube: Cube, name: str, progress: Progress) -> Window:
    if area is None:
        return cube.whole
    window, is_complete = area.window_in(cube.grid)
    if _is_empty(window):
        raise NoImageryError(f"The area lies outside {name}. Move it, or leave aoi out.")
    if not is_complete:
        progress.warn(f"{name} covers only part of the area.")
    return window


def _is_empty(window: Window) -> bool:
    return any(part.start >= part.stop for part in window)


def _tell(
    origin: str,
    cube: Cube,
    bands: Sequence[str],
    masks: Sequence[str],
    unused: Sequence[str],
    progress: Progress,
) -> None:
    sensors = " and ".join(sorted({acquisition.sensor.name for acquisition in cube.acquisitions}))
    dates = "no dates"
    if days := sorted(set(cube.days.tolist())):
        dates = f"{len(days)} dates of {sensors} from {iso(days[0])} to {iso(days[-1])}"
    progress.info(
        f"{origin}: {dates}; bands {' '.join(bands) or 'none'}; mask {' '.join(masks) or 'none'}."
    )
    if unused:
        progress.info(f"Not used: {listing(list(dict.fromkeys(unused)), NAMES_LISTED)}.")
