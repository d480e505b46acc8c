"""The self-contained HTML report of any task: verdict first."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from kgvsf.outputs.chart import Chart
from kgvsf.outputs.templates import render
from kgvsf.version import __version__


@dataclass(frozen=True)
class Picture:
    """A small image within the report."""

    caption: str
    pixels: NDArray[np.uint8]  # (y, x, 3)

    @property
    def address(self) -> str:
        """A URL that holds the picture itself."""
        buffer = io.BytesIO()
        Image.fromarray(self.pixels).save(buffer, "PNG", compress_level=1)
        return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


@dataclass(frozen=True)
class Table:
    """It is left out if it has no rows."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""


@dataclass(frozen=True)
class Report:
    """The verdict is one or two sentences, and is also the job's answer."""

    title: str
    verdict: str
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    pictures: Sequence[Picture] = ()
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    credits: Sequence[str] = field(default_factory=tuple)

    def html(self) -> str:
        return render("report.html", report=self, version=__version__)
