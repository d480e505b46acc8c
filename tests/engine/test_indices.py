from pathlib import Path

import numpy as np
import pytest

from kgvsf import InputError
from kgvsf.data.bands import BANDS
from kgvsf.data.indices import INDICES
from tests.support import landscape
from tests.support.files import layer, pixels, rows

DAY = "2021-06-10"
# Of blue 0.03, green 0.06, red 0.04, near infrared 0.40, and shortwave infrared 0.20 and 0.10.
LEAF = np.array([300, 600, 400, 4000, 2000, 1000], np.uint16)
BY_HAND = {
    "ndvi": 0.36 / 0.44,
    "ndmi": 0.2 / 0.6,
    "ndwi": -0.34 / 0.46,
    "nbr": 0.3 / 0.5,
    "evi": 2.5 * 0.36 / (0.4 + 6 * 0.04 - 7.5 * 0.03 + 1),
    "savi": 1.5 * 0.36 / (0.44 + 0.5),
}


@pytest.mark.parametrize("name", INDICES)
def test_each_index_is_its_published_formula_and_no_data_stays_so(name):
    image = np.stack([LEAF, 0 * LEAF], 1)
    assert INDICES[name].of(image, BANDS) == pytest.approx([BY_HAND[name], np.nan], nan_ok=True)


def test_an_index_gets_a_styled_layer_and_a_column(fake, run, tmp_path):
    fake.counts[:] = LEAF[:, None, None]
    parcels = layer(landscape.fields(fake.grid)[0][:2])
    imagery = fake.save(tmp_path / "cube.nc")
    result = run(
        "cloud-fill", imagery=imagery, weather="none", date=DAY, aoi=parcels, indices="NDMI, evi"
    )
    for name in ("ndmi", "evi"):
        assert np.nanmean(pixels(result[name])) == pytest.approx(BY_HAND[name], abs=1e-4)
        assert Path(result[name]).with_suffix(".qml").exists()
        assert float(rows(result["parcel_table"])[0][name]) == round(BY_HAND[name], 3)
    assert "nbr" not in result


def test_an_index_of_a_band_that_the_imagery_lacks_is_refused(fake, run, tmp_path):
    imagery = fake.save(tmp_path / "cube.nc", bands=("B02", "B03", "B04", "B08"))
    with pytest.raises(InputError, match="NDMI needs B8A and B11"):
        run("cloud-fill", imagery=imagery, weather="none", date=DAY, indices=["ndmi"])
