"""Turn cubes and tables of pixel series into a corpus, as a recipe lists them."""

import tomllib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, ValidationError

from kgvsf.data.bands import BANDS, Sky
from kgvsf.data.cube import Cube
from kgvsf.data.weather import Weather
from kgvsf.errors import InputError
from kgvsf.models.networks.weather_encoder import WEATHER_SCALES
from kgvsf.progress import Progress
from kgvsf.screening.missed_cloud import screen_points
from kgvsf.screening.stack import Stack
from kgvsf.sources.imagery.netcdf_cube import NetcdfCube
from kgvsf.sources.weather.table import read_weather_csv
from kgvsf.training.corpus import Site, Source, write_source
from kgvsf.training.minicubes import is_minicube, read_minicube


class RecipeSource(BaseModel):
    """One `[[source]]` of a recipe."""

    model_config = ConfigDict(extra="forbid")

    path: Path  # a cube, a minicube, or a table of pixel series or stations; it may hold *
    weather: str = "auto"  # the source's own, `none`, or a CSV file
    weight: float = 1.0
    credit: str = ""
    measured: str | None = (
        None  # of a table of stations: its column of cloud share or soil moisture
    )
    rename: dict[str, str] = {}  # its columns to our names
    without: list[str] = []  # its sites to leave out


def build_corpus(recipe: Path, data: Path, output: Path, progress: Progress) -> None:
    """Paths in the recipe are relative to `data`."""
    try:
        listed = tomllib.loads(recipe.read_text("utf-8-sig"))["source"]
        ingredients = [RecipeSource(**entry) for entry in listed]
    except UnicodeError as error:
        raise InputError(f"The recipe {recipe} is not in UTF-8. Save it as UTF-8.") from error
    except (OSError, KeyError, TypeError, tomllib.TOMLDecodeError, ValidationError) as error:
        raise InputError(
            f"Cannot read the recipe {recipe}: {error}. See docs/training.md."
        ) from error
    found = [(i, path) for i in ingredients for path in _matches(data / i.path)]
    for ingredient, path in progress.track("Screening sources", found):
        if ingredient.measured:
            sites = list(_station_sites(path, ingredient))
        elif is_minicube(path):
            stack, weather = read_minicube(path)
            sites = [
                site_of(stack.screened(), weather if ingredient.weather == "auto" else Weather())
            ]
        elif path.suffix == ".parquet":
            sites = list(_point_sites(path, with_weather=ingredient.weather == "auto"))
        else:
            with closing(NetcdfCube(path)) as cube:
                weather = _weather_of(cube, ingredient.weather, data, progress)
                stack = Stack.read(cube, range(len(cube.days)), cube.whole, torch.device("cpu"))
                sites = [site_of(stack.screened(), weather)]
        write_source(output, Source(path.stem, sites, ingredient.weight, ingredient.credit))


def _matches(pattern: Path) -> list[Path]:
    root = Path(pattern.anchor)
    paths = root.glob(str(pattern.relative_to(root))) if "*" in str(pattern) else [pattern]
    if found := sorted(path for path in paths if path.exists()):
        return found
    raise InputError(f"No file matches {pattern}. Check the recipe, and where --data points.")


def _weather_of(cube: Cube, choice: str, data: Path, progress: Progress) -> Weather:
    if choice in ("auto", "none"):
        return (cube.weather if choice == "auto" else None) or Weather()
    return read_weather_csv(data / choice, progress)


def site_of(stack: Stack, weather: Weather) -> Site:
    usable = stack.sky == Sky.CLEAR
    covered = (stack.sky != Sky.NO_DATA).sum((1, 2))
    kept = covered > 0
    daily = weather.table(list(WEATHER_SCALES), weather.start, max(1, len(weather.days)))
    return Site(
        stack.counts[kept].permute(2, 3, 0, 1).contiguous(),
        usable[kept].permute(1, 2, 0).contiguous(),
        stack.days[kept],
        stack.has_band,
        torch.tensor(stack.latitude),
        torch.tensor(torch.nan),
        torch.from_numpy(daily),
        torch.tensor(weather.start),
        ((stack.sky == Sky.CLOUD).sum((1, 2)) / covered)[kept],
    )


def _station_sites(path: Path, ingredient: RecipeSource) -> Iterator[Site]:
    """Sites with measurements and weather, but no imagery."""
    import pandas as pd

    table = pd.read_parquet(path).rename(columns=ingredient.rename)
    for _, rows in table[~table.site.isin(ingredient.without)].groupby("site", observed=True):
        days = rows.date.to_numpy().astype("M8[D]").astype(np.int64)
        weather = Weather.from_rows(
            days, {n: rows[n].astype(float) for n in WEATHER_SCALES if n in rows}
        )
        values = rows[ingredient.measured].to_numpy(np.float32, na_value=np.nan)
        known = np.flatnonzero(np.isfinite(values))
        known = known[np.argsort(days[known])]
        blank = torch.zeros(len(known), len(BANDS), 1, 1, dtype=torch.int16)
        no_band = torch.zeros(len(BANDS), dtype=torch.bool)
        stack = Stack(
            blank, blank[:, 0], torch.tensor(days[known]), no_band, float(rows.lat.iloc[0])
        )
        longitude = torch.tensor(float(rows.lon.iloc[0]))
        yield replace(
            site_of(stack, weather), longitude=longitude, measured=torch.tensor(values[known])
        )


def _point_sites(path: Path, *, with_weather: bool) -> Iterator[Site]:
    """Series are grouped by half-degree cell, so that a group shares its seasons and weather."""
    import pandas as pd

    table = pd.read_parquet(path)
    table["day"] = table.date.to_numpy().astype("M8[D]").astype(np.int64)
    table["B8A"] = table.get("B8A", table.B08).fillna(table.B08)
    cells = [table.lon // 0.5, table.lat // 0.5]
    for _, rows in table.groupby(
        cells + [table[k] for k in ("ref_id", "window_days") if k in table]
    ):
        days, when = np.unique(rows.day, return_inverse=True)
        names, which = np.unique(rows.sample_id, return_inverse=True)
        counts = torch.zeros(len(days), len(BANDS), 1, len(names), dtype=torch.int16)
        values = rows[list(BANDS)].fillna(0).to_numpy(np.int64).clip(0, 32767)
        counts[torch.tensor(when), :, 0, torch.tensor(which)] = torch.tensor(
            values, dtype=torch.int16
        )
        has_band, seen = torch.ones(len(BANDS), dtype=torch.bool), (counts > 0).all(1)
        usable = screen_points(counts, has_band, seen, torch.tensor(days))
        sky = torch.where(usable, Sky.CLEAR, Sky.NO_DATA)
        stack = Stack(counts, sky, torch.tensor(days), has_band, float(rows.lat.mean()))
        if usable.flatten(1).any(1).sum() >= 6:
            yield site_of(stack, _spread_weather(rows) if with_weather else Weather())


def _spread_weather(rows: Any) -> Weather:
    """Tables give the mean temperature and the total rain of each compositing period."""
    means = rows.groupby("day")[[n for n in ("tmean_c", "precip_mm") if n in rows]].mean()
    period = int(rows.window_days.iloc[0]) if "window_days" in rows else 10
    offsets = np.arange(-(period // 2) - 1, period // 2 + 1)
    columns = {name: means[name].astype(float).to_numpy().repeat(len(offsets)) for name in means}
    if "precip_mm" in columns:
        columns["precip_mm"] = columns["precip_mm"] / period
    return Weather.from_rows((means.index.to_numpy()[:, None] + offsets).ravel(), columns)
