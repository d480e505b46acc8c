"""The loopback catalogue under real conditions: 80 ms, 200 Mbit/s, 1024-pixel blocks, half cloudy."""

import sys
import threading
import time
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np

from tests.support import landscape
from tests.support.scenes import Product, encode
from tests.support.services import Services

LATENCY, BYTES_A_SECOND = 0.08, 25e6
SIDE = 3072  # of the generated scenes; larger ones repeat them
TARGET = date(2021, 6, 10)
OPTIONS = {"compress": "deflate", "predictor": 2, "overviews": "none"}


def patchy(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.sin(x / 430) + np.sin(y / 370) + np.sin((x + y) / 900) > 0.2


def cog(product: Product, layer: str, folder: Path) -> bytes:
    """Passes of one month share their files, with noise so that they compress as real ones do."""
    sky = "overcast" if product.cloud is True else "patchy" if product.cloud else "clear"
    month = 6 if sky == "overcast" else min(max(product.day.month, 4), 8)
    path = folder / f"{sky}-{month}-{layer}-{product.grid.width}.tif"
    if not path.exists():
        box, values = replace(product, day=date(2021, month, 10), grid=landscape.grid(SIDE)).values(
            layer
        )
        if layer != "SCL":
            values = values + np.random.default_rng(month).normal(0, 45, values.shape).astype(
                np.int16
            )
        block, repeats = 1024 * box.width // SIDE, product.grid.width // SIDE
        box = landscape.grid(repeats * box.width, pixel=box.resolution.x)
        values = np.tile(values, (repeats, repeats))
        path.write_bytes(
            encode(
                box,
                values.astype(np.uint8 if layer == "SCL" else np.uint16),
                blocksize=block,
                **OPTIONS,
            )
        )
    return path.read_bytes()


def main(folder: Path, repeats: int) -> None:
    """Prints its address; then the bytes served so far for every line read."""
    tile = landscape.grid(repeats * SIDE)
    services, lock, free_at, files = Services(), threading.Lock(), [0.0], {}
    for number, day in enumerate(landscape.dates("2020-05-06", 110)):
        product = Product(
            day, tile, cloud=patchy if day == TARGET else number % 2 == 1, platform="AB"[number % 2]
        )
        services.earth_search.append(product)
        for layer in product.layers:
            content = cog(product, layer, folder)
            services.files[f"/cogs/{product.name}/{layer}.tif"] = files.setdefault(content, content)

    def deliver(stream, body: bytes) -> None:
        for start in range(0, len(body), 65_536):
            part = body[start : start + 65_536]
            with lock:
                free_at[0] = due = (
                    max(free_at[0], time.monotonic() - 0.01) + len(part) / BYTES_A_SECOND
                )
            time.sleep(max(0, due - time.monotonic()))
            stream.write(part)

    def complete(item: dict) -> dict:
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

    services.fault = lambda path: time.sleep(LATENCY)
    services.deliver = deliver
    services.edit_item = complete
    print(services.url, flush=True)
    for _ in sys.stdin:
        print(services.bytes_served, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
