"""Loopback look-alikes of Earth Search, Planetary Computer, Open-Meteo and NASA POWER."""

import json
import threading
import zlib
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
from odc.geo import geom
from odc.geo.geobox import GeoBox

from kgvsf.days import date_of, day_number, iso, today
from tests.support.landscape import climate
from tests.support.scenes import encode

DAILY = {
    "temperature_2m_min": "tmin_c",
    "temperature_2m_max": "tmax_c",
    "temperature_2m_mean": "tmean_c",
    "precipitation_sum": "precip_mm",
}
CONSTANT = {
    "soil_moisture_0_to_7cm_mean": 0.3,
    "pressure_msl_mean": 1013.0,
    "cloud_cover_mean": 50.0,
    "shortwave_radiation_sum": 12.0,
}


def addresses(url):
    return {
        "KGVSF_EARTH_SEARCH_URL": f"{url}/es",
        "KGVSF_PLANETARY_COMPUTER_URL": f"{url}/pc/api/stac/v1",
        "KGVSF_OPEN_METEO_ARCHIVE_URL": f"{url}/meteo/archive",
        "KGVSF_OPEN_METEO_FORECAST_URL": f"{url}/meteo/forecast",
        "KGVSF_CROPLAND_CROS_URL": f"{url}/cros",
        "KGVSF_NASA_POWER_URL": f"{url}/power",
    }


class Services:
    """`fault(path)` may return a status, (status, body, headers), or "cut" to break off the body."""

    def __init__(self, tls=None):
        self.earth_search, self.planetary, self.log = [], [], []
        self.fault = lambda path: None
        self.deliver = lambda stream, body: stream.write(body)
        self.largest_page, self.token, self.bytes_served = 1000, "sig=first", 0
        self.edit_item = self.edit_weather = lambda answer: answer
        self.files, self.cropland = {}, {}  # the latter by year: a function of Albers x and y
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.request_queue_size, self._server.services = 128, self
        self._server.handle_error = lambda *_: None  # clients that hang up
        self._server.server_bind()
        self._server.server_activate()
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        self.stac = f"{self.url}/es"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def calls(self, fragment):
        return [path for path in self.log if fragment in path]

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, path, query, body):
        parts = path.strip("/").split("/")
        if parts[-1] == "search":
            return self._search(path, body)
        if path == "/es/collections":
            names = ["landsat-c2-l2", "sentinel-2-l2a", "sentinel-2-l1c", "sentinel-2-c1-l2a"]
            return 200, {"collections": [{"id": name} for name in names]}
        if "token" in parts:
            expiry = datetime.now(UTC) + timedelta(minutes=45)
            return 200, {"token": self.token, "msft:expiry": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"}
        if parts[0] == "signed" and f"sig={query.get('sig')}" != self.token:
            return 403, {}
        if parts[0] in ("cogs", "signed"):
            if path not in self.files:
                products = self.planetary if parts[0] == "signed" else self.earth_search
                product = next(p for p in products if p.name == parts[1])
                self.files[path] = product.cog(parts[2].removesuffix(".tif"))
            return 200, self.files[path]
        if path == "/cros/query":
            # Each year is a western and an eastern raster, and an overview of another category.
            parts = (1, 2) if query["where"] == "Category=1" else (1, 2, 3)
            listed = [{"OBJECTID": 10 * y + n, "Year": y} for y in self.cropland for n in parts]
            return 200, {"features": [{"attributes": raster} for raster in listed]}
        if path == "/cros/exportImage":
            locked = json.loads(query["mosaicRule"])["lockRasterIds"]
            year = locked[0] // 10
            size = query["size"].split(",")
            box = GeoBox.from_bbox(
                tuple(map(float, query["bbox"].split(","))),
                5070,
                shape=(int(size[1]), int(size[0])),
                tight=True,
            )
            classes = self.cropland[year](box) * ([number % 10 for number in locked] == [1, 2])
            if json.loads(query.get("renderingRule", "{}")) != {"rasterFunction": "None"}:
                classes = np.stack([255 - classes] * 3)
            return 200, encode(box, classes)
        if parts[0] == "meteo":
            status, answer = _open_meteo(parts[1], query)
            return status, self.edit_weather(answer)
        return (200, _power(query)) if path == "/power" else (404, {})

    def _search(self, path, body):
        planetary, (first, last) = path.startswith("/pc"), body["datetime"].split("/")
        west, south, east, north = body["bbox"]
        if body["limit"] > self.largest_page:
            return 502, {"message": "Internal server error"}
        if not (-180 <= west <= east <= 180 and south <= north):
            return 400, {"description": "bad bbox"}
        if body["collections"] == ["usda-cdl"]:
            box = GeoBox.from_bbox(
                geom.box(west, south, east, north, 4326).to_crs(5070).boundingbox,
                resolution=30,
                anchor="center",
            )
            self.files["/signed/cdl/cropland.tif"] = encode(box, self.cropland[int(first[:4])](box))
            item = {
                "properties": {"usda_cdl:type": "cropland"},
                "assets": {"cropland": {"href": f"{self.url}/signed/cdl/cropland.tif"}},
            }
            return 200, {"features": [item]}
        products = [
            product
            for product in (self.planetary if planetary else self.earth_search)
            if first[:10] <= str(product.day) <= last[:10]
            and product.collection in body["collections"]
        ]
        start = int(body.get("next", 0))
        page = sorted(products, key=lambda p: p.day, reverse=True)[start : start + body["limit"]]
        base = f"{self.url}/{'signed' if planetary else 'cogs'}"
        following = {"rel": "next", "method": "POST", "href": self.url + path}
        following["body"] = body | {"next": start + len(page)}
        items = [self.edit_item(product.item(base, planetary)) for product in page]
        return 200, {
            "type": "FeatureCollection",
            "features": items,
            "links": [following] * bool(page),
        }


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        services, url = self.server.services, urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        services.log.append(self.path)
        fault, headers = services.fault(self.path), {}
        if isinstance(fault, tuple):
            status, body, headers = fault
        elif isinstance(fault, int):
            status, body = fault, {}
        else:
            query = dict(parse_qsl(url.query))
            status, body = services.answer(url.path, query, json.loads(sent or "{}"))
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        if status == 200 and "Range" in self.headers:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            headers["Content-Range"] = f"bytes {first}-{min(last, len(body) - 1)}/{len(body)}"
            headers["ETag"] = f'"{zlib.crc32(body)}"'
            status, body = 206, body[first : last + 1]
        self.send_response(status)
        for name, value in (
            headers | {"Content-Length": len(body), "Accept-Ranges": "bytes"}
        ).items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection = fault == "cut"
        if self.command != "HEAD":
            services.bytes_served += len(body)
            services.deliver(self.wfile, body[: len(body) // 2] if fault == "cut" else body)

    do_POST = do_HEAD = do_GET

    def log_message(self, *_):
        pass


def _days(first, last):
    return np.arange(
        np.datetime64(first, "D").astype(int), np.datetime64(last, "D").astype(int) + 1
    )


def _open_meteo(endpoint, query):
    days, now = _days(query["start_date"], query["end_date"]), day_number(today())
    if days[-1] > now + (15 if endpoint == "forecast" else 0) or (
        endpoint == "forecast" and days[0] < now - 93
    ):
        return 400, {"error": True, "reason": "Parameter 'start_date' is out of allowed range"}
    known = days <= (now - 5 if endpoint == "archive" else days[-1])

    def column(values, hours=1):
        return np.where(known.repeat(hours), np.round(values, 2).astype(object), None).tolist()

    daily = {"time": [iso(day) for day in days]}
    for name in query["daily"].split(","):
        daily[name] = column(
            climate(days)[DAILY[name]] if name in DAILY else CONSTANT[name] + 0 * days
        )
    answer = {"daily": daily}
    if "hourly" in query:
        unit = {"ms": "m/s"}.get(query.get("wind_speed_unit"), "km/h")
        answer["hourly_units"] = {"wind_speed_10m": unit}
        answer["hourly"] = {
            "time": [f"{day}T{hour:02}:00" for day in daily["time"] for hour in range(24)],
            "wind_speed_10m": column(np.full(24 * len(days), 4.0), 24),
            # From the west for 18 hours, then from the east.
            "wind_direction_10m": column(np.tile([270] * 18 + [90] * 6, len(days)), 24),
        }
    return 200, answer


def _power(query):
    days = _days(*(datetime.strptime(query[end], "%Y%m%d").date() for end in ("start", "end")))
    weather, late = climate(days), day_number(today()) - 3
    lines = [
        "-BEGIN HEADER-",
        "Generated",
        "-END HEADER-",
        "YEAR,DOY,T2M_MIN,T2M_MAX,T2M,PRECTOTCORR",
    ]
    for day, *values in zip(days, *weather.values(), strict=True):
        cells = [f"{-999 if day > late else value:.2f}" for value in values]
        lines.append(",".join([f"{date_of(day):%Y,%j}", *cells]))
    return "\r\n".join(lines).encode()
