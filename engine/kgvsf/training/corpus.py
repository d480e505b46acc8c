"""A training corpus: a folder with one safetensors file of screened series for each source."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from kgvsf.atomic import replacing
from kgvsf.errors import InputError
from kgvsf.models.networks.weather_encoder import WEATHER_SCALES

CORPUS_FORMAT = 1


@dataclass(frozen=True)
class Site:
    """One image series; or, if one row high, unconnected pixel series that share dates."""

    counts: Tensor  # (y, x, time, band) int16, reflectance x 10000, in the order of `BANDS`
    usable: Tensor  # (y, x, time)
    days: Tensor  # (time,)
    has_band: Tensor  # (band,)
    latitude: Tensor  # ()
    longitude: Tensor  # (), known only for stations
    weather: Tensor  # (day, variable) in the order of `WEATHER_SCALES`; NaN is missing
    weather_start: Tensor  # (), the day of its first row
    measured: Tensor  # (time,) share under cloud; in a table of probes, soil moisture

    def weather_on(self, days: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Those variables as (day, variable); NaN beyond the record."""
        index = days - int(self.weather_start)
        columns = [list(WEATHER_SCALES).index(name) for name in names]
        weather = self.weather.numpy().take(index, 0, mode="clip")[:, columns]
        weather[(index < 0) | (index >= len(self.weather))] = np.nan
        return weather

    @property
    def is_points(self) -> bool:
        """Whether its pixels are unconnected series, and not an image."""
        return len(self.usable) == 1


@dataclass(frozen=True)
class Source:
    """The sites of one file of a corpus."""

    name: str
    sites: Sequence[Site]
    weight: float = 1.0  # its share of training samples, relative to other sources
    credit: str = ""

    def about(self) -> dict[str, object]:
        """What its file, and the card of a model trained on it, say of it."""
        return {"name": self.name, "weight": self.weight, "credit": self.credit}


def weighted_sites(sources: Sequence[Source]) -> tuple[list[Site], np.ndarray]:
    """All sites, and the share of draws that each gets: within a source, by the root of its size."""
    shares: list[float] = []
    for source in sources:
        sizes = np.sqrt([site.usable[..., 0].numel() for site in source.sites])
        shares += list(source.weight * sizes / sizes.sum())
    return [site for source in sources for site in source.sites], np.array(shares) / sum(shares)


def write_source(folder: Path, source: Source) -> None:
    """As `NAME.safetensors`, in place of any earlier one."""
    tensors = {
        f"{index}/{name}": value.contiguous().clone()
        for index, site in enumerate(source.sites)
        for name, value in vars(site).items()
    }
    about = source.about() | {"format": CORPUS_FORMAT, "sites": len(source.sites)}
    with replacing(folder / f"{source.name}.safetensors") as path:
        save_file(tensors, path, {"kgvsf": json.dumps(about)})


def read_corpus(folder: Path, leave_out: Collection[str] = ()) -> list[Source]:
    """The folder's sources but those named; of a gathered corpus, only its `train` split."""
    if (folder / "train").is_dir():
        folder = folder / "train"
    paths = {path.stem: path for path in sorted(folder.glob("*.safetensors"))}
    if unknown := sorted(set(leave_out) - set(paths)):
        raise InputError(f"The corpus has no source {unknown[0]}. It has: {', '.join(paths)}.")
    sources = [_read_source(path) for name, path in paths.items() if name not in leave_out]
    if not sources:
        raise InputError(f"{folder} holds nothing to train on. Make a corpus with 'kgvsf corpus'.")
    return sources


def _read_source(path: Path) -> Source:
    with safe_open(path, "pt") as file:
        about = json.loads((file.metadata() or {}).get("kgvsf", "{}"))
        if about.get("format") != CORPUS_FORMAT:
            raise InputError(f"{path} is not a corpus file of this release. Run 'kgvsf corpus'.")
        sites = [
            Site(*(file.get_tensor(f"{index}/{field.name}") for field in fields(Site)))
            for index in range(about["sites"])
        ]
    return Source(about["name"], sites, about["weight"], about["credit"])
