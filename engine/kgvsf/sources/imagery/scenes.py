"""STAC items as Sentinel-2 scenes, and scenes as passes of a satellite."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from typing import Any
from urllib.parse import urljoin

from kgvsf.data.bands import BANDS, REFLECTANCE_SCALE, core_bands, in_product_order
from kgvsf.data.cube import Acquisition, by_pass
from kgvsf.data.sensors import ESA_OFFSET, SENTINEL_2, Sensor, sensor_of
from kgvsf.days import date_of
from kgvsf.progress import Progress
from kgvsf.sources.imagery import layouts
from kgvsf.sources.imagery.encoding import COUNT, Encoding
from kgvsf.sources.web import is_web_address

FIRST_BASELINE_WITH_OFFSET = 4
_EDITION_MARKS = (
    "updated", "s2:generation_time", "s2:product_uri", "s2:processing_baseline",
    "file:checksum", "file:size",
)  # fmt: skip


@dataclass(frozen=True)
class Scene:
    """One tile of one pass, in a catalogue or on the disk."""

    name: str
    catalogue: str  # its address; empty for local files
    time: datetime
    platform: str | None
    orbit: int | None
    tile: str | None
    epsg: int | None
    bounds: tuple[float, float, float, float] | None  # in `epsg`
    baseline: float | None
    generated: str
    offset: int | None  # ESA's, in counts; None if its names and metadata leave it in doubt
    assets: Mapping[str, str] = field(hash=False)  # the address of each band and mask
    encodings: Mapping[str, Encoding] = field(default_factory=dict, hash=False)
    edition: str = ""  # what its item says that would change with the files
    longitude: float = field(default=0, compare=False)  # of the area, which decides the day

    @property
    def acquisition(self) -> Acquisition:
        """Its pass."""
        return Acquisition(self.time, self.platform, self.orbit, (self.name,), self.longitude)

    @property
    def day(self) -> int:
        """The local solar day."""
        return self.acquisition.day

    @property
    def date(self) -> date:
        """The local solar day, for messages."""
        return date_of(self.day)

    @property
    def sensor(self) -> Sensor:
        """The family that its platform belongs to."""
        return sensor_of(self.platform)

    @property
    def mask(self) -> str | None:
        """The best of the masks that it has."""
        return next((name for name in self.sensor.masks if name in self.assets), None)

    def encoding(self, layer: str) -> Encoding:
        """How that layer is stored, apart from ESA's offset."""
        return self.encodings.get(layer, Encoding())


def is_sentinel2_l2a(item: dict[str, Any]) -> bool:
    """False only where the item itself says that it is something else."""
    properties = item.get("properties") or {}
    platform = str(properties.get("platform") or "s2").lower()
    producer = _producer_of(item)
    is_level_1c = "1c" in str(properties.get("s2:product_type")).lower()
    if is_level_1c or producer.refusal or producer.sensor is not SENTINEL_2:
        return False
    return bool(re.match(SENTINEL_2.platforms, platform))


def _producer_of(item: dict[str, Any]) -> layouts.Producer:
    return layouts.producer_of(f"{item.get('id')}\n{item.get('collection')}")


def parse_item(item: dict[str, Any], catalogue: str) -> Scene:
    """Assets that cannot be had over the web are left out."""
    properties = item["properties"]
    listed = item["assets"]
    base = next(
        (link["href"] for link in item.get("links", []) if link["rel"] == "self"), catalogue
    )
    assets = {}
    for layer, name in layouts.layers_among(listed, SENTINEL_2).items():
        href = urljoin(base, listed[name]["href"])
        if is_web_address(href) and layer != "cloud":  # in catalogues that is a probability
            assets[layer] = listed[name] | {"href": href}
    band: dict[str, Any] = next((assets[name] for name in BANDS if name in assets), {})

    product = str(properties.get("s2:product_uri") or item["id"])
    orbit = first_group(r"_R(\d{3})_", product) or properties.get("sat:relative_orbit")
    version = properties.get("s2:processing_baseline") or properties.get("processing:version")
    version = first_group(r"^(\d\d?\.\d+)$", str(version)) or first_group(r"_N(\d\d)\d\d_", product)
    baseline = float(version) if version else None
    platform = first_group(r"2[-_ ]?([a-z])$", str(properties.get("platform")).lower())
    time = datetime.fromisoformat(properties["datetime"] or properties["start_datetime"])
    return Scene(
        name=item["id"],
        catalogue=catalogue,
        time=time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC),
        platform=f"S2{platform.upper()}" if platform else None,
        orbit=int(orbit) if orbit else None,
        tile=first_group(
            r"(\d\d[A-Z]{3})", str(properties.get("grid:code") or properties.get("s2:mgrs_tile"))
        ),
        epsg=_epsg(properties | band),
        bounds=_bounds(properties | band),
        baseline=baseline,
        generated=str(properties.get("s2:generation_time", "")),
        offset=_offset(item, band, baseline),
        assets={layer: asset["href"] for layer, asset in assets.items()},
        encodings={layer: _encoding(asset) for layer, asset in assets.items()},
        edition=_edition(item, assets.values()),
    )


def _edition(item: dict[str, Any], assets: Iterable[dict[str, Any]]) -> str:
    marks = [item["id"], *(item["properties"].get(name) for name in _EDITION_MARKS)]
    marks += [asset.get(name) for asset in assets for name in _EDITION_MARKS]
    return " ".join(str(mark) for mark in marks if mark)


def is_copy(scene: Scene, other: Scene) -> bool:
    """Whether both show the same tile on the same pass."""
    return scene.tile == other.tile and scene.acquisition.is_same_pass(other.acquisition)


def group_passes(scenes: Iterable[Scene], epsg: int) -> list[tuple[Acquisition, list[Scene]]]:
    """One entry a pass, in time order. Its scenes come best first; later ones fill their gaps."""

    def merit(scene: Scene) -> tuple[object, ...]:
        return scene.offset is not None, scene.epsg == epsg, scene.baseline or 0, scene.generated

    by_name = sorted(scenes, key=lambda scene: scene.name)
    passes = []
    for members in by_pass([scene.acquisition for scene in by_name]):
        group = sorted((by_name[member] for member in members), key=merit, reverse=True)
        names = tuple(scene.name for scene in group)
        passes.append((replace(group[0].acquisition, scenes=names), group))
    return passes


def _offset(item: dict[str, Any], band: dict[str, Any], baseline: float | None) -> int | None:
    """Decided by source and baseline, never by date: old scenes have been reprocessed."""
    applied = item["properties"].get("earthsearch:boa_offset_applied")
    if item.get("collection") == "sentinel-2-c1-l2a":
        return ESA_OFFSET
    if applied:
        return 0  # whatever the item declares, the pixels have been shifted already
    if applied is not None:
        return 0 if baseline is not None and baseline < FIRST_BASELINE_WITH_OFFSET else None
    if (declared := _declared_offset(band)) is not None:
        return ESA_OFFSET if declared == ESA_OFFSET else 0  # any other is in the encoding
    if baseline is None:
        return _producer_of(item).esa_offset
    return ESA_OFFSET if baseline >= FIRST_BASELINE_WITH_OFFSET else 0


def _declared(asset: dict[str, Any], name: str) -> Any:
    """A field of STAC's raster extension, in its old or its new place."""
    return (asset.get("raster:bands") or [{}])[0].get(name, asset.get(f"raster:{name}"))


def _declared_offset(asset: dict[str, Any]) -> int | None:
    """The counts to subtract. Catalogues give it as reflectance or as counts."""
    offset = _declared(asset, "offset")
    if offset is None:
        return None
    return round(-offset * REFLECTANCE_SCALE if offset > -1 else -offset)


def _encoding(asset: dict[str, Any]) -> Encoding:
    scale = _declared(asset, "scale")
    offset = _declared_offset(asset) or 0
    no_data = _declared(asset, "nodata")
    return Encoding(
        scale=scale if scale and scale != 1 else COUNT,
        offset=0 if offset == ESA_OFFSET else offset,
        no_data=(no_data,) if no_data and isinstance(no_data, int | float) else (),
    )


def first_group(pattern: str, text: str) -> str | None:
    """What the pattern's first group matches in the text, if anything."""
    match = re.search(pattern, text)
    return match[1] if match else None


def _epsg(fields: dict[str, Any]) -> int | None:
    code = first_group(r"(\d+)$", str(fields.get("proj:epsg") or fields.get("proj:code")))
    return int(code) if code else None


def _bounds(fields: dict[str, Any]) -> tuple[float, float, float, float] | None:
    if not (fields.get("proj:transform") and fields.get("proj:shape")):
        return None
    across, _, west, _, down, north = fields["proj:transform"][:6]
    height, width = fields["proj:shape"]
    return west, north + down * height, west + across * width, north


def has_all_bands(scene: Scene) -> bool:
    """Whether it has all six, or their stand-ins."""
    return len(core_bands(scene.assets)) == len(BANDS)


def usual_bands(scenes: Sequence[Scene]) -> tuple[str, ...]:
    """The commonest set of the six or their stand-ins, which is all that catalogues are asked for."""
    counts = Counter(bands for scene in scenes if (bands := core_bands(scene.assets)))
    return max(counts, key=lambda bands: (counts[bands], len(bands), bands), default=())


def common_bands(scenes: Sequence[Scene]) -> tuple[str, ...]:
    """All the bands that every scene has."""
    return in_product_order(set(scenes[0].assets).intersection(*(s.assets for s in scenes)))


def complete_scenes(
    scenes: Sequence[Scene], bands: Sequence[str], progress: Progress
) -> list[Scene]:
    """Those that have all `bands`. The others are named in warnings."""
    for scene in scenes:
        if missing := [band for band in bands if band not in scene.assets]:
            login = ", or needs a login" if scene.catalogue else ""
            progress.warn(f"Skipped {scene.name}: it lacks {' '.join(missing)}{login}.")
    return [scene for scene in scenes if scene.assets.keys() >= set(bands)]
