import json
import os
import subprocess

import kgvsf
from tests.support.files import KGVSF

SOIL = {"task": "soil-moisture", "aoi": [3, 50, 3.004, 50.004], "imagery": "none"}
SOIL |= {"start": "2021-06-01", "end": "2021-06-03", "as_of": "2021-06-03"}


def test_a_key_serves_its_own_job_and_is_kept_nowhere(services, tmp_path):
    before = dict(os.environ)
    kgvsf.run(SOIL | {"output": tmp_path / "out.tif"}, weather_key="hunter2")
    assert all("apikey=hunter2" in path for path in services.log) and services.log
    assert os.environ == before
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.iterdir())


def test_the_engines_next_job_does_not_inherit_a_key(services, tmp_path):
    jobs = [
        {"request": SOIL | {"output": str(tmp_path / "a.tif")}, "weather_key": "hunter2"},
        {"request": SOIL | {"output": str(tmp_path / "b.tif"), "aoi": [5, 50, 5.004, 50.004]}},
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    had_key = []
    with subprocess.Popen([KGVSF, "serve"], text=True, **pipes) as engine:
        for number, job in enumerate(jobs):
            services.log.clear()
            print(json.dumps({"id": number, **job}), file=engine.stdin, flush=True)
            events = (json.loads(line)["event"] for line in engine.stdout)
            assert next(event for event in events if event in ("result", "error")) == "result"
            had_key.append({"hunter2" in path for path in services.log})
    assert had_key == [{True}, {False}]
