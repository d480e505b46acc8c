"""Training in several processes, as `torchrun` starts them."""

import os
from collections.abc import Iterable

import torch
import torch.distributed as dist
from torch import nn


def join_processes(device: torch.device) -> torch.device:
    """Meet the other processes, if there are any. Returns this one's own device."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        if device.type == "cuda":
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
            torch.cuda.set_device(device)
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    return device


def leave_processes() -> None:
    """Together, so that none hangs up on another's last exchange."""
    if process_count() > 1:
        dist.barrier()
        dist.destroy_process_group()


def process_count() -> int:
    """One, unless several have joined."""
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def process_rank() -> int:
    """This process's number, from 0."""
    return dist.get_rank() if process_count() > 1 else 0


def average_gradients(parameters: Iterable[nn.Parameter]) -> None:
    """By hand, because which parameters are in use changes from phase to phase."""
    if process_count() > 1:
        gradients = [part.grad for part in parameters if part.grad is not None]
        joined = torch.cat([gradient.flatten() for gradient in gradients]) / process_count()
        dist.all_reduce(joined)
        means = joined.split([gradient.numel() for gradient in gradients])
        for gradient, mean in zip(gradients, means, strict=True):
            gradient.copy_(mean.view_as(gradient))
