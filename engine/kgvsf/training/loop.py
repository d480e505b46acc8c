"""The one training loop: seeded, averaged over steps, and resumable to the same weights."""

import copy
import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from kgvsf.atomic import replacing
from kgvsf.errors import KgvsfError
from kgvsf.progress import Progress
from kgvsf.training.processes import average_gradients, process_rank

Model = TypeVar("Model", bound=nn.Module)
CHECKPOINT_SECONDS = 60


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float
    seed: int = 0
    weight_decay: float = 0.05
    mixed_precision: bool = False

    def rate_at(self, share_done: float) -> float:
        """A short warm-up, then a cosine."""
        warm = min(1.0, 0.1 + share_done / 0.03)
        return self.rate * warm * (0.03 + 0.97 * (1 + math.cos(math.pi * share_done)) / 2)


class Trainer(Generic[Model]):
    """`losses(model, step, rng)` draws a batch and returns named losses, which are summed."""

    def __init__(
        self,
        model: Model,
        losses: Callable[[Model, int, np.random.Generator], dict[str, Tensor]],
        schedule: Schedule,
        slower: tuple[nn.Module, float] | None = None,
        if_diverged: str = "",
    ) -> None:
        """`slower` is a part of the model and the share of the rate that it learns at.

        `if_diverged` tells the user what to change should the loss stop being a number.
        """
        self._if_diverged = if_diverged
        self.model, self.losses, self.schedule = model, losses, schedule
        self.average = copy.deepcopy(model)
        slow = list(slower[0].parameters()) if slower else []
        groups: list[dict[str, Any]] = [
            {"params": [p for p in model.parameters() if all(p is not s for s in slow)], "share": 1}
        ]
        groups += [{"params": slow, "share": slower[1]}] if slower else []
        self.optimiser = torch.optim.AdamW(
            groups, betas=(0.9, 0.98), weight_decay=schedule.weight_decay, fused=True
        )
        self.step = 0
        self.history: list[dict[str, float]] = []

    def run(
        self,
        progress: Progress,
        *,
        checkpoint: Path | None = None,
        logs: Path | None = None,
        seconds: float = math.inf,
    ) -> Model:
        """Train to the last step, or for `seconds` if that is sooner. Returns averaged weights."""
        if checkpoint and checkpoint.exists():
            self._restore(checkpoint)
            progress.info(f"Resuming at step {self.step}.")
        self.model.train()
        board: Any = _tensorboard(logs, self.step) if logs and not process_rank() else None
        started = saved = time.monotonic()
        while (
            share := max(self.step / self.schedule.steps, (time.monotonic() - started) / seconds)
        ) < 1:
            if (
                checkpoint
                and not process_rank()
                and (progress.cancelled.is_set() or time.monotonic() > saved + CHECKPOINT_SECONDS)
            ):
                self._save(checkpoint)
                saved = time.monotonic()
            progress.check()
            progress.show("Training", int(1000 * share), 1000)
            self._advance(share)
            for name, loss in self.history[-1].items() if board else []:
                board.add_scalar(f"loss/{name}", loss, self.step)
        if board:
            board.close()
        progress.show("Training", 1000, 1000)
        return self.average.eval()

    def curve(self, points: int = 10) -> list[dict[str, float]]:
        """Mean losses over equal parts of the run."""
        size = max(1, math.ceil(len(self.history) / points))
        parts = [self.history[start : start + size] for start in range(0, len(self.history), size)]
        return [
            {
                name: round(float(np.mean([r[name] for r in part if name in r])), 4)
                for name in part[-1]
            }
            for part in parts
        ]

    def _advance(self, share_done: float) -> None:
        rng = np.random.default_rng([self.schedule.seed, self.step, process_rank()])
        torch.manual_seed(int(rng.integers(2**31)))
        device = next(self.model.parameters()).device
        with torch.autocast(device.type, torch.bfloat16, enabled=self.schedule.mixed_precision):
            losses = self.losses(self.model, self.step, rng)
        total = torch.stack(list(losses.values())).sum()
        if not total.isfinite():
            raise KgvsfError(f"Training diverged at step {self.step}. {self._if_diverged}".strip())
        self.optimiser.zero_grad()
        total.backward()
        average_gradients(self.model.parameters())
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        for group in self.optimiser.param_groups:
            group["lr"] = group["share"] * self.schedule.rate_at(share_done)
        self.optimiser.step()
        self.step += 1
        pull = max(0.003, 8 / (self.step + 7))
        pairs = zip(
            self.average.state_dict().values(), self.model.state_dict().values(), strict=True
        )
        for mean, value in pairs:
            mean.copy_(mean.lerp(value, pull) if value.is_floating_point() else value)
        self.history.append({name: loss.item() for name, loss in losses.items()})

    def _save(self, path: Path) -> None:
        groups = {"model": self.model.state_dict(), "average": self.average.state_dict()}
        groups |= {
            str(index): state for index, state in self.optimiser.state_dict()["state"].items()
        }
        tensors = {
            f"{g}/{name}": v.cpu() for g, values in groups.items() for name, v in values.items()
        }
        with replacing(path) as temporary:
            save_file(tensors, temporary, {"history": json.dumps(self.history)})

    def _restore(self, path: Path) -> None:
        with safe_open(path, "pt") as file:
            self.history = json.loads(file.metadata()["history"])
        groups: dict[str, dict[str, Tensor]] = {}
        for key, value in load_file(path).items():
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = value.clone()
        self.model.load_state_dict(groups.pop("model"))
        self.average.load_state_dict(groups.pop("average"))
        moments = {int(index): values for index, values in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.step = len(self.history)


def _tensorboard(folder: Path, step: int) -> Any:
    """None unless TensorBoard is installed, as the `train` extra does."""
    if find_spec("tensorboard") is None:
        return None
    from torch.utils.tensorboard import SummaryWriter

    return SummaryWriter(str(folder), purge_step=step + 1, max_queue=1000)
