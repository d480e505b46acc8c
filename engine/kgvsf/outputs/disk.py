"""What to say when a disk takes no more."""

import errno
from pathlib import Path

from kgvsf.errors import KgvsfError

_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


def is_disk_full(error: OSError) -> bool:
    return error.errno in _NO_ROOM


def cannot_write(path: Path, cause: object) -> KgvsfError:
    return KgvsfError(
        f"Cannot write {path.name}: {str(cause).rstrip('.')}. Free some space on its disk and "
        "run again. Earlier results are as they were."
    )
