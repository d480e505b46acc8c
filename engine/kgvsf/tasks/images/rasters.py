"""Predict a fitted image chip by chip into its GeoTIFFs, keeping what the report needs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kgvsf.data.bands import REFLECTANCE_SCALE
from kgvsf.data.indices import NDVI
from kgvsf.data.weather import Weather
from kgvsf.data.windows import CHIP, Window, tiles
from kgvsf.days import Period, iso
from kgvsf.errors import InputError, NoImageryError
from kgvsf.jobs.cluster import over_windows
from kgvsf.outputs import styles
from kgvsf.outputs.credits import data_credits
from kgvsf.outputs.files import OutputFiles
from kgvsf.outputs.geotiff import RasterSpec, RasterWriter, styled
from kgvsf.outputs.reading import THUMBNAIL
from kgvsf.progress import Progress
from kgvsf.sources.vectors.area import Area, pixels_in
from kgvsf.tasks.context import (
    open_imagery,
)
from kgvsf.tasks.images.fit import Chip, ImageFit, PixelSource
from kgvsf.tasks.images.fitter import Fitter
from kgvsf.tasks.images.plan import order_weather, plan_request
from kgvsf.tasks.images.request import ImageRequest


@dataclass
class Tally:
    """Sums over the pixels of the area, and a reduced copy of its layers."""

    stride: int
    image: NDArray[np.uint16]
    source: NDArray[np.uint16]
    error: NDArray[np.uint16]
    pixels: NDArray[np.int64] = field(default_factory=lambda: np.zeros(len(PixelSource), np.int64))
    screened_out: int = 0
    ndvi_sum: float = 0.0

    def add(
        self, window: Window, chip: Chip, inside: NDArray[np.bool_], ndvi: NDArray[np.float32]
    ) -> None:
        self.pixels += np.bincount(chip.source[inside], minlength=len(PixelSource))
        self.screened_out += int((chip.screened_out & inside).sum())
        self.ndvi_sum += float(np.nansum(ndvi, dtype=np.float64))
        kept = [slice(-part.start % self.stride, None, self.stride) for part in window]
        small = [
            slice(-(-part.start // self.stride), -(-part.stop // self.stride)) for part in window
        ]
        self.image[:, *small], self.source[*small] = chip.image[:, *kept], chip.source[*kept]
        self.error[*small] = chip.error[:, *kept].mean(0)

    def share(self, source: PixelSource) -> float:
        return float(self.pixels[source] / self.pixels.sum())

    @property
    def ndvi(self) -> float:
        return self.ndvi_sum / int(self.pixels[PixelSource.OBSERVED :].sum())


def credits_of(fit: ImageFit) -> list[str]:
    return data_credits(
        fit.cube.days[fit.plan.dates], fit.cube.credits, fit.weather_as_of.known.credits
    )


def wants_ndvi(request: ImageRequest, fit: ImageFit) -> bool:
    """On request, and for the rows of parcels."""
    if request.ndvi and not NDVI.fits(fit.cube.bands):
        raise InputError("NDVI needs B04, and B8A or B08, which this imagery lacks. Turn ndvi off.")
    return request.ndvi or (bool(request.parcels) and NDVI.fits(fit.cube.bands))


@contextmanager
def ndvi_layer(
    output_files: OutputFiles, fit: ImageFit, periods: Sequence[Period]
) -> Iterator[RasterWriter]:
    """A band for each period."""
    tags = {
        "CREDITS": "; ".join(credits_of(fit)),
        "NOTE": "The quality raster marks modelled pixels",
    }
    spec = RasterSpec([iso(first) for first, _ in periods], "float32", np.nan, tags=tags)
    style = styles.band_style(styles.NDVI, periods if len(periods) > 1 else ())
    with styled(output_files, ".ndvi", "ndvi", fit.cube.grid, spec, style) as writer:
        yield writer


def write_image(
    request: ImageRequest,
    fit: ImageFit,
    area: Area | None,
    output_files: OutputFiles,
    progress: Progress,
    *,
    period: Period | None = None,
    ndvi: tuple[RasterWriter, int] | None = None,
    scenario: Sequence[Weather] | None = None,
    is_main: bool = True,
) -> Tally:
    """The image and its quality; with `period`, as one dated member of a series.

    With a `scenario` they show that, and a third layer holds its difference from the normal.
    """
    cube, normal = fit.cube, fit.weather_as_of.members(fit.plan.day)
    stride = -(-max(cube.grid.shape.yx) // THUMBNAIL)
    small = [-(-size // stride) for size in cube.grid.shape.yx]
    blank = np.zeros((len(cube.bands), *small), np.uint16)
    tally = Tally(stride, blank, blank[0].copy(), blank[0].copy())
    with ExitStack() as files:
        image, quality, *difference = (
            files.enter_context(layer)
            for layer in _layers(fit, output_files, period, bool(scenario))
        )
        change = files.enter_context(_change_layer(fit, output_files)) if ndvi and is_main else None
        windows = [w for w in tiles(cube.whole, CHIP) if pixels_in(area, cube.grid[w]).any()]
        following = {str(window): ahead for window, ahead in pairwise(windows)}
        ensembles = [scenario, normal] if scenario else [normal]

        def predict(window: Window) -> list[Chip]:
            return fit.predict(window, ensembles, following.get(str(window)))

        chips = over_windows(
            request,
            windows,
            predict,
            _refitted,
            fit.plan.day,
            ensembles,
            stage=f"Image of {iso(fit.plan.day)}",
            progress=progress,
        )
        for window, made in chips:
            inside = pixels_in(area, cube.grid[window])
            chip, *usual = (_masked(each, inside) for each in made)
            index = NDVI.of(chip.image, cube.bands)
            image.write(window, chip.image)
            quality.write(window, np.stack([chip.source, chip.age, *chip.error]))
            tally.add(window, chip, inside, index)
            if ndvi:
                ndvi[0].write(window, index, ndvi[1])
            if change:
                since = index - NDVI.of(chip.earlier, cube.bands)
                change.write(window, np.stack([since, chip.earlier_age + 0 * since]))
            if scenario:
                difference[0].write(window, _difference(chip, usual[0], cube.bands))
    _check_coverage(tally, fit.plan.day, progress)
    return tally


def _layers(
    fit: ImageFit, output_files: OutputFiles, period: Period | None, scenario: bool
) -> Iterator[AbstractContextManager[RasterWriter]]:
    bands, grid, day = fit.cube.bands, fit.cube.grid, iso(fit.plan.day)
    kind = "scenario" if scenario else "forecast" if fit.plan.lead else "cloud fill"
    tags = {"DATE": day, "PRODUCT": kind, "CREDITS": "; ".join(credits_of(fit))}
    scales, name = [1 / REFLECTANCE_SCALE] * len(bands), f".{day}" if period else None
    spec = RasterSpec(
        bands, "uint16", 0, scales, tags | {"NOTE": "The quality raster marks modelled pixels"}
    )
    yield styled(output_files, name, None, grid, spec, styles.image_style(bands, period))

    names = ["source", "age_days", *(f"{band}_error" for band in bands)]
    legend = {"SOURCE": "0 none, 1 observed, 2 modelled", "ERROR": "half-width of the 90% interval"}
    spec = RasterSpec(names, "uint16", None, [1, 1, *scales], tags | legend, categorical=True)
    style = styles.band_style(styles.SOURCE, [period] if period else ())
    yield styled(
        output_files, f"{name or ''}.quality", None if period else "quality", grid, spec, style
    )

    if scenario:
        spec = RasterSpec(
            ["NDVI", *bands], "float32", np.nan, tags=tags | {"NOTE": "scenario less normal"}
        )
        yield styled(
            output_files,
            ".difference",
            "difference",
            grid,
            spec,
            styles.band_style(styles.NDVI_CHANGE),
        )


@contextmanager
def _refitted(
    request: ImageRequest, progress: Progress, day: int, ensembles: list[Sequence[Weather]]
) -> Iterator[Callable[[Window], list[Chip]]]:
    with open_imagery(request, progress) as imagery:
        plans = plan_request(request, imagery)
        weather_as_of = order_weather(request, plans, progress).result()
        fit = Fitter(request, imagery, weather_as_of, progress).fit(
            next(plan for plan in plans if plan.day == day)
        )
        yield lambda window: fit.predict(window, ensembles)


def _change_layer(fit: ImageFit, output_files: OutputFiles) -> AbstractContextManager[RasterWriter]:
    tags = {
        "DATE": iso(fit.plan.day),
        "NOTE": "NDVI less that of the pixel's last earlier observation",
    }
    spec = RasterSpec(["ndvi_change", "days"], "float32", np.nan, tags=tags)
    return styled(
        output_files,
        ".change",
        "change",
        fit.cube.grid,
        spec,
        styles.band_style(styles.NDVI_CHANGE),
    )


def _masked(chip: Chip, inside: NDArray[np.bool_]) -> Chip:
    return Chip(*(layer * inside for layer in vars(chip).values()))


def _difference(chip: Chip, usual: Chip, bands: Sequence[str]) -> NDArray[np.float32]:
    change = (chip.image.astype(np.float32) - usual.image) / REFLECTANCE_SCALE
    change[:, chip.source == PixelSource.NONE] = np.nan
    return np.stack([NDVI.of(chip.image, bands) - NDVI.of(usual.image, bands), *change])


def _check_coverage(tally: Tally, day: int, progress: Progress) -> None:
    if tally.share(PixelSource.NONE) == 1:
        raise NoImageryError(
            f"No image near {iso(day)} shows the ground: all are cloudy, hazy or empty. "
            "Choose another date, or give imagery of a longer period."
        )
    if tally.pixels[PixelSource.NONE]:
        progress.warn(
            f"{tally.pixels[PixelSource.NONE]} pixels of {iso(day)} were never seen clear, and have "
            "no data."
        )
