import ast
import configparser
import os
import sys
import zipfile

import kgvsf
from kgvsf_qgis.environment import clean_environment


def test_the_zip_has_what_qgis_asks_for(archive):
    with zipfile.ZipFile(archive) as plugin:
        names, metadata = plugin.namelist(), configparser.ConfigParser()
        metadata.read_string(plugin.read("kgvsf_qgis/metadata.txt").decode())
    assert {name.partition("/")[0] for name in names} == {"kgvsf_qgis"}
    assert {
        "kgvsf_qgis/__init__.py",
        "kgvsf_qgis/LICENSE",
        "kgvsf_qgis/constraints.txt",
        f"kgvsf_qgis/{metadata['general']['icon']}",
    } <= set(names)
    assert metadata["general"]["version"] == kgvsf.__version__
    assert all(metadata["general"][key] for key in ("homepage", "repository", "tracker"))
    assert archive.stat().st_size < 25_000_000


def test_the_wheel_carries_weights_and_templates(archive):
    with zipfile.ZipFile(next(archive.parent.glob("*.whl"))) as wheel:
        assert {"kgvsf/weights/kgvsf.safetensors", "kgvsf/outputs/layouts/report.html"} <= set(
            wheel.namelist()
        )


def test_the_plugin_imports_only_qgis_and_the_standard_library(archive):
    with zipfile.ZipFile(archive) as plugin:
        trees = [ast.parse(plugin.read(name)) for name in plugin.namelist() if name.endswith(".py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [
        node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level
    ]
    assert {module.partition(".")[0] for module in modules} - sys.stdlib_module_names == {
        "qgis",
        "processing",
    }


def test_the_engine_inherits_nothing_that_belongs_to_qgis():
    polluted = {
        "PATH": os.pathsep.join(["/opt/qgis/bin", "/usr/bin", "/opt/qgis-tools"]),
        "PYTHONHOME": "/opt/qgis",
        "PythonPath": "/opt/qgis/python",
        "PROJ_LIB": "/usr/share/proj",
        "SSL_CERT_FILE": "/opt/qgis/certs.pem",
        "REQUESTS_CA_BUNDLE": "/etc/company.pem",
        "KGVSF_HOME": "/data",
    }
    assert clean_environment(polluted, ["/opt/qgis", "/usr", ""]) == {
        "PATH": os.pathsep.join(["/usr/bin", "/opt/qgis-tools"]),
        "REQUESTS_CA_BUNDLE": "/etc/company.pem",
        "KGVSF_HOME": "/data",
        "PYTHONUTF8": "1",
        "PYTHONNOUSERSITE": "1",
    }
