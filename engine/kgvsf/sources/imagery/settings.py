"""Which imagery to read, and what the user has stated about it."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kgvsf.days import today

if TYPE_CHECKING:
    import xarray


@dataclass(frozen=True)
class ImagerySettings:
    """A job copies each of these from its request's field of that name."""

    imagery: str
    is_remote: bool
    aoi: tuple[float, ...] | dict[str, Any] | Path | None = None
    aoi_crs: str = "EPSG:4326"
    as_of: dt.date = field(default_factory=today)
    exclude: Sequence[dt.date] | None = None
    files: Sequence[Path] | None = None
    bands: str | None = None
    date_format: str | None = None
    scale: float | None = None
    offset: int | None = None
    dataset: "xarray.Dataset | None" = None  # if given, `imagery` is only its label
    output: Path = Path()  # which must not be among the scenes
