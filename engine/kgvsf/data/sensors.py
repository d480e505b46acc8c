"""The satellites whose images are read: their bands, masks, rhythm and credit."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date

import numpy as np
from numpy.typing import NDArray

from kgvsf.data.bands import Sky, sky_from_scl

ESA_OFFSET = 1000  # counts, added to every band from processing baseline 04.00
ESA_OFFSET_SINCE = date(2022, 1, 25)  # older scenes have it too, once they are reprocessed


@dataclass(frozen=True)
class Mask:
    """A layer that says where cloud is."""

    names: tuple[str, ...]  # what files and catalogues call it, in lower case
    decode: Callable[[NDArray[np.uint16]], NDArray[np.uint8]]  # its codes to `Sky` states
    fill: int  # the code for a pixel of which it says nothing
    shows_swath: bool = True  # whether it also says where the bands have no data


@dataclass(frozen=True)
class Sensor:
    """One family of satellites. Its bands go by the names of Sentinel-2's nearest ones."""

    name: str
    platforms: str  # a pattern for the names of its satellites, in lower case
    assets: Mapping[str, tuple[str, ...]] = field(hash=False)  # each band's names, in lower case
    masks: Mapping[str, Mask] = field(hash=False)  # the best first
    scale: float  # reflectance for one unit of its products
    offset: float  # counts that all its products add, once they are scaled
    cycle_days: int  # after which one satellite repeats its track
    first_date: date
    pair_since: date  # from when a second satellite flies half a cycle behind
    pixel_metres: float
    overpass_hour: float  # local solar time
    credit: str  # `{years}` stands for those of the images used


def _from_scl(codes: NDArray[np.uint16]) -> NDArray[np.uint8]:
    return sky_from_scl(codes.astype(np.uint8))


def _from_fmask(codes: NDArray[np.uint16]) -> NDArray[np.uint8]:
    """Bit 1 is cloud, 2 beside cloud, 3 shadow and 4 snow."""
    cases = [codes == 255, codes & 0b1110 > 0, codes & 0b10000 > 0]
    return np.select(cases, [Sky.NO_DATA, Sky.CLOUD, Sky.SNOW], Sky.CLEAR).astype(np.uint8)


def _from_qa_pixel(codes: NDArray[np.uint16]) -> NDArray[np.uint8]:
    """Bit 0 is fill, 1 beside cloud, 2 cirrus, 3 cloud, 4 shadow and 5 snow."""
    cases = [(codes == 0) | (codes & 1 > 0), codes & 0b11110 > 0, codes & 0b100000 > 0]
    return np.select(cases, [Sky.NO_DATA, Sky.CLOUD, Sky.SNOW], Sky.CLEAR).astype(np.uint8)


def _from_maja(codes: NDArray[np.uint16]) -> NDArray[np.uint8]:
    """Each of the eight bits is a kind of cloud or shadow."""
    return np.select([codes == 0, codes > 255], [Sky.CLEAR, Sky.UNKNOWN], Sky.CLOUD).astype(
        np.uint8
    )


def _from_flag(codes: NDArray[np.uint16]) -> NDArray[np.uint8]:
    return np.select([codes == 0, codes == 1], [Sky.CLEAR, Sky.CLOUD], Sky.UNKNOWN).astype(np.uint8)


_FMASK = Mask(("fmask",), _from_fmask, fill=255)
_CLOUD_FLAG = Mask(("cloud",), _from_flag, fill=255, shows_swath=False)

SENTINEL_2 = Sensor(
    name="Sentinel-2",
    platforms=r"s(entinel)?[-_ ]?2",
    assets={
        "B02": ("blue", "b02"),
        "B03": ("green", "b03"),
        "B04": ("red", "b04"),
        "B05": ("rededge1", "b05", "red-edge1", "red_edge_1"),
        "B06": ("rededge2", "b06", "red-edge2", "red_edge_2"),
        "B07": ("rededge3", "b07", "red-edge3", "red_edge_3"),
        "B08": ("nir", "b08", "nir-broad", "nir_broad", "nir_1"),
        "B8A": ("nir08", "b8a", "nir1", "nir_narrow", "nir_2"),
        "B11": ("swir16", "b11", "swir1", "swir_1"),
        "B12": ("swir22", "b12", "swir2", "swir_2"),
    },
    masks={
        "SCL": Mask(("scl",), _from_scl, fill=0),
        "Fmask": _FMASK,
        "CLM": Mask((), _from_maja, fill=256, shows_swath=False),  # only Theia's CLM is this one
        "cloud": _CLOUD_FLAG,
    },
    scale=1e-4,
    offset=0,  # `ESA_OFFSET` is in some products only
    cycle_days=10,
    first_date=date(2015, 6, 27),
    pair_since=date(2017, 7, 1),
    pixel_metres=10,
    overpass_hour=10.5,
    credit="Contains modified Copernicus Sentinel data {years}",
)
LANDSAT = Sensor(  # 8 and 9
    name="Landsat",
    platforms=r"landsat|l[co]?\d",
    assets={
        "B02": ("blue", "b02", "sr_b2"),
        "B03": ("green", "b03", "sr_b3"),
        "B04": ("red", "b04", "sr_b4"),
        "B8A": ("nir08", "b05", "sr_b5", "nir", "nir1", "nir_narrow"),
        "B11": ("swir16", "b06", "sr_b6", "swir1", "swir_1"),
        "B12": ("swir22", "b07", "sr_b7", "swir2", "swir_2"),
    },
    masks={
        "QA_PIXEL": Mask(("qa_pixel",), _from_qa_pixel, fill=1),
        "Fmask": _FMASK,
        "cloud": _CLOUD_FLAG,
    },
    scale=2.75e-5,
    offset=2000,
    cycle_days=16,
    first_date=date(2013, 3, 18),
    pair_since=date(2021, 10, 31),
    pixel_metres=30,
    overpass_hour=10.2,
    credit="Landsat data {years} courtesy of the U.S. Geological Survey",
)
SENSORS = (SENTINEL_2, LANDSAT)


def sensor_of(platform: str | None) -> Sensor:
    """That of a satellite such as `S2A`, `L30` or `landsat-8`. With no name, Sentinel-2."""
    name = (platform or "").lower()
    return next((sensor for sensor in SENSORS if re.match(sensor.platforms, name)), SENTINEL_2)
