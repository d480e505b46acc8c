"""Run the algorithms through `qgis_process` on real imagery, and draw what they made.

The shipped weights have seen this forest, so the demo shows the workings and quotes no accuracy.
"""

import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image, ImageDraw, ImageFont

from kgvsf import __version__
from kgvsf.days import iso
from kgvsf.outputs.styles import true_colour
from kgvsf.sources.imagery.netcdf_cube import NetcdfCube
from scripts.demo_data import file_in_wheel, romanian_forest
from scripts.qgis_profile import Profile

CLOUDY_DAY = "2019-07-16"
AS_OF = "2020-04-06"
FORECAST_DAY = "2020-05-11"
# Of the picture, in pixels.
SIDE = 300
GAP = 8
CAPTION = 30
CAPTION_GAP = 6
FONT_SIZE = 16


def observed(path: Path, iso_date: str) -> np.ndarray:
    """A cube's image of that date in true colour, as (y, x, 3) bytes."""
    with closing(NetcdfCube(path)) as cube:
        time_index = [iso(day) for day in cube.days].index(iso_date)
        return true_colour(cube.read_bands([time_index], cube.whole)[0], cube.bands)


def result(path: str) -> np.ndarray:
    """A job's image in true colour, as (y, x, 3) bytes."""
    with rasterio.open(path) as raster:
        return true_colour(raster.read(), raster.descriptions)


def draw(panels: dict[str, np.ndarray], path: Path) -> None:
    """Save the images side by side, each over its caption."""
    font = ImageFont.load_default(FONT_SIZE)
    sheet = Image.new("RGB", (len(panels) * (SIDE + GAP) - GAP, SIDE + CAPTION), "white")
    for position, (caption, pixels) in enumerate(panels.items()):
        left = position * (SIDE + GAP)
        sheet.paste(
            Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.NEAREST), (left, 0)
        )
        ImageDraw.Draw(sheet).text((left, SIDE + CAPTION_GAP), caption, "black", font)
    sheet.save(path, optimize=True)


def seattle_weather(folder: Path) -> Path:
    """NOAA's daily record for 2012 to 2015. The forest has no weather that a wheel carries."""
    table = file_in_wheel("vega_datasets==0.9.0", "vega_datasets/_data/seattle-weather.csv", folder)
    rows = [",".join(line.split(",")[:4]) for line in table.decode().splitlines()[1:]]
    path = folder / "seattle.csv"
    path.write_text("\n".join(["date,precip_mm,tmax_c,tmin_c", *rows]))
    return path


def main(folder: Path) -> None:
    """It needs the plugin's zip in `dist/`, and `qgis_process` on PATH."""
    (folder / "data").mkdir(parents=True, exist_ok=True)
    cube = romanian_forest(folder / "data")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KGVSF_HOME"] = scratch
        profile = Profile(Path(scratch), Path(f"dist/kgvsf_qgis-{__version__}.zip"))

        def run(algorithm: str, output: str, **inputs: object) -> str:
            inputs = {"IMAGERY": cube, "WEATHER": "none", "OUTPUT": folder / output} | inputs
            written = profile.run(algorithm, **inputs)["OUTPUT"]
            print(f"kgvsf:{algorithm} wrote {written}", flush=True)
            return written

        run("fetch", "summer-2019.nc", START="2019-05-01", END="2019-09-30")
        filled = run("cloudfill", "cloud-fill.tif", DATE=CLOUDY_DAY, NDVI=True)
        forecast = run("futureimage", "future-image.tif", DATE=FORECAST_DAY, AS_OF=AS_OF)
        season = {"START": "2019-03-01", "END": "2019-10-31"}
        run("cropmap", "clusters.tif", CLUSTERS=4, **season)
        run("nextcleardate", "next-clear-date.tif", AS_OF=AS_OF)
        run("anomalies", "anomalies.tif", **season)
        run(
            "soilmoisture",
            "soil-moisture.tif",
            EXTENT="-122.32,-122.31,47.44,47.45 [EPSG:4326]",
            IMAGERY="none",
            WEATHER=seattle_weather(folder / "data"),
            START="2015-01-01",
            END="2015-12-31",
            STEP=10,
        )
    panels = {
        f"Observed {CLOUDY_DAY}": observed(cube, CLOUDY_DAY),
        "Cloud fill of that day": result(filled),
        f"Observed {AS_OF}": observed(cube, AS_OF),
        f"Forecast from then for {FORECAST_DAY}": result(forecast),
    }
    draw(panels, folder / "before-after.png")
    print(f"The picture is {folder / 'before-after.png'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
