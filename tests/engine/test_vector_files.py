"""Vector files as they are published and passed around."""

import zipfile

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely

from kgvsf import InputError
from kgvsf.sources.vectors.area import read_area
from kgvsf.sources.vectors.features import read_features
from tests.support.tables import Log, workbook

FIELDS = [shapely.box(x, 50, x + 0.01, 50.01) for x in (3, 3.02, 3.04)]


def write(path, shapes, layer=None):
    names = np.array([f"Field {n}" for n in range(len(shapes))], object)
    options = {"layer": layer, "crs": "EPSG:4326", "geometry_type": "Polygon"}
    pyogrio.raw.write(path, shapely.to_wkb(shapes), [names], ["name"], **options)


def zipped(path, folder, **layers):
    """A shapefile for each of `layers`, with what a Mac and a publisher add."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{folder}/about.json", '{"licence": "open"}')
        for name, shapes in layers.items():
            write(path.with_name(f"{name}.shp"), shapes)
            for part in path.parent.glob(f"{name}.*"):
                archive.write(part, f"{folder}/{part.name}")
                archive.writestr(f"__MACOSX/{folder}/._{part.name}", "resource fork")
    return path


def test_a_shapefile_is_found_in_the_folders_of_a_zip(tmp_path):
    features = read_features(zipped(tmp_path / "register.zip", "2021/Région", parcels=FIELDS))
    assert shapely.equals(features.geometries, FIELDS).all()
    assert features.columns["name"] == ["Field 0", "Field 1", "Field 2"]


@pytest.mark.parametrize("name", ["farm.gpkg", "farm.zip"])
def test_one_of_several_layers_is_named_as_in_qgis(tmp_path, name):
    write(tmp_path / "farm.gpkg", FIELDS[:2], "fields")
    write(tmp_path / "farm.gpkg", FIELDS[2:], "ponds")
    zipped(tmp_path / "farm.zip", "farm", fields=FIELDS[:2], ponds=FIELDS[2:])
    with pytest.raises(InputError, match=rf'fields, ponds. Name one, as in "{name}\|layername='):
        read_features(tmp_path / name)
    assert read_area(tmp_path / f"{name}|layername=ponds", "EPSG:4326").geometry.equals(FIELDS[2])
    with pytest.raises(InputError, match="no single layer 'woods' among fields, ponds"):
        read_features(tmp_path / f"{name}|layername=woods")
    with pytest.raises(InputError, match="Cannot apply 'subset"):
        read_features(tmp_path / f"{name}|layername=fields|subset=name='Field 0'")


@pytest.mark.parametrize("name", ["farm.zip", "farm.kmz", "farm.kml", "farm.xlsx"])
def test_a_damaged_file_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(b"<html>Not found</html>")
    with pytest.raises(InputError, match=name):
        read_features(tmp_path / name)


def placemark(number, *, bare=False):
    points = " ".join(f"{x},{y},0" for x, y in FIELDS[number].exterior.coords)
    shape = f"<LinearRing><coordinates>{points}</coordinates></LinearRing>"
    if not bare:
        shape = f"<Polygon><outerBoundaryIs>{shape}</outerBoundaryIs></Polygon>"
    return f"<Placemark><name>Prés {number}</name>{shape}</Placemark>"


@pytest.mark.parametrize("name", ["farm.kml", "farm.kmz"])
def test_the_folders_of_a_kml_file_are_one_layer_and_bare_rings_are_polygons(tmp_path, name):
    inner = f"<Folder><name>South</name>{placemark(2, bare=True)}</Folder>"
    text = (
        '<?xml version="1.0" encoding="UTF-8"?><kml xmlns="http://www.opengis.net/kml/2.2">'
        f"<Document><Folder><name>North</name>{placemark(0)}{placemark(1, bare=True)}{inner}"
        "</Folder><Folder><name>Empty</name></Folder></Document></kml>"
    )
    (tmp_path / "farm.kml").write_text(text, "utf-8")
    with zipfile.ZipFile(tmp_path / "farm.kmz", "w") as archive:
        archive.writestr("doc.kml", text)
    features = read_features(tmp_path / name)
    assert shapely.equals(features.geometries, FIELDS).all()
    assert features.columns["Name"] == ["Prés 0", "Prés 1", "Prés 2"]
    assert (features.columns["folder"], features.ids) == (["North", "North", "South"], [1, 2, 3])
    assert read_features(tmp_path / f"{name}|layername=South").columns["Name"] == ["Prés 2"]


@pytest.mark.parametrize(
    "text",
    [
        "crop,lon,lat\nMaïs,-3.125,50.5\n007,-3.25,50.75\n",
        "\ufeffSurvey of 2021\n\nLatitude;Longitude;crop\n50,5;-3,125;Maïs\n50,75;-3,25;007\n",
        "X\tY\tcrop\n-3.125\t50.5\tMaïs\n-3.25\t50.75\t007\n",
        "crop,Long (°W),Lat (°N)\nMaïs,3.125,50.5\n007,3.25,50.75\n",
    ],
)
def test_points_are_read_from_a_table(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text, "utf-8")
    features = read_features(tmp_path / "labels.csv", progress=(log := Log()))
    assert shapely.get_coordinates(features.to(4326)).tolist() == [[-3.125, 50.5], [-3.25, 50.75]]
    assert features.column(None, "label_field") == ["Maïs", "007"]
    assert "as longitude" in log.text


def test_points_are_read_from_a_workbook_with_their_types(tmp_path):
    rows = [["lon", "lat", "code", "yield"], [3.125, 50.5, 11, 7.125], [None, None, 12, None]]
    features = read_features(workbook(tmp_path / "labels.xlsx", Points=rows))
    assert [point.wkt for point in features.geometries] == ["POINT (3.125 50.5)", "POINT EMPTY"]
    assert features.columns == {"code": [11, 12], "yield": [7.125, None]}
    assert (features.columns["code"].kind, features.ids) == ("integer", [2, 3])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"crop,x,y\nrye,500000,5600000", "line 2: .* is not a longitude"),
        (b"crop,field\nrye,1", "columns lon and lat"),
        ("crop,lon,lat\nMaïs,3,50".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_table_of_points_in_doubt_is_refused(tmp_path, content, message):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_features(tmp_path / "labels.csv")


def test_a_csv_file_of_shapes_keeps_the_crs_beside_it(tmp_path):
    (tmp_path / "fields.csv").write_text('WKT,crop\n"POINT (500000 5600000)",rye\n')
    (tmp_path / "fields.prj").write_text(pyproj.CRS(32631).to_wkt("WKT1_GDAL"))
    assert read_features(tmp_path / "fields.csv").to(4326)[0].x == pytest.approx(3)
