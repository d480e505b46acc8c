"""Repeat a job with ever more room, and print how each try ended.

A program of its own, since both a mount and a limit on file size hold for a whole process.
"""

import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import kgvsf
from kgvsf.outputs.digests import digest_of

TRIES = 16


def state(folder):
    return {path.name: (path.stat().st_size, digest_of(path)) for path in folder.glob("*out.*")}


def main(job, limit):
    folder = Path(job["output"]).parent
    if limit == "free space":
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "none", folder], check=True)
    kgvsf.run(job)
    whole = state(folder)
    sizes = [size for size, _ in whole.values()]
    plenty = 1.6 * (sum(sizes) if limit == "free space" else max(sizes))
    for step in range(1, TRIES + 1):
        room = int(plenty * step / TRIES)
        if limit == "free space":
            (folder / "filler").write_bytes(b"")
            (folder / "filler").write_bytes(bytes(shutil.disk_usage(folder).free - room))
        else:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
        try:
            kgvsf.run(job)
            error = None
        except kgvsf.KgvsfError as caught:
            error = str(caught)
        is_whole = state(folder) == whole and not list(folder.glob(".*"))
        print(json.dumps({"room": room, "error": error, "files_are_whole": is_whole}))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()), sys.argv[2])
