"""Passes: an area's acquisitions with their cloud, from the masks alone."""

from kgvsf.data.bands import Sky
from kgvsf.days import day_number, iso
from kgvsf.outputs.result import DataTable, Result
from kgvsf.sources.imagery.mask_sample import MaskSample
from kgvsf.tasks.archive.request import Passes
from kgvsf.tasks.context import Job

COLUMNS = ("date", "clear_share", "cloud_share", "missing_share", "satellite")


def run(request: Passes, job: Job) -> Result:
    """A row for each pass; the shares are of the area."""
    cube = job.scenes((day_number(request.start), day_number(request.end)))
    shares = MaskSample(cube, job.area).state_shares(range(len(cube.days))).round(3).tolist()
    rows = [
        [
            iso(day),
            round(sum(share[: Sky.UNKNOWN + 1]), 3),
            share[Sky.CLOUD],
            share[Sky.NO_DATA],
            acquisition.platform,
        ]
        for day, share, acquisition in zip(cube.days, shares, cube.acquisitions, strict=True)
    ]
    return Result({"output": DataTable(COLUMNS, rows)})
