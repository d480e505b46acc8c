"""Turn any exception into one message for the user; keep the traceback of those not foreseen."""

import re
import traceback

from kgvsf.errors import KgvsfError
from kgvsf.home import log_folder


def without_secrets(text: str) -> str:
    """Keys and signatures travel in the query and the user part of addresses."""
    return re.sub(r"(?<=://)[^/\s@]+@", "", re.sub(r"\?[\w%.-]+=[^\s'\")]*", "", text))


def reportable(error: Exception) -> KgvsfError:
    """The error itself if the engine raised it, or else one that names the log."""
    if isinstance(error, KgvsfError):
        return error
    if isinstance(error, MemoryError):
        return KgvsfError("The computer ran out of memory. Close other programs and run again.")
    summary = without_secrets(f"{type(error).__name__}: {error}")
    log = log_folder() / "last-error.log"
    try:
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(without_secrets("".join(traceback.format_exception(error))), "utf-8")
    except OSError:
        return KgvsfError(f"The engine failed unexpectedly ({summary}). Please report this.")
    return KgvsfError(f"The engine failed unexpectedly ({summary}). Please report it with {log}.")
