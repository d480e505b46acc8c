import os

import pytest


@pytest.fixture
def plugin():
    from qgis.utils import active_plugins, loadPlugin, plugins, startPlugin

    if "kgvsf_qgis" not in active_plugins:
        assert loadPlugin("kgvsf_qgis")
        assert startPlugin("kgvsf_qgis")
    return plugins["kgvsf_qgis"]


@pytest.fixture
def load(plugin):
    """Runs an algorithm on the test cube as the Toolbox does, and returns the layers by name."""
    import processing
    from qgis.core import QgsProject

    def load(algorithm, **inputs):
        QgsProject.instance().clear()
        usual = {
            "IMAGERY": os.environ["TEST_CUBE"],
            "WEATHER": "none",
            "OUTPUT": "TEMPORARY_OUTPUT",
        }
        processing.runAndLoadResults(f"kgvsf:{algorithm}", usual | inputs)
        return {layer.name(): layer for layer in QgsProject.instance().mapLayers().values()}

    return load
