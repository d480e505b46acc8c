"""Find the model for an image: the user's, one adapted to this very imagery, or the shipped one."""

import hashlib
import json
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

from kgvsf.data.bands import core_bands
from kgvsf.data.cube import Cube
from kgvsf.days import day_number, iso
from kgvsf.errors import InputError
from kgvsf.home import adapted_folder
from kgvsf.models.networks.image_model import ImageModel
from kgvsf.models.prithvi_fill import load_prithvi
from kgvsf.models.store import StoredModel, load_model
from kgvsf.sources.imagery.mask_sample import MaskSample
from kgvsf.tasks.context import Job


def grid_key(cube: Cube) -> str:
    """The name of the folder with the models adapted to that grid and those bands."""
    about = [
        cube.grid.shape.yx,
        [round(v, 7) for v in cube.grid.affine[:6]],
        core_bands(cube.bands),
    ]
    return hashlib.sha256(json.dumps(about).encode()).hexdigest()[:16]


def fingerprint(job: Job, days: Sequence[int]) -> str:
    """A digest of pixels on those days: the same place may be seen in other imagery."""
    cube = job.cube(*((day, day) for day in days))
    counts = cube.read_bands(range(len(cube.days)), MaskSample(cube, job.area).blocks[0])
    counts = counts[:, : len(core_bands(cube.bands))]  # the model has seen no others
    return hashlib.sha256(counts.tobytes()).hexdigest()[:16]


def choose_model(job: Job, cube: Cube, day: int, method: str) -> StoredModel[Any]:
    """For the image of `day`. It has seen nothing from after the job's `as_of`."""
    folder = job.request.model
    if method == "prithvi":
        prithvi = load_prithvi(folder, job.device)
        if prithvi.last_training_day > job.as_of:
            raise InputError(
                "This Prithvi was tuned on imagery after as_of. Give the published one."
            )
        return prithvi
    model = _users_model(job, folder) if folder else _adapted_model(job, cube, day)
    return model or load_model(ImageModel, None, job.device)


def _users_model(job: Job, folder: Path) -> StoredModel[ImageModel] | None:
    model = job.load(ImageModel)
    if not model.card.get("training", {}).get("head", True):
        raise InputError(
            f"{folder} was trained with --no-head, so it cannot make images. Train it without that."
        )
    if model.last_training_day <= job.as_of:
        return model
    job.progress.warn(
        f"Using the shipped model: {folder.name} has seen imagery up to "
        f"{iso(model.last_training_day)}, which is after as_of."
    )
    return None


def _adapted_model(job: Job, cube: Cube, day: int) -> StoredModel[ImageModel] | None:
    for folder in sorted((adapted_folder() / grid_key(cube)).glob("????-??-??_*"), reverse=True):
        if not (folder / "kgvsf.json").exists():
            continue
        try:
            model = load_model(ImageModel, folder, job.device)
            about = model.card["adaptation"]
            probed = [day_number(date.fromisoformat(text)) for text in about["fingerprint_dates"]]
            pixels_then = about["fingerprint"]
            # Within its training period no date would be left to backtest it on.
            in_time = about["as_of"] <= iso(job.as_of) and model.last_training_day < day
        except (InputError, AttributeError, KeyError, TypeError, ValueError):
            job.progress.warn(
                f"The model adapted to this area, in {folder}, cannot be loaded and is not used. "
                "Delete that folder, and adapt again."
            )
            continue
        if in_time and fingerprint(job, probed) == pixels_then:
            job.progress.info(f"Using the model adapted to this area on {about['as_of']}.")
            return model
    return None
