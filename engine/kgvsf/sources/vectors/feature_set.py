"""Shapes with their attributes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyproj

from kgvsf.errors import InputError
from kgvsf.sources.vectors.attributes import Column
from kgvsf.sources.vectors.projecting import projected


@dataclass(frozen=True)
class Features:
    """One layer. Each column has a value for each geometry."""

    geometries: np.ndarray  # valid, two-dimensional, possibly empty
    crs: pyproj.CRS
    columns: dict[str, Column]
    ids: list[Any]  # as QGIS shows them
    name: str  # for messages

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, kept: list[int]) -> "Features":
        columns = {
            name: Column((values[index] for index in kept), values.kind)
            for name, values in self.columns.items()
        }
        return Features(
            self.geometries[kept], self.crs, columns, [self.ids[index] for index in kept], self.name
        )

    def to(self, crs: Any) -> np.ndarray:
        """The geometries in another CRS, given in any way that pyproj takes."""
        return projected(self.geometries, self.crs, crs)

    def column(self, name: str | None, field: str) -> list[Any]:
        """The attribute `name`, in any letter case, or the only one; `field` asked for it."""
        wanted = [c for c in self.columns if c == name] or [
            c for c in self.columns if name is None or c.casefold() == name.strip().casefold()
        ]
        if len(wanted) != 1:
            cause = f"has no attribute '{name}'" if name else "has no single attribute to take"
            raise InputError(
                f"{self.name} {cause}. Set {field} to one of: "
                f"{', '.join(self.columns) or '(it has none)'}."
            )
        return self.columns[wanted[0]]
