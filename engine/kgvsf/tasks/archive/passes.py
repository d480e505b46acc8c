"""Passes: an area's acquisitions with their cloud, from the masks alone."""

from kgvsf.data.bands import Sky
from kgvsf.days import day_number, iso
from kgvsf.outputs.files import OutputFiles
from kgvsf.progress import Progress
from kgvsf.sources.imagery.mask_sample import MaskSample
from kgvsf.tasks.archive.request import Passes
from kgvsf.tasks.context import open_imagery


def run(request: Passes, output_files: OutputFiles, progress: Progress) -> None:
    period = day_number(request.start), day_number(request.end)
    with open_imagery(request, progress) as imagery:
        cube = imagery.cube([period])
        if not len(cube.days):
            raise imagery.nothing_found(*period)
        shares = (
            MaskSample(cube, imagery.area).state_shares(range(len(cube.days))).round(3).tolist()
        )
    rows = [
        [
            iso(day),
            round(sum(share[: Sky.UNKNOWN + 1]), 3),
            share[Sky.CLOUD],
            share[Sky.NO_DATA],
            acquisition.platform or "",
        ]
        for day, share, acquisition in zip(cube.days, shares, cube.acquisitions, strict=True)
    ]
    output_files.write_table(
        ["date", "clear_share", "cloud_share", "missing_share", "satellite"], rows, None
    )
