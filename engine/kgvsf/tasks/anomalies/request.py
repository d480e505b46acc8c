"""The request of anomalies."""

from kgvsf.request import REPORTS, Output, PeriodRequest


class Anomalies(PeriodRequest):
    """Rank acquisitions by how badly they fit the model's prediction."""

    task = "anomalies"
    outputs = {
        "output": Output(None, "raster", "Anomalies"),
        "table": Output(".csv", "table", "Ranking"),
        **REPORTS,
    }

    @property
    def networks(self) -> tuple[str, ...]:
        return ("lewm",)
