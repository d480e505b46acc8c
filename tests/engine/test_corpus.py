from datetime import date

import netCDF4
import numpy as np
import pandas as pd
import pytest
import shapely
from pyproj import Transformer

from kgvsf.cli import main
from kgvsf.data.bands import BANDS, NIR
from kgvsf.days import day_number
from kgvsf.training import gather
from kgvsf.training.corpus import read_corpus
from tests.support import landscape
from tests.support.files import layer, saved
from tests.support.scenes import Product

START = date(2018, 4, 1)
EARTHNET_NAME = "34HCH_2018-04-01_2018-08-28_57_185_825_953_0_80_12_92.npz"


@pytest.fixture(autouse=True)
def small_places(monkeypatch):
    monkeypatch.setattr(gather, "SIDE_METRES", 320)
    monkeypatch.setattr(gather, "PAUSE_SECONDS", 0)


@pytest.fixture
def places(tmp_path):
    """Two in the imagery, and one far from it."""
    points = [shapely.Point(landscape.WEST + x, landscape.NORTH - 400) for x in (400, 900, 9000)]
    return saved(tmp_path / "places.geojson", layer(points))


@pytest.fixture
def passes(services):
    services.earth_search += [Product(day) for day in landscape.dates("2021-04-01", 8, 10)]
    return services


def test_gathering_resumes_after_an_outage(passes, places, tmp_path, capsys):
    corpus = tmp_path / "corpus"
    command = ["corpus", f"--places={places}", f"--output={corpus}"]
    passes.fault = lambda path: 503 if any(corpus.glob("*/*.safetensors")) else None
    assert main(command) != 0
    assert "Places saved: 1. Run the same command" in capsys.readouterr().err
    (first,) = corpus.glob("*/*.safetensors")
    written = first.stat().st_mtime_ns

    passes.fault = lambda path: None
    assert main(command) == 0
    assert first.stat().st_mtime_ns == written
    sources = read_corpus(corpus)
    assert len(sources) == 2
    site = sources[0].sites[0]
    assert site.days.tolist() == [day_number(product.day) for product in passes.earth_search]
    truth = landscape.ground(
        landscape.grid(32, west=landscape.WEST + 240, north=landscape.NORTH - 240), date(2021, 4, 1)
    )
    assert np.array_equal(site.counts[:, :, 0, :3].permute(2, 0, 1), truth[:3])
    days = site.days.numpy()
    assert site.weather_on(days, ["tmean_c"])[:, 0] == pytest.approx(
        landscape.climate(days)["tmean_c"], abs=0.01
    )

    passes.log.clear()
    assert main(command) == 0
    assert passes.log == []


def test_a_year_without_imagery_gives_no_corpus(passes, places, tmp_path, capsys):
    assert main(["corpus", f"--places={places}", "--year=2020", f"--output={tmp_path / 'c'}"]) != 0
    assert "No place had enough clear imagery" in capsys.readouterr().err


@pytest.mark.parametrize("places", ["global", "cropland"])
def test_random_places_are_screened(passes, tmp_path, monkeypatch, places):
    drawn = next(gather._candidates(places, 1, 0))
    zone = (32601 if drawn[1] > 0 else 32701) + int((drawn[0] + 180) // 6)
    x, y = Transformer.from_crs(4326, zone, always_xy=True).transform(*drawn)
    for product in passes.earth_search:
        product.grid = landscape.grid(96, zone, round(x, -2) - 500, round(y, -2) + 500)
    monkeypatch.setattr(gather, "TRIES_A_PLACE", 1)

    def gathered(name, code):
        monkeypatch.setenv("KGVSF_HOME", str(tmp_path / f"{name}-home"))  # the layer is cached
        passes.cropland[2021] = lambda box: np.full(box.shape.yx, code, np.uint8)
        main(["corpus", f"--places={places}", "--count=1", f"--output={tmp_path / name}"])
        return [path.parent.name for path in (tmp_path / name).glob("*/*.safetensors")]

    assert gathered("maize", 1) == ["train"]
    assert gathered("forest", 141) == ([] if places == "cropland" else ["train"])


def test_neighbours_share_a_split():
    cells = [(lon, lat) for lon in range(-50, 50) for lat in range(-10, 10)]
    splits = [gather.split_of(lon + 0.1, lat + 0.1) for lon, lat in cells]
    assert splits == [gather.split_of(lon + 0.9, lat + 0.9) for lon, lat in cells]
    shares = [splits.count(name) / len(cells) for name in ("train", "validation", "test")]
    assert shares == pytest.approx([0.6, 0.2, 0.2], abs=0.04)


def imported(folder, pattern):
    (folder / "recipe.toml").write_text(f'source = [{{ path = "{pattern}" }}]')
    recipe, output = folder / "recipe.toml", folder / "corpus"
    return main(["corpus", f"--recipe={recipe}", f"--data={folder}", f"--output={output}"])


@pytest.fixture
def minicube():
    """Four bands and a cloud mask as (time, 5, y, x), from the fifth day on."""
    fake = landscape.FakeSeries(landscape.dates("2018-04-05", 30), landscape.grid((32, 40)))
    cloud = np.zeros((30, 1, 32, 40))
    cloud[3, :, :8] = 1
    return np.concatenate([fake.counts[:, :4] / 10_000, cloud], 1)


def assert_holds(corpus, minicube, tolerance):
    ((site,),) = (source.sites for source in read_corpus(corpus))
    assert site.days.tolist() == [day_number(START) + 4 + 5 * n for n in range(30)]
    assert site.has_band.tolist() == [True] * 4 + [False] * 2
    counts = site.counts.permute(2, 3, 0, 1)[:, :4].numpy()
    assert abs(counts - 10_000 * minicube[:, :4]).max() <= tolerance
    assert not site.usable[:8, :, 3].any()
    assert site.usable[20:].all()
    weather = site.weather_on(
        np.array([day_number(START) + 10]), ["precip_mm", "tmean_c", "tmax_c"]
    )
    assert weather[0] == pytest.approx([5, 15, 20], abs=0.05)
    assert site.latitude == pytest.approx(-34, abs=4)


def test_earthnet_minicubes(minicube, tmp_path):
    daily = np.zeros((80, 80, 5, 150), np.float16)
    daily[..., 10] = 0.1, 0.5, 0.65, 0.6, 0.7
    images = minicube.transpose(2, 3, 1, 0).astype(np.float16)
    np.savez(tmp_path / EARTHNET_NAME, highresdynamic=images, mesodynamic=daily)
    assert imported(tmp_path, "*.npz") == 0
    assert_holds(tmp_path / "corpus", minicube, 2)


def test_green_earthnet_minicubes(minicube, tmp_path):
    with netCDF4.Dataset(tmp_path / "minicube.nc", "w") as file:
        for name, size in {"time": 150, "lat": 32, "lon": 40}.items():
            file.createDimension(name, size)
            file.createVariable(name, "f8", name)[:] = np.arange(size)
        file["time"].units, file["lat"][:] = f"days since {START}", -34
        for index, name in enumerate(["B02", "B03", "B04", "B8A", "dlmask"]):
            variable = file.createVariable(f"s2_{name}", "f4", ("time", "lat", "lon"))
            variable[4::5] = minicube[:, index]
        for name, value in {"rr": 5, "pp": 1000, "tg": 15, "tn": 10, "tx": 20}.items():
            file.createVariable(f"eobs_{name}", "f4", "time")[:] = value
    assert imported(tmp_path, "minicube.nc") == 0
    assert_holds(tmp_path / "corpus", minicube, 0.01)


@pytest.mark.parametrize("columns", [["B8A"], ["B08"], ["B8A", "B08"]])
def test_pixel_series_take_b08_where_they_lack_b8a(tmp_path, columns):
    fake = landscape.FakeSeries(landscape.dates("2021-04-01", 12, step=10), landscape.grid(1))
    table = pd.DataFrame(fake.counts[:, :, 0, 0].astype(float), columns=BANDS)
    table = table.assign(date=pd.to_datetime(fake.days), sample_id="a", lon=3.0, lat=50.0)
    if columns == ["B08"]:
        table = table.rename(columns={"B8A": "B08"})
    elif "B08" in columns:
        table["B08"] = table.B8A + 100 * (table.index < 6)
        table.loc[6:, "B8A"] = np.nan
    table.to_parquet(tmp_path / "series.parquet")
    assert imported(tmp_path, "series.parquet") == 0
    (source,) = read_corpus(tmp_path / "corpus")
    assert np.array_equal(source.sites[0].counts[0, 0, :, NIR], fake.counts[:, NIR, 0, 0])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (EARTHNET_NAME, "not a whole minicube"),
        ("cube.nc", "cube.nc"),
        ("*.zarr", "No file matches"),
    ],
)
def test_bad_sources_are_named(tmp_path, capsys, name, message):
    for broken in (EARTHNET_NAME, "cube.nc"):
        (tmp_path / broken).write_bytes(b"PK\x03\x04 cut short")
    assert imported(tmp_path, name) == 2
    assert message in capsys.readouterr().err
