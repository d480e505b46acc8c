"""The loopback catalogue under real conditions: 80 ms, 200 Mbit/s, 1024-pixel blocks, half cloudy."""

import sys
import threading
import time
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tests.support import landscape
from tests.support.scenes import Product, encode
from tests.support.services import Services

LATENCY_SECONDS = 0.08
BYTES_A_SECOND = 25e6
PACKET_BYTES = 65_536
BURST_SECONDS = 0.01  # of idle time, that the link may make up for
SIDE = 3072  # of the generated scenes; larger ones repeat them
BLOCK = 1024  # pixels of a 10 m band
NOISE_COUNTS = 45
PASSES = landscape.dates("2020-05-06", 110)
TARGET = date(2021, 6, 10)
OPTIONS = {"compress": "deflate", "predictor": 2, "overviews": "none"}


class Link:
    """One network link, whose bandwidth all connections share."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free_at = 0.0

    def deliver(self, stream: BinaryIO, body: bytes) -> None:
        """Write each packet once the link would have carried it."""
        for start in range(0, len(body), PACKET_BYTES):
            packet = body[start : start + PACKET_BYTES]
            with self._lock:
                sent_at = max(self._free_at, time.monotonic() - BURST_SECONDS)
                due = sent_at + len(packet) / BYTES_A_SECOND
                self._free_at = due
            time.sleep(max(0, due - time.monotonic()))
            stream.write(packet)


def patchy(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Where there are clouds of about a kilometre, from coordinates in metres."""
    return np.sin(x / 430) + np.sin(y / 370) + np.sin((x + y) / 900) > 0.2


def cog(product: Product, layer: str, folder: Path) -> bytes:
    """Passes of one month share their files, with noise so that they compress as real ones do."""
    month = min(max(product.day.month, 4), 8)
    sky = "patchy" if product.cloud else "clear"
    if product.cloud is True:
        sky = "overcast"
        month = TARGET.month
    path = folder / f"{sky}-{month}-{layer}-{product.grid.width}.tif"
    if not path.exists():
        pattern = replace(product, day=TARGET.replace(month=month), grid=landscape.grid(SIDE))
        box, values = pattern.values(layer)
        if layer == "SCL":
            values = values.astype(np.uint8)
        else:
            noise = np.random.default_rng(month).normal(0, NOISE_COUNTS, values.shape)
            values = (values + noise.astype(np.int16)).astype(np.uint16)
        repeats = product.grid.width // SIDE
        whole = landscape.grid(repeats * box.width, pixel=box.resolution.x)
        values = np.tile(values, (repeats, repeats))
        path.write_bytes(encode(whole, values, blocksize=BLOCK * box.width // SIDE, **OPTIONS))
    return path.read_bytes()


def main(folder: Path, repeats: int) -> None:
    """Prints its address; then the bytes served so far for every line read."""
    tile = landscape.grid(repeats * SIDE)
    services = Services()
    distinct: dict[bytes, bytes] = {}  # so that equal files share their memory
    for number, pass_date in enumerate(PASSES):
        cloud = patchy if pass_date == TARGET else number % 2 == 1
        product = Product(pass_date, tile, cloud=cloud, platform="AB"[number % 2])
        services.earth_search.append(product)
        for layer in product.layers:
            content = cog(product, layer, folder)
            content = distinct.setdefault(content, content)
            services.files[f"/cogs/{product.name}/{layer}.tif"] = content

    def complete(item: dict) -> dict:
        """With what the peer needs of an item, and the engine does not."""
        footprint = tile.geographic_extent
        extensions = [
            f"https://stac-extensions.github.io/{name}/v1.1.0/schema.json"
            for name in ("projection", "raster")
        ]
        for asset in item["assets"].values():
            asset["type"] = "image/tiff; application=geotiff; profile=cloud-optimized"
        return item | {
            "geometry": footprint.json,
            "bbox": list(footprint.boundingbox),
            "stac_extensions": extensions,
        }

    services.fault = lambda path: time.sleep(LATENCY_SECONDS)
    services.deliver = Link().deliver
    services.edit_item = complete
    print(services.url, flush=True)
    for _ in sys.stdin:
        print(services.bytes_served, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
