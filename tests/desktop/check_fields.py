"""What the plugin tells the engine about a layer."""

import json

import pytest
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QByteArray, QDate, QDateTime, Qt, QTime


@pytest.fixture
def sent(plugin):
    """The GeoJSON that a crop map sends for its labels."""
    from kgvsf_qgis.algorithms.fields import read_fields

    def sent(labels):
        algorithm = QgsApplication.processingRegistry().createAlgorithmById("kgvsf:cropmap")
        context = QgsProcessingContext()
        context.setProject(QgsProject.instance())
        return read_fields(algorithm, algorithm.task.parameters, {"LABELS": labels}, context)[
            "labels"
        ]

    yield sent
    QgsProject.instance().clear()


def test_a_layer_names_its_file_however_it_is_given(sent, tmp_path):
    path = tmp_path / "my crops.geojson"
    point = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [3, 51]}}
    path.write_text(json.dumps({"type": "FeatureCollection", "features": [point, point]}))
    address = f"{path}|layername=my crops"
    layer = QgsProject.instance().addMapLayer(QgsVectorLayer(address, "Crops"))
    layer.selectByIds([1])
    selected = QgsProcessingFeatureSourceDefinition(layer.id(), selectedFeaturesOnly=True)
    for given in (layer, layer.id(), "Crops", address, selected):
        assert (sent(given)["name"], sent(given)["source"]) == ("Crops", str(path))
    assert len(sent(selected)["features"]) == 1
    QgsProject.instance().clear()
    for given in (str(path), address, QgsProcessingFeatureSourceDefinition(str(path))):
        assert (sent(given)["name"], sent(given)["source"]) == ("my crops", str(path))


def test_a_table_of_places_names_its_file(sent, tmp_path):
    path = tmp_path / "Maïs 2021.csv"
    path.write_text("x,y,crop\n3,51,maize\n")
    address = f"{path.as_uri()}?type=csv&xField=x&yField=y&crs=EPSG:4326"
    layer = QgsProject.instance().addMapLayer(QgsVectorLayer(address, "Table", "delimitedtext"))
    assert sent(layer.id())["source"] == str(path)


def test_a_layer_in_memory_has_no_file(sent):
    layer = sent(QgsVectorLayer("Point?crs=EPSG:4326", "Scratch", "memory"))
    assert layer["name"] == "Scratch"
    assert "source" not in layer


def test_attributes_keep_their_types_and_digits(sent):
    fields = {
        "parcel:int8": (12345678901234901, "integer", 12345678901234901),
        "organic:boolean": (True, "boolean", True),
        "area:double": (2.0, "real", 2),
        "sown:date": (QDate(2021, 4, 3), "date", "2021-04-03"),
        "seen:datetime": (
            QDateTime.fromString("2021-05-06T07:08:09Z", Qt.DateFormat.ISODate),
            "datetime",
            "2021-05-06T07:08:09.000Z",
        ),
        "opens:time": (QTime(7, 30), "text", "07:30:00.000"),
        "crops:string[]": (["rye"], "text", ["rye"]),
        "photo:binary": (QByteArray(b"\x00\xff"), "text", "00ff"),
    }
    given, kinds, expected = (list(part) for part in zip(*fields.values()))  # noqa: B905
    address = "Point?crs=EPSG:4326" + "".join(f"&field={field}" for field in fields)
    layer = QgsVectorLayer(address, "Farm", "memory")
    filled, blank = QgsFeature(layer.fields()), QgsFeature(layer.fields())
    filled.setAttributes(given)
    layer.dataProvider().addFeatures([filled, blank])
    geojson = sent(layer)
    assert list(geojson["field_types"].values()) == kinds
    values = [list(feature["properties"].values()) for feature in geojson["features"]]
    assert values == [expected, [None] * len(fields)]


def test_the_panel_measures_a_field_across_the_antimeridian(plugin):
    from kgvsf_qgis.panel.area import hectares, polygon_layer

    ring = "179.997 -16.8, -179.997 -16.8, -179.997 -16.795, 179.997 -16.795, 179.997 -16.8"
    degrees = QgsCoordinateReferenceSystem("EPSG:4326")
    field = polygon_layer(QgsGeometry.fromWkt(f"POLYGON(({ring}))"), degrees)
    assert hectares(field) == pytest.approx(35.4, abs=0.1)
