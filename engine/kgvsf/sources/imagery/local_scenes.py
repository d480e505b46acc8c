"""Image files on the user's disk as scenes, by the table in `layouts`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pyproj
import rasterio
from odc.geo.geobox import GeoBox

from kgvsf.data.cube import Acquisition, centre_of
from kgvsf.data.sensors import ESA_OFFSET
from kgvsf.days import day_number
from kgvsf.errors import InputError, NoImageryError
from kgvsf.sources.imagery import layouts
from kgvsf.sources.imagery.encoding import COUNT, Encoding
from kgvsf.sources.imagery.layouts import PLAIN, Producer
from kgvsf.sources.imagery.local_files import ImageFile, image_files
from kgvsf.sources.imagery.local_raster import LocalRaster, local_layout, opened
from kgvsf.sources.imagery.scenes import FIRST_BASELINE_WITH_OFFSET, Scene, first_group
from kgvsf.sources.imagery.settings import ImagerySettings
from kgvsf.wording import listing

# Bands of one scene that were clipped one by one end within so much of each other.
SAME_EDGE_METRES = 100
SAME_EDGE_PIXELS = 2
METRES_A_DEGREE = 111_000


@dataclass
class LocalScenes:
    """What a folder holds. `rasters` go by the addresses in the scenes' `assets`."""

    scenes: list[Scene] = field(default_factory=list)
    rasters: dict[str, LocalRaster] = field(default_factory=dict)
    producers: set[Producer] = field(default_factory=set)
    excluded: set[int] = field(default_factory=set)  # the days of files that could not be read
    unused: list[str] = field(default_factory=list)  # names of files and of layers


@dataclass(frozen=True)
class _Layer:
    """One band of one file, under the name that the file gives it."""

    name: str
    file: ImageFile
    raster: LocalRaster
    packing: Encoding = field(default_factory=Encoding)  # what the file itself declares

    @property
    def merit(self) -> tuple[bool, float, bool]:
        """The higher, the better a copy of its layer."""
        second_choice = self.file.producer.second_choice
        is_first_choice = not (second_choice and re.search(second_choice, self.file.path.name))
        if self.file.product:  # its name gives the resolution, so it need not be opened
            pixel = float(first_group(r"_(\d\d)m\.", self.file.path.name) or 0)
        else:
            pixel = abs(self.raster.layout.transform.a)
        return is_first_choice, -pixel, not self.file.is_archived


@dataclass
class _Group:
    """The layers of one scene."""

    time: datetime
    layers: list[_Layer]

    def takes(self, layer: _Layer) -> bool:
        """Whether a layer of the same time is of the same product, tile and footprint."""
        own = self.layers[0].file
        other = layer.file
        if own.product or other.product:
            return own.product == other.product
        if own.producer.sensor != other.producer.sensor:
            return False
        for marks in zip(_marks(own), _marks(other), strict=True):
            if len(set(marks) - {None}) > 1:
                return False
        first, second = (_grid(one.raster) for one in (self.layers[0], layer))
        unit = METRES_A_DEGREE if first.crs and first.crs.geographic else 1
        pixel = max(abs(first.affine.a), abs(second.affine.a))
        gaps = abs(np.subtract(first.boundingbox.bbox, second.boundingbox.bbox))
        tolerance = max(SAME_EDGE_METRES / unit, SAME_EDGE_PIXELS * pixel)
        return first.crs == second.crs and bool(gaps.max() <= tolerance)


def find_scenes(paths: Sequence[Path], settings: ImagerySettings) -> LocalScenes:
    """Reads names and headers only. A file of an excluded date may be damaged or of any kind."""
    found = LocalScenes()
    excluded = {day_number(date) for date in settings.exclude or ()}
    by_time: dict[datetime, list[_Group]] = defaultdict(list)
    for file in image_files(paths, found.unused):
        if _is_the_output(file, settings):
            continue
        try:
            layers = _layers_of(file, settings.bands)
        except InputError:
            if not (days := _possible_days(file, settings) & excluded):
                raise
            found.excluded |= days
            continue
        if layers == []:
            found.unused.append(file.path.name)
        for layer in layers or ():
            time = file.time(settings.date_format)
            if group := next((group for group in by_time[time] if group.takes(layer)), None):
                group.layers.append(layer)
            else:
                by_time[time].append(_Group(time, [layer]))

    groups = [group for groups in by_time.values() for group in groups]
    longitude = centre_of(_grid(groups[0].layers[0].raster))[0] if groups else 0
    for group in groups:
        if (day := Acquisition(group.time, longitude=longitude).day) in excluded:
            found.excluded.add(day)
        else:
            _add_scene(group, longitude, settings, found)
    if found.excluded and not found.scenes:
        raise NoImageryError(f"exclude names every date of {paths[0]}. Keep some of them.")
    if not found.scenes:
        others = f" It has {listing(found.unused)}; give cubes as files." if found.unused else ""
        raise InputError(
            f"{paths[0]} holds no SAFE product and no GeoTIFF of Sentinel-2 bands. Check the "
            f"path.{others}"
        )
    return found


def _is_the_output(file: ImageFile, settings: ImagerySettings) -> bool:
    """Raises unless it is an earlier result, which the job may replace."""
    path = Path(file.path)
    if not (settings.output.is_file() and path.is_file() and path.samefile(settings.output)):
        return False
    with opened(file.address) as raster:
        if "KGVSF" not in raster.tags():
            raise InputError(
                f"{path} is an input of this job and would be overwritten. Rename the output."
            )
    return True


def _possible_days(file: ImageFile, settings: ImagerySettings) -> set[int]:
    """By its name alone, wherever on Earth it is."""
    try:
        time = file.time(settings.date_format)
    except InputError:
        return set()
    return {Acquisition(time, longitude=longitude).day for longitude in (-180, 0, 180)}


def _layers_of(file: ImageFile, stated: str | None) -> list[_Layer] | None:
    """None for the engine's own results, which must never pass for observations."""
    if file.failure:
        raise file.failure
    producer = file.producer
    name = layouts.layer_in(file.path.stem)
    is_unused = bool(producer.unused and re.search(producer.unused, file.path.name))
    if file.product:
        producer.check(file.product.name)
        return [_Layer(name, file, LocalRaster(file.address))] if name and not is_unused else []
    if is_unused and producer is not PLAIN:
        return []
    with opened(file.address) as raster:
        if "KGVSF" in raster.tags():
            return None
        if producer.pattern != layouts.ANY_LANDSAT:  # whose layers may yet tell which it is
            producer.check(file.path.name)
        names = [] if is_unused and not name else _names_of_bands(file, raster, stated)
        if not (any(names) or is_unused) and (producer is PLAIN or raster.count > 1):
            producer.check(file.path.name)
            raise InputError(
                f"Cannot tell which bands {file.path.name} holds. For stacked files, set bands, "
                "such as B02,B03,B04,B8A,SCL; give single bands names such as "
                "2021-06-10_B04.tif; move other files away."
            )
        layout = local_layout(raster)
        no_data = () if raster.nodata is None else (raster.nodata,)
        return [
            _Layer(
                name,
                file,
                LocalRaster(file.address, at + 1, layout),
                Encoding(gain=raster.scales[at], bias=raster.offsets[at], no_data=no_data),
            )
            for at, name in enumerate(names)
            if name
        ]


def _names_of_bands(
    file: ImageFile, raster: rasterio.DatasetReader, stated: str | None
) -> list[str | None]:
    """One for each band of the file, as far as they can be told."""
    named = layouts.layer_in(file.path.stem)
    described = [layouts.plain_name(text or "") or None for text in raster.descriptions]
    is_described = any(layouts.is_known(name) for name in described if name)
    # The second band of a file that is named after one layer only says where it has data.
    if named and (raster.count == 1 or (raster.count == 2 and file.producer.has_data_band)):
        return [named]
    if stated and raster.count > 1:
        names = [layouts.plain_name(name) for name in stated.split(",")]
        if len(names) != raster.count:
            raise InputError(
                f"bands names {len(names)} bands, and {file.path.name} has {raster.count}. Name "
                "them all, with - for any to skip."
            )
        return [name if name not in ("", "-") else None for name in names]
    if is_described:
        return described
    return list(file.producer.stack) if len(file.producer.stack) == raster.count else []


def _add_scene(
    group: _Group, longitude: float, settings: ImagerySettings, found: LocalScenes
) -> None:
    by_name = _best_copies(group.layers)
    files = [layer.file for layer in group.layers]
    file = next((file for file in files if file.producer is not PLAIN), files[0])
    producer = layouts.with_layers(file.producer, by_name)
    producer.check(file.path.name)
    if group.time.date() < producer.sensor.first_date:
        raise InputError(
            f"{file.path.name} is dated {group.time.date()}, before the first image of "
            f"{producer.sensor.name}. Remove what other sensors took, or correct date_format."
        )
    names = layouts.layers_among(by_name, producer.sensor, producer.masks)
    found.unused += [name.upper() for name in by_name if name not in names.values()]
    if not names:
        return
    layers = {layer: by_name[name] for layer, name in names.items()}
    addresses = {
        key: f"{layer.raster.address} {layer.raster.index}" for key, layer in layers.items()
    }
    found.rasters |= {addresses[key]: layer.raster for key, layer in layers.items()}
    found.producers.add(producer)

    product = _product_name(file)
    name = product or file.path.stem
    baseline = _baseline(name)
    offset = producer.esa_offset
    if file.product:
        offset = file.product.offset
    elif baseline:
        offset = ESA_OFFSET if baseline >= FIRST_BASELINE_WITH_OFFSET else 0
    platform, tile, _ = _marks(file)
    orbit = first_group(r"_R(\d{3})_", name)
    scene = Scene(
        name=name,
        catalogue="",
        time=group.time,
        platform=platform or producer.platform,
        orbit=int(orbit) if orbit else None,
        tile=tile,
        epsg=pyproj.CRS(next(iter(layers.values())).raster.layout.crs).to_epsg(),
        bounds=None,
        baseline=baseline,
        generated=name,
        offset=offset,
        assets=addresses,
        encodings={key: _encoding(key, layer, producer, settings) for key, layer in layers.items()},
        longitude=longitude,
    )
    found.scenes.append(scene)


def _best_copies(layers: Sequence[_Layer]) -> dict[str, _Layer]:
    best: dict[str, _Layer] = {}
    for layer in sorted(layers, key=lambda layer: layer.merit, reverse=True):
        held = best.setdefault(layer.name, layer)
        if held is not layer and held.merit == layer.merit and layouts.is_known(layer.name):
            raise InputError(
                f"{held.file.path} and {layer.file.path} are both {layer.name.upper()} of one "
                "date. Remove one."
            )
    return best


def _encoding(key: str, layer: _Layer, producer: Producer, settings: ImagerySettings) -> Encoding:
    packing = layer.packing
    no_data = packing.no_data + producer.encoding.no_data
    if packing.gain != 1 or packing.bias:
        return replace(packing, scale=COUNT, no_data=no_data)
    is_band = key in producer.sensor.assets and not layer.file.product
    if is_band and np.dtype(layer.raster.layout.dtype).itemsize == 1 and not settings.scale:
        raise InputError(
            f"{layer.file.path.name} has 8-bit values, which suggests a picture. Give "
            "reflectance, or set scale."
        )
    return replace(producer.encoding, no_data=no_data)


def _product_name(file: ImageFile) -> str | None:
    """That of the ESA product which the file is in, or was copied out of."""
    if file.product:
        return file.product.name
    return next((name.partition(".")[0] for name in file.folders if "MSIL2A_" in name), None)


def _marks(file: ImageFile) -> tuple[str | None, str | None, str | None]:
    """Its platform, tile and product, where the names give them."""
    product = _product_name(file)
    text = f"{file.path.name} {product}"
    tile = first_group(r"(?<![A-Z0-9])T?(\d\d[C-X][A-Z]{2})(?![A-Z0-9])", text)
    return layouts.platform_named(text), tile, product


def _baseline(name: str) -> float | None:
    """Sen2Cor, when a user runs it, writes N9999 whatever it was given."""
    digits = first_group(r"MSIL2A_.*_N(0\d{3})(?!\d)", name)
    return int(digits) / 100 if digits else None


def _grid(raster: LocalRaster) -> GeoBox:
    return GeoBox(raster.layout.shape, raster.layout.transform, raster.layout.crs)
