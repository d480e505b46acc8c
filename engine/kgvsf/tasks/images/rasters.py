"""Predict fitted images chip by chip into their rasters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kgvsf.data.bands import REFLECTANCE_SCALE
from kgvsf.data.indices import INDICES, NDVI
from kgvsf.data.weather import Weather
from kgvsf.data.windows import Window
from kgvsf.days import Period, iso
from kgvsf.errors import InputError, NoImageryError
from kgvsf.outputs import styles
from kgvsf.outputs.credits import cube_credits
from kgvsf.outputs.raster import Raster, RasterSpec
from kgvsf.progress import Progress
from kgvsf.sources.vectors.area import pixels_in
from kgvsf.tasks.chips import over_chips
from kgvsf.tasks.context import Job
from kgvsf.tasks.images.fit import ImageFit
from kgvsf.tasks.images.predictor import ChipLayers, PixelSource
from kgvsf.tasks.images.request import ImageRequest
from kgvsf.tasks.images.tally import Tally

MODELLED_NOTE = "The quality raster marks modelled pixels"


@dataclass(frozen=True)
class Image:
    """One finished day."""

    day: int
    rasters: dict[str, Raster]  # `output` and `quality`; on request `change` and `difference`
    tally: Tally


def credits_of(fit: ImageFit) -> list[str]:
    """For the imagery and the weather that the image rests on."""
    return cube_credits(fit.plan.cube, fit.plan.time_indices, fit.weather_as_of.known.credits)


def indices_for(request: ImageRequest, bands: Sequence[str]) -> list[str]:
    """Those asked for, and NDVI for the rows of parcels if the imagery can give it."""
    for name in request.wanted_indices:
        if not INDICES[name].fits(bands):
            raise InputError(
                f"{name.upper()} needs {' and '.join(INDICES[name].bands)}, and this imagery has "
                f"{' '.join(bands)}. Leave {name} out."
            )
    return [name for name, index in INDICES.items() if request.writes(name) and index.fits(bands)]


class IndexRasters:
    """A raster for each index, with a band for each image of the job."""

    def __init__(
        self, job: Job, names: Sequence[str], first: ImageFit, periods: Sequence[Period]
    ) -> None:
        """Each image stands for one of the `periods` in QGIS's temporal controller."""
        self.names = names
        self._bands = first.plan.cube.bands
        self._days = [first_day for first_day, _ in periods]
        self._drafts = {}
        for name in names:
            colours = styles.index_colours(INDICES[name])
            spec = RasterSpec(
                [iso(day) for day in self._days],
                "float32",
                np.nan,
                styles.band_style(colours, periods if len(periods) > 1 else ()),
                tags={"CREDITS": "; ".join(credits_of(first)), "NOTE": MODELLED_NOTE},
                quantity=name,
            )
            self._drafts[name] = job.scratch.raster(first.plan.cube.grid, spec)

    def write(self, day: int, window: Window, image: NDArray[np.uint16]) -> None:
        """From that day's (band, y, x) reflectance x 10000."""
        for name, draft in self._drafts.items():
            draft.write(window, INDICES[name].of(image, self._bands), self._days.index(day))

    def finish(self) -> dict[str, Raster]:
        """By the name of each index."""
        return {name: draft.finish() for name, draft in self._drafts.items()}


def predict_image(
    job: Job,
    fit: ImageFit,
    indices: IndexRasters,
    *,
    period: Period | None = None,
    scenario: Sequence[Weather] | None = None,
    is_main: bool = True,
) -> Image:
    """The image and its quality; with `period`, as one dated member of a series.

    With a `scenario` they show that, and `difference` holds it less the normal forecast.
    """
    cube = fit.plan.cube
    day = fit.plan.day
    specs = _specs(fit, period, is_scenario=bool(scenario))
    if is_main and "ndvi" in indices.names:
        specs["change"] = _change_spec(day)
    drafts = {role: job.scratch.raster(cube.grid, spec) for role, spec in specs.items()}
    normal = fit.weather_as_of.members(day)
    predictor = fit.predictor([scenario, normal] if scenario else [normal])
    tally = Tally(cube, job.area)
    for window, made in over_chips(job, cube, predictor, f"Image of {iso(day)}"):
        inside = pixels_in(job.area, cube.grid[window])
        layers = made[0].masked(inside)
        drafts["output"].write(window, layers.image)
        drafts["quality"].write(window, np.stack([layers.source, layers.age, *layers.error]))
        indices.write(day, window, layers.image)
        tally.add(window, layers, inside)
        if "change" in drafts:
            drafts["change"].write(window, _change(layers, cube.bands))
        if scenario:
            usual = made[1].masked(inside)
            drafts["difference"].write(window, _difference(layers, usual, cube.bands))
    _check_coverage(tally, day, job.progress)
    return Image(day, {role: draft.finish() for role, draft in drafts.items()}, tally)


def _specs(fit: ImageFit, period: Period | None, *, is_scenario: bool) -> dict[str, RasterSpec]:
    bands = fit.plan.cube.bands
    product = "forecast" if fit.plan.lead else "cloud fill"
    tags = {
        "DATE": iso(fit.plan.day),
        "PRODUCT": "scenario" if is_scenario else product,
        "CREDITS": "; ".join(credits_of(fit)),
    }
    legend = {"SOURCE": "0 none, 1 observed, 2 modelled", "ERROR": "half-width of the 90% interval"}
    scales = [1 / REFLECTANCE_SCALE] * len(bands)
    style = styles.image_style(bands, period)
    specs = {
        "output": RasterSpec(bands, "uint16", 0, style, scales, tags | {"NOTE": MODELLED_NOTE}),
        "quality": RasterSpec(
            ["source", "age_days", *(f"{band}_error" for band in bands)],
            "uint16",
            None,
            styles.band_style(styles.SOURCE, [period] if period else ()),
            [1, 1, *scales],
            tags | legend,
            categorical=True,
        ),
    }
    if is_scenario:
        specs["difference"] = RasterSpec(
            ["NDVI", *bands],
            "float32",
            np.nan,
            styles.band_style(styles.NDVI_CHANGE),
            tags=tags | {"NOTE": "scenario less normal"},
        )
    return specs


def _change_spec(day: int) -> RasterSpec:
    tags = {"DATE": iso(day), "NOTE": "NDVI less that of the pixel's last earlier observation"}
    style = styles.band_style(styles.NDVI_CHANGE)
    return RasterSpec(["ndvi_change", "days"], "float32", np.nan, style, tags=tags)


def _change(layers: ChipLayers, bands: Sequence[str]) -> NDArray[np.float32]:
    change = NDVI.of(layers.image, bands) - NDVI.of(layers.earlier, bands)
    days = np.where(np.isnan(change), np.float32(np.nan), layers.earlier_age)
    return np.stack([change, days])


def _difference(layers: ChipLayers, usual: ChipLayers, bands: Sequence[str]) -> NDArray[np.float32]:
    change = (layers.image.astype(np.float32) - usual.image) / REFLECTANCE_SCALE
    change[:, layers.source == PixelSource.NONE] = np.nan
    return np.stack([NDVI.of(layers.image, bands) - NDVI.of(usual.image, bands), *change])


def _check_coverage(tally: Tally, day: int, progress: Progress) -> None:
    if not tally.ages.any():
        raise NoImageryError(
            f"No image near {iso(day)} shows the ground: all are cloudy, hazy or empty. "
            "Choose another date, or give imagery of a longer period."
        )
    if tally.unseen_pixels:
        progress.warn(
            f"{tally.unseen_pixels} pixels of {iso(day)} were never seen clear, and have no data."
        )
