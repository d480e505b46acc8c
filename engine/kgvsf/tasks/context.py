"""What a task works with: the job's imagery, weather, device, networks and scratch space."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from kgvsf.data.cube import Cube, centre_of
from kgvsf.days import Period, day_number
from kgvsf.errors import InputError, SceneLostError
from kgvsf.outputs.scratch import Scratch
from kgvsf.request.base import Request
from kgvsf.sources.imagery.losses import Losses
from kgvsf.sources.imagery.mask_sample import MaskSample
from kgvsf.sources.imagery.settings import ImagerySettings
from kgvsf.sources.imagery.source import Imagery
from kgvsf.sources.session import Session
from kgvsf.sources.vectors.area import Area
from kgvsf.sources.weather.as_of import WeatherAsOf, load_weather

if TYPE_CHECKING:
    import torch

    from kgvsf.models.store import Kind, StoredModel


def imagery_settings(request: Request) -> ImagerySettings:
    """The fields of the request that say which imagery to read."""
    names = [field.name for field in fields(ImagerySettings)]
    settings = ImagerySettings(**{name: getattr(request, name) for name in names})
    if request.default_area and not request.aoi:
        return replace(settings, aoi=request.default_area, aoi_crs="EPSG:4326")
    return settings


class Job:
    """One try at a request. Each source is opened on first use, and closed with the job."""

    def __init__(
        self,
        request: Request,
        session: Session,
        scratch: Scratch,
        losses: Losses,
        spread_km: float = 0,
    ) -> None:
        """`spread_km` is how far apart all the parcels lie, if this is one group of several."""
        self.request = request
        self.session = session
        self.progress = session.progress
        self.scratch = scratch
        self.losses = losses
        self.spread_km = spread_km
        self.as_of = day_number(request.as_of)
        self._settings = imagery_settings(request)
        self._known_losses = losses.count
        self._cubes: list[tuple[Sequence[Period], Cube]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "imagery" in vars(self):
            self.imagery.__exit__(None, None, None)

    @cached_property
    def imagery(self) -> Imagery:
        """The request's imagery. Take its cubes from `cube`, so that a worker can open them too."""
        return Imagery(self._settings, self.session, self.losses)

    @property
    def area(self) -> Area | None:
        """None for all of the local imagery."""
        return self.imagery.area

    def cube(self, *periods: Period) -> Cube:
        """The area's acquisitions within those periods, up to `as_of`; there may be none."""
        cube = self.imagery.cube(periods)
        if not self.request.uses_extra_bands:
            cube.drop_extra_bands()
        self._cubes.append((periods, cube))
        return cube

    def scenes(self, period: Period) -> Cube:
        """Likewise, but it is an error if there are none."""
        cube = self.cube(period)
        if not len(cube.days):
            raise self.imagery.nothing_found(*period)
        return cube

    def masks_with_bands(self, cube: Cube) -> MaskSample:
        """A sample of the cube's masks, for a task that needs its bands too."""
        if not cube.bands:
            raise InputError("The imagery has a cloud mask but no bands. Give a cube with bands.")
        return MaskSample(cube, self.area)

    def searches_for(self, cube: Cube) -> list[Sequence[Period]]:
        """The calls of `cube` that led to this one: repeating them gives the same cube."""
        last = next(n for n, (_, made) in enumerate(self._cubes) if made is cube)
        return [periods for periods, _ in self._cubes[: last + 1]]

    def restart_if_scenes_were_lost(self) -> None:
        """The job will be repeated without them, so there is no use in going on."""
        if self.losses.count > self._known_losses:
            raise SceneLostError("A scene could not be read. Run again.")

    def weather(self, cube: Cube, period: Period) -> WeatherAsOf:
        """At the cube's centre, as the request's `weather` says."""
        place = centre_of(cube.grid)
        source = self.request.weather
        return load_weather(source, self.as_of, cube.weather, place, period, self.session)

    def prefetch_weather(self, cube: Cube, period: Period) -> Future[WeatherAsOf]:
        """`weather` in the background. What is wrong with a user's file is raised at once."""
        pool = ThreadPoolExecutor(1)
        weather = pool.submit(self.weather, cube, period)
        pool.shutdown(wait=False)
        if self.request.weather not in ("auto", "power"):
            weather.result()
        return weather

    @cached_property
    def device(self) -> "torch.device":
        """Its first use loads torch, so a task checks its input and starts its downloads before."""
        from kgvsf.device import choose_device

        return choose_device(self.request.device, self.progress)

    def load(self, kind: "type[Kind]") -> "StoredModel[Kind]":
        """That network from the request's `model`, or else the shipped one, on the device."""
        from kgvsf.models.store import load_model

        return load_model(kind, self.request.model, self.device)
