"""Explain the error that Windows gives when torch finds no Visual C++ runtime."""

from collections.abc import Iterator
from contextlib import contextmanager

from kgvsf.errors import KgvsfError

# Windows' error codes.
NOT_FOUND = 126
FAILED_TO_START = 1114  # the library is too old


@contextmanager
def runtime_explained() -> Iterator[None]:
    """Turns that error into one that names the remedy."""
    try:
        yield
    except OSError as error:
        code = getattr(error, "winerror", None)
        if code not in (NOT_FOUND, FAILED_TO_START):
            raise
        raise KgvsfError(
            f"Windows cannot load PyTorch's libraries (WinError {code}). Install the latest "
            "Microsoft Visual C++ Redistributable from "
            "https://aka.ms/vs/17/release/vc_redist.x64.exe, then run this again."
        ) from error
