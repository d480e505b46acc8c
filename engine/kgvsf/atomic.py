"""Write a file so that readers see the old one or the whole new one, never a part."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which becomes `path` if the block succeeds.

    It gets the permissions of any new file, even if its writer made it private, as safetensors does.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        temporary.touch()
        ordinary = temporary.stat().st_mode
        yield temporary
        if temporary.stat().st_mode != ordinary:
            temporary.chmod(ordinary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
