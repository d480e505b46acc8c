"""The requests of fetch and passes."""

from kgvsf.request.period import PeriodRequest
from kgvsf.request.presentation import REPORTS, About, Output


class Fetch(PeriodRequest):
    """Download imagery and weather into a cube."""

    task = "fetch"
    about = About(
        title="Fetch imagery and weather",
        group="Acquisitions",
        tags=("download", "cube", "netcdf", "offline", "stac"),
        page="imagery.md#cubes",
        help="Saves an area's Sentinel-2 images, cloud masks and daily weather as one cube. The "
        "other algorithms take the cube as their imagery, and then need no network.",
        example="fetch March to October before field work, and work offline there.",
    )
    suffixes = (".nc",)
    unused = ("model", "device")
    outputs = {"output": Output(None, "file", "Cube"), "provenance": REPORTS["provenance"]}

    @property
    def uses_extra_bands(self) -> bool:
        return True


class Passes(PeriodRequest):
    """List an area's acquisitions with their cloud."""

    task = "passes"
    about = About(
        title="List acquisitions",
        group="Acquisitions",
        tags=("passes", "scenes", "dates", "cloud cover"),
        page="next-clear-date.md",
        help="A table of an area's Sentinel-2 acquisitions, with the share of the area that was "
        "clear, under cloud or missing in each. It reads only the cloud masks.",
        example="list last summer's, and sort by clear_share to find the best images.",
    )
    suffixes = (".csv",)
    unused = ("weather", "model", "device")
    outputs = {"output": Output(None, "table", "Acquisitions")}
