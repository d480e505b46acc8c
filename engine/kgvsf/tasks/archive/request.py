"""The requests of fetch and passes."""

from kgvsf.request import REPORTS, Output, PeriodRequest


class Fetch(PeriodRequest):
    """Download imagery and weather into a cube."""

    task = "fetch"
    suffixes = (".nc",)
    unused = ("model", "device")
    outputs = {"output": Output(None, "file", "Cube"), "provenance": REPORTS["provenance"]}


class Passes(PeriodRequest):
    """List an area's acquisitions with their cloud."""

    task = "passes"
    suffixes = (".csv",)
    unused = ("weather", "model", "device")
    outputs = {"output": Output(None, "table", "Acquisitions")}
