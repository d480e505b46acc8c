"""Find the model for a job: the user's, one adapted to this very imagery, or the shipped one."""

import hashlib
import json
from collections.abc import Sequence
from datetime import date

import torch

from kgvsf.data.cube import Cube
from kgvsf.days import day_number, iso
from kgvsf.errors import InputError
from kgvsf.home import adapted_folder
from kgvsf.models.networks.image_model import ImageModel
from kgvsf.models.store import StoredModel, load_model
from kgvsf.progress import Progress
from kgvsf.request import Request
from kgvsf.sources.imagery.mask_sample import MaskSample
from kgvsf.sources.imagery.source import Imagery


def grid_key(cube: Cube) -> str:
    about = [cube.grid.shape.yx, [round(v, 7) for v in cube.grid.affine[:6]], cube.bands]
    return hashlib.sha256(json.dumps(about).encode()).hexdigest()[:16]


def fingerprint(imagery: Imagery, days: Sequence[int]) -> str:
    """A digest of pixels on those days: the same place may be seen in other imagery."""
    cube = imagery.cube([(day, day) for day in days])
    counts = cube.read_bands(range(len(cube.days)), MaskSample(cube, imagery.area).blocks[0])
    return hashlib.sha256(counts.tobytes()).hexdigest()[:16]


def choose_model(
    request: Request,
    imagery: Imagery,
    cube: Cube,
    day: int,
    device: torch.device,
    progress: Progress,
) -> StoredModel[ImageModel]:
    as_of = day_number(request.as_of)
    if request.model:
        model = load_model(ImageModel, request.model, device)
        if not model.card.get("training", {}).get("head", True):
            raise InputError(
                f"{request.model} was trained with --no-head, so it cannot make images. Train it "
                "without that."
            )
        if model.last_training_day <= as_of:
            return model
        progress.warn(
            f"Using the shipped model: {request.model.name} has seen imagery up to "
            f"{iso(model.last_training_day)}, which is after as_of."
        )
        return load_model(ImageModel, None, device)
    for folder in sorted((adapted_folder() / grid_key(cube)).glob("????-??-??_*"), reverse=True):
        if not (folder / "kgvsf.json").exists():
            continue
        try:
            model = load_model(ImageModel, folder, device)
            about = model.card["adaptation"]
            probed = [day_number(date.fromisoformat(text)) for text in about["fingerprint_dates"]]
            pixels_then = about["fingerprint"]
            # Within its training period no date would be left to backtest it on.
            in_time = about["as_of"] <= iso(as_of) and model.last_training_day < day
        except (InputError, AttributeError, KeyError, TypeError, ValueError):
            progress.warn(
                f"The model adapted to this area, in {folder}, cannot be loaded and is not used. "
                "Delete that folder, and adapt again."
            )
            continue
        if in_time and fingerprint(imagery, probed) == pixels_then:
            progress.info(f"Using the model adapted to this area on {about['as_of']}.")
            return model
    return load_model(ImageModel, None, device)
