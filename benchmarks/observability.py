"""LeWM's checks and the next clear date, on real cubes that the model has not seen.

python benchmarks/observability.py --model FOLDER --corpus TRAINING_CORPUS CUBE.nc ...
"""

import argparse
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import lightgbm
import numpy as np
import torch

from kgvsf.data.bands import Sky
from kgvsf.data.weather import Weather
from kgvsf.days import YEAR
from kgvsf.models.networks import lewm, odds
from kgvsf.models.networks.lewm import HISTORY, ROLLOUT, Lewm
from kgvsf.models.store import load_model
from kgvsf.models.surprise import latent_errors, views_of
from kgvsf.screening.stack import Stack
from kgvsf.sources.imagery.netcdf_cube import NetcdfCube
from kgvsf.sources.weather.as_of import WeatherAsOf
from kgvsf.tasks.clear.chances import Forecaster
from kgvsf.training.corpus import read_corpus
from kgvsf.training.objectives.lewm import DAILY_RECORD_LENGTH, USABLE

CPU = torch.device("cpu")
REVISIT_DAYS = 4  # a daily record is thinned to this
TREES = 100
VIEWS = 9  # of each cube
CLEAN_SHARE = 0.9
# The planted visual shift, on reflectance x 10000.
SHIFT_GAIN = 1.2
SHIFT_OFFSET = 100
LEAST_VARIANCE = 1e-9


@dataclass
class Site:
    """A cube as LeWM and the trees see it."""

    stack: Stack
    past: odds.Past
    weather: Weather


def read_site(path: Path) -> Site:
    """All dates of a whole cube, with its delivered mask."""
    with closing(NetcdfCube(path)) as cube:
        stack = Stack.read(cube, range(len(cube.days)), cube.whole, CPU)
        weather = cube.weather or Weather()
    cloud = (stack.sky >= Sky.CLOUD).float().mean((1, 2)).numpy()
    return Site(
        stack,
        odds.Past(cube.days, cloud, weather.on(odds.WEATHER, cube.days), stack.latitude, USABLE),
        weather,
    )


def windows(past: odds.Past) -> list[tuple[list[float], int]]:
    """The paper's tabular inputs, and the index of the first usable of the next six (6: none)."""
    rows = []
    for end in range(HISTORY, len(past.days) - ROLLOUT + 1):
        ahead = slice(end, end + ROLLOUT)
        angle = past.days[end] / YEAR * 2 * np.pi
        if past.latitude < 0:
            angle += np.pi
        rain, low, high, pressure, _ = past.weather[ahead].T
        inputs = [
            *past.cloud[end - HISTORY : end],
            *np.diff(past.days)[end - 1 : end + ROLLOUT - 1],
        ]
        inputs += [np.sin(angle), np.cos(angle), *rain, *low, *high, *(high - low), *pressure]
        rows.append((inputs, int(np.r_[past.clear[ahead], True].argmax())))
    return rows


def train_lightgbm(corpus: Path, leave_out: list[str]) -> lightgbm.Booster:
    """The paper's tabular baseline, on the corpus without the sources in `leave_out`."""
    rows = []
    for site in (site for source in read_corpus(corpus, leave_out) for site in source.sites):
        kept = slice(None, None, REVISIT_DAYS if len(site.days) > DAILY_RECORD_LENGTH else 1)
        days = site.days.numpy()[kept]
        past = odds.Past(
            days,
            site.measured.numpy()[kept],
            site.weather_on(days, odds.WEATHER),
            float(site.latitude),
            USABLE,
        )
        rows += windows(past)
    inputs, first = (np.array(part) for part in zip(*rows, strict=True))
    settings = {
        "objective": "multiclass",
        "num_class": ROLLOUT + 1,
        "num_leaves": 15,
        "learning_rate": 0.05,
        "verbose": -1,
    }
    return lightgbm.train(settings, lightgbm.Dataset(inputs, first), TREES)


def likeliest_first(chances: np.ndarray) -> int:
    """The pass most likely to be the first clear one; one past the end for none."""
    return int((np.r_[chances, 1] * np.r_[1, np.cumprod(1 - chances)]).argmax())


def first_clear(
    site: Site, world: Lewm, trees: odds.Odds, booster: lightgbm.Booster
) -> list[list[int]]:
    """The truth, then LeWM, LightGBM, persistence and the product. Weather is as later observed."""
    rows = []
    for end, (inputs, truth) in enumerate(windows(site.past), HISTORY):
        as_of = int(site.past.days[end - 1])
        days = site.past.days[end : end + ROLLOUT]
        past = site.past.until(as_of)
        forecaster = Forecaster(trees, world, past, WeatherAsOf(site.weather, as_of, "file"))
        alone = (
            torch.tensor(forecaster.world_logits(past, days, np.ones(ROLLOUT, bool)))
            .sigmoid()
            .numpy()
        )
        product = forecaster.chances(days, forecaster.backtest().weights)
        tabular = int(booster.predict(np.array([inputs])).argmax())
        rows.append(
            [
                truth,
                likeliest_first(alone),
                tabular,
                0 if past.clear[-1] else ROLLOUT,
                likeliest_first(product),
            ]
        )
    return rows


def latent_checks(site: Site, world: Lewm) -> tuple[np.ndarray, torch.Tensor]:
    """Squared errors of the rollout and of persistence by step, and the latents."""
    latents = world.encode(
        views_of(site.stack.counts, site.stack.sky <= Sky.UNKNOWN, world.config.image)[:VIEWS]
    )
    days = site.past.days
    daily = lewm.weather_windows(site.weather.on, days, world.config.weather_days)
    steps = torch.tensor(lewm.covariates(days, site.past.latitude, daily))
    errors = []
    for end in range(HISTORY, len(days) - ROLLOUT + 1):
        known = latents[:, end - HISTORY : end]
        truth = latents[:, end : end + ROLLOUT]
        predicted = world.rollout(
            known, steps[end - HISTORY : end + ROLLOUT - 1].expand(len(known), -1, -1)
        )
        errors.append(
            [(guess - truth).square().mean((0, 2)).numpy() for guess in (predicted, known[:, -1:])]
        )
    return np.mean(errors, 0), latents.flatten(0, 1)


def auroc(normal: np.ndarray, odd: np.ndarray) -> float:
    """The chance that an odd score is above a normal one."""
    normal = normal[np.isfinite(normal)]
    odd = odd[np.isfinite(odd)]
    return float((np.sign(odd[:, None] - normal).mean() + 1) / 2)


def planted_anomalies(site: Site, world: Lewm) -> list[float]:
    """How well surprise finds shuffled frames, shuffled weather and a visual shift, as AUROC."""
    rng = np.random.default_rng(0)
    sky = site.stack.screened().sky
    shown = ((sky == Sky.CLEAR).float().mean((1, 2)) > CLEAN_SHARE).nonzero()[:, 0]
    counts = site.stack.counts[shown]
    clear = sky[shown] == Sky.CLEAR
    days = site.past.days[shown]
    frames = views_of(counts, clear, world.config.image)[:VIEWS]

    def errors(judged: torch.Tensor, weather: Weather = site.weather) -> np.ndarray:
        return latent_errors(world, frames, judged, days, site.past.latitude, weather)

    order = rng.permutation(len(site.weather.days))
    mixed = Weather(
        site.weather.start, {name: values[order] for name, values in site.weather.columns.items()}
    )
    brighter = views_of(counts * SHIFT_GAIN + SHIFT_OFFSET, clear, world.config.image)[:VIEWS]
    spoilt = errors(frames[:, rng.permutation(len(days))]), errors(frames, mixed), errors(brighter)
    scores = [auroc(errors(frames), other) for other in spoilt]
    return [scores[0], scores[1] if site.weather else np.nan, scores[2]]


def main() -> None:
    """Print the checks for the cubes on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("cubes", type=Path, nargs="+")
    options = parser.parse_args()
    world = load_model(Lewm, options.model, CPU).network
    trees = load_model(odds.Odds, options.model, CPU).network
    seen = [
        cube.stem
        for cube in options.cubes
        if (options.corpus / f"{cube.stem}.safetensors").exists()
    ]
    booster = train_lightgbm(options.corpus, seen)
    sites = [read_site(path) for path in options.cubes]

    table = np.concatenate([first_clear(site, world, trees, booster) for site in sites])
    print(f"First clear of six passes, {len(table)} windows")
    for column, name in enumerate(("LeWM alone", "LightGBM", "persistence", "product"), 1):
        miss = abs(table[:, column] - table[:, 0])
        print(f"  {name}: exact {(miss == 0).mean():.3f}, timing error {miss.mean():.2f} passes")
    errors, latents = zip(*(latent_checks(site, world) for site in sites), strict=True)
    predicted, persistence = np.mean(errors, 0)
    print("Latent error over persistence's, steps 1 to 6:", (predicted / persistence).round(2))
    spread = torch.cat(latents).std(0)
    variances = torch.linalg.eigvalsh(torch.cat(latents).T.cov()).clamp_min(LEAST_VARIANCE)
    shares = variances / variances.sum()
    print(f"Latent deviation: median {spread.median():.2f}, least {spread.min():.2f}")
    print(f"Effective rank {(-shares * shares.log()).sum().exp():.1f} of {len(shares)}")
    planted = np.nanmean([planted_anomalies(site, world) for site in sites], 0)
    print("AUROC of frame shuffle, weather shuffle, visual shift:", planted.round(2))


if __name__ == "__main__":
    main()
