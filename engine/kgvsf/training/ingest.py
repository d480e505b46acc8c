"""Turn cubes and tables of pixel series into a corpus, as a recipe lists them."""

import tomllib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, ValidationError

from kgvsf.data.bands import BANDS, STAND_INS, Sky
from kgvsf.data.weather import Weather
from kgvsf.errors import InputError
from kgvsf.models.networks.weather_encoder import WEATHER_SCALES
from kgvsf.progress import Progress
from kgvsf.screening.missed_cloud import screen_points
from kgvsf.screening.stack import MAX_COUNT, Stack
from kgvsf.sources.imagery.netcdf_cube import NetcdfCube
from kgvsf.sources.weather.checks import checked
from kgvsf.sources.weather.table import read_weather_csv
from kgvsf.training.corpus import Site, Source, write_source
from kgvsf.training.minicubes import is_minicube, read_minicube

if TYPE_CHECKING:
    import pandas as pd

CELL_DEGREES = 0.5  # pixel series within one cell share their seasons and weather
FEWEST_DATES = 6  # of such a cell
COMPOSITE_DAYS = 10  # unless a table says otherwise


class RecipeSource(BaseModel):
    """One `[[source]]` of a recipe."""

    model_config = ConfigDict(extra="forbid")

    path: Path  # a cube, a minicube, or a table of pixel series or stations; it may hold *
    weather: str = "auto"  # the source's own, `none`, or a CSV file
    weight: float = 1.0
    credit: str = ""
    # Of a table of stations:
    measured: str | None = None  # its column of cloud share or soil moisture
    rename: dict[str, str] = {}  # its columns to our names
    without: list[str] = []  # its sites to leave out


def build_corpus(recipe: Path, output: Path, progress: Progress, *, data: Path = Path()) -> None:
    """Write one source for each file that the recipe lists. Its paths are relative to `data`."""
    files = [
        (entry, path) for entry in _read_recipe(recipe) for path in _matches(data / entry.path)
    ]
    for entry, path in progress.track("Screening sources", files):
        if entry.measured:
            sites = list(_station_sites(path, entry))
        elif is_minicube(path):
            stack, weather = read_minicube(path)
            sites = [site_of(stack.screened(), weather if entry.weather == "auto" else Weather())]
        elif path.suffix == ".parquet":
            sites = list(_point_sites(path, with_weather=entry.weather == "auto"))
        else:
            sites = [_cube_site(path, entry, data, progress)]
        write_source(output, Source(path.stem, sites, entry.weight, entry.credit))


def _read_recipe(recipe: Path) -> list[RecipeSource]:
    try:
        listed = tomllib.loads(recipe.read_text("utf-8-sig"))["source"]
        return [RecipeSource(**entry) for entry in listed]
    except UnicodeError as error:
        raise InputError(f"The recipe {recipe} is not in UTF-8. Save it as UTF-8.") from error
    except (OSError, KeyError, TypeError, tomllib.TOMLDecodeError, ValidationError) as error:
        raise InputError(
            f"Cannot read the recipe {recipe}: {error}. See docs/training.md."
        ) from error


def _matches(pattern: Path) -> list[Path]:
    root = Path(pattern.anchor)
    paths = root.glob(str(pattern.relative_to(root))) if "*" in str(pattern) else [pattern]
    if found := sorted(path for path in paths if path.exists()):
        return found
    raise InputError(f"No file matches {pattern}. Check the recipe, and where --data points.")


def _cube_site(path: Path, entry: RecipeSource, data: Path, progress: Progress) -> Site:
    with closing(NetcdfCube(path)) as cube:
        cube.drop_extra_bands()
        if entry.weather == "auto":
            weather = checked(cube.weather or Weather(), f"The weather of {path.name}", progress)
        elif entry.weather == "none":
            weather = Weather()
        else:
            weather = read_weather_csv(data / entry.weather, progress)
        stack = Stack.read(cube, range(len(cube.days)), cube.whole, torch.device("cpu"))
    return site_of(stack.screened(), weather)


def site_of(stack: Stack, weather: Weather) -> Site:
    """A screened stack as a site of a corpus, less the dates on which it has no data."""
    covered_pixels = (stack.sky != Sky.NO_DATA).sum((1, 2))
    cloud_share = (stack.sky == Sky.CLOUD).sum((1, 2)) / covered_pixels
    kept = covered_pixels > 0
    daily = weather.table(list(WEATHER_SCALES), weather.start, max(1, len(weather.days)))
    return Site(
        counts=stack.counts[kept].permute(2, 3, 0, 1).contiguous(),
        usable=(stack.sky[kept] == Sky.CLEAR).permute(1, 2, 0).contiguous(),
        days=stack.days[kept],
        has_band=stack.has_band,
        latitude=torch.tensor(stack.latitude),
        longitude=torch.tensor(torch.nan),
        weather=torch.from_numpy(daily),
        weather_start=torch.tensor(weather.start),
        measured=cloud_share[kept],
    )


def _read_table(path: Path, rename: dict[str, str]) -> "pd.DataFrame":
    """A Parquet file, with its dates also as the column `day`."""
    import pandas as pd

    table = pd.read_parquet(path).rename(columns=rename)
    table["day"] = table.date.to_numpy().astype("M8[D]").astype(np.int64)
    return table


def _station_sites(path: Path, entry: RecipeSource) -> Iterator[Site]:
    """Sites with measurements and weather, but no imagery."""
    table = _read_table(path, entry.rename)
    for _, rows in table[~table.site.isin(entry.without)].groupby("site", observed=True):
        days = rows.day.to_numpy()
        columns = {name: rows[name].astype(float) for name in WEATHER_SCALES if name in rows}
        values = rows[entry.measured].to_numpy(np.float32, na_value=np.nan)
        known = np.flatnonzero(np.isfinite(values))
        known = known[np.argsort(days[known])]
        blank = Stack(
            counts=torch.zeros(len(known), len(BANDS), 1, 1, dtype=torch.int16),
            sky=torch.full((len(known), 1, 1), Sky.CLEAR),
            days=torch.tensor(days[known]),
            has_band=torch.zeros(len(BANDS), dtype=torch.bool),
            latitude=float(rows.lat.iloc[0]),
        )
        yield replace(
            site_of(blank, Weather.from_rows(days, columns)),
            longitude=torch.tensor(float(rows.lon.iloc[0])),
            measured=torch.tensor(values[known]),
        )


def _point_sites(path: Path, *, with_weather: bool) -> Iterator[Site]:
    """One site for the pixel series of each cell, source and compositing period."""
    table = _read_table(path, {})
    for band, stand_in in STAND_INS.items():  # row by row, since a table may mix its sources
        if stand_in in table:
            table[band] = table.get(band, table[stand_in]).fillna(table[stand_in])
    keys = [table.lon // CELL_DEGREES, table.lat // CELL_DEGREES]
    keys += [table[name] for name in ("ref_id", "window_days") if name in table]
    for _, rows in table.groupby(keys):
        stack = _point_stack(rows)
        if (stack.sky == Sky.CLEAR).flatten(1).any(1).sum() >= FEWEST_DATES:
            yield site_of(stack, _daily_weather(rows) if with_weather else Weather())


def _point_stack(rows: "pd.DataFrame") -> Stack:
    """The series side by side, as a screened image one pixel high."""
    days, time_indices = np.unique(rows.day, return_inverse=True)
    names, columns = np.unique(rows.sample_id, return_inverse=True)
    values = np.zeros((len(days), len(BANDS), 1, len(names)), np.int16)
    measured = rows[list(BANDS)].fillna(0).to_numpy(np.int64)
    values[time_indices, :, 0, columns] = measured.clip(0, MAX_COUNT)
    counts = torch.from_numpy(values)
    has_band = torch.ones(len(BANDS), dtype=torch.bool)
    seen = (counts > 0).all(1)
    usable = screen_points(counts, has_band, seen, torch.tensor(days))
    sky = torch.where(usable, Sky.CLEAR, Sky.NO_DATA)
    return Stack(counts, sky, torch.tensor(days), has_band, float(rows.lat.mean()))


def _daily_weather(rows: "pd.DataFrame") -> Weather:
    """Tables give the mean temperature and the total rain of each compositing period."""
    names = [name for name in ("tmean_c", "precip_mm") if name in rows]
    means = rows.groupby("day")[names].mean()
    period = int(rows.window_days.iloc[0]) if "window_days" in rows else COMPOSITE_DAYS
    offsets = np.arange(-(period // 2) - 1, period // 2 + 1)
    columns = {name: means[name].astype(float).to_numpy().repeat(len(offsets)) for name in names}
    if "precip_mm" in columns:
        columns["precip_mm"] = columns["precip_mm"] / period
    return Weather.from_rows((means.index.to_numpy()[:, None] + offsets).ravel(), columns)
