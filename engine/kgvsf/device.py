"""Choose where torch computes."""

from functools import cache

import torch

from kgvsf.errors import InputError
from kgvsf.progress import Progress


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


@cache
def _problem_with(name: str) -> str | None:
    try:
        ones = torch.ones(8, 8, device=name)
        return None if (ones @ ones).sum().item() == 8**3 else "a test sum came out wrong"
    except (RuntimeError, AssertionError) as error:
        return str(error).splitlines()[0]
