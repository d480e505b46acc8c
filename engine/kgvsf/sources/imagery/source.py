"""Where a request's imagery comes from: the public catalogues, a user's own, or a local cube."""

from collections.abc import Sequence
from contextlib import ExitStack
from types import TracebackType
from typing import Self

from kgvsf.data.cube import Cube, Subcube
from kgvsf.days import Period, day_number, iso, merged
from kgvsf.errors import InputError, NoImageryError
from kgvsf.sources.imagery.local import carries_weather, open_local
from kgvsf.sources.imagery.losses import Losses
from kgvsf.sources.imagery.search import Search
from kgvsf.sources.imagery.settings import ImagerySettings
from kgvsf.sources.session import Session
from kgvsf.sources.vectors.area import read_area

__all__ = ["Imagery", "carries_weather"]


class Imagery:
    """Hands out cubes of the request's area that hold nothing excluded or after its `as_of`."""

    def __init__(
        self,
        settings: ImagerySettings,
        session: Session,
        losses: Losses | None = None,
    ) -> None:
        """`losses` are the scenes that an earlier try of this job could not read."""
        self.area = read_area(settings.aoi, settings.aoi_crs) if settings.aoi else None
        self._as_of = day_number(settings.as_of)
        self.progress = session.progress
        self.losses = losses or Losses()
        self._excluded = {day_number(date) for date in settings.exclude or ()}
        self._unchecked = set(self._excluded)  # not yet known to match an acquisition
        self._source: Search | Cube
        with ExitStack() as opened:
            if not settings.is_remote:
                self._source, days = open_local(settings, self.area, opened, self.progress)
                self._unchecked -= days
            elif self.area is None:
                raise InputError("There is no area. Give aoi, or a local cube as imagery.")
            else:
                self._source = Search(settings, self.area, session, self.losses)
                opened.callback(self._source.cache.trim)
            self._opened = opened.pop_all()

    def cube(self, periods: Sequence[Period]) -> Cube:
        """The acquisitions within `periods`; there may be none."""
        periods = merged([(first, min(last, self._as_of)) for first, last in periods])
        if isinstance(self._source, Search):
            whole = self._source.cube(periods)
            self._opened.callback(whole.close)
        else:
            whole = self._source
        self._check_excluded()
        time_indices = [
            time_index
            for time_index, day in enumerate(whole.days)
            if any(first <= day <= last for first, last in periods)
        ]
        return Subcube(whole, time_indices, whole.whole)

    @property
    def is_remote(self) -> bool:
        """Whether it comes from catalogues."""
        return isinstance(self._source, Search)

    def _check_excluded(self) -> None:
        """A date that matches nothing is probably mistyped."""
        for day in sorted(self._unchecked):
            if not isinstance(self._source, Search) or self._source.lacks(day):
                self.progress.warn(
                    f"exclude names {iso(day)}, but the imagery has no acquisition of this area "
                    "on that day."
                )
        self._unchecked.clear()

    def last_day(self, as_of: int) -> int:
        """The last day up to `as_of` that can have imagery."""
        if isinstance(self._source, Search):
            return as_of
        return int(max((day for day in self._source.days if day <= as_of), default=as_of))

    def nothing_found(self, first: int, last: int) -> NoImageryError:
        """The error to raise when those days have no scenes, with the remedy for this source."""
        problem = (
            f"There are no scenes of this area from {iso(first)} to {iso(min(last, self._as_of))}."
        )
        if any(first <= day <= last for day in self._excluded):
            problem = f"{problem.removesuffix('.')}, apart from any that exclude names."
        if isinstance(self._source, Search):
            return NoImageryError(
                f"{problem} Sentinel-2 covers land and coasts: check the area, longitude first, "
                "or try another period or catalogue."
            )
        days = self._source.days
        held = f"runs from {iso(days[0])} to {iso(days[-1])}" if len(days) else "is empty"
        return NoImageryError(f"{problem} The cube {held}: choose date and as_of to suit.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._opened.close()
