"""Time the algorithms through each interface, beside the peer. Run it with `make benchmark`."""

import argparse
import itertools
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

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
COLUMNS = ("job", "s", "times the peer's speed", "MB", "limit s", "peak MB", *STAGES)
PEER_MOST_KM2 = 25
PIXELS_A_KM = 100
# The areas' corner, in pixels. At 25 km2 they touch two blocks of a 10 m band, as on average.
TOP = 700
LEFT = 300
FIELD_PIXELS = 24  # the side of a generated field
SMALL_AREA_PIXELS = 120  # an area narrower than this is widened by a field, to hold enough of them
THINNING_PIXELS = 200  # wider areas keep every second field, twice as wide every third, and so on
MOST_FIELDS = 300
LABELS = 40
CROP_DAYS = 30  # fields that peak within these are one crop


class Outcome(NamedTuple):
    """What a job says of itself, where its interface tells."""

    seconds: dict[str, float]  # by stage
    peak_mb: float = math.nan


def finished(command: list[str]) -> tuple[str, float]:
    """What the command printed, and its peak memory in MB."""
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {command}")
    return printed, usage.ru_maxrss / 1024


class Interfaces:
    """Each method runs a request through one of them."""

    def cli(self, request: dict) -> Outcome:
        """The `kgvsf` command."""
        options = request | {"aoi": json.dumps(request["aoi"])}
        task = options.pop("task")
        words = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        printed, memory = finished([KGVSF, task, *words])
        return Outcome(json.loads(printed)["seconds"], memory)

    def python(self, request: dict) -> Outcome:
        """`kgvsf.run`, in a new process."""
        script = "import json, sys, kgvsf; print(json.dumps(kgvsf.run(json.loads(sys.argv[1]))))"
        printed, memory = finished([sys.executable, "-c", script, json.dumps(request)])
        return Outcome(json.loads(printed)["seconds"], memory)

    def qgis_process(self, request: dict) -> Outcome:
        """The packaged plugin, with no desktop."""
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
        return Outcome({})

    def warm(self, request: dict) -> Outcome:
        """The desktop's engine, over its pipes."""
        print(json.dumps({"id": 0, "request": request}), file=self.engine.stdin, flush=True)
        events = map(json.loads, self.engine.stdout)
        last = next(event for event in events if event["event"] in ("result", "error"))
        return Outcome(last["result"]["seconds"])

    @cached_property
    def profile(self) -> Profile:
        """A QGIS profile with the plugin installed."""
        return Profile(
            Path(tempfile.mkdtemp(dir=os.environ["KGVSF_HOME"])),
            Path(f"dist/kgvsf_qgis-{__version__}.zip"),
        )

    @cached_property
    def engine(self) -> subprocess.Popen:
        """One engine that stays running between requests."""
        return subprocess.Popen(
            [KGVSF, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )


def request_for(task: str, square_km: float) -> dict:
    """A square of that size, with any labels or records that the task needs."""
    side = round(PIXELS_A_KM * square_km**0.5)
    grid = landscape.grid(TOP + side)[TOP:, LEFT : LEFT + side]
    widened = grid.pad(FIELD_PIXELS) if side < SMALL_AREA_PIXELS else grid
    request = {
        "task": task,
        "aoi": list(grid.boundingbox),
        "aoi_crs": "EPSG:32631",
        "output": str(FOLDER / ("out.nc" if task == "fetch" else "out.tif")),
    }
    step = 1 + side // THINNING_PIXELS
    fields, peaks = (part[::step][:MOST_FIELDS] for part in landscape.fields(widened))
    if task == "crop-map":
        labels = layer(shapely.centroid(fields[:LABELS]), crop=(peaks // CROP_DAYS).tolist())
        request["labels"] = str(saved(FOLDER / "labels.geojson", labels))
    if task == "field-regression":
        records = layer(fields, peak=peaks.tolist())
        request["records"] = str(saved(FOLDER / "records.geojson", records))
        request["aoi"] = list(widened.boundingbox)
    return request | TASKS[task]


def run_peer(url: str, request: dict) -> Outcome:
    """The same work by odc-stac."""
    bounds = ",".join(map(str, request["aoi"]))
    script = [sys.executable, "-m", "benchmarks.peer", f"{url}/es", bounds]
    _, memory = finished([*script, *PEER[request["task"]]])
    return Outcome({}, memory)


def measure(
    server: subprocess.Popen, label: str, job: Callable[[], Outcome], peer_seconds: float = math.nan
) -> float:
    """Run the job, print its row of the table, and return its seconds."""

    def bytes_served() -> int:
        print(file=server.stdin, flush=True)
        return int(server.stdout.readline())

    served_before = bytes_served()
    start = time.perf_counter()
    stages, memory = job()
    seconds = time.perf_counter() - start
    moved = bytes_served() - served_before
    if stages:  # what the engine did not count passed before it ran
        stages["start-up"] = seconds - sum(stages.values()) + stages.get("start-up", 0)
    else:
        stages["start-up"] = math.nan
    values = [seconds, peer_seconds / seconds, moved / 1e6, moved / BYTES_A_SECOND, memory]
    values += [stages.get(stage, 0) for stage in STAGES]
    print_row([label, *("" if math.isnan(value) else f"{value:.1f}" for value in values)])
    return seconds


def print_row(cells: Sequence[str]) -> None:
    """Of a Markdown table."""
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    """Print a table of every task, size and interface asked for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--km2", nargs="+", type=float, default=[1, 25, 250])
    parser.add_argument("--through", nargs="+", default=["cli", "python", "qgis_process", "warm"])
    parser.add_argument("--cold-only", action="store_true")
    options = parser.parse_args()
    interfaces = Interfaces()
    states = ["cold"] if options.cold_only else ["cold", "cached"]
    (FOLDER / "scenes").mkdir(parents=True, exist_ok=True)
    repeats = math.ceil((TOP + PIXELS_A_KM * max(options.km2) ** 0.5) / SIDE)
    command = [sys.executable, "-m", "benchmarks.catalogue", FOLDER / "scenes", str(repeats)]
    with (
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as server,
        tempfile.TemporaryDirectory() as home,
    ):
        url = server.stdout.readline().strip()
        os.environ.update(addresses(url), KGVSF_HOME=home)

        print_row(COLUMNS)
        print("|---" * len(COLUMNS) + "|")
        if "warm" in options.through:
            interfaces.warm(request_for("cloud-fill", 1))
        if "qgis_process" in options.through:
            print(interfaces.profile.program, file=sys.stderr)
        for task, size in itertools.product(options.tasks, options.km2):
            request = request_for(task, size)
            label = f"{task}, {size:g} km2"
            peer_seconds = math.nan
            if task in PEER and size <= PEER_MOST_KM2:
                peer_seconds = measure(
                    server, f"{label}, odc-stac", partial(run_peer, url, request)
                )
            for name in options.through:
                shutil.rmtree(Path(home, "cache"), ignore_errors=True)
                job = partial(getattr(interfaces, name), request)
                for state in states:
                    measure(server, f"{label}, {name}, {state}", job, peer_seconds)


if __name__ == "__main__":
    main()
