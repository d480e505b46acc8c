"""Pretrain KG-VSF on a corpus, in the paper's two phases."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from kgvsf.models.image_model import ImageModel
from kgvsf.models.kgvsf import PRESETS
from kgvsf.models.store import save_model
from kgvsf.progress import Progress
from kgvsf.training import objectives
from kgvsf.training.corpus import read_corpus
from kgvsf.training.loop import Schedule, Trainer
from kgvsf.training.samples import Sampler


@dataclass(frozen=True)
class Budget:
    steps: int
    batch: int
    rate: float
    reconstruction_share: float


# `paper`: 800 epochs of 50,000 series, the first 500 in phase 1.
BUDGETS = {"paper": Budget(312_500, 128, 1e-4, 5 / 8), "small": Budget(6000, 32, 2e-3, 0.1)}


def pretrain(
    corpus: Path,
    output: Path,
    progress: Progress,
    device: torch.device,
    *,
    preset: str = "small",
    steps: int | None = None,
    batch: int | None = None,
    seed: int = 0,
    leave_out: Sequence[str] = (),
) -> None:
    budget, sources = BUDGETS[preset], read_corpus(corpus, leave_out)
    schedule, size = Schedule(steps or budget.steps, budget.rate, seed), batch or budget.batch
    sampler = Sampler(sources, PRESETS[preset], augment=True)

    def losses(model: ImageModel, step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        first_phase = step < budget.reconstruction_share * schedule.steps
        objective = objectives.reconstruction if first_phase else objectives.forecasting
        return objective(model, sampler.batch(size, rng).to(device))

    torch.manual_seed(seed)
    trainer = Trainer(ImageModel(PRESETS[preset]).to(device), losses, schedule)
    settings = {"preset": preset, "batch": size, **asdict(schedule)}
    card = {"training": settings, "data": [source.about() for source in sources]}
    # Only a run with the same settings and data may resume from a checkpoint.
    run = hashlib.sha256(json.dumps(card).encode()).hexdigest()[:12]
    checkpoint = output / f"checkpoint-{run}.safetensors"
    network = trainer.run(progress, checkpoint=checkpoint)
    save_model(output, network, card | {"losses": trainer.curve()})
    checkpoint.unlink(missing_ok=True)
