"""Choose where torch computes."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch

from kgvsf.batching import CPU_PIXELS, GPU_PIXELS
from kgvsf.errors import InputError
from kgvsf.progress import Progress

BYTES_A_PIXEL = 40_000  # a generous bound on what any network holds for one


def choose_device(wanted: str, progress: Progress) -> torch.device:
    """A card counts only if it runs a kernel: torch can see cards that it was not built for."""
    torch.set_flush_denormal(True)  # the weather LSTM's tiny values otherwise slow the CPU down
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    chosen = "cpu"
    for name in (n for n in present if wanted == n or (wanted == "auto" and present[n])):
        problem = _problem_with(name) if present[name] else "torch finds no such device"
        if problem is None:
            chosen = name
            break
        if wanted == name:
            raise InputError(f"Cannot compute on {name}: {problem}. Set device to 'auto' or 'cpu'.")
        progress.warn(f"Not using the {name} device: {problem}.")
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


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast(device.type, torch.bfloat16) if has_bfloat16(device) else nullcontext()


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


@cache
def _problem_with(name: str) -> str | None:
    try:
        ones = torch.ones(8, 8, device=name)
        return None if (ones @ ones).sum().item() == 8**3 else "a test sum came out wrong"
    except (RuntimeError, AssertionError) as error:
        return str(error).splitlines()[0]
