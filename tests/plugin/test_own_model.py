"""From a catalogue to a corpus, to a model, to a map made with it in `qgis_process`."""

import hashlib
import json

import numpy as np
import shapely

from kgvsf.cli import main
from tests.support import landscape
from tests.support.files import layer, pixels, saved


def test_a_model_trained_on_gathered_places_fills_cloud(profile, catalogue, tmp_path):
    place = shapely.Point(landscape.WEST + 900, landscape.NORTH - 900)
    places = saved(tmp_path / "places.geojson", layer([place]))
    corpus, model = tmp_path / "corpus", tmp_path / "model"
    assert main(["corpus", f"--places={places}", f"--output={corpus}"]) == 0
    assert (
        main(["pretrain", f"--corpus={corpus}", f"--output={model}", "--steps=5", "--batch=2"]) == 0
    )

    area = landscape.grid(40, west=landscape.WEST + 500).boundingbox
    result = profile.run(
        "cloudfill",
        EXTENT=f"{area.left},{area.right},{area.bottom},{area.top} [EPSG:{landscape.EPSG}]",
        DATE="2021-06-10",
        MODEL=model,
        OUTPUT=tmp_path / "map.tif",
    )
    assert {1, 2} <= set(np.unique(pixels(result["QUALITY"], "source")))
    digest = hashlib.sha256((model / "kgvsf.safetensors").read_bytes()).hexdigest()[:16]
    (provenance,) = tmp_path.glob("map*.json")
    assert digest in json.loads(provenance.read_text("utf-8"))["model"].values()
