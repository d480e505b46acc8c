"""The request of anomalies."""

from kgvsf.request.period import PeriodRequest
from kgvsf.request.presentation import REPORTS, About, Output


class Anomalies(PeriodRequest):
    """Rank acquisitions by how badly they fit the model's prediction."""

    task = "anomalies"
    about = About(
        title="Anomalies",
        group="Acquisitions",
        tags=("outlier", "haze", "snow", "flood", "harvest", "change"),
        page="next-clear-date.md#anomalies",
        help="Ranks an area's acquisitions by how badly they fit the model's prediction, and maps "
        "where. It finds missed cloud, haze, snow, flood and harvest alike.",
        example="rank last season before computing statistics from it, and look at the top five.",
    )
    outputs = {
        "output": Output(None, "raster", "Anomalies"),
        "table": Output(".csv", "table", "Ranking"),
        **REPORTS,
    }

    @property
    def networks(self) -> tuple[str, ...]:
        return ("lewm",)
