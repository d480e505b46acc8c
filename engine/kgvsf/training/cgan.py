"""Train the Prithvi paper's CGAN. It is a rival for `evaluate` to score, and is never stored."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from kgvsf.errors import NoImageryError
from kgvsf.models.networks.cgan import Cgan
from kgvsf.progress import Progress
from kgvsf.training.corpus import Source
from kgvsf.training.gap_filling import FRAMES, TOO_LITTLE, clean_images, cloud_shapes, draw_triple
from kgvsf.training.loop import Schedule, Trainer

SIDE = 32  # pixels
BATCH = 8
# The paper's rates.
RATE = 5e-4
CRITICS_RATE_SHARE = 0.2


def train_cgan(
    sources: Sequence[Source], steps: int, device: torch.device, progress: Progress
) -> Cgan:
    """On the sites that are large enough and have three clean dates."""
    sites = [site for source in sources for site in source.sites]
    sites = [site for site in sites if min(site.usable.shape[:2]) >= SIDE]
    shapes = [shape for site in sites for shape in cloud_shapes(site.usable)]
    sites = [site for site in sites if len(clean_images(site)) >= FRAMES]
    if not sites:
        raise NoImageryError(TOO_LITTLE)

    def losses(model: Cgan, step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        drawn = rng.integers(len(sites), size=BATCH)
        triples = [draw_triple(sites[i], shapes, SIDE, rng, all_frames=False) for i in drawn]
        counts = torch.stack([triple.counts for triple in triples]).to(device)
        known = torch.stack([triple.known for triple in triples]).to(device)
        covered = torch.stack([triple.covered for triple in triples]).to(device)
        return model.losses(counts, covered | ~known, covered & known)

    torch.manual_seed(0)
    model = Cgan().to(device)
    trainer = Trainer(
        model,
        losses,
        Schedule(steps, RATE, weight_decay=0),
        slower=(model.critics, CRITICS_RATE_SHARE),
        if_diverged="Give fewer --cgan-steps, or another corpus as --cgan.",
    )
    return trainer.run(progress).requires_grad_(False)
