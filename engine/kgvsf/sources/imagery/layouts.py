"""How each producer names and stores its bands, masks and dates: one table for files and cubes."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kgvsf.data.sensors import LANDSAT, SENSORS, SENTINEL_2, Sensor, sensor_of
from kgvsf.errors import InputError
from kgvsf.sources.imagery.encoding import Encoding


@dataclass(frozen=True)
class Producer:
    """One row of the table. Its patterns are regular expressions."""

    name: str
    pattern: str  # in a file's name, or in a cube's name and attributes
    folder: str | None = None  # in the name of a folder above, if the file's own tells nothing
    layers: str | None = (
        None  # in the sorted, lower-case names of a scene's layers, as a last resort
    )
    refusal: str | None = None  # the remedy, for what is not read
    platform: str | None = None
    encoding: Encoding = field(default_factory=Encoding)  # where the file declares none
    esa_offset: int | None = None  # None if some of its scenes have it and some do not
    date: tuple[str, str] | None = None  # a pattern with one group, and the format of that
    masks: Mapping[str, str] = field(default_factory=dict, hash=False)  # its own names for them
    stack: tuple[str, ...] = ()  # the bands of a stacked file that does not name them
    has_data_band: bool = False  # a second band, in a file named after its first, marks the swath
    unused: str | None = None  # files that hold no band and no mask
    second_choice: str | None = None  # files that count only where no other has their layer
    credit: str | None = None

    @property
    def sensor(self) -> Sensor:
        """Whose images it holds."""
        return sensor_of(self.platform)

    def check(self, origin: str) -> None:
        """Refuses, by name, what the models do not know."""
        if self.refusal:
            raise InputError(f"{origin} is {self.name}. {self.refusal}")


_USE_LEVEL_2A = "The models know surface reflectance: download the Level-2A product."
_USE_KNOWN = (
    "Give Sentinel-2 Level-2A, HLS, or Landsat 8 or 9 Collection 2 Level-2 under its own names."
)
_HLS_S30 = Producer(
    "HLS S30",
    r"(?i)HLS[._-]?2?[._-]?S30",
    layers="fmask",
    encoding=Encoding(no_data=(-9999,)),
    esa_offset=0,
    date=(r"doy(20\d{5})", "%Y%j"),  # from AppEEARS
    masks={"cloud": "Fmask"},
    credit="Harmonized Landsat Sentinel-2 (HLS) data from NASA",
)
ANY_LANDSAT = r"(?i:landsat)|(?<![A-Za-z])L[CO]0[89](?!\d)"
_SEN2R = r"^S2[A-Z]2A_\d{8}_\d{3}_.*_[A-Za-z0-9-]+_"
_UP_TO_RED_EDGE = ("B01", "B02", "B03", "B04", "B05", "B06", "B07")

# The first that matches counts.
PRODUCERS = (
    replace(
        _HLS_S30,
        name="HLS L30",
        pattern=r"(?i)HLS[._-]?2?[._-]?L30",
        layers=r"^(?!.*\b(b08|b8a|b12)\b).*\bb05\b.*fmask|\btir[12]\b",
        platform="L30",
    ),
    _HLS_S30,
    Producer(
        "Landsat 4 to 7",
        r"(?<![A-Za-z])L[ETM]0[1-7]_|(?i:landsat[-_ ]?[1-7](?!\d))",
        refusal=_USE_KNOWN,
    ),
    Producer(
        "Landsat Level-1, which shows the top of the atmosphere",
        r"L[CO]0[89]_L1|L[CO]0[89]/C0\d/T\w+TOA",
        refusal=_USE_KNOWN,
    ),
    Producer(
        "Landsat Collection 2",
        r"L[CO]0[89](_L2S[PR]_|/C02/T\d_L2)|landsat-c2-l2",
        layers=r"\bsr_b\d|\bqa_pixel",
        platform="Landsat",
        encoding=Encoding(LANDSAT.scale, LANDSAT.offset),
        esa_offset=0,
        date=(r"_L2S[PR]_\d{6}_(\d{8})_", "%Y%m%d"),
        unused=r"_(ST|QA|SR_QA)_(?!PIXEL)",
    ),
    Producer(
        "Level-1C, which shows the top of the atmosphere",
        r"L1C|(?i:level[-_ ]?1c|-l1c)|^S2[A-Z]1C_|_TOA(?![A-Za-z])|COPERNICUS/S2(_HARMONIZED)?\b"
        r"|^T\w{5}_\d{8}T\d{6}_B\w\w\.jp2$",  # in Level-2A the resolution follows the band
        folder=r"MSIL1C_",
        layers=r"\bb10\b.*\b(b12|b8a)\b",  # Level-2A has no band 10
        refusal=_USE_LEVEL_2A,
    ),
    Producer(
        "Landsat of an unknown product",
        ANY_LANDSAT,
        layers=r"^(?!.*\b(b8a|b12|scl)\b)(.*\bb10\b|(?!.*\b(b08|nir)).*\bb05\b)",
        refusal=_USE_KNOWN,
    ),
    Producer(
        "from another sensor (MODIS, VIIRS, PlanetScope, Sentinel-1 or 3, SPOT, VENuS or CBERS)",
        r"MODIS|VIIRS|M[OYC]D(09|13|43)|VNP\d\d|AnalyticMS|PlanetScope|^S[13][A-D]_"
        r"|^SENTINEL-[13]_|^SPOT\d|^VENUS|CBERS",
        refusal=_USE_KNOWN,
    ),
    Producer(
        "Theia",
        r"^SENTINEL2[A-Z]_\d{8}-\d{6}-\d{3}_L2A_",
        encoding=Encoding(no_data=(-10_000,)),
        esa_offset=0,
        date=(r"_(\d{8}-\d{6})-", "%Y%m%d-%H%M%S"),
        masks={"clm": "CLM"},
        unused=r"_(ATB|EDG|MG2|SAT|IAB|IAO|DFP|DTF|QKL|PIX)_",
        second_choice=r"_SRE_",  # not corrected for slope
        credit="Level-2A data processed by CNES for the Theia data centre",
    ),
    Producer(
        "sen2r",
        rf"{_SEN2R}10\.",
        stack=(*_UP_TO_RED_EDGE, "B08", "B09", "B11", "B12"),
        unused=r"(?<!_BOA|_SCL)_\d\d\.\w+$",
    ),
    Producer(
        "sen2r",
        rf"{_SEN2R}[26]0\.",
        stack=(*_UP_TO_RED_EDGE, "B8A", "B09", "B11", "B12"),
        unused=r"(?<!_BOA|_SCL)_\d\d\.\w+$",
    ),
    Producer("sits", r"^SENTINEL-?2\w?_MSI_", masks={"cloud": "SCL"}),
    Producer(
        "Copernicus Browser",
        r"\d\d[_:]\d\d_Sentinel-2_L2A_|Sentinel-2_L2A_B\w\w_\(?Raw",
        encoding=Encoding(scale=1 / 65_535),
        esa_offset=0,
        has_data_band=True,
        unused=r"^(?!.*_\(?Raw)",  # pictures, that of the scene classification too
    ),
    Producer(
        "ESA product",
        r"MSIL2A_",
        folder=r"MSIL2A_|\.SAFE$",
        unused=r"^MSK_|_PVI|_(TCI|AOT|WVP|CLD|SNW)_",
    ),
)
# Earth Engine, Xee, openEO, odc-stac and stackstac, and files that the user has named.
PLAIN = Producer(
    "dated files",
    "",
    encoding=Encoding(SENTINEL_2.scale, SENTINEL_2.offset),
    unused=r"(?i)(?<![a-z])(tci|aot|wvp|visual|pvi|qa60|cldprb|snwprb|datamask)(?![a-z])",
)

_KNOWN_NAMES = {
    name
    for sensor in SENSORS
    for names in (*sensor.assets.values(), *(mask.names for mask in sensor.masks.values()))
    for name in names
} | {"clm", "tir1", "tir2"}
_LONGEST_FIRST = "|".join(sorted(_KNOWN_NAMES - {"cloud"}, key=lambda name: (-len(name), name)))
_NAME_IN_TEXT = re.compile(rf"(?<![a-z0-9])({_LONGEST_FIRST}|b\d\d?)(?![a-z0-9])")


def producer_of(text: str, folders: Sequence[str] = ()) -> Producer:
    """By a file's name, or else by the names of the `folders` above it, nearest first."""
    for producer in PRODUCERS:
        if re.search(producer.pattern, text, re.MULTILINE):
            return producer
    for producer in PRODUCERS:
        if producer.folder and any(re.search(producer.folder, folder) for folder in folders):
            return producer
    # The nearest folder may name another sensor or level, unless it also names the right one.
    if folders and not re.search(r"(?i)sentinel.?2(?!.*1c)|s2(?!.*1c)|l2a|hls", folders[0]):
        for producer in PRODUCERS:
            if producer.refusal and re.search(producer.pattern, folders[0]):
                return producer
    return PLAIN


def with_layers(producer: Producer, names: Iterable[str]) -> Producer:
    """Where a scene's name says little or nothing, the names of its layers may give it away."""
    if producer is not PLAIN and producer.pattern != ANY_LANDSAT:
        return producer
    text = " ".join(sorted(map(plain_name, names)))
    return next((p for p in PRODUCERS if p.layers and re.search(p.layers, text)), producer)


def is_known(name: str) -> bool:
    """Whether a plain name is that of some sensor's band or mask."""
    return name in _KNOWN_NAMES or bool(re.fullmatch(r"b\d\d", name))


def plain_name(name: str) -> str:
    """A layer's name in lower case, with two digits and no resolution: `B4_10m` is `b04`."""
    bare = re.sub(r"(_\d\dm|\s*\(.*\))$", "", name.strip().lower())
    return re.sub(r"^b(\d)$", r"b0\1", bare)


def layer_in(file_stem: str) -> str | None:
    """The last name of a band or mask within a file's name."""
    if found := _NAME_IN_TEXT.findall(file_stem.lower()):
        return plain_name(found[-1])
    return "cloud" if re.search(r"(?i)(^|_)cloud(_\d|$)", file_stem) else None


def layers_among(
    names: Collection[str], sensor: Sensor, own_masks: Mapping[str, str] | None = None
) -> dict[str, str]:
    """For each band and mask of the sensor, which of the `names` holds it."""
    by_plain = {plain_name(name): name for name in sorted(names, reverse=True)}  # finest last
    assets = sensor.assets
    if "b8a" in by_plain and "b05" not in by_plain:  # as in a cube that was fetched from Landsat
        assets = {band: SENTINEL_2.assets[band] for band in assets}
    layers = {
        mask: by_plain.pop(name) for name, mask in (own_masks or {}).items() if name in by_plain
    }
    masks = {name: mask.names for name, mask in sensor.masks.items()}
    for layer, aliases in {**assets, **masks}.items():
        if found := [by_plain[alias] for alias in aliases if alias in by_plain]:
            layers[layer] = found[0]
    return layers


def platform_named(text: str) -> str | None:
    """`S2A` or `L8`, from the ways in which catalogues and products spell them."""
    if match := re.search(r"(?i)(?<![a-z0-9])s(?:entinel)?[-_ ]?2([a-d])(?![a-z])", text):
        return f"S2{match[1].upper()}"
    if match := re.search(r"(?i)(?:(?<![a-z])l[co]0|landsat[-_ ]?)([89])(?!\d)", text):
        return f"L{match[1]}"
    return None
