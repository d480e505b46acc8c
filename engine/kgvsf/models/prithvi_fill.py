"""Cloud fill by Prithvi (Godwin et al. 2024): the date between its two neighbours, at 30 m."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from odc.geo.geobox import GeoBox
from torch import Tensor

from kgvsf.data.bands import BANDS, REFLECTANCE_SCALE
from kgvsf.data.cube import Cube, centre_of
from kgvsf.data.series import Series
from kgvsf.days import date_of
from kgvsf.errors import InputError
from kgvsf.models.holdings import PRITHVI_ADVICE, patches_too_small, prithvi_file
from kgvsf.models.networks.prithvi import Prithvi, from_checkpoint, patch_side, pixel_factor
from kgvsf.models.statistics.anchor import NEVER
from kgvsf.models.store import StoredModel, load_model

PATCH_OF_600M = 14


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
        return StoredModel(
            network.to(device), {}, hashlib.file_digest(file, "sha256").hexdigest()[:16]
        )


@dataclass(frozen=True)
class PrithviFiller:
    network: Prithvi
    grid: GeoBox

    @classmethod
    def for_cube(cls, network: Prithvi, cube: Cube) -> "PrithviFiller":
        if len(cube.bands) < len(BANDS):
            raise InputError(
                f"Prithvi needs all of {' '.join(BANDS)}. Use another method for this imagery."
            )
        return cls(network, cube.grid)

    def rebuild(self, counts: Tensor, cloudy: Tensor, days: Sequence[int]) -> Tensor:
        """(frame, 6, y, x) counts."""
        times = counts.new_tensor(
            [(date_of(day).year, date_of(day).timetuple().tm_yday) for day in days]
        )
        metres = np.sqrt(self.grid.extent.to_crs("utm").area / (self.grid.width * self.grid.height))
        return self.network.fill(
            counts,
            cloudy,
            times,
            counts.new_tensor(centre_of(self.grid)[::-1]),
            pixel_factor(metres),
        )

    def __call__(self, series: Series, day: int, image: Tensor, visible: Tensor) -> Tensor:
        """(y, x, 6) reflectance of `day`, from its `visible` part and its two nearest good dates."""
        return (
            self.rebuild(*neighbours(series, day, image, visible))[1].permute(1, 2, 0).clamp_min(0)
            / REFLECTANCE_SCALE
        )


def neighbours(
    series: Series, day: int, image: Tensor, visible: Tensor
) -> tuple[Tensor, Tensor, list[int]]:
    """Counts, cloud and days of the date between the nearest good one on each side."""
    usable, offset = series.usable[0], series.days[0] - day
    share = usable.sum((0, 1)) / usable.sum((0, 1)).max().clamp_min(1)
    cost = offset.abs() + 60 * (1 - share) + 2 * NEVER * (share == 0)
    first, second = (int((cost + NEVER * ~side).argmin()) for side in (offset <= 0, offset > 0))
    frames = [
        series.counts[0, :, :, first].float(),
        image * REFLECTANCE_SCALE,
        series.counts[0, :, :, second].float(),
    ]
    cloudy = ~torch.stack([usable[..., first], visible, usable[..., second]])
    return (
        torch.stack(frames).permute(0, 3, 1, 2),
        cloudy,
        [int(series.days[0, first]), day, int(series.days[0, second])],
    )
