"""Find the layer that is meant in a vector file, a zip or a KML file."""

import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from kgvsf.errors import InputError
from kgvsf.wording import listing

MAX_KML_BYTES = 200_000_000
MOST_NAMED_LAYERS = 20

_IN_ZIPS = (".shp", ".gpkg", ".geojson", ".json", ".fgb", ".gml", ".tab", ".gdb", ".kml")
_POLYGON_OR_RING = re.compile(rb"<((?:\w+:)?)(Polygon|LinearRing)\b[^>]*(?<!/)>.*?</\1\2\s*>", re.S)


@dataclass(frozen=True)
class Layer:
    """A layer with shapes, and what GDAL opens to read it."""

    name: str
    dataset: str | bytes  # a path, or the text of a KML file
    index: int
    folder: str = ""  # within a zip

    @property
    def is_kml(self) -> bool:
        """Whether it is a folder of a KML file."""
        return isinstance(self.dataset, bytes)

    @property
    def full_name(self) -> str:
        """Tells apart layers of one name in several folders of a zip."""
        return str(PurePosixPath(self.folder, self.name))


def chosen_layers(path: Path, name: str | None) -> list[Layer]:
    """The layer with that name, or the only one. With no name, all the folders of a KML file."""
    layers = _layers_of(path)
    if not layers:
        raise InputError(f"{path} has no layer with shapes. Export one as a GeoPackage.")
    names = [layer.name for layer in layers]
    if len(set(names)) < len(names):
        names = [layer.full_name for layer in layers]
    if name is None and (len(layers) == 1 or all(layer.is_kml for layer in layers)):
        return layers
    if name is None:
        cause = f"has {len(layers)} layers with shapes:"
    else:
        found = [layer for layer in layers if name in (layer.name, layer.full_name)]
        found = found or [layer for layer in layers if layer.name.casefold() == name.casefold()]
        if len(found) == 1:
            return found
        cause = f"has no single layer '{name}' among"
    raise InputError(
        f"{path} {cause} {listing(names, MOST_NAMED_LAYERS)}. Name one, as in "
        f'"{path.name}|layername={names[0]}".'
    )


def _layers_of(path: Path) -> list[Layer]:
    suffix = path.suffix.lower()
    try:
        if suffix in (".zip", ".kmz"):
            return _in_zip(path)
        if suffix == ".kml":
            _check_kml_size(path, path.stat().st_size)
            return _in_dataset(_with_polygons(path.read_bytes()))
    except (OSError, zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
        raise InputError(f"Cannot read {path} ({error}). Copy or download it again.") from error
    return _in_dataset(str(path))


def _in_dataset(dataset: str | bytes, folder: str = "") -> list[Layer]:
    import pyogrio

    listed = enumerate(pyogrio.list_layers(dataset))
    return [Layer(name, dataset, index, folder) for index, (name, shapes) in listed if shapes]


def _in_zip(path: Path) -> list[Layer]:
    import pyogrio

    layers = []
    with zipfile.ZipFile(path) as archive:
        if any(member.flag_bits & 1 for member in archive.infolist()):
            raise InputError(f"{path} has a password. Unpack it, and give the file inside.")
        # A file geodatabase is a folder.
        names = (re.sub(r"(?i)(\.gdb)/.*", r"\1", name) for name in archive.namelist())
        for name in dict.fromkeys(names):
            member = PurePosixPath(name.replace("\\", "/"))
            suffix = member.suffix.lower()
            if suffix not in _IN_ZIPS or member.name.startswith("."):
                continue
            dataset: str | bytes = f"/vsizip/{{{path.absolute().as_posix()}}}/{member}"
            if suffix == ".kml":
                _check_kml_size(path, archive.getinfo(name).file_size)
                dataset = _with_polygons(archive.read(name))
            try:
                layers += _in_dataset(dataset, str(member.parent))
            except pyogrio.errors.DataSourceError:
                if suffix != ".json":  # which is as often a description of the data
                    raise
    return layers


def _check_kml_size(path: Path, size: int) -> None:
    if size > MAX_KML_BYTES:
        raise InputError(
            f"{path} has over {MAX_KML_BYTES // 10**6} MB of KML. Export it as a GeoPackage."
        )


def _with_polygons(kml: bytes) -> bytes:
    """A ring with no polygon around it gets one, or GDAL would read no shape."""

    def wrapped(match: re.Match[bytes]) -> bytes:
        if match[2] == b"Polygon":
            return match[0]
        return match.expand(rb"<\1Polygon><\1outerBoundaryIs>\g<0></\1outerBoundaryIs></\1Polygon>")

    return _POLYGON_OR_RING.sub(wrapped, kml)
