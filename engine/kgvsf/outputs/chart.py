"""Charts for reports, as data that the template draws in SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from kgvsf.days import iso

WIDTH = 760
HEIGHT = 240
TICKS = 5  # along the x axis; about as many steps divide the y axis
ROUND_STEPS = (1, 2, 5, 10)
# An axis spans at least this, even if all values are equal.
LEAST_HEIGHT = 0.01
LEAST_WIDTH = 1e-6
LEAST_DAYS = TICKS - 1
Span = tuple[float, float]


@dataclass(frozen=True)
class Marks:
    """One entry of a chart's legend, and its values. NaN is left out."""

    label: str
    colour: str
    kind: Literal["points", "line", "bars", "band"]
    x: Sequence[float]
    y: Sequence[float]
    top: Sequence[float] = ()  # of a band, whose bottom is `y`


@dataclass(frozen=True)
class Chart:
    """Marks on common axes."""

    title: str
    marks: Sequence[Marks]
    x_is_day: bool = True

    def place(self, xs: Sequence[float], ys: Sequence[float]) -> list[tuple[float, float]]:
        """Drawing coordinates of the values that are known."""
        left, right = self._x_axis
        return [
            (round((x - left) / (right - left) * WIDTH, 1), round(self._from_top(y), 1))
            for x, y in zip(xs, ys, strict=True)
            if np.isfinite(y)
        ]

    def x_ticks(self) -> list[tuple[float, str]]:
        """Each tick's distance from the left, and its label."""
        values = np.linspace(*self._x_axis, TICKS)
        labels = [iso(round(value)) if self.x_is_day else f"{value:g}" for value in values]
        return list(zip(np.linspace(0, WIDTH, TICKS).tolist(), labels, strict=True))

    def y_ticks(self) -> list[tuple[float, str]]:
        """Each tick's distance from the top, and its label."""
        bottom, top = self._y_axis
        values = np.arange(bottom, top + self._y_step / 2, self._y_step)
        return [(self._from_top(value), f"{round(value, 6):zg}") for value in values]

    def _from_top(self, y: float) -> float:
        bottom, top = self._y_axis
        return (top - y) / (top - bottom) * HEIGHT

    @cached_property
    def _x_axis(self) -> Span:
        xs = [x for marks in self.marks for x in marks.x] or [0]
        least = LEAST_DAYS if self.x_is_day else LEAST_WIDTH
        return min(xs), max(*xs, min(xs) + least)

    @cached_property
    def _y_axis(self) -> Span:
        low, high = self._y_values
        step = self._y_step
        return np.floor(low / step) * step, np.ceil(high / step) * step

    @cached_property
    def _y_values(self) -> Span:
        values = [y for marks in self.marks for y in (*marks.y, *marks.top)]
        if any(marks.kind == "bars" for marks in self.marks):
            values.append(0)
        known = [y for y in values if np.isfinite(y)]
        if not known:
            return 0, 1
        return min(known), max(*known, min(known) + LEAST_HEIGHT)

    @cached_property
    def _y_step(self) -> float:
        low, high = self._y_values
        rough = (high - low) / TICKS
        power = 10 ** np.floor(np.log10(rough))
        return float(next(step * power for step in ROUND_STEPS if step * power >= rough))
