"""Recognise our files where no provenance lists them: version 0.1.0's, or if it was deleted.

Their content shows that they are ours. Whether they were changed is told by their times, and for
the files that are made to be edited, by their content too.
"""

import glob
import re
import sqlite3
from pathlib import Path

from kgvsf.outputs.digests import geopackage, read_provenance
from kgvsf.outputs.naming import ATTRIBUTE_TABLE, OutputName, is_raster, suffix_of, with_suffix

_RASTER_ENDING = (
    r"(\.\d{4}-\d\d-\d\d)?(\.(quality|ndvi|change|difference|confidence|preview|wetness))?"
)
_ENDINGS = re.compile(
    rf"{_RASTER_ENDING}\.(tif|qml)|\.tiff?\.aux\.xml|\.(json|html|csv|ics|classifier)"
    r"|\.parcels\.(csv|dates\.csv|html)|\.(parcels|sample|label-next|predictions)\.gpkg"
    r"|adaptation\.(json|html)|(kgvsf|prithvi)\.(json|safetensors)"
)
# What the start of each kind of file holds.
_SIGNATURES = {
    ".html": rb'(?s)^<!doctype html>.*<p class="verdict">',
    ".ics": rb"PRODID:-//KG-VSF//",
    ".classifier": rb'"kgvsf": ?"\{\\"format',
    ".csv": rb"^(date,mean_ndvi,observed_share|date,p_clear,p_first_clear|rank,date,score,latent_"
    rb"|date,soil_moisture,low,high,percentile,normal_low|class,pixel_count_hectares)",
    ".parcels.csv": rb"^[^\n]*feature,(kgvsf_)*status,(kgvsf_)*message",
    ".parcels.dates.csv": rb"^[^\n]*feature,(kgvsf_)*date,",
}
_STYLE = rb'(?s)<!DOCTYPE[^>]*>\s*<qgis version="3.40.0" styleCategories="Symbology\|Temporal">.*</qgis>\s*'
_START_BYTES = 2**16
# The columns of layers that are made to be filled in, after the id and the shape.
_BLANK_FORMS = {".sample.gpkg": ["reference", "stratum"], ".label-next.gpkg": ["rank", "doubt"]}
COPYING_SECONDS = 2  # files that are copied together get times this far apart, in any order


def unlisted_files(output: OutputName) -> dict[str, bool]:
    """The endings of our files of that name, and whether each is unchanged."""
    names = (path.name for path in output.folder.glob(f"{glob.escape(output.stem)}*"))
    endings = [name[len(output.stem) :] for name in names]
    ours = [e for e in endings if _ENDINGS.fullmatch(e) and _is_ours(output, e)]
    finished = _finished_at(output, ours)
    return {ending: _is_unchanged(output, ending, finished) for ending in ours}


def _is_ours(output: OutputName, ending: str) -> bool:
    path = output.file(ending)
    if not path.is_file() or _belongs_to_another_output(output, ending):
        return False
    if ending == output.provenance:
        return read_provenance(path) is not None
    if is_raster(ending):
        return _is_our_raster(path)
    if ending.endswith(ATTRIBUTE_TABLE):
        return _is_our_raster(output.file(ending.removesuffix(ATTRIBUTE_TABLE)))
    if suffix_of(ending) == ".qml":
        raster = output.main if ending == ".qml" else with_suffix(ending, ".tif")
        return _is_our_style(path) or _is_our_raster(output.file(raster))
    if suffix_of(ending) == ".gpkg":
        return "kgvsf_fid" in _columns_of(path)
    if ending.startswith(("kgvsf.", "prithvi.")):
        card = output.file(with_suffix(ending, ".json"))
        return card.is_file() and b'"fingerprint_dates"' in card.read_bytes()
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    return bool(re.search(_SIGNATURES.get(ending) or _SIGNATURES[suffix_of(ending)], start))


def _belongs_to_another_output(output: OutputName, ending: str) -> bool:
    """A user may well have named outputs `farm.2024-06-03.tif` and `farm.tif`."""
    if output.is_folder:
        return False
    if ending == ".tif":
        return output.is_users_choice
    word = ending.split(".")[1]
    return ending.count(".") > 1 and read_provenance(output.file(f".{word}.json")) is not None


def _finished_at(output: OutputName, endings: list[str]) -> float:
    """When the run wrote its last file: the provenance, or after that the parcels' report."""
    times = {ending: output.file(ending).stat().st_mtime for ending in endings}
    if not times:
        return 0
    report = with_suffix(output.provenance, ".html")
    closing = times.get(output.provenance) or times.get(report)
    if closing is None:
        return min(times.values()) + COPYING_SECONDS
    finished = max(closing, times.get(".parcels.html", 0))
    rasters = [output.path, *(output.file(ending) for ending in endings if is_raster(ending))]
    was_copied = any(path.is_file() and path.stat().st_mtime > closing for path in rasters)
    return finished + COPYING_SECONDS if was_copied else finished


def _is_unchanged(output: OutputName, ending: str, finished: float) -> bool:
    path = output.file(ending)
    log = Path(f"{path}-wal")
    if path.stat().st_mtime > finished or (log.exists() and log.stat().st_size):
        return False
    if ending in _BLANK_FORMS:
        return _columns_of(path)[2:] == _BLANK_FORMS[ending] and not _has_references(path)
    return suffix_of(ending) != ".qml" or _is_our_style(path)


def _is_our_style(path: Path) -> bool:
    return bool(re.fullmatch(_STYLE, path.read_bytes()))


def _is_our_raster(path: Path) -> bool:
    import rasterio

    try:
        with rasterio.open(path, driver="GTiff") as raster:
            return "KGVSF" in raster.tags()
    except rasterio.errors.RasterioError:
        return False


def _columns_of(path: Path) -> list[str]:
    query = "SELECT name FROM gpkg_contents, pragma_table_info(gpkg_contents.table_name)"
    try:
        with geopackage(path) as database:
            return [name for (name,) in database.execute(query)]
    except sqlite3.Error:
        return []


def _has_references(path: Path) -> bool:
    import pyogrio

    about, _, _, columns = pyogrio.raw.read(path, columns=["reference"], read_geometry=False)
    return len(about["fields"]) > 0 and any(columns[0])
