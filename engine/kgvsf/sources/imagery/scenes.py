"""STAC items as Sentinel-2 scenes, and scenes as passes of a satellite."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urljoin

from kgvsf.data.bands import BANDS
from kgvsf.data.cube import Acquisition
from kgvsf.progress import Progress
from kgvsf.sources.web import is_web_address

# What catalogues call each layer, in lower case.
ASSET_NAMES = {
    "B02": ("blue", "b02", "b02_10m"),
    "B03": ("green", "b03", "b03_10m"),
    "B04": ("red", "b04", "b04_10m"),
    "B08": ("nir", "b08", "b08_10m"),
    "B8A": ("nir08", "b8a", "b8a_20m"),
    "B11": ("swir16", "b11", "b11_20m"),
    "B12": ("swir22", "b12", "b12_20m"),
    "SCL": ("scl", "scl_20m"),
}
# A pass takes minutes to cross an area; the same satellite returns after 100.
_ONE_PASS = timedelta(minutes=40)
_EDITION_MARKS = (
    "updated", "s2:generation_time", "s2:product_uri", "s2:processing_baseline",
    "file:checksum", "file:size",
)  # fmt: skip


@dataclass(frozen=True)
class Scene:
    name: str
    catalogue: str
    time: datetime
    platform: str | None
    orbit: int | None
    tile: str | None
    epsg: int | None
    bounds: tuple[float, float, float, float] | None  # in `epsg`
    baseline: float | None
    generated: str
    offset: int | None  # to subtract from stored values; None if the catalogue leaves it in doubt
    assets: Mapping[str, str] = field(hash=False)
    edition: str = ""  # what its item says that would change with the files


def is_sentinel2_l2a(item: dict[str, Any]) -> bool:
    """False only where the item itself says that it is something else."""
    properties = item.get("properties") or {}
    kind = f"{item.get('collection')} {item.get('id')} {properties.get('s2:product_type')}".lower()
    platform = str(properties.get("platform") or "s2").lower()
    return not re.search(r"l1c|msi1c", kind) and bool(re.match(r"s(entinel)?[-_ ]?2", platform))


def parse_item(item: dict[str, Any], catalogue: str) -> Scene:
    properties = item["properties"]
    listed = {name.lower(): asset for name, asset in item["assets"].items()}
    base = next(
        (link["href"] for link in item.get("links", []) if link["rel"] == "self"), catalogue
    )
    assets = {}
    for layer, names in ASSET_NAMES.items():
        asset = next((listed[name] for name in names if name in listed), None)
        if asset and is_web_address(href := urljoin(base, asset["href"])):
            assets[layer] = asset | {"href": href}
    band: dict[str, Any] = next((assets[name] for name in BANDS if name in assets), {})

    product = str(properties.get("s2:product_uri") or item["id"])
    orbit = _find(r"_R(\d{3})_", product) or properties.get("sat:relative_orbit")
    version = properties.get("s2:processing_baseline") or properties.get("processing:version")
    version = _find(r"^(\d\d?\.\d+)$", str(version)) or _find(r"_N(\d\d)\d\d_", product)
    baseline = float(version) if version else None
    platform = _find(r"2[-_ ]?([a-z])$", str(properties.get("platform")).lower())
    time = datetime.fromisoformat(properties["datetime"] or properties["start_datetime"])
    return Scene(
        name=item["id"],
        catalogue=catalogue,
        time=time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC),
        platform=f"S2{platform.upper()}" if platform else None,
        orbit=int(orbit) if orbit else None,
        tile=_find(
            r"(\d\d[A-Z]{3})", str(properties.get("grid:code") or properties.get("s2:mgrs_tile"))
        ),
        epsg=_epsg(properties | band),
        bounds=_bounds(properties | band),
        baseline=baseline,
        generated=str(properties.get("s2:generation_time", "")),
        offset=_offset(item, band, baseline),
        assets={layer: asset["href"] for layer, asset in assets.items()},
        edition=_edition(item, assets.values()),
    )


def _edition(item: dict[str, Any], assets: Iterable[dict[str, Any]]) -> str:
    marks = [item["id"], *(item["properties"].get(name) for name in _EDITION_MARKS)]
    marks += [asset.get(name) for asset in assets for name in _EDITION_MARKS]
    return " ".join(str(mark) for mark in marks if mark)


def is_copy(scene: Scene, other: Scene) -> bool:
    """Whether both show the same tile on the same pass."""
    return scene.tile == other.tile and _same_pass(scene, other)


def _same_pass(scene: Scene, other: Scene) -> bool:
    platforms = {scene.platform, other.platform} - {None}
    return abs(scene.time - other.time) < _ONE_PASS and len(platforms) < 2


def group_passes(scenes: Iterable[Scene], epsg: int) -> list[tuple[Acquisition, list[Scene]]]:
    """One entry a pass, in time order. Its scenes come best first; later ones fill their gaps."""
    passes: list[list[Scene]] = []
    for scene in sorted(scenes, key=lambda s: (s.time, s.name)):
        for group in passes[-4:]:
            if _same_pass(scene, group[0]):
                group.append(scene)
                break
        else:
            passes.append([scene])

    def merit(scene: Scene) -> tuple[object, ...]:
        return scene.offset is not None, scene.epsg == epsg, scene.baseline or 0, scene.generated

    ranked = [sorted(group, key=merit, reverse=True) for group in passes]
    return [
        (Acquisition(best.time, best.platform, best.orbit, tuple(s.name for s in group)), group)
        for group in ranked
        for best in group[:1]
    ]


def _offset(item: dict[str, Any], band: dict[str, Any], baseline: float | None) -> int | None:
    """Decided by source and baseline, never by date: old scenes have been reprocessed."""
    applied = item["properties"].get("earthsearch:boa_offset_applied")
    if item.get("collection") == "sentinel-2-c1-l2a":
        return 1000
    if applied:
        return 0  # whatever the item declares, the pixels have been shifted already
    if applied is not None:
        return 0 if baseline is not None and baseline < 4 else None
    declared = (band.get("raster:bands") or [{}])[0]
    offset = declared.get("offset", band.get("raster:offset"))
    if offset:
        return round(
            -offset / declared.get("scale", band.get("raster:scale", 1e-4 if offset > -1 else 1))
        )
    if offset == 0:
        return 0
    return None if baseline is None else 1000 * (baseline >= 4)


def _find(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text)
    return match[1] if match else None


def _epsg(fields: dict[str, Any]) -> int | None:
    code = _find(r"(\d+)$", str(fields.get("proj:epsg") or fields.get("proj:code")))
    return int(code) if code else None


def _bounds(fields: dict[str, Any]) -> tuple[float, float, float, float] | None:
    if not (fields.get("proj:transform") and fields.get("proj:shape")):
        return None
    across, _, west, _, down, north = fields["proj:transform"][:6]
    height, width = fields["proj:shape"]
    return west, north + down * height, west + across * width, north


def bands_of(scene: Scene) -> tuple[str, ...]:
    names = ["B08" if band == "B8A" and band not in scene.assets else band for band in BANDS]
    return tuple(name for name in names if name in scene.assets)


def has_all_bands(scene: Scene) -> bool:
    return len(bands_of(scene)) == len(BANDS)


def usual_bands(scenes: Sequence[Scene]) -> tuple[str, ...]:
    counts = Counter(bands for scene in scenes if (bands := bands_of(scene)))
    return max(counts, key=lambda bands: (counts[bands], len(bands), bands), default=())


def complete_scenes(
    scenes: Sequence[Scene], bands: Sequence[str], progress: Progress
) -> list[Scene]:
    for scene in scenes:
        if not scene.assets.keys() >= set(bands):
            progress.warn(f"Skipped {scene.name}: it lacks a band, or needs a login.")
    return [scene for scene in scenes if scene.assets.keys() >= set(bands)]
