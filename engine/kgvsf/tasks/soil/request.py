"""The request of soil moisture."""

import datetime as dt
from typing import Self

from pydantic import Field, model_validator

from kgvsf.request import PARCEL_OUTPUTS, REPORTS, Date, File, Layer, Output, Request, check_lead

FIRST_WEATHER = dt.date(1850, 1, 1)
MAX_BANDS = 2000


class SoilMoisture(Request):
    """Daily surface soil moisture, past and forecast."""

    task = "soil-moisture"
    parcel_cell_km = 5
    outputs = {
        "output": Output(None, "raster", "Soil moisture"),
        "wetness": Output(".wetness.tif", "raster", "Relative wetness"),
        "table": Output(".csv", "table", "Daily values"),
        **REPORTS,
        **PARCEL_OUTPUTS,
    }

    start: Date = Field(description="first day")
    end: Date = Field(description="last day; it may lie ahead")
    step: int = Field(1, ge=1, description="days between the map's bands")
    probes: Layer | None = Field(None, description="readings, as a CSV file or a point layer")
    smap: File | None = Field(None, description="a folder of SMAP files, as the reference")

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
