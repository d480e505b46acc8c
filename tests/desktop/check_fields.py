"""What the plugin tells the engine about a layer."""

import json

import pytest
from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsVectorLayer,
)


@pytest.fixture
def sent(plugin):
    """The GeoJSON that a crop map sends for its labels."""
    from kgvsf_qgis.algorithms.crop_map import CropMap
    from kgvsf_qgis.algorithms.fields import read_fields

    def sent(labels):
        algorithm = CropMap().create()
        context = QgsProcessingContext()
        context.setProject(QgsProject.instance())
        return read_fields(algorithm, {"LABELS": labels}, context)["labels"]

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
