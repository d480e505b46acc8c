"""Choose where torch computes."""

import copy
import dataclasses
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch

from kgvsf.batching import CPU_PIXELS, GPU_PIXELS, IN_LINE
from kgvsf.errors import InputError
from kgvsf.progress import Progress
from kgvsf.repeatable import fix_torch_settings

BYTES_A_PIXEL = 40_000  # a generous bound on what any network holds for one


def choose_device(wanted: str, progress: Progress) -> torch.device:
    """`auto` means CUDA or the CPU; Apple's `mps` is used only when it is asked for.

    A card counts only if it runs a kernel: torch can see cards that it was not built for.
    """
    fix_torch_settings()
    torch.set_flush_denormal(True)  # the weather LSTM's tiny values otherwise slow the CPU down
    chosen = wanted
    if wanted == "auto":
        chosen = "cuda" if torch.cuda.is_available() else "cpu"
    if chosen != "cpu" and (problem := _problem_with(chosen)):
        if wanted != "auto":
            raise InputError(
                f"Cannot compute on {chosen}: {problem}. Set device to 'auto' or 'cpu'."
            )
        progress.warn(f"Not using the {chosen} device: {problem}.")
        chosen = "cpu"
    IN_LINE.set(chosen == "mps")  # calls from two threads at once abort the process
    progress.info(
        f"Device: {chosen}" + (f" ({torch.cuda.get_device_name()})" if chosen == "cuda" else "")
    )
    return torch.device(chosen)


def pixels_a_batch(device: torch.device) -> int:
    """What fits the processor's cache, or the card's free memory."""
    if device.type != "cuda":
        return CPU_PIXELS if device.type == "cpu" else GPU_PIXELS.get()
    held = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    free = torch.cuda.mem_get_info(device)[0] + held
    return min(GPU_PIXELS.get(), max(CPU_PIXELS, free // BYTES_A_PIXEL))


def moved_to(value: Any, device: torch.device) -> Any:
    """A copy with its tensors and networks on `device`, through dataclasses, dicts and lists."""
    if isinstance(value, torch.device):
        return device
    if isinstance(value, torch.Tensor):
        return value.to(device)
    if isinstance(value, torch.nn.Module):
        is_there = next(value.parameters()).device == device
        return value if is_there else copy.deepcopy(value).to(device)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return dataclasses.replace(value, **{n: moved_to(getattr(value, n), device) for n in names})
    if type(value) is dict:
        return {key: moved_to(item, device) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(moved_to(item, device) for item in value)
    return value


def distinct(values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The distinct values in order, and each value's position among them."""
    # Apple's GPU would cut whole numbers to 32 bits.
    safe = values.cpu() if values.device.type == "mps" else values
    found, positions = safe.unique(return_inverse=True)
    return found.to(values.device), positions.to(values.device)


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    """Within it, a card that has bfloat16 computes in that."""
    return torch.autocast(device.type, torch.bfloat16) if has_bfloat16(device) else nullcontext()


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


def _problem_with(name: str) -> str | None:
    present = torch.cuda.is_available() if name == "cuda" else torch.backends.mps.is_available()
    return _kernel_problem(name) if present else "torch finds no such device"


@cache
def _kernel_problem(name: str) -> str | None:
    try:
        ones = torch.ones(8, 8, device=name)
        return None if (ones @ ones).sum().item() == 8**3 else "a test sum came out wrong"
    except (RuntimeError, AssertionError) as error:
        return str(error).splitlines()[0]
