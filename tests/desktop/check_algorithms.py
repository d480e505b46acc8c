"""The algorithms that are made from the requests: their dialogs, checks and layers."""

import json
import os
from pathlib import Path

import pytest
from qgis.core import NULL, Qgis, QgsApplication, QgsProcessingContext
from qgis.gui import QgsGui, QgsProcessingGui

EXTENT = "3,3.1,50,50.1 [EPSG:4326]"
JOB = {"EXTENT": EXTENT, "START": "2021-04-01", "END": "2021-08-01", "OUTPUT": "TEMPORARY_OUTPUT"}


@pytest.fixture
def algorithm(plugin):
    return lambda name: QgsApplication.processingRegistry().createAlgorithmById(f"kgvsf:{name}")


@pytest.fixture
def sent(algorithm):
    from kgvsf_qgis.algorithms.fields import read_fields

    def sent(name, **values):
        made = algorithm(name)
        return read_fields(made, made.task.parameters, values, QgsProcessingContext())

    return sent


def names_with(flag, algorithm):
    return {p.name() for p in algorithm.parameterDefinitions() if p.flags() & flag}


def test_every_algorithm_has_a_group_and_tags_and_every_field_its_help(plugin):
    algorithms = QgsApplication.processingRegistry().providerById("kgvsf").algorithms()
    assert {a.group() for a in algorithms} == {"Images", "Crops and soil", "Acquisitions", "Engine"}
    assert all(a.tags() for a in algorithms)
    tasks = [a for a in algorithms if a.group() != "Engine"]
    unexplained = {p.name() for a in tasks for p in a.parameterDefinitions() if not p.help()}
    assert unexplained == {"OUTPUT"}


def test_a_dialog_hides_what_its_task_does_not_use_and_scripts_can_still_give_it(algorithm, sent):
    hidden = Qgis.ProcessingParameterFlag.Hidden
    assert names_with(hidden, algorithm("cloudfill")) == set()
    assert names_with(hidden, algorithm("anomalies")) == {"PARCELS", "SCHEDULER"}
    assert {"WEATHER", "WEATHER_KEY", "DEVICE"} < names_with(hidden, algorithm("passes"))
    assert sent("anomalies", SCHEDULER="tcp://here:1")["scheduler"] == "tcp://here:1"


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("nextcleardate", {"HORIZON": 181}, "(HORIZON) cannot be 181. Give a number: 1 to 180."),
        ("nextcleardate", {"MIN_CLEAR": 0}, "above 0 and at most 1"),
        ("cropmap", {"START": None}, "'From' (START) is needed: the first day."),
        ("cropmap", {"CLUSTERS": "41"}, "2 to 40"),
        ("cloudfill", {"SCALE": "0,0001"}, "(SCALE) cannot be 0,0001"),
        ("cloudfill", {"SCALE": 0}, "above 0"),
        ("cloudfill", {"OFFSET": -1000}, "at least 0"),
        ("cloudfill", {"INDICES": "ndmi,greenness"}, "INDICES"),
        ("cloudfill", {"AOI": "fields.gpkg"}, "Leave EXTENT or AOI empty"),
        ("soilmoisture", {"PROBES": "a.csv", "PROBE_LAYER": "b.gpkg"}, "PROBES or PROBE_LAYER"),
    ],
)
def test_the_dialog_refuses_a_bad_value(algorithm, name, values, message):
    assert algorithm(name).checkParameterValues(JOB, QgsProcessingContext())[0]
    is_valid, said = algorithm(name).checkParameterValues(JOB | values, QgsProcessingContext())
    assert not is_valid
    assert message in said


def test_a_needed_attribute_is_asked_for_and_not_preset(algorithm):
    regression = algorithm("fieldregression")
    assert "VALUE_FIELD" in names_with(Qgis.ProcessingParameterFlag.Optional, regression)
    is_valid, said = regression.checkParameterValues(JOB | {"RECORDS": "a"}, QgsProcessingContext())
    assert not is_valid
    assert "(VALUE_FIELD) is needed" in said


@pytest.mark.parametrize(
    ("given", "expected"), [(0, "0"), ("0", "0"), (1000.0, "1000"), ("", None), (None, None)]
)
def test_an_offset_of_zero_stays_zero_and_an_unset_one_unset(algorithm, sent, given, expected):
    fill = algorithm("cloudfill")
    context = QgsProcessingContext()
    assert fill.checkParameterValues(JOB | {"OFFSET": given}, context)[0]
    assert sent("cloudfill", OFFSET=given).get("offset") == expected
    wrapper = QgsGui.processingGuiRegistry().createParameterWidgetWrapper(
        fill.parameterDefinition("OFFSET"), QgsProcessingGui.WidgetType.Standard
    )
    widget = wrapper.createWrappedWidget(context)
    wrapper.setParameterValue(given, context)
    assert sent("cloudfill", OFFSET=wrapper.parameterValue()).get("offset") == expected
    widget.deleteLater()


@pytest.mark.parametrize("given", ["ndmi,nbr", ["ndmi", "nbr"]])
def test_several_indices_can_be_given(algorithm, sent, given):
    values = JOB | {"INDICES": given}
    assert algorithm("cloudfill").checkParameterValues(values, QgsProcessingContext())[0]
    assert sent("cloudfill", **values)["indices"] == given


def test_a_parameter_left_as_null_is_unset(sent):
    fields = sent("cloudfill", EXTENT=EXTENT, AOI=NULL, INDICES=NULL, OFFSET=NULL)
    assert fields["aoi"] == [3, 50, 3.1, 50.1]
    assert not {"indices", "offset"} & set(fields)


def test_a_relative_path_is_read_from_the_present_folder_by_a_warm_engine(load, monkeypatch):
    cube = Path(os.environ["TEST_CUBE"])
    for folder in (cube.parent, cube.parent.parent):
        monkeypatch.chdir(folder)
        layers = load("cloudfill", DATE="2021-06-10", IMAGERY=str(cube.relative_to(folder)))
        assert "Cloud fill 2021-06-10" in layers


def test_layers_are_stacked_in_order_with_one_for_each_index(algorithm):
    roles = ("output", "quality", "ndvi", "nbr", "change", "parcels", "table", "report")
    result = {role: f"{role}.tif" for role in roles}
    layers = algorithm("cloudfill")._layers({"date": "2021-06-10"}, result)
    assert [name.removeprefix("Cloud fill 2021-06-10") for name in layers.values()] == [
        ": observed or modelled",
        "",
        ": Parcels",
        ": NDVI",
        ": NBR",
    ]


def test_indices_load_and_only_a_field_that_was_changed_warns(load):
    layers = load("cloudfill", DATE="2021-06-10", INDICES=["ndmi"], STEP=5, DEVICE="auto")
    assert {name.removeprefix("Cloud fill 2021-06-10") for name in layers} == {
        "",
        ": observed or modelled",
        ": NDMI",
    }
    record = Path(layers["Cloud fill 2021-06-10"].source()).with_suffix(".json")
    warnings = json.loads(record.read_text("utf-8"))["warnings"]
    assert [warning.split()[0] for warning in warnings if "no effect" in warning] == ["step"]
