"""Each producer's files, under the names that it gives them."""

import shutil
from datetime import date

import numpy as np
import pytest
import rasterio.shutil
from odc.geo.geobox import GeoBox

from kgvsf import InputError
from kgvsf.data.bands import BANDS, Sky, in_product_order
from kgvsf.outputs.credits import cube_credits
from tests.support import landscape
from tests.support.files import rows
from tests.support.local import GRID, JUNE, LEFT, even, read, save, save_bands
from tests.support.scenes import Product

COUNTS = even()
SCL = np.where(LEFT, 9, 4).astype(np.uint8)
FMASK = np.where(LEFT, 0b1000010, 0b1000000).astype(np.uint8)
SHORT = ("B2", "B3", "B4", "B8A", "B11", "B12")
OLI = ("B02", "B03", "B04", "B05", "B06", "B07")
PRODUCT = "S2B_MSIL2A_20230611T104021_N0509_R008_T31UES_20230611T134500"


def safe(folder, ending=".SAFE"):
    root = folder / f"{PRODUCT}{ending}"
    pattern = "GRANULE/L2A/IMG_DATA/R{1}m/T31UES_20230611T104021_{0}_{1}m.tif"
    save_bands(root, pattern.format("{}", 10), [*COUNTS + 1000, SCL], (*BANDS, "SCL"))
    save(root / pattern.format("B04", 60), COUNTS[0])
    save(root / "GRANULE/L2A/QI_DATA/MSK_DETFOO_B02.tif", SCL)
    (root / pattern.format("B04", 10)).with_name("._B04_10m.jp2").write_bytes(b"of macOS")
    (root / "MTD_MSIL2A.xml").write_text('<BOA_ADD_OFFSET band_id="0">-1000</BOA_ADD_OFFSET>')


def safe_without_suffix(folder):
    safe(folder, "")


def theia(folder):
    name = "SENTINEL2A_20230611-104906-443_L2A_T31UES_C_V3-1"
    save_bands(folder / name, f"{name}_FRE_{{}}.tif", COUNTS.astype(np.int16), SHORT)
    save_bands(folder / name, f"{name}_SRE_{{}}.tif", COUNTS.astype(np.int16) + 50, SHORT)
    save(folder / name / f"MASKS/{name}_CLM_R1.tif", LEFT.astype(np.uint8) * 33)
    save(folder / name / f"MASKS/{name}_SAT_R1.tif", SCL)


def theia_zipped(folder):
    theia(folder / "unpacked")
    shutil.make_archive(folder / "download", "zip", folder / "unpacked")
    shutil.rmtree(folder / "unpacked")


def sits(folder):
    pattern = "SENTINEL-2_MSI_31UES_{}_2023-06-11.tif"
    save_bands(folder, pattern, [*COUNTS, SCL, COUNTS[0]], (*BANDS, "CLOUD", "NDVI"))


def earth_engine(folder):
    values = (np.stack([*COUNTS, SCL]) / 1e4).astype(np.float32)
    save(folder / "20230611T104021_20230611T104500_T31UES.tif", values, (*SHORT, "SCL"))


def openeo(folder):
    values = np.stack([*COUNTS, SCL]).astype(np.int16)
    save(folder / "openEO_2023-06-11Z.tif", values, (*BANDS, "SCL"), nodata=-32768)


def sen2r(folder):
    values = COUNTS[[0, 0, 1, 2, 3, 3, 3, 3, 3, 4, 5]]
    save(folder / "BOA/S2A2A_20230611_008_farm_BOA_20.tif", values, nodata=65535)
    save(folder / "SCL/S2A2A_20230611_008_farm_SCL_20.tif", SCL)
    save(folder / "NDVI/S2A2A_20230611_008_farm_NDVI_20.tif", COUNTS[0])


def browser(folder):
    pattern = "2023-06-11-00_00_2023-06-11-23_59_Sentinel-2_L2A_{}.tiff"
    raw = [np.stack([np.rint(image * 6.5535), SCL * 0 + 255]).astype(np.uint16) for image in COUNTS]
    save_bands(folder, pattern.format("{}_(Raw)"), raw)
    save(folder / pattern.format("True_color"), COUNTS[:3])
    save(folder / "2023-06-11_SCL.tif", SCL)


def clipped_one_by_one(folder):
    save_bands(folder, "clip_20230611_{}.tif", COUNTS)
    wider = landscape.grid((16, 18), west=landscape.WEST - 40, pixel=20)
    save(folder / "clip_20230611_SCL.tif", np.pad(SCL[::2, ::2], ((0, 0), (2, 0))), grid=wider)


def hls_super(folder):
    names = ("BLUE", "GREEN", "RED", "NIR1", "SWIR1", "SWIR2", "FMASK")
    pattern = "HLS.S30.T31UES.2023162T104021.v2.0.{}.subset.tif"
    save_bands(folder, pattern, [*COUNTS.astype(np.int16), FMASK], names)


def hls_landsat_from_appeears(folder):
    images = [*COUNTS.astype(np.int16), FMASK, COUNTS[0] * 7]
    save_bands(folder, "HLSL30.020_{}_doy2023162_aid0001_31N.tif", images, (*OLI, "Fmask", "B11"))


def hls_landsat_from_earth_engine(folder):
    names = ("B2", "B3", "B4", "B5", "B6", "B7", "B11", "Fmask")
    values = np.stack([*COUNTS / 1e4, COUNTS[0] / 20, FMASK]).astype(np.float32)
    save(folder / "T31UES_20230611T104021.tif", values, names)


def landsat_collection_2(folder):
    numbers = np.rint((COUNTS / 1e4 + 0.2) / 2.75e-5).astype(np.uint16)
    quality = np.where(LEFT, 22280, 21824).astype(np.uint16)
    names = [*(f"SR_B{n}" for n in range(2, 8)), "QA_PIXEL", "ST_B10"]
    pattern = "LC09_L2SP_198025_20230611_20230613_02_T1_{}.TIF"
    save_bands(folder, pattern, [*numbers, quality, quality], names)


@pytest.mark.parametrize(
    "write",
    [
        safe,
        safe_without_suffix,
        theia,
        theia_zipped,
        sits,
        earth_engine,
        openeo,
        sen2r,
        browser,
        clipped_one_by_one,
        hls_super,
        hls_landsat_from_appeears,
        hls_landsat_from_earth_engine,
        landsat_collection_2,
    ],
)
def test_every_producer_gives_the_same_scene(tmp_path, write):
    write(tmp_path / "in")
    result = read(tmp_path / "in")
    assert result.dates == ["2023-06-11"]
    assert np.array_equal(result.counts[0, :6], COUNTS)
    assert np.array_equal(result.sky[0], np.where(LEFT, Sky.CLOUD, Sky.CLEAR))
    assert not result.warnings
    is_landsat = "landsat" in write.__name__
    assert result.cube.acquisitions[0].sensor.name == ("Landsat" if is_landsat else "Sentinel-2")
    assert (result.scl is None) == (write.__name__.startswith(("hls", "landsat", "theia")))


@pytest.mark.parametrize(
    ("name", "bands", "message"),
    [
        ("S2A1C_20230611_008_farm_TOA_10.tif", BANDS, "Level-1C"),
        ("2023-06-11-00_00_2023-06-11-23_59_Sentinel-2_L1C_B04_(Raw).tiff", BANDS, "Level-1C"),
        ("L1C/2023-06-11.tif", BANDS, "Level-1C"),
        ("2023-06-11.tif", ("B2", "B3", "B4", "B8A", "B10", "B12"), "Level-1C"),
        ("LE07_L2SP_198025_20230611_20230613_02_T1_SR_B4.TIF", BANDS, "Landsat 4 to 7"),
        ("LC08_L1TP_198025_20230611_20230613_02_T1_B4.TIF", BANDS, "Landsat Level-1"),
        ("2023-06-11.tif", OLI, "Landsat"),
        ("2023-06-11.tif", ("B1", "B2", "B3", "B4", "B5", "NDVI"), "Landsat"),
        ("Landsat 8/2023-06-11.tif", BANDS, "Landsat"),
        ("MOD09GA_2023-06-11.tif", BANDS, "MODIS"),
        ("2014-06-11.tif", BANDS, "before the first image of Sentinel-2"),
    ],
)
def test_what_the_models_do_not_know_is_refused_by_name(tmp_path, name, bands, message):
    save(tmp_path / "in" / name, COUNTS, bands)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "in", offset=0)


def test_all_bands_are_offered_and_the_log_names_the_rest(tmp_path):
    names = (*BANDS, "B05", "B08", "B09")
    save_bands(tmp_path, "2023-06-11_{}.tif", [*COUNTS, *COUNTS[3:]], names)
    save(tmp_path / "2023-06-11_TCI.tif", COUNTS[:3])
    result = read(tmp_path)
    assert result.cube.bands == in_product_order(names)
    assert "1 dates of Sentinel-2 from 2023-06-11 to 2023-06-11; bands B02 B03" in result.log
    assert "reflectance = value x 0.0001." in result.log
    unused = next(line for line in result.log.splitlines() if line.startswith("Not used"))
    assert "B09" in unused
    assert "2023-06-11_TCI.tif" in unused
    assert "no cloud mask" in result.warnings[0]


def test_clear_is_not_assumed_beyond_a_mask_or_a_swath(tmp_path):
    name = "SENTINEL2A_20230611-104906-443_L2A_T31UES_C_V3-1"
    values = np.where(LEFT, -10_000, COUNTS.astype(np.int16))
    save_bands(tmp_path, f"{name}_FRE_{{}}.tif", values, SHORT)
    save(tmp_path / f"{name}_CLM_R1.tif", np.zeros((28, 32), np.uint8), grid=GRID[:28])
    expected = np.where(LEFT, Sky.NO_DATA, Sky.CLEAR)
    expected[28:, 8:] = Sky.UNKNOWN
    assert np.array_equal(read(tmp_path).sky[0], expected)


def test_an_unnamed_datum_gets_its_epsg_code(tmp_path):
    crs = rasterio.CRS.from_proj4("+proj=utm +zone=31 +ellps=WGS84 +units=m +no_defs").to_wkt()
    grid = GeoBox(GRID.shape, GRID.affine, crs)
    save_bands(tmp_path, "HLS.S30.T31UES.2023162T104021.v2.0.{}.tif", COUNTS, grid=grid)
    assert read(tmp_path).cube.grid.crs.epsg == 32631


def test_landsat_keeps_its_passes_mask_and_credit_through_a_cube(run, tmp_path):
    fmask = np.where(LEFT, 255, 0b1000000).astype(np.uint8)
    fmask[0, -1] = 0b10000
    for day in landscape.dates("2022-01-14", 9, step=16):
        pattern = f"HLS.L30.T31UES.{day:%Y%j}T104021.v2.0.{{}}.tif"
        save_bands(tmp_path / "in", pattern, [*COUNTS, fmask], (*OLI, "Fmask"))
    period = {"start": "2022-01-01", "end": "2022-06-01", "weather": "none"}
    cube = run("fetch", "cube.nc", imagery=tmp_path / "in", **period)["output"]
    fetched = read(cube)
    assert np.array_equal(fetched.sky, read(tmp_path / "in").sky)
    assert fetched.sky[0, 0, [0, -1]].tolist() == [Sky.NO_DATA, Sky.SNOW]
    credits = " ".join(cube_credits(fetched.cube, [0]))
    assert "Landsat data 2022" in credits
    assert "Copernicus" not in credits
    ahead = {"as_of": "2022-05-25", "horizon": 40, "weather": "none", "min_clear": 0.5}
    run("next-clear-date", imagery=cube, **ahead)
    assert [row["date"] for row in rows(tmp_path / "out.csv")] == ["2022-06-07", "2022-06-23"]


def test_a_morning_in_new_zealand_is_of_the_next_day_in_utc(services, fetch, tmp_path):
    grid = landscape.grid(32, 32759, 600_000, 5_170_000)
    for day in (11, 16):
        save(tmp_path / f"in/202301{day}T223700.tif", COUNTS, BANDS, grid=grid)
    save(tmp_path / "in/2023-01-21.tif", COUNTS, BANDS, grid=grid)
    assert read(tmp_path / "in").dates == ["2023-01-12", "2023-01-17", "2023-01-21"]
    kept = read(tmp_path / "in", exclude=[date(2023, 1, 12)])
    assert kept.dates == ["2023-01-17", "2023-01-21"]
    assert not any("exclude" in warning for warning in kept.warnings)

    def in_the_evening(item):
        item["properties"]["datetime"] = "2023-06-11T22:37:00Z"
        return item

    services.earth_search.append(Product(JUNE, grid, tile="59GPM"))
    services.edit_item = in_the_evening
    assert len(fetch(grid, "2023-06-12")[0]) == 1
    with pytest.raises(InputError, match="no scenes"):
        fetch(grid, "2023-06-11")


def test_landsat_in_a_catalogue_is_named_and_not_read(services, fetch):
    def rename(item):
        del item["properties"]["platform"]
        return item | {"id": "HLS.L30.T31UES.2023162"} if "0611" in item["id"] else item

    services.earth_search += [Product(JUNE), Product(date(2023, 6, 12))]
    services.edit_item = rename
    counts, _, warnings = fetch(start=JUNE, end="2023-06-12")
    assert len(counts) == 1
    assert "not Sentinel-2 Level-2A" in warnings[0]


def test_band_files_copied_out_of_level_1c_are_refused(tmp_path):
    save(tmp_path / "band.tif", COUNTS[2])
    rasterio.shutil.copy(tmp_path / "band.tif", band := tmp_path / "T31UES_20230611T104021_B04.jp2")
    with pytest.raises(InputError, match="Level-1C"):
        read(band)
