"""The request of soil moisture."""

import datetime as dt
from typing import Annotated, Self

from pydantic import Field, model_validator

from kgvsf.request.base import Request
from kgvsf.request.fields import Date, Folder, Layer, Widget
from kgvsf.request.period import MAX_LEAD_DAYS, check_lead
from kgvsf.request.presentation import PARCEL_OUTPUTS, REPORTS, About, Output

FIRST_WEATHER = dt.date(1850, 1, 1)
MAX_BANDS = 2000
Probes = Annotated[
    Layer,
    Widget("file"),
    Widget("features", name="PROBE_LAYER", label="Or probe readings as points", is_advanced=True),
]


class SoilMoisture(Request):
    """Daily surface soil moisture, past and forecast."""

    task = "soil-moisture"
    about = About(
        title="Soil moisture",
        group="Crops and soil",
        tags=("water", "drought", "irrigation", "probes", "wetness", "smap", "forecast"),
        page="soil-moisture.md",
        help="Daily moisture of the top 5 cm, past and forecast, with its interval and its "
        "percentile for the season. It comes from weather, which does not see irrigation; "
        "probes set the level.",
        example="draw a farm, run from a month ago to two weeks ahead, and add a CSV file of your "
        "probes with the columns date and soil_moisture.",
    )
    up_front = ("probes",)
    parcel_cell_km = 5
    outputs = {
        "output": Output(None, "raster", "Soil moisture"),
        "wetness": Output(".wetness.tif", "raster", "Relative wetness"),
        "table": Output(".csv", "table", "Daily values"),
        **REPORTS,
        **PARCEL_OUTPUTS,
    }

    start: Date = Field(title="From", description="the first day")
    end: Date = Field(
        title="Until",
        description=f"the last day; it may lie up to {MAX_LEAD_DAYS} days after as_of",
    )
    step: int = Field(
        1,
        ge=1,
        title="Days between the map's bands",
        description=f"days between the map's bands, of which it holds at most {MAX_BANDS}",
    )
    probes: Probes | None = Field(
        None,
        title="Probe readings (CSV file)",
        description="readings with date and soil_moisture, as a CSV file or a point layer",
    )
    smap: Folder | None = Field(
        None,
        title="Folder of SMAP files",
        description="a folder of SMAP files, as the reference if there are no probes",
    )

    @property
    def networks(self) -> tuple[str, ...]:
        return ("soil",) if self.imagery == "none" else ("soil", "kgvsf")

    def writes(self, role: str) -> bool:
        return self.imagery != "none" if role == "wetness" else super().writes(role)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.end < self.start:
            raise ValueError(f"end {self.end} is before start {self.start}. Swap them")
        if self.start < FIRST_WEATHER:
            raise ValueError(f"start {self.start} is before any weather record. Check its year")
        check_lead(self.end, self.as_of)
        if (self.end - self.start).days // self.step >= MAX_BANDS:
            raise ValueError(f"a map holds at most {MAX_BANDS} dates. Lengthen the step")
        if self.weather == "none":
            raise ValueError("soil moisture comes from weather. Set weather to auto or a CSV file")
        return self
