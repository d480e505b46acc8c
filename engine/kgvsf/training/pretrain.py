"""Train any of the networks on a corpus, into a model folder."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgvsf.device import has_bfloat16
from kgvsf.models.networks.layers import Network
from kgvsf.models.store import save_model
from kgvsf.progress import Progress
from kgvsf.training.corpus import Source, read_corpus
from kgvsf.training.loop import Schedule, Trainer
from kgvsf.training.processes import join_processes, leave_processes, process_count, process_rank


@dataclass(frozen=True)
class Budget:
    steps: int
    batch: int
    rate: float
    weight_decay: float = 0.05


@dataclass(frozen=True)
class Variant:
    """KG-VSF's comparisons. Without the `head`, a model serves for research only."""

    objective: str = "kg-vsf"
    single_phase: bool = False
    mask_ratio: float = 0.5
    weather: str = "normal"
    head: bool = True


@dataclass(frozen=True)
class Run:
    sources: Sequence[Source]
    preset: str
    steps: int
    batch: int
    device: torch.device
    variant: Variant


@dataclass(frozen=True)
class Objective:
    """What a module of `training.objectives` returns from `build_objective(run)`; it also has `BUDGETS`."""

    network: Any
    losses: Callable[[Any, int, np.random.Generator], dict[str, Tensor]]
    # Works on the trained network, and returns what to add to its card.
    finish: Callable[[Any], dict[str, Any]] = lambda network: {}


def pretrain(
    corpus: Path,
    output: Path,
    progress: Progress,
    device: torch.device,
    *,
    network: str = "kgvsf",
    preset: str = "small",
    steps: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    leave_out: Sequence[str] = (),
    precision: str = "auto",
    **variant: Any,
) -> None:
    """Under `torchrun`, each process draws batches of its own, and the first one writes."""
    device = join_processes(device)
    module = import_module(f"kgvsf.training.objectives.{network}")
    budget: Budget = module.BUDGETS[preset]
    run = Run(
        read_corpus(corpus, leave_out),
        preset,
        steps or budget.steps,
        batch or budget.batch,
        device,
        Variant(**variant),
    )
    mixed = precision == "bfloat16" or (precision == "auto" and has_bfloat16(device))
    rate = learning_rate or budget.rate
    schedule = Schedule(run.steps, rate, seed, budget.weight_decay, mixed)
    torch.manual_seed(seed)
    objective: Objective = module.build_objective(run)
    remedy = f"The learning rate was {rate:g}: run again with --learning-rate {rate / 3:.2g}."
    trainer: Trainer[Network] = Trainer(
        objective.network.to(device), objective.losses, schedule, if_diverged=remedy
    )
    settings = {"network": network, "preset": preset, "batch": run.batch, **asdict(schedule)}
    settings |= {"processes": process_count()} | (asdict(run.variant) if network == "kgvsf" else {})
    card = {"training": settings, "data": [source.about() for source in run.sources]}
    # Only a run with the same settings and data may resume from a checkpoint.
    identity = hashlib.sha256(json.dumps(card).encode()).hexdigest()[:12]
    checkpoint = output / f"checkpoint-{identity}.safetensors"
    trained = trainer.run(progress, checkpoint=checkpoint, logs=output / "logs").requires_grad_(
        False
    )
    rank = process_rank()
    leave_processes()
    if rank:
        return
    card |= {"losses": trainer.curve(), **objective.finish(trained)}
    save_model(output, trained, card)
    checkpoint.unlink(missing_ok=True)
