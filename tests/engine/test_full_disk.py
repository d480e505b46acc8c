"""However little room is left, a job ends with whole files, or with an error and the earlier ones."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import landscape
from tests.support.files import layer

ROOT = Path(__file__).parents[2]
PRIVATE_MOUNTS = ["unshare", "--user", "--map-root-user", "--mount"]


def can_mount(folder):
    trial = [*PRIVATE_MOUNTS, "mount", "-t", "tmpfs", "none", folder]
    return shutil.which("unshare") and not subprocess.run(trial, capture_output=True).returncode


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot limit a file's size")
@pytest.mark.parametrize("limit", ["free space", "file size"])
@pytest.mark.parametrize("task", ["cloud-fill", "fetch"])
def test_a_nearly_full_disk_loses_nothing(tmp_path, task, limit):
    (disk := tmp_path / "disk").mkdir()
    if limit == "free space" and not can_mount(disk):
        pytest.skip("this system lets no test mount a small disk of its own")
    fake = landscape.FakeSeries(landscape.dates("2021-06-05", 3), landscape.grid((40, 600)))
    job = {"task": task, "imagery": fake.save(tmp_path / "cube.nc"), "weather": "none"}
    if task == "fetch":
        job |= {"start": "2021-06-01", "end": "2021-06-30", "output": str(disk / "out.nc")}
    else:
        parcels = [fake.grid[5:35, at : at + 30].extent.geom for at in range(0, 570, 30)]
        job |= {"date": "2021-06-10", "output": str(disk / "out.tif")}
        job |= {"parcels": layer(parcels, note=["long " * 4000] * len(parcels))}
    (tmp_path / "job.json").write_text(json.dumps(job))
    command = [sys.executable, "-m", "tests.support.full_disk", tmp_path / "job.json", limit]
    prefix = PRIVATE_MOUNTS if limit == "free space" else []
    answer = subprocess.run([*prefix, *command], cwd=ROOT, capture_output=True, text=True)
    assert answer.returncode == 0, answer.stderr[-2000:]
    outcomes = [json.loads(line) for line in answer.stdout.splitlines()]
    assert {outcome["error"] is None for outcome in outcomes} == {True, False}
    for outcome in outcomes:
        assert outcome["files_are_whole"], outcome
        assert outcome["error"] is None or "its disk" in outcome["error"], outcome
