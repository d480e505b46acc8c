"""What `pretrain` gives each network's objective, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgvsf.models.networks.layers import Network
from kgvsf.training.corpus import Source


@dataclass(frozen=True)
class Budget:
    """How long and how fast a preset trains, unless the user says otherwise."""

    steps: int
    batch: int  # samples a step, in each process
    rate: float  # the learning rate at its peak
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
    """The data and settings of one training run."""

    sources: Sequence[Source]
    preset: str
    steps: int
    batch: int
    device: torch.device
    variant: Variant


@dataclass(frozen=True)
class Objective:
    """An untrained network and how to train it."""

    network: Network
    # From the network, the step and that step's random numbers, to the named losses of a batch.
    losses: Callable[[Any, int, np.random.Generator], dict[str, Tensor]]
    # Works on the trained network, and returns what to add to its card.
    finish: Callable[[Any], dict[str, object]] = lambda network: {}
