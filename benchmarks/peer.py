"""The script to beat: odc-stac with its cloud defaults and 32 threads, then numpy.

python -m benchmarks.peer STAC_URL W,S,E,N START END [DAY_TO_INTERPOLATE OUTPUT.tif]
"""

import sys

import numpy as np
import odc.stac
import pystac
import requests
from odc.geo.geobox import GeoBox

BANDS = ["blue", "green", "red", "nir08", "swir16", "swir22"]


def main(url: str, bounds: str, start: str, end: str, day: str = "", output: str = "") -> None:
    grid = GeoBox.from_bbox(tuple(map(float, bounds.split(","))), 32631, resolution=10)
    search = {
        "collections": ["sentinel-2-c1-l2a"],
        "bbox": list(grid.geographic_extent.boundingbox),
        "limit": 200,
    }
    found = requests.post(
        f"{url}/search", json=search | {"datetime": f"{start}/{end}"}, timeout=60
    ).json()
    odc.stac.configure_rio(cloud_defaults=True)
    items = [pystac.Item.from_dict(item) for item in found["features"]]
    cube = odc.stac.load(items, [*BANDS, "scl"], geobox=grid, pool=32, dtype="uint16", nodata=0)
    if not day:
        return
    values, clear = cube[BANDS].to_array().values, np.isin(cube.scl.values, (4, 5, 6, 7))
    offset = (cube.time.values.astype("M8[D]") - np.datetime64(day)).astype(int)[:, None, None]
    sides = [np.where(clear & side, abs(offset), 9999) for side in (offset <= 0, offset >= 0)]
    before, after = (
        np.take_along_axis(values, side.argmin(0)[None, None], 1)[:, 0] for side in sides
    )
    share = sides[0].min(0) / np.maximum(1, sides[0].min(0) + sides[1].min(0))
    filled = (before * (1 - share) + after * share - 1000).astype(np.uint16)
    odc.geo.xr.wrap_xr(filled.transpose(1, 2, 0), grid).odc.write_cog(output, overwrite=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
