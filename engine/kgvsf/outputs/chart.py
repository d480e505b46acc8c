"""Charts for reports, as data that the template draws in SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from kgvsf.days import iso

WIDTH, HEIGHT = 760, 240


@dataclass(frozen=True)
class Marks:
    label: str
    colour: str
    kind: Literal["points", "line", "bars", "band"]
    x: Sequence[float]
    y: Sequence[float]
    top: Sequence[float] = ()  # of a band, whose bottom is `y`


@dataclass(frozen=True)
class Chart:
    title: str
    marks: Sequence[Marks]
    x_is_day: bool = True

    def place(self, xs: Sequence[float], ys: Sequence[float]) -> list[tuple[float, float]]:
        """Drawing coordinates of the values that are known."""
        (left, right), (bottom, top) = self._range
        return [
            (
                round((x - left) / (right - left) * WIDTH, 1),
                round((top - y) / (top - bottom) * HEIGHT, 1),
            )
            for x, y in zip(xs, ys, strict=True)
            if np.isfinite(y)
        ]

    def x_ticks(self) -> list[tuple[float, str]]:
        values = np.linspace(*self._range[0], 5)
        labels = [iso(round(value)) if self.x_is_day else f"{value:g}" for value in values]
        return list(zip(np.linspace(0, WIDTH, 5).tolist(), labels, strict=True))

    def y_ticks(self) -> list[tuple[float, str]]:
        bottom, top = self._range[1]
        values = np.arange(bottom, top + self._step / 2, self._step)
        return [((top - v) / (top - bottom) * HEIGHT, f"{round(v, 6) + 0:g}") for v in values]

    @cached_property
    def _values(self) -> tuple[float, float]:
        values = np.array(
            [v for m in self.marks for v in (*m.y, *m.top, *[0] * (m.kind == "bars"))], float
        )
        values = values[np.isfinite(values)]
        return (values.min(), max(values.max(), values.min() + 0.01)) if len(values) else (0, 1)

    @cached_property
    def _step(self) -> float:
        rough = (self._values[1] - self._values[0]) / 5
        power = 10 ** np.floor(np.log10(rough))
        return float(next(step * power for step in (1, 2, 5, 10) if step * power >= rough))

    @cached_property
    def _range(self) -> tuple[tuple[float, float], tuple[float, float]]:
        xs, (low, high) = [x for m in self.marks for x in m.x] or [0], self._values
        vertical = np.floor(low / self._step) * self._step, np.ceil(high / self._step) * self._step
        return (min(xs), max(*xs, min(xs) + (4 if self.x_is_day else 1e-6))), vertical
