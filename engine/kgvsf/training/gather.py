"""Gather a training corpus from the live services, by the KG-VSF paper's recipes (section 5.2)."""

import hashlib
import math
from collections.abc import Iterator
from datetime import date
from pathlib import Path

import numpy as np
import shapely
import torch

from kgvsf.data.bands import SCL_WATER
from kgvsf.data.weather import WEATHER_BEFORE
from kgvsf.days import day_number
from kgvsf.errors import InputError, ServiceError
from kgvsf.progress import Progress
from kgvsf.screening.stack import Stack
from kgvsf.sources.ground import cropland
from kgvsf.sources.imagery.mask_sample import GOOD_SHARE, MaskSample
from kgvsf.sources.imagery.settings import ImagerySettings
from kgvsf.sources.imagery.source import Imagery
from kgvsf.sources.session import Session
from kgvsf.sources.vectors.area import WGS84, Area
from kgvsf.sources.vectors.features import read_features
from kgvsf.sources.weather.services import WeatherService
from kgvsf.training.corpus import Source, write_source
from kgvsf.training.ingest import site_of

SIDE_METRES = 1280
FEWEST_DATES = 7
SPLITS = ("train", "train", "train", "validation", "test")
# West, south, east and north, in degrees: the inhabited world, and the contiguous US.
REGIONS = {"global": (-180, -56, 180, 72), "cropland": (-124, 26, -70, 49)}
TRIES_A_PLACE = 30  # most random places are sea, or not cropland
PAUSE_SECONDS = 0.5  # between places, so as to stay a polite client
POINT_DEGREES = 1e-6
CROP_CODES = [*range(1, 61), *range(66, 78), *range(204, 255)]  # of the Cropland Data Layer
LEAST_CROP_SHARE = 0.5
MOST_WATER_SHARE = 0.5


def gather_corpus(
    places: str,
    output: Path,
    progress: Progress,
    *,
    count: int = 10_000,
    year: int = 2021,
    imagery: str = "auto",
    seed: int = 0,
) -> None:
    """Save a year of up to `count` places. A rerun goes on where the last one stopped.

    `places` is `global`, `cropland` or a vector file; `imagery` is `auto` or a STAC API's URL.
    """
    rejected = output / "rejected.txt"
    skipped = set(rejected.read_text().split() if rejected.exists() else [])
    splits = {_cell(path.stem): path.parent.name for path in output.glob("*/*_*_*.safetensors")}
    kept = 0
    for lon, lat in _candidates(places, count, seed):
        name = f"{year}_{lon:.4f}_{lat:.4f}"
        # The first cell always trains, or a few areas close together might leave nothing to train on.
        split = splits.get(_cell(name), split_of(*_cell(name)) if splits else "train")
        folder = output / split
        if name not in skipped and not (folder / f"{name}.safetensors").exists():
            progress.cancelled.wait(PAUSE_SECONDS)
            progress.check()
            try:
                crops_only = places == "cropland"
                source = _fetch(name, lon, lat, year, imagery, crops_only, progress.for_part())
            except ServiceError as error:
                raise ServiceError(
                    f"{error} Places saved: {kept}. Run the same command to go on."
                ) from error
            if source:
                write_source(folder, source)
                splits[_cell(name)] = split
            else:
                skipped.add(name)
                output.mkdir(parents=True, exist_ok=True)
                with rejected.open("a") as log:
                    log.write(f"{name}\n")
        if name not in skipped:
            kept += 1
        progress.show("Gathering", kept, count)
        if kept == count:
            break
    if not kept:
        raise InputError(
            "No place had enough clear imagery over land. Check the places, the year and the "
            "catalogue."
        )
    progress.info(f"Places saved: {kept}. Give {output} to 'kgvsf pretrain' as its corpus.")


def split_of(lon: float, lat: float) -> str:
    """By whole cells of one degree, about a Sentinel-2 tile, so that neighbours share a split."""
    digest = hashlib.sha256(f"{math.floor(lon)} {math.floor(lat)}".encode()).digest()
    return SPLITS[digest[0] % len(SPLITS)]


def _cell(name: str) -> tuple[int, int]:
    lon, lat = name.split("_")[-2:]
    return math.floor(float(lon)), math.floor(float(lat))


def _candidates(places: str, count: int, seed: int) -> Iterator[tuple[float, float]]:
    """Longitudes and latitudes to try: inside a file's features, or spread evenly by area."""
    rng = np.random.default_rng(seed)
    if places not in REGIONS:
        points = shapely.point_on_surface(read_features(Path(places)).to(WGS84))
        yield from rng.permutation(shapely.get_coordinates(points)).tolist()
        return
    west, south, east, north = REGIONS[places]
    for _ in range(count * TRIES_A_PLACE):
        lon = rng.uniform(west, east)
        sine_of_lat = rng.uniform(*np.sin(np.radians([south, north])))
        yield lon, math.degrees(math.asin(sine_of_lat))


def _fetch(
    name: str,
    lon: float,
    lat: float,
    year: int,
    catalogue: str,
    crops_only: bool,
    progress: Progress,
) -> Source | None:
    """The square around a point; None if it is too cloudy, mostly water, or not the crops wanted."""
    point = Area(shapely.Point(lon, lat).buffer(POINT_DEGREES), WGS84, is_box=True)
    crs = f"EPSG:{point.zone()}"
    centre = np.round(point.outline(crs).bounds[:2], -1)  # on a corner of the 10 m pixels
    west, south = centre - SIDE_METRES / 2
    first = day_number(date(year, 1, 1))
    last = day_number(date(year, 12, 31))
    box = (west, south, west + SIDE_METRES, south + SIDE_METRES)
    settings = ImagerySettings(catalogue, is_remote=True, aoi=box, aoi_crs=crs)
    session = Session(progress)
    with Imagery(settings, session) as imagery:
        if crops_only and imagery.area:
            with cropland.cropland_layer(imagery.area, year, year, session) as (layer, _):
                if np.isin(layer.read(1), CROP_CODES).mean() < LEAST_CROP_SHARE:
                    return None
        cube = imagery.cube([(first, last)])
        shares = MaskSample(cube, None).share(range(len(cube.days)))
        if (shares >= GOOD_SHARE).sum() < FEWEST_DATES:
            return None
        classes = cube.read_scl([int(shares.argmax())], cube.whole)
        if classes is not None and (classes == SCL_WATER).mean() > MOST_WATER_SHARE:
            return None
        stack = Stack.read(cube, range(len(cube.days)), cube.whole, torch.device("cpu")).screened()
    # Thousands of places would exceed Open-Meteo's daily limit.
    service = WeatherService(lon, lat, session, power_first=True)
    weather = service.weather(first - WEATHER_BEFORE, last)
    return Source(name, [site_of(stack, weather)], credit="; ".join(weather.credits))
