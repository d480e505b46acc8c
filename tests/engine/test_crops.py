from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
import torch
from pyproj import Transformer
from rasterio.features import shapes
from shapely.geometry import shape

from kgvsf import InputError
from kgvsf.models.networks import spear
from kgvsf.models.store import load_model
from kgvsf.tasks.crops.hectares import adjusted_areas
from tests.support import landscape
from tests.support.files import SHARED, box_of, facts, layer, needs_shared, pixels, rows
from tests.support.scenes import Product, encode

GRID = landscape.grid(168, west=500_160, north=5_600_160)  # seven fields by seven
FIELDS, PEAKS = landscape.fields(GRID)
TRUTH = landscape.crop_of(GRID)
NAMES = np.array(["", "Blé <d'hiver>", "=Maize", "Late beet"])
CROPS = NAMES[((PEAKS - 130) // 30 + 1).astype(int)].tolist()
POINTS = [field.centroid for field in FIELDS]
SEASON = {"start": "2021-03-01", "end": "2021-10-30", "weather": "none"}


@pytest.fixture(scope="module")
def cube(tmp_path_factory):
    fake = landscape.FakeSeries(landscape.dates("2021-03-05", 16, step=15), GRID)
    fake.cloud("2021-06-03", landscape.disc(fake.shape, 80, 80, 50))
    return fake.save(tmp_path_factory.mktemp("crops") / "cube.nc")


@pytest.fixture
def crop_map(run, cube):
    return lambda name="out.tif", **fields: run(
        "crop-map", name, **{"imagery": cube, **SEASON} | fields
    )


def named(result):
    legend = facts(result)["legend"]
    return np.vectorize(lambda code: legend.get(str(code), ""))(pixels(result["output"], "class"))


def test_a_few_points_give_a_map_with_crisp_edges_and_all_its_companions(crop_map):
    result = crop_map(labels=layer(POINTS[:24], crop=CROPS), parcels=layer(FIELDS, name=range(49)))
    mapped = named(result)
    assert (mapped == NAMES[TRUTH]).mean() > 0.85
    right = (mapped == NAMES[TRUTH]).reshape(7, 24, 7, 24)
    assert right[:, [0, -1]].mean() > right[:, 8:16].mean() - 0.02  # a field's outermost rows
    assert 0.5 < np.median(pixels(result["confidence"])) <= 1
    assert set(facts(result)["backtest"]["macro_f1"]) == {
        "result",
        "forest",
        "spectral",
        "spear",
        "kgvsf",
    }
    hectares = {row["class"]: float(row["pixel_count_hectares"]) for row in rows(result["table"])}
    assert hectares["'=Maize"] == pytest.approx((mapped == "=Maize").sum() / 100, rel=0.002)
    assert "Blé &lt;d&#39;hiver&gt;" in Path(result["output"] + ".aux.xml").read_text("utf-8")
    assert pyogrio.read_info(result["label_next"])["features"] == 20
    assert (
        np.mean(
            [
                row["crop"].lstrip("'") == crop
                for row, crop in zip(rows(result["parcel_table"]), CROPS, strict=True)
            ]
        )
        > 0.85
    )


def test_polygons_in_another_crs_and_a_raster_are_labels_too(crop_map, tmp_path):
    to_mercator = Transformer.from_crs(32631, 3857, always_xy=True).transform
    polygons = shapely.transform(FIELDS[:24], to_mercator, interleaved=False)
    codes = [float(NAMES.tolist().index(crop) * 100) for crop in CROPS]
    (tmp_path / "labels.tif").write_bytes(
        encode(GRID, TRUTH * np.uint16(100) * (np.arange(168) < 96))
    )
    for labels in (layer(polygons, 3857, code=codes), tmp_path / "labels.tif"):
        result = crop_map(labels=labels)
        assert (pixels(result["output"], "class") == 100 * TRUTH.astype(int)).mean() > 0.85
        assert facts(result)["legend"]["200"] == "200"


def test_untidy_labels_are_mended_or_named(crop_map):
    shapes = [*POINTS[:20], POINTS[20], shapely.Point(0, 0), POINTS[21], POINTS[21], POINTS[22]]
    crops = [*CROPS[:20], None, "Late beet", "Late beet", "=Maize", "Hops"]
    crops[CROPS.index("Late beet")] = " late  BEET "
    result = crop_map(labels=layer(shapes, Crop=crops, other=crops), label_field="crop")
    assert result["warnings"] == [
        "Left out labels with no class: features 20.",
        "Left out labels outside the area: features 21.",
        "Took 'late BEET', 'Late beet' as one class, 'Late beet'.",
        "Left out labels that give one place different classes: features 22, 23.",
        "Hops: only one labelled place, so it is mapped but cannot be validated.",
    ]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"labels": layer(POINTS[:3], crop=["Maize", "maize ", "MAIZE"])}, "one class only"),
        (
            {"labels": layer([shapely.Point(0, 0)] * 2, crop="ab")},
            "no usable label in the area.*features 0, 1",
        ),
        (
            {"labels": layer(POINTS, crop=CROPS), "label_field": "kind"},
            "no attribute 'kind'.*one of: crop",
        ),
        ({"classifier": __file__}, "Cannot load the classifier"),
        ({"end": "2021-03-25"}, "Only 2 passes"),
    ],
)
def test_unusable_input(crop_map, fields, message):
    with pytest.raises(InputError, match=message):
        crop_map(**fields)


def test_a_classifier_repeats_its_map_serves_another_year_and_measures_strangeness(
    crop_map, tmp_path
):
    first = crop_map("first.tif", labels=layer(POINTS, crop=CROPS))
    assert np.array_equal(named(crop_map(classifier=first["classifier"])), named(first))

    fake = landscape.FakeSeries(landscape.dates("2022-03-10", 16, step=15), GRID)
    fake.counts[:, :, :48] = np.array([500, 600, 400, 200, 100, 80])[:, None, None]  # a lake
    next_year = {
        "imagery": fake.save(tmp_path / "2022.nc"),
        "start": "2022-03-01",
        "classifier": first["classifier"],
    }
    result = crop_map(end="2022-10-30", **next_year)
    assert (named(result)[:48] == "unknown").all()
    assert (named(result) == NAMES[TRUTH])[48:].mean() > 0.85
    assert (
        "unlike the classifier's training: 2" in result["warnings"][0]
        or "training: 3" in result["warnings"][0]
    )
    with pytest.raises(InputError, match="knows a season of 243 days"):
        crop_map(end="2022-06-01", **next_year)


def test_with_no_labels_there_are_clusters_and_no_crop_names(crop_map, services):
    result = crop_map(clusters=3)
    names = list(facts(result)["legend"].values())
    assert [name[:9] for name in names] == ["Cluster 1", "Cluster 2", "Cluster 3", "unknown"]
    assert "not crops" in result["verdict"]
    assert len(np.unique(named(result))) == 3
    assert not services.log


def test_a_drawn_sample_corrects_the_hectares_of_a_biased_map(crop_map):
    biased = [
        "=Maize" if 150 < peak < 190 else crop for crop, peak in zip(CROPS, PEAKS, strict=True)
    ]
    labels = layer(POINTS, crop=biased)
    _, _, shapes, (_, strata) = pyogrio.raw.read(
        crop_map(labels=labels, sample_size=4000)["sample"]
    )
    points = shapely.from_wkb(shapes)
    answers = NAMES[
        (1 + 3 * landscape.scatter(*shapely.get_coordinates(points).T, 240)).astype(int)
    ].tolist()
    result = crop_map(
        labels=labels, validation=layer(points, reference=answers, stratum=strata.tolist())
    )
    maize = next(row for row in facts(result)["hectares"] if row["class"] == "=Maize")
    real = (TRUTH == 2).sum() / 100
    assert (
        abs(maize["adjusted_hectares"] - real)
        < maize["plus_minus_95"]
        < maize["pixel_count_hectares"] - real
    )
    with pytest.raises(InputError, match="no reference at features 0"):
        crop_map(labels=labels, validation=layer(points, reference=[None, *answers[1:]]))


def test_the_worked_example_of_olofsson_et_al():
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    adjusted = adjusted_areas(np.array([18_000, 13_500, 288_000, 580_500]), counts)
    assert adjusted.hectares == pytest.approx([21_158, 11_686, 285_770, 581_386], abs=1)
    assert adjusted.half_width == pytest.approx([6158, 3756, 15_510, 16_282], abs=2)


@pytest.mark.parametrize(("layer_year", "year"), [(2023, 2024), (2020, 2020)])
def test_in_the_us_the_cropland_layer_is_learnt_on_its_own_year(services, run, layer_year, year):
    iowa = landscape.grid(144, 32615, 450_000, 4_650_000)
    for each in {layer_year, year}:
        services.earth_search += [
            Product(day, iowa) for day in landscape.dates(f"{each}-04-01", 8, step=25)
        ]
    services.cropland[layer_year] = lambda box: np.take(
        np.uint8([0, 24, 1, 5]), landscape.crop_of(box, 32615)
    )
    result = run(
        "crop-map", start=f"{year}-04-01", end=f"{year}-09-30", weather="none", **box_of(iowa)
    )
    assert result["verdict"].startswith(
        f"Learnt from the {layer_year} Cropland Data Layer on imagery of {layer_year}"
    )
    assert (
        named(result) == np.array(["", "Winter Wheat", "Corn", "Soybeans"])[landscape.crop_of(iowa)]
    ).mean() > 0.9


@pytest.mark.parametrize(("network", "width"), [("spear", 144), ("kgvsf", 64)])
def test_embeddings_tell_crops_apart(run, cube, network, width):
    result = run("embeddings", imagery=cube, network=network, **SEASON)
    values = pixels(result["output"])
    early, late = values[:, TRUTH == 1], values[:, TRUTH == 3]
    axis = late.mean(1) - early.mean(1)
    assert len(values) == width
    assert np.quantile(axis @ early, 0.9) < np.quantile(axis @ late, 0.1)
    assert pixels(result["preview"]).std((1, 2)).min() > 20


def test_spear_states_are_causal():
    model = load_model(spear.SpearNext, None, torch.device("cpu")).network
    states, seen = torch.randn(2, 12, 32), torch.ones(2, 12, dtype=torch.bool)
    changed = torch.cat([states[:, :7], -states[:, 7:]], 1)
    when = (torch.arange(612, 624), torch.tensor(0))
    first, second = (model.contexts(each, seen, *when) for each in (states, changed))
    assert torch.equal(first[:, :7], second[:, :7])
    assert not torch.allclose(first[:, 7], second[:, 7])


@pytest.mark.parametrize("as_date", [False, True])
def test_field_regression_predicts_parcels_with_no_record_even_in_season(run, cube, as_date):
    values = [
        f"{date(2020, 12, 31) + timedelta(round(p)):%d.%m.%Y}" if as_date else p / 10
        for p in PEAKS.tolist()
    ]
    records = layer(FIELDS, value=[None] * 9 + values[9:])
    result = run(
        "field-regression",
        imagery=cube,
        records=records,
        value_field="value",
        as_of="2021-07-15",
        **SEASON,
    )
    predicted = pyogrio.raw.read(result["predictions"], columns=["predicted"])[3][0][:9]
    days = [day.timetuple().tm_yday for day in predicted.tolist()] if as_date else predicted * 10
    assert abs(days - PEAKS[:9]).mean() < 3
    assert facts(result)["backtest"]["mae"] < 0.2 * facts(result)["backtest"]["baseline_mae"]


def test_large_records_that_differ_little_are_predicted_apart(run, cube):
    records = layer(FIELDS, value=(1_000_000 + PEAKS / 100).tolist())
    result = run("field-regression", imagery=cube, records=records, value_field="value", **SEASON)
    predicted = pyogrio.raw.read(result["predictions"], columns=["predicted"])[3][0]
    assert (predicted - 1_000_000) * 100 == pytest.approx(PEAKS, abs=8)


@needs_shared
def test_an_unlabelled_village_is_unknown_and_the_declared_fields_are_not(run):
    labels = SHARED / "data/labels/belgium-flanders-a.tif"
    with rasterio.open(labels) as raster:
        crop, cover = raster.read()
        fields = [
            (shape(outline), code)
            for outline, code in shapes(crop.astype(np.int32), transform=raster.transform)
            if code in (1200, 2130, 5100, 7900, 9120) and shape(outline).area > 1500
        ]
    result = run(
        "crop-map",
        imagery=SHARED / "data/cubes/belgium-flanders-a.nc",
        labels=layer([outline for outline, _ in fields], crop=[code for _, code in fields]),
        start="2018-03-01",
        end="2018-10-31",
    )
    unknown = pixels(result["output"], "class") == 65_535
    assert unknown[cover == 60].mean() > 0.7
    assert unknown[cover == 11].mean() < 0.05
