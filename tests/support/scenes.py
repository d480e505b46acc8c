"""Generated Sentinel-2 products: real COGs, and items shaped like each catalogue's."""

from dataclasses import dataclass, field
from datetime import date

import numpy as np
import rasterio.shutil
from rasterio.io import MemoryFile

from kgvsf.data.bands import BANDS
from tests.support import landscape

EARTH_SEARCH_NAMES = dict(
    zip([*BANDS, "SCL"], ["blue", "green", "red", "nir08", "swir16", "swir22", "scl"], strict=True)
)


DAY = date(2021, 6, 10)
AREA = landscape.grid(60, west=landscape.WEST + 400, north=landscape.NORTH - 1000)  # on two blocks
LEGACY = {"collection": "sentinel-2-l2a"}


def truth(area=AREA, day=DAY, epsg=None):
    return landscape.ground(area, day, epsg)


def encode(box, values, descriptions=None, nodata=0, **options):
    """The bytes of a raster of (y, x) or (band, y, x) values."""
    values = values.reshape(-1, *box.shape.yx)
    with MemoryFile() as file:
        with file.open(
            driver="COG", width=box.width, height=box.height, count=len(values), nodata=nodata,
            dtype=values.dtype, crs=str(box.crs), transform=box.affine, **options,
        ) as raster:  # fmt: skip
            raster.write(values)
            if descriptions:
                raster.descriptions = descriptions
        return file.read()


@dataclass
class Product:
    day: date
    grid: object = field(default_factory=lambda: landscape.grid(192))
    collection: str = "sentinel-2-c1-l2a"
    tile: str = "31UES"
    baseline: str = "05.00"
    stored_offset: int = 1000
    offset_applied: bool | None = None
    cloud: object = None  # a function of x and y in metres, or True for overcast
    missing: object = None  # likewise, for no data
    brightness: float = 1.0
    platform: str = "A"
    part: int = 0
    layers: tuple = (*BANDS, "SCL")
    options: dict = field(
        default_factory=lambda: {"compress": "deflate", "predictor": 2, "blocksize": 128}
    )
    ground_epsg: int | None = None
    bits: int | None = None  # of a band's value; Planetary Computer packs them in 15

    @property
    def name(self):
        return f"S2{self.platform}_{self.tile}_{self.day:%Y%m%d}_{self.part}_{self.collection}_{self.baseline}"

    def values(self, layer):
        box = self.grid if layer in BANDS[:3] else self.grid.zoom_out(2)
        x, y = landscape.centres(box)

        def where(rule):
            return rule(x, y) if callable(rule) else np.full(x.shape, bool(rule))

        if layer == "SCL":
            values = np.where(where(self.cloud), 9, 4).astype(np.uint8)
        else:
            slot = BANDS.index(layer)
            ground = landscape.ground(box, self.day, self.ground_epsg, slice(slot, slot + 1))[0]
            values = np.where(where(self.cloud), 6000, ground * self.brightness).astype(np.uint16)
            values += self.stored_offset
        return box, values * ~where(self.missing)

    def cog(self, layer):
        bits = {"nbits": self.bits} if self.bits and layer != "SCL" else {}
        return encode(*self.values(layer), **self.options, **bits)

    def save_safe(self, folder, level="2A"):
        root = (
            folder
            / f"S2{self.platform}_MSIL{level}_{self.day:%Y%m%d}T104510_N0500_R051_T{self.tile}_X.SAFE"
        )
        for layer in self.layers:
            metres = 10 if layer in BANDS[:3] else 20
            path = (
                root
                / f"GRANULE/L2A/IMG_DATA/R{metres}m/T{self.tile}_{self.day:%Y%m%d}_{layer}_{metres}m.jp2"
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            with MemoryFile(self.cog(layer)) as file:
                rasterio.shutil.copy(
                    file.name, path, driver="JP2OpenJPEG", reversible="YES", quality=100
                )
        offset = f'<BOA_ADD_OFFSET band_id="0">-{self.stored_offset}</BOA_ADD_OFFSET>' * bool(
            self.stored_offset
        )
        start = f"<PRODUCT_START_TIME>{self.day}T10:45:10.024Z</PRODUCT_START_TIME>"
        (root / f"MTD_MSIL{level}.xml").write_text(f"<Product>{start}{offset}</Product>")
        return root

    def item(self, base, planetary=False):
        minute = 45 if planetary else 57 + self.part  # the providers time one pass differently
        properties = {
            "datetime": f"{self.day}T10:{minute}:10.024000Z",
            "platform": f"Sentinel-2{self.platform}"
            if planetary
            else f"sentinel-2{self.platform.lower()}",
            "s2:product_uri": f"S2{self.platform}_MSIL2A_{self.day:%Y%m%d}T104510_N0500_R051_T{self.tile}_X.SAFE",
            "s2:processing_baseline": self.baseline,
            "proj:epsg": self.grid.crs.epsg,
            **({"s2:mgrs_tile": self.tile} if planetary else {"grid:code": f"MGRS-{self.tile}"}),
        }
        if self.offset_applied is not None:
            properties["earthsearch:boa_offset_applied"] = self.offset_applied
        assets = {}
        for layer in self.layers:
            box = self.grid if layer in BANDS[:3] else self.grid.zoom_out(2)
            asset = {"href": f"{base}/{self.name}/{layer}.tif"}
            asset |= {"proj:shape": list(box.shape.yx), "proj:transform": list(box.affine)[:6]}
            if not planetary and self.baseline >= "04":
                asset["raster:bands"] = [{"nodata": 0, "scale": 0.0001, "offset": -0.1}]
            assets[layer if planetary else EARTH_SEARCH_NAMES[layer]] = asset
        return {
            "type": "Feature", "stac_version": "1.0.0", "id": self.name, "links": [],
            "collection": self.collection, "properties": properties, "assets": assets,
        }  # fmt: skip
