"""Time the algorithms through each interface, beside the peer. Run it with `make benchmark`."""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import shapely

from benchmarks.catalogue import BYTES_A_SECOND, SIDE
from kgvsf import __version__
from scripts.qgis_profile import Profile
from tests.support import landscape
from tests.support.files import KGVSF, layer, saved
from tests.support.services import addresses

FOLDER = Path("build/benchmark").absolute()
SEASON = {"start": "2021-03-15", "end": "2021-09-14"}
TASKS = {
    "cloud-fill": {"date": "2021-06-10"},
    "fetch": SEASON,
    "future-image": {"date": "2021-08-20", "as_of": "2021-07-20"},
    "crop-map": SEASON,
    "soil-moisture": {"start": "2021-07-01", "end": "2021-08-30", "as_of": "2021-08-01"},
    "next-clear-date": {"as_of": "2021-09-01"},
    "anomalies": {"start": "2021-05-01", "end": "2021-08-01"},
    "embeddings": SEASON,
    "field-regression": SEASON | {"value_field": "peak"},
}
PEER = {
    "cloud-fill": ["2021-04-11", "2021-08-09", "2021-06-10", str(FOLDER / "peer.tif")],
    "fetch": list(SEASON.values()),
}
STAGES = ("start-up", "search", "weather", "imagery", "model", "writing")
Outcome = tuple[dict[str, float], float]  # the engine's seconds by stage, and peak memory in MB


def finished(command: list[str]) -> tuple[str, float]:
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {command}")
    return printed, usage.ru_maxrss / 1024


class Interfaces:
    def cli(self, request: dict) -> Outcome:
        words = [
            f"--{n.replace('_', '-')}={json.dumps(v) if n == 'aoi' else v}"
            for n, v in request.items()
            if n != "task"
        ]
        printed, memory = finished([KGVSF, request["task"], *words])
        return json.loads(printed)["seconds"], memory

    def python(self, request: dict) -> Outcome:
        script = "import json, sys, kgvsf; print(json.dumps(kgvsf.run(json.loads(sys.argv[1]))))"
        printed, memory = finished([sys.executable, "-c", script, json.dumps(request)])
        return json.loads(printed)["seconds"], memory

    def qgis_process(self, request: dict) -> Outcome:
        inputs = {
            name.upper(): value
            for name, value in request.items()
            if name not in ("task", "aoi", "aoi_crs")
        }
        west, south, east, north = request["aoi"]
        self.profile.run(
            request["task"].replace("-", ""),
            EXTENT=f"{west},{east},{south},{north} [EPSG:32631]",
            **inputs,
        )
        return {}, float("nan")

    def warm(self, request: dict) -> Outcome:
        """The desktop's engine, over its pipes."""
        print(json.dumps({"id": 0, "request": request}), file=self.engine.stdin, flush=True)
        event = next(
            e for e in map(json.loads, self.engine.stdout) if e["event"] in ("result", "error")
        )
        return event["result"]["seconds"], float("nan")

    @cached_property
    def profile(self) -> Profile:
        return Profile(
            Path(tempfile.mkdtemp(dir=os.environ["KGVSF_HOME"])),
            Path(f"dist/kgvsf_qgis-{__version__}.zip"),
        )

    @cached_property
    def engine(self) -> subprocess.Popen:
        return subprocess.Popen(
            [KGVSF, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )


def request_for(task: str, square_km: float) -> dict:
    """At 25 km2 the area touches two blocks of a 10 m band, as it does on average."""
    side = round(100 * square_km**0.5)
    grid = landscape.grid(700 + side)[700:, 300 : 300 + side]
    output = FOLDER / ("out.nc" if task == "fetch" else "out.tif")
    request = {
        "task": task,
        "aoi": list(grid.boundingbox),
        "aoi_crs": "EPSG:32631",
        "output": str(output),
    }
    fields, peaks = (
        part[:: 1 + side // 200][:300] for part in landscape.fields(grid.pad(24 * (side < 120)))
    )
    if task == "crop-map":
        request["labels"] = str(
            saved(
                FOLDER / "labels.geojson",
                layer(shapely.centroid(fields[:40]), crop=(peaks // 30).tolist()),
            )
        )
    if task == "field-regression":
        request |= {
            "records": str(saved(FOLDER / "records.geojson", layer(fields, peak=peaks.tolist())))
        }
        request["aoi"] = list(grid.pad(24 * (side < 120)).boundingbox)
    return request | TASKS[task]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--km2", nargs="+", type=float, default=[1, 25, 250])
    parser.add_argument("--through", nargs="+", default=["cli", "python", "qgis_process", "warm"])
    parser.add_argument("--cold-only", action="store_true")
    options, interfaces = parser.parse_args(), Interfaces()
    (FOLDER / "scenes").mkdir(parents=True, exist_ok=True)
    repeats = math.ceil((700 + 100 * max(options.km2) ** 0.5) / SIDE)
    command = [sys.executable, "-m", "benchmarks.catalogue", FOLDER / "scenes", str(repeats)]
    with (
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as server,
        tempfile.TemporaryDirectory() as home,
    ):
        url = server.stdout.readline().strip()
        os.environ.update(addresses(url), KGVSF_HOME=home)

        def served() -> int:
            print(file=server.stdin, flush=True)
            return int(server.stdout.readline())

        def measure(label: str, job: Callable[[], Outcome], peer: float = float("nan")) -> float:
            before, start = served(), time.perf_counter()
            stages, memory = job()
            seconds, moved = time.perf_counter() - start, served() - before
            stages["start-up"] = (
                seconds - sum(stages.values()) + stages.get("start-up", 0)
                if stages
                else float("nan")
            )
            cells = [
                seconds,
                peer / seconds,
                moved / 1e6,
                moved / BYTES_A_SECOND,
                memory,
                *(stages.get(s, 0) for s in STAGES),
            ]
            print(
                f"| {label} |",
                " | ".join(f"{cell:.1f}".replace("nan", "") for cell in cells),
                "|",
                flush=True,
            )
            return seconds

        print(
            "| job | s | times the peer's speed | MB | limit s | peak MB |",
            " | ".join(STAGES),
            "|\n" + "|---" * 12 + "|",
        )
        if "warm" in options.through:
            interfaces.warm(request_for("cloud-fill", 1))
        if "qgis_process" in options.through:
            print(interfaces.profile.program, file=sys.stderr)
        for task, size in ((task, size) for task in options.tasks for size in options.km2):
            request, peer = request_for(task, size), float("nan")
            if task in PEER and size <= 25:
                script = [
                    sys.executable,
                    "-m",
                    "benchmarks.peer",
                    f"{url}/es",
                    ",".join(map(str, request["aoi"])),
                    *PEER[task],
                ]
                peer = measure(
                    f"{task}, {size:g} km2, odc-stac",
                    lambda script=script: ({}, finished(script)[1]),
                )
            for name in options.through:
                shutil.rmtree(Path(home, "cache"), ignore_errors=True)
                for state in ["cold"] if options.cold_only else ["cold", "cached"]:
                    job = getattr(interfaces, name)
                    measure(
                        f"{task}, {size:g} km2, {name}, {state}",
                        lambda job=job, request=request: job(request),
                        peer,
                    )


if __name__ == "__main__":
    main()
