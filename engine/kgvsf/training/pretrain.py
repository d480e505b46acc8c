"""Train any of the networks on a corpus, into a model folder."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from kgvsf.device import has_bfloat16
from kgvsf.models.store import save_model
from kgvsf.progress import Progress
from kgvsf.training.corpus import read_corpus
from kgvsf.training.loop import Schedule, Trainer
from kgvsf.training.objectives import kgvsf, lewm, odds, soil, spear
from kgvsf.training.objectives.base import Budget, Objective, Run, Variant
from kgvsf.training.processes import join_processes, leave_processes, process_count, process_rank

OBJECTIVES = {"kgvsf": kgvsf, "lewm": lewm, "odds": odds, "soil": soil, "spear": spear}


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
    """Train `network`, or resume its training, and save it in `output`.

    `steps`, `batch` and `learning_rate` default to the preset's. `variant` takes the fields of
    `Variant`. Under `torchrun`, each process draws batches of its own, and the first one writes.
    """
    device = join_processes(device)
    budget: Budget = OBJECTIVES[network].BUDGETS[preset]
    run = Run(
        sources=read_corpus(corpus, leave_out),
        preset=preset,
        steps=steps or budget.steps,
        batch=batch or budget.batch,
        device=device,
        variant=Variant(**variant),
    )
    mixed_precision = precision == "bfloat16" or (precision == "auto" and has_bfloat16(device))
    rate = learning_rate or budget.rate
    schedule = Schedule(run.steps, rate, seed, budget.weight_decay, mixed_precision)
    torch.manual_seed(seed)
    objective: Objective = OBJECTIVES[network].build_objective(run)
    remedy = f"The learning rate was {rate:g}: run again with --learning-rate {rate / 3:.2g}."
    trainer = Trainer(objective.network.to(device), objective.losses, schedule, if_diverged=remedy)

    card = _card(network, run, schedule)
    # Only a run with the same settings and data may resume from a checkpoint.
    identity = hashlib.sha256(json.dumps(card).encode()).hexdigest()[:12]
    checkpoint = output / f"checkpoint-{identity}.safetensors"
    trained = trainer.run(progress, checkpoint=checkpoint, logs=output / "logs")
    trained.requires_grad_(False)
    is_first_process = process_rank() == 0
    leave_processes()
    if is_first_process:
        card |= {"losses": trainer.curve(), **objective.finish(trained)}
        save_model(output, trained, card)
        checkpoint.unlink(missing_ok=True)


def _card(network: str, run: Run, schedule: Schedule) -> dict[str, object]:
    """The part of a model's card that is known before training."""
    settings = {"network": network, "preset": run.preset, "batch": run.batch, **asdict(schedule)}
    settings["processes"] = process_count()
    if network == "kgvsf":
        settings |= asdict(run.variant)
    return {"training": settings, "data": [source.about() for source in run.sources]}
