"""Fine-tune an image model on one area's own series."""

import copy
from functools import partial

import numpy as np
from torch import Tensor

from kgvsf.data.cube import Cube
from kgvsf.models.networks.image_model import ImageModel
from kgvsf.models.networks.prithvi import SIDE, Prithvi
from kgvsf.models.prithvi_fill import PrithviFiller
from kgvsf.progress import Progress
from kgvsf.tasks.images.request import Adapt
from kgvsf.training.corpus import Site, Source
from kgvsf.training.gap_filling import cloud_shapes, draw_triple
from kgvsf.training.loop import Schedule, Trainer
from kgvsf.training.objectives.kgvsf import anchored
from kgvsf.training.samples import Sampler

STEPS_A_DATE = 30  # beyond this it only learns the dates by heart
BATCH = 16
RATE = 5e-4
PRITHVI_RATE = 1e-4
PRITHVI_SIDE = 3 * SIDE  # pixels of 10 m
PRITHVI_ERROR_UNIT = 1000  # of reflectance x 10000, which keeps its loss near 1
IF_DIVERGED = (
    "Nothing was kept, and jobs go on using the model that they used before. Adapt on other dates "
    "(as_of, years or exclude), or start from another model."
)


def fine_tune(
    base: ImageModel | Prithvi, site: Site, cube: Cube, request: Adapt, progress: Progress
) -> tuple[ImageModel | Prithvi, int]:
    """A tuned copy of `base`, and the number of steps that it took."""
    network = copy.deepcopy(base).requires_grad_(True)
    if isinstance(network, Prithvi):
        filler = PrithviFiller.for_cube(network, cube)
        shapes = cloud_shapes(site.usable)
        losses = partial(_prithvi_losses, filler, site, shapes, request.experiment == "E2")
        rate = PRITHVI_RATE
    else:
        sampler = Sampler([Source("area", [site])], network.config, augment=True)
        losses = partial(_kgvsf_losses, sampler)
        rate = RATE
    schedule = Schedule(STEPS_A_DATE * len(site.days), rate, weight_decay=0)
    trainer = Trainer(network, losses, schedule, if_diverged=IF_DIVERGED)
    return trainer.run(progress, seconds=60 * request.minutes).requires_grad_(False), trainer.step


def _kgvsf_losses(
    sampler: Sampler, model: ImageModel, step: int, rng: np.random.Generator
) -> dict[str, Tensor]:
    device = next(model.parameters()).device
    return anchored(model, sampler.batch(BATCH, rng).to(device))


def _prithvi_losses(
    filler: PrithviFiller,
    site: Site,
    shapes: list[Tensor],
    all_frames: bool,
    model: Prithvi,
    step: int,
    rng: np.random.Generator,
) -> dict[str, Tensor]:
    device = next(model.parameters()).device
    triple = draw_triple(site, shapes, PRITHVI_SIDE, rng, all_frames=all_frames)
    counts = triple.counts.to(device)
    hidden = (triple.covered | ~triple.known).to(device)
    scored = (triple.covered & triple.known).to(device)
    error = (filler.rebuild(counts, hidden, triple.days) - counts) / PRITHVI_ERROR_UNIT
    return {"mse": (error.square().mean(1) * scored).sum() / scored.sum().clamp_min(1)}
