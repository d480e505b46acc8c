"""The one training loop: seeded, averaged over steps, and resumable to the same weights."""

import copy
import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from kgvsf.atomic import replacing
from kgvsf.errors import KgvsfError
from kgvsf.progress import Progress
from kgvsf.training.processes import average_gradients, process_rank

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

Model = TypeVar("Model", bound=nn.Module)
CHECKPOINT_SECONDS = 60
PROGRESS_STEPS = 1000
ADAM_BETAS = (0.9, 0.98)
MAX_GRADIENT_NORM = 1.0
WARM_UP_SHARE = 0.03  # of the run
FIRST_RATE_SHARE = 0.1  # of the peak rate
LAST_RATE_SHARE = 0.03
# The averaged weights remember an eighth of the steps so far, up to about 300.
AVERAGED_PART = 8
LEAST_AVERAGING_RATE = 0.003


@dataclass(frozen=True)
class Schedule:
    """The optimiser's settings. A model's card records them under these names."""

    steps: int
    rate: float  # the learning rate at its peak
    seed: int = 0
    weight_decay: float = 0.05
    mixed_precision: bool = False

    def rate_at(self, share_done: float) -> float:
        """A short warm-up, then a cosine."""
        warm_up = min(1.0, FIRST_RATE_SHARE + share_done / WARM_UP_SHARE)
        cosine = (1 + math.cos(math.pi * share_done)) / 2
        return self.rate * warm_up * (LAST_RATE_SHARE + (1 - LAST_RATE_SHARE) * cosine)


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
        self.model = model
        self.losses = losses
        self.schedule = schedule
        self.average = copy.deepcopy(model)
        self.optimiser = torch.optim.AdamW(
            _parameter_groups(model, slower),
            betas=ADAM_BETAS,
            weight_decay=schedule.weight_decay,
            fused=True,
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
        writes = process_rank() == 0
        board = _tensorboard(logs, self.step) if logs and writes else None
        started = time.monotonic()
        saved = started
        while True:
            share_done = max(
                self.step / self.schedule.steps, (time.monotonic() - started) / seconds
            )
            if share_done >= 1:
                break
            is_due = progress.cancelled.is_set() or time.monotonic() > saved + CHECKPOINT_SECONDS
            if checkpoint and writes and is_due:
                self._save(checkpoint)
                saved = time.monotonic()
            progress.check()
            progress.show("Training", int(PROGRESS_STEPS * share_done), PROGRESS_STEPS)
            self._advance(share_done)
            if board:
                for name, loss in self.history[-1].items():
                    board.add_scalar(f"loss/{name}", loss, self.step)
        if board:
            board.close()
        progress.show("Training", PROGRESS_STEPS, PROGRESS_STEPS)
        return self.average.eval()

    def curve(self, points: int = 10) -> list[dict[str, float]]:
        """Mean losses over equal parts of the run."""
        size = max(1, math.ceil(len(self.history) / points))
        parts = [self.history[start : start + size] for start in range(0, len(self.history), size)]
        return [{name: _mean_loss(part, name) for name in part[-1]} for part in parts]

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
        nn.utils.clip_grad_norm_(self.model.parameters(), MAX_GRADIENT_NORM)
        for group in self.optimiser.param_groups:
            group["lr"] = group["share"] * self.schedule.rate_at(share_done)
        self.optimiser.step()
        self.step += 1
        self._update_average()
        self.history.append({name: loss.item() for name, loss in losses.items()})

    def _update_average(self) -> None:
        rate = max(LEAST_AVERAGING_RATE, AVERAGED_PART / (self.step + AVERAGED_PART - 1))
        latest = self.model.state_dict()
        for name, mean in self.average.state_dict().items():
            if mean.is_floating_point():
                mean.copy_(mean.lerp(latest[name], rate))
            else:
                mean.copy_(latest[name])

    def _save(self, path: Path) -> None:
        groups = {"model": self.model.state_dict(), "average": self.average.state_dict()}
        for index, moments in self.optimiser.state_dict()["state"].items():
            groups[str(index)] = moments
        tensors = {
            f"{group}/{name}": value.cpu()
            for group, values in groups.items()
            for name, value in values.items()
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


def _parameter_groups(
    model: nn.Module, slower: tuple[nn.Module, float] | None
) -> list[dict[str, Any]]:
    """The optimiser's groups, each with its share of the learning rate."""
    if slower is None:
        return [{"params": list(model.parameters()), "share": 1}]
    part, share = slower
    slow = set(part.parameters())
    others = [parameter for parameter in model.parameters() if parameter not in slow]
    return [{"params": others, "share": 1}, {"params": list(part.parameters()), "share": share}]


def _mean_loss(steps: list[dict[str, float]], name: str) -> float:
    return round(float(np.mean([losses[name] for losses in steps if name in losses])), 4)


def _tensorboard(folder: Path, step: int) -> "SummaryWriter | None":
    """None unless TensorBoard is installed, as the `train` extra does."""
    if find_spec("tensorboard") is None:
        return None
    from torch.utils.tensorboard import SummaryWriter

    return SummaryWriter(str(folder), purge_step=step + 1, max_queue=1000)
