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
CLEAR_CLASSES = (4, 5, 6, 7)
OFFSET = 1000  # counts
NEVER_DAYS = 9999


def main(url: str, bounds: str, start: str, end: str, iso_date: str = "", output: str = "") -> None:
    """Load the period; with a date, also write that day's image, interpolated in time."""
    grid = GeoBox.from_bbox(tuple(map(float, bounds.split(","))), 32631, resolution=10)
    search = {
        "collections": ["sentinel-2-c1-l2a"],
        "bbox": list(grid.geographic_extent.boundingbox),
        "datetime": f"{start}/{end}",
        "limit": 200,
    }
    found = requests.post(f"{url}/search", json=search, timeout=60).json()
    odc.stac.configure_rio(cloud_defaults=True)
    items = [pystac.Item.from_dict(item) for item in found["features"]]
    cube = odc.stac.load(items, [*BANDS, "scl"], geobox=grid, pool=32, dtype="uint16", nodata=0)
    if not iso_date:
        return
    values = cube[BANDS].to_array().values
    clear = np.isin(cube.scl.values, CLEAR_CLASSES)
    offset = (cube.time.values.astype("M8[D]") - np.datetime64(iso_date)).astype(int)[:, None, None]

    def nearest(side: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        days_away = np.where(clear & side, abs(offset), NEVER_DAYS)
        image = np.take_along_axis(values, days_away.argmin(0)[None, None], 1)[:, 0]
        return image, days_away.min(0)

    before, days_before = nearest(offset <= 0)
    after, days_after = nearest(offset >= 0)
    share = days_before / np.maximum(1, days_before + days_after)
    filled = (before * (1 - share) + after * share - OFFSET).astype(np.uint16)
    odc.geo.xr.wrap_xr(filled.transpose(1, 2, 0), grid).odc.write_cog(output, overwrite=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
