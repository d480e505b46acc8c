"""Small replies in the shapes that the services answer in. All their values are made up."""

from datetime import datetime, timedelta

TILE_METRES = 109_800
COMMON_NAMES = {
    "B02": "blue",
    "B03": "green",
    "B04": "red",
    "B05": "rededge1",
    "B08": "nir",
    "B8A": "nir08",
    "B11": "swir16",
    "B12": "swir22",
    "SCL": "scl",
}


def _pixel_metres(band):
    return 10 if band in ("B02", "B03", "B04", "B08") else 20


def _asset(href, metres):
    return {
        "href": href,
        "proj:shape": [TILE_METRES // metres] * 2,
        "proj:transform": [metres, 0, 600_000, 0, -metres, 5_700_000],
    }


def _product(day, baseline):
    stamp = day.replace("-", "")
    return f"S2A_MSIL2A_{stamp}T104500_N{baseline.replace('.', '')}_R008_T31UFS_{stamp}T150000"


def _item(name, collection, day, properties, assets):
    common = {"datetime": f"{day}T10:45:00.500000Z", "platform": "sentinel-2a"}
    return {
        "type": "Feature",
        "id": name,
        "collection": collection,
        "properties": common | properties,
        "assets": assets,
        "links": [{"rel": "self", "href": f"https://catalogue.test/{collection}/items/{name}"}],
    }


def _s2_properties(day, baseline):
    return {
        "proj:epsg": 32631,
        "s2:product_type": "S2MSI2A",
        "s2:processing_baseline": baseline,
        "s2:product_uri": f"{_product(day, baseline)}.SAFE",
        "s2:generation_time": f"{day}T15:00:00.000000Z",
    }


def _earth_search(name, collection, day, baseline):
    """Assets go by common names, and declare the offset of their baseline."""
    scaling = {"nodata": 0, "scale": 0.0001, "offset": -0.1 if float(baseline) >= 4 else 0}
    assets = {}
    for band, common_name in COMMON_NAMES.items():
        asset = _asset(f"https://files.test/{name}/{band}.tif", _pixel_metres(band))
        asset["raster:bands"] = [{"nodata": 0} if band == "SCL" else scaling]
        assets[common_name] = asset
    properties = _s2_properties(day, baseline) | {"grid:code": "MGRS-31UFS"}
    return _item(name, collection, day, properties, assets)


def collection_1(day, baseline):
    name = f"S2A_T31UFS_{day.replace('-', '')}T104500_L2A"
    return _earth_search(name, "sentinel-2-c1-l2a", day, baseline)


def legacy(day, baseline, *, shifted, sequence=0, level="L2A"):
    """Earth Search's older collections. Each band is also listed as a JPEG 2000 file in a bucket."""
    name = f"S2A_31UFS_{day.replace('-', '')}_{sequence}_{level}"
    item = _earth_search(name, f"sentinel-2-{level.lower()}", day, baseline)
    item["properties"]["s2:product_type"] = f"S2MSI{level[1:]}"
    item["properties"]["earthsearch:boa_offset_applied"] = shifted
    for common_name, asset in list(item["assets"].items()):
        item["assets"][f"{common_name}-jp2"] = asset | {"href": f"s3://bucket/{common_name}.jp2"}
    return item


def planetary_computer(day, baseline):
    """Assets go by band names, and declare no offset."""
    name = _product(day, baseline).replace(f"_N{baseline.replace('.', '')}", "")
    assets = {
        band: _asset(f"https://files.test/{name}/{band}.tif", _pixel_metres(band))
        for band in COMMON_NAMES
    }
    own = {"platform": "Sentinel-2A", "s2:mgrs_tile": "31UFS", "sat:relative_orbit": 8}
    return _item(name, "sentinel-2-l2a", day, _s2_properties(day, baseline) | own, assets)


def data_space(day, baseline):
    """Copernicus's own catalogue. Its files are in a bucket, or else behind a login."""
    name = _product(day, baseline)
    assets = {}
    for band in COMMON_NAMES:
        metres = _pixel_metres(band)
        download = {"href": f"https://login.test/{name}/{band}", "auth:refs": ["oidc"]}
        assets[f"{band}_{metres}m"] = _asset(f"s3://bucket/{name}/{band}.jp2", metres) | {
            "proj:code": "EPSG:32631",
            "raster:scale": 0.0001,
            "raster:offset": -0.1,
            "auth:refs": ["s3"],
            "alternate": {"https": download},
        }
    properties = {"product:type": "S2MSI2A", "processing:version": baseline}
    return _item(name, "sentinel-2-l2a", day, properties, assets)


def page(*items):
    return {"type": "FeatureCollection", "features": list(items), "links": []}


def open_meteo_daily(highs):
    days = [f"2023-03-{number:02}" for number in range(1, len(highs) + 1)]
    return {
        "utc_offset_seconds": 0,
        "daily_units": {"time": "iso8601", "temperature_2m_max": "°C"},
        "daily": {"time": days, "temperature_2m_max": highs},
    }


def open_meteo_wind():
    """One day of a rising and veering wind, in knots."""
    hours = range(24)
    times = [f"{datetime(2026, 3, 1) + timedelta(hours=hour):%Y-%m-%dT%H:%M}" for hour in hours]
    return {
        "utc_offset_seconds": 0,
        "hourly_units": {"time": "iso8601", "wind_speed_10m": "kn", "wind_direction_10m": "°"},
        "hourly": {
            "time": times,
            "wind_speed_10m": [3 + hour / 2 for hour in hours],
            "wind_direction_10m": [180 + 5 * hour for hour in hours],
        },
        "daily_units": {"time": "iso8601", "sunrise": "iso8601"},
        "daily": {"time": ["2026-03-01"], "sunrise": ["2026-03-01T06:30"]},
    }


def nasa_power():
    lines = [
        "-BEGIN HEADER-",
        "Made-up daily weather, with commas in its header",
        "-END HEADER-",
        "YEAR,DOY,T2M,T2M_MIN,T2M_MAX,RH2M,WS10M,PS",
        "2021,60,-1.25,-4.5,2.75,81.5,3.25,99.75",
        "2021,61,-999,-999,-999,-999,-999,-999",
    ]
    return {"status": 200, "content_type": "text/csv", "body": "\r\n".join([*lines, ""])}


REPLIES = {
    "collection 1": collection_1("2025-05-04", "05.11"),
    "collection 1, a page": page(
        collection_1("2024-05-09", "05.10"), collection_1("2019-05-16", "05.00")
    ),
    "legacy, shifted": legacy("2025-05-04", "05.11", shifted=True),
    "legacy, baseline 0.01": legacy("2018-05-11", "00.01", shifted=False),
    "legacy, reprocessed": legacy("2019-05-16", "05.00", shifted=True, sequence=1),
    "legacy, 2021": legacy("2021-05-05", "03.00", shifted=False),
    "legacy, just before baseline 4": legacy("2022-01-20", "03.01", shifted=False),
    "legacy, baseline 4, shifted": legacy("2022-01-30", "04.00", shifted=True),
    "legacy, baseline 4, in doubt": legacy("2022-02-19", "04.00", shifted=False),
    "planetary computer": page(planetary_computer("2024-05-09", "05.10")),
    "planetary computer, before baseline 4": page(planetary_computer("2019-05-16", "02.12")),
    "mixed levels": page(
        legacy("2025-05-04", "05.11", shifted=True),
        legacy("2025-05-04", "05.11", shifted=False, level="L1C"),
        collection_1("2025-05-04", "05.11"),
    ),
    "data space": page(data_space("2026-05-09", "05.12")),
    "open-meteo, all null": open_meteo_daily([None] * 3),
    "open-meteo, daily": open_meteo_daily([8.5, 11.25, -0.5]),
    "open-meteo, wind": open_meteo_wind(),
    "nasa power": nasa_power(),
}
