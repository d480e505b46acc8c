"""Cloud fill by Prithvi (Godwin et al. 2024): the date between its two neighbours, at 30 m."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from odc.geo.geobox import GeoBox
from torch import Tensor

from kgvsf.data.bands import BANDS, REFLECTANCE_SCALE, core_bands
from kgvsf.data.cube import Cube, centre_of
from kgvsf.data.series import Series
from kgvsf.days import date_of
from kgvsf.errors import InputError
from kgvsf.models.holdings import PRITHVI_ADVICE, patches_too_small, prithvi_file
from kgvsf.models.networks.prithvi import Prithvi, from_checkpoint, patch_side, pixel_factor
from kgvsf.models.statistics.anchor import NEVER
from kgvsf.models.store import DIGEST_LENGTH, StoredModel, load_model

PATCH_OF_600M = 14
CLOUD_COST_DAYS = 60  # a neighbour that is all cloud counts as this much further away


def load_prithvi(model: Path | None, device: torch.device) -> StoredModel[Prithvi]:
    """A published checkpoint, or one that `adapt` has tuned. It never runs untrained."""
    path = prithvi_file(model)
    if path.name == "prithvi.json":
        return load_model(Prithvi, path.parent, device)
    try:
        state = torch.load(path, "cpu", weights_only=True)
        if patch_side(state) == PATCH_OF_600M:
            raise patches_too_small(path)
        is_first = "V1" in path.name or "cls_token" in state
        network = from_checkpoint(state, 1 if is_first else 2)
        if not all(parameter.isfinite().all() for parameter in network.parameters()):
            raise ValueError("weights that are not numbers")
    except InputError:
        raise
    except Exception as error:  # a damaged file can fail in any way
        raise InputError(
            f"{path} is damaged, or is not a Prithvi checkpoint of weights only. {PRITHVI_ADVICE}"
        ) from error
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]
    return StoredModel(network.to(device), {}, digest)


class Frames(NamedTuple):
    """A date between its two neighbours."""

    counts: Tensor  # (frame, band, y, x) reflectance x 10000
    cloudy: Tensor  # (frame, y, x)
    days: list[int]


@dataclass(frozen=True)
class PrithviFiller:
    """Prithvi with the grid that tells it the place and the size of a pixel."""

    network: Prithvi
    grid: GeoBox

    @classmethod
    def for_cube(cls, network: Prithvi, cube: Cube) -> "PrithviFiller":
        """Refuses imagery that lacks one of its bands."""
        if len(core_bands(cube.bands)) < len(BANDS):
            raise InputError(
                f"Prithvi needs all of {' '.join(BANDS)}. Use another method for this imagery."
            )
        return cls(network, cube.grid)

    def rebuild(self, counts: Tensor, cloudy: Tensor, days: Sequence[int]) -> Tensor:
        """(frame, band, y, x) counts, drawn from what is not `cloudy` (frame, y, x)."""
        dates = [date_of(day) for day in days]
        times = counts.new_tensor([(date.year, date.timetuple().tm_yday) for date in dates])
        longitude, latitude = centre_of(self.grid)
        place = counts.new_tensor([latitude, longitude])
        metres = np.sqrt(self.grid.extent.to_crs("utm").area / (self.grid.width * self.grid.height))
        return self.network.fill(counts, cloudy, times, place, pixel_factor(metres))

    def __call__(self, series: Series, day: int, image: Tensor, visible: Tensor) -> Tensor:
        """(y, x, band) reflectance of `day`, from its `visible` part and two good dates nearby."""
        _, rebuilt, _ = self.rebuild(*neighbours(series, day, image, visible))
        return rebuilt.permute(1, 2, 0).clamp_min(0) / REFLECTANCE_SCALE


def neighbours(series: Series, day: int, image: Tensor, visible: Tensor) -> Frames:
    """The (y, x, band) reflectance `image` between the nearest good date on each side."""
    usable = series.usable[0]
    offset = series.days[0] - day
    share = usable.sum((0, 1)) / usable.sum((0, 1)).max().clamp_min(1)
    cost = offset.abs() + CLOUD_COST_DAYS * (1 - share) + 2 * NEVER * (share == 0)
    before = int((cost + NEVER * (offset > 0)).argmin())
    after = int((cost + NEVER * (offset <= 0)).argmin())
    frames = [
        series.counts[0, :, :, before].float(),
        image * REFLECTANCE_SCALE,
        series.counts[0, :, :, after].float(),
    ]
    return Frames(
        counts=torch.stack(frames).permute(0, 3, 1, 2),
        cloudy=~torch.stack([usable[..., before], visible, usable[..., after]]),
        days=[int(series.days[0, before]), day, int(series.days[0, after])],
    )
