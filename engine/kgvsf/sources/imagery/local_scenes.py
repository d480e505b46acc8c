"""Scenes on the user's disk: SAFE products, HLS, and dated GeoTIFFs by band or stacked."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import numpy as np

from kgvsf.data.bands import REFLECTANCE_SCALE
from kgvsf.errors import InputError, NoImageryError
from kgvsf.sources.imagery.local_raster import LocalRaster, opened
from kgvsf.sources.imagery.scenes import ASSET_NAMES, Scene
from kgvsf.sources.imagery.settings import ImagerySettings

MAX_FILES = 100_000
OFFSET_INTRODUCED = datetime(2022, 1, 25, tzinfo=UTC)
_LANDSAT = {"B02": "B02", "B03": "B03", "B04": "B04", "B05": "B8A", "B06": "B11", "B07": "B12"}
_BAND_IN_NAME = (
    r"(?<![a-z0-9])(b\d\d?|b8a|scl|fmask|blue|green|red|nir08|nir|swir16|swir22)(?![a-z0-9])"
)
_LEVEL_1C = (
    "{} is Level-1C: it shows the top of the atmosphere and has no scene classification, "
    "while the models know surface reflectance. Download the Level-2A product."
)


@dataclass
class LocalScenes:
    scenes: list[Scene] = field(default_factory=list)
    rasters: dict[str, LocalRaster] = field(default_factory=dict)
    excluded: set[date] = field(default_factory=set)  # the dates whose files were passed over

    def add(
        self, name: str, time: datetime, layers: dict[str, LocalRaster], offset: int | None
    ) -> None:
        keys = {layer: f"{raster.address} {raster.index}" for layer, raster in layers.items()}
        self.rasters |= {keys[layer]: raster for layer, raster in layers.items()}
        platform, orbit, baseline = (
            re.search(p, name) for p in (r"\b(S2[A-Z])_|HLS\.(L30)", r"_R(\d{3})_", r"_N(\d{4})_")
        )
        self.scenes.append(
            Scene(
                name, "", time, platform and (platform[1] or platform[2]),
                int(orbit[1]) if orbit else None, tile=None,
                epsg=next(iter(layers.values())).epsg, bounds=None,
                baseline=int(baseline[1]) / 100 if baseline else None,
                generated=name, offset=offset, assets=keys,
            )
        )  # fmt: skip


def find_scenes(paths: Sequence[Path], settings: ImagerySettings) -> LocalScenes:
    found, images = LocalScenes(), []
    for count, path in enumerate(file for given in paths for file in _files(given)):
        if count > MAX_FILES:
            raise InputError(
                f"There are over {MAX_FILES} files under {paths[0]}. Give the folder of the "
                "scenes itself."
            )
        if day := _excluded_date(path, settings):
            found.excluded.add(day)
        elif path.suffix.lower() in (".safe", ".zip"):
            _add_safe(path, found)
        elif not _is_own_output(path, settings):
            images.append(path)
    _add_images(images, settings, found)
    if found.excluded and not found.scenes:
        raise NoImageryError(f"exclude names every date of {paths[0]}. Keep some of them.")
    if not found.scenes:
        raise InputError(
            f"{paths[0]} holds no SAFE product and no GeoTIFF of Sentinel-2 bands. Check the path."
        )
    found.scenes = _with_offsets(found)
    return found


def _files(path: Path) -> Iterator[Path]:
    if path.is_dir() and path.suffix.lower() != ".safe":
        for child in sorted(path.iterdir()):
            yield from (
                []
                if child.name.startswith(".")
                or (child.is_symlink() and path.resolve().is_relative_to(child.resolve()))
                else _files(child)
            )
    elif path.suffix.lower() in (".safe", ".zip", ".tif", ".tiff", ".jp2"):
        yield path


def _excluded_date(path: Path, settings: ImagerySettings) -> date | None:
    """Told from the name alone, so that a damaged file can be excluded."""
    if not settings.exclude or (settings.output.exists() and path.samefile(settings.output)):
        return None
    is_product = path.suffix.lower() in (".safe", ".zip")
    try:
        day = _time_of(
            Path(path.name) if is_product else path, None if is_product else settings.date_format
        ).date()
    except InputError:
        return None
    return day if day in settings.exclude else None


def _is_own_output(path: Path, settings: ImagerySettings) -> bool:
    """Results saved among the scenes must never pass for observations."""
    with opened(str(path)) as raster:
        own = "KGVSF" in raster.tags()
    if not own and settings.output.exists() and path.samefile(settings.output):
        raise InputError(
            f"{path} is an input of this job and would be overwritten. Rename the output."
        )
    return own


def _add_safe(path: Path, found: LocalScenes) -> None:
    try:
        root: Any = zipfile.Path(path) if path.is_file() else path
        members = (
            zipfile.ZipFile(path).namelist()
            if path.is_file()
            else [p.relative_to(path).as_posix() for p in path.rglob("*")]
        )
        about = next(
            (name for name in members if re.search(r"(^|/)MTD_MSIL(2A|1C)\.xml$", name)), None
        )
        if about is None and path.is_file() and not path.name.startswith("S2"):
            return  # some other archive
        if about is None:
            raise InputError(
                f"{path} lacks MTD_MSIL2A.xml, which gives its offset. Download it whole."
            )
        text = (root / about).read_text("utf-8")
    except (OSError, UnicodeError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot read {path}: {error}. Download it again, or remove it."
        ) from error
    if "MSIL1C" in about:
        raise InputError(_LEVEL_1C.format(path.name))
    layers = {}
    for member in sorted(members, reverse=True):  # the finest resolution comes last
        if (match := re.search(r"IMG_DATA/.*_(B\w\w|SCL)_\d\dm\.jp2$", member)) and match[
            1
        ] in ASSET_NAMES:
            layers[match[1]] = LocalRaster(
                f"/vsizip/{{{path.as_posix()}}}/{member}" if path.is_file() else str(path / member)
            )
    start, offset = (
        re.search(p, text)
        for p in (r"<PRODUCT_START_TIME>([^<]+)<", r"<BOA_ADD_OFFSET[^>]*>\s*(-?\d+)")
    )
    if not (start and layers):
        raise InputError(f"{path} has no images, or no start time. Download it whole.")
    found.add(
        path.name.partition(".")[0],
        datetime.fromisoformat(start[1]).replace(tzinfo=UTC),
        layers,
        -int(offset[1]) if offset else 0,
    )


def _add_images(paths: Sequence[Path], settings: ImagerySettings, found: LocalScenes) -> None:
    """Files of one time and one footprint make one scene."""
    groups: dict[tuple[Any, ...], dict[str, LocalRaster]] = defaultdict(dict)
    offsets, names = dict[Any, int | None](), dict[Any, str]()
    for path in paths:
        if re.search(r"L1C", f"{path.parent.name} {path.name}"):
            raise InputError(_LEVEL_1C.format(path.name))
        with opened(str(path)) as raster:
            for index, layer in _layers_of(path, raster, settings.bands).items():
                key = (
                    _time_of(path, settings.date_format),
                    raster.crs.to_string(),
                    *np.round(np.divide(raster.bounds, 1e-3 if raster.crs.is_geographic else 100)),
                )
                factor, offset = (
                    (1.0, None)
                    if layer in ("SCL", "FMASK")
                    else _scaling(path, raster, index, settings)
                )
                new = LocalRaster(str(path), index, factor, is_fmask=layer == "FMASK")
                held = groups[key].setdefault(slot := layer.replace("FMASK", "SCL"), new)
                if held is not new and held.layout.shape == new.layout.shape:
                    raise InputError(
                        f"{held.address} and {path} are both {layer} of one date. Remove one."
                    )
                groups[key][slot] = max(held, new, key=lambda option: option.layout.shape)
                names.setdefault(key, path.stem)
                if slot != "SCL":
                    offsets[key] = offset
    for key, layers in groups.items():
        found.add(names[key], key[0], layers, offsets.get(key, 0))


def _layers_of(path: Path, raster: Any, stated: str | None) -> dict[int, str]:
    """Band numbers and their layers; bands that the models do not use are left out."""
    described = [_layer_named(text or "") for text in raster.descriptions]
    if raster.count > 1 and stated:
        described = [_layer_named(name) for name in stated.split(",")]
        if len(described) != raster.count:
            raise InputError(
                f"bands names {len(described)} bands, and {path.name} has {raster.count}. Name "
                "them all, with - for any to skip."
            )
    elif raster.count == 1 and (tokens := re.findall(_BAND_IN_NAME, path.stem.lower())):
        layer = _layer_named(tokens[-1])
        described = [
            _LANDSAT.get(tokens[-1].upper(), layer * (layer == "FMASK"))
            if "HLS.L30" in path.name
            else layer
        ]
    elif not any(described) and not re.search(
        r"^HLS\.|(?<![a-z])(tci|aot|wvp|visual|pvi)(?![a-z])", path.name, re.I
    ):
        raise InputError(
            f"Cannot tell which bands {path.name} holds. For stacked files, set bands, such as "
            "B02,B03,B04,B8A,SCL; give single bands names such as 2021-06-10_B04.tif; move other "
            "files away."
        )
    return {index: layer for index, layer in enumerate(described, 1) if layer}


def _layer_named(text: str) -> str:
    name = re.sub(r"^b(\d)$", r"b0\1", text.strip().lower())
    return (
        "FMASK"
        if name == "fmask"
        else next((layer for layer, names in ASSET_NAMES.items() if name in names), "")
    )


def _time_of(path: Path, spelling: str | None) -> datetime:
    spellings = {
        r"20\d{6}T\d{6}": "%Y%m%dT%H%M%S",
        r"20\d{5}T\d{6}": "%Y%jT%H%M%S",
        r"20\d\d-\d\d-\d\d": "%Y-%m-%d",
        r"20\d\d_\d\d_\d\d": "%Y_%m_%d",
        r"20\d{6}": "%Y%m%d",
    }
    if spelling:
        digits = {"%Y": r"\d{4}", "%j": r"\d{3}", "%b": "[A-Za-z]{3}"}
        spellings = {
            re.sub(r"%\w", lambda code: digits.get(code[0], r"\d\d"), re.escape(spelling)): spelling
        }
    for name in (path.name, *(parent.name for parent in path.parents[:3])):
        for pattern, form in spellings.items():
            if texts := re.findall(rf"(?<!\d){pattern}(?!\d)", name):
                # In ESA's names the time of sensing comes first, and that of processing after it.
                if len(set(texts)) > 1 and "T" not in form:
                    raise InputError(
                        f"{name} holds several dates. Set date_format with the text around the "
                        "right one, such as S2_%Y%m%d."
                    )
                try:
                    return datetime.strptime(texts[0], form).replace(tzinfo=UTC)
                except ValueError:
                    break
    raise InputError(
        f"Cannot tell the date of {path.name}. Put YYYY-MM-DD in its name, or set "
        "date_format, such as %d-%m-%Y."
    )


def _scaling(
    path: Path, raster: Any, index: int, settings: ImagerySettings
) -> tuple[float, int | None]:
    """The factor from stored values to counts, and the offset in counts if it is known."""
    scale, shift = raster.scales[index - 1], raster.offsets[index - 1]
    stated = settings.offset
    if settings.scale:
        return settings.scale * REFLECTANCE_SCALE, round(
            (stated or 0) * settings.scale * REFLECTANCE_SCALE
        )
    if scale != 1 or path.name.startswith("HLS."):
        declared = round(-shift * REFLECTANCE_SCALE) if shift > -1 else round(-shift)
        # Some catalogues' files declare an offset that has been removed already: ask the pixels.
        return (
            scale * REFLECTANCE_SCALE if scale != 1 else 1
        ), stated if stated is not None else None if declared else 0
    kind = np.dtype(raster.dtypes[index - 1])
    if kind.itemsize == 1:
        raise InputError(
            f"{path.name} has 8-bit values, which suggests a picture. Give reflectance, or set "
            "scale."
        )
    if kind.kind == "f":
        values = raster.read(index, out_shape=(64, 64), masked=True).compressed()
        if not (np.nan_to_num(values) > 20).any():
            return REFLECTANCE_SCALE, stated or 0
    return 1.0, stated


def _with_offsets(found: LocalScenes) -> list[Scene]:
    """Where no metadata tells, pixels well under 1000 prove that there is no offset."""
    proven: dict[bool, bool] = {}
    doubtful = [scene for scene in found.scenes if scene.offset is None]
    for scene in doubtful:
        era = scene.time >= OFFSET_INTRODUCED
        darkest = found.rasters[scene.assets[min(scene.assets)]]
        proven[era] = proven.get(era) or darkest.has_dark_pixels()
    if unproven := next((s for s in doubtful if not proven[s.time >= OFFSET_INTRODUCED]), None):
        raise InputError(
            f"Cannot tell whether {unproven.name} carries the offset of 1000 that ESA has added "
            "since 2022. "
            "Set offset to 1000 if the values are as ESA delivered them, or to 0."
        )
    return [replace(scene, offset=scene.offset or 0) for scene in found.scenes]
