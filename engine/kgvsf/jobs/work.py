"""A request that has been checked and costed: one area, or parcels in one or more groups."""

from typing import Any

from kgvsf.jobs.attempts import run_task
from kgvsf.jobs.estimate import areas_of, estimate, in_words
from kgvsf.jobs.groups import group_parcels, parcels_of, request_for_group
from kgvsf.models.holdings import check_model
from kgvsf.outputs.result import Result
from kgvsf.outputs.scratch import Scratch
from kgvsf.request.base import Request
from kgvsf.request.presentation import Output
from kgvsf.sources.session import Session

OPEN_METEO_CALLS = 3000  # beyond this a job would run into the free tier's hourly limit
LONG_JOB_MINUTES = 2
# What a job with several groups writes beside `NAME.parts`, if its task has them.
_OVER_ALL_GROUPS = (
    *("output", "quality", "report", "provenance"),
    *("parcels", "parcel_table", "parcel_dates"),
)


class Work:
    """Nothing is downloaded or computed before `run`."""

    def __init__(self, request: Request, session: Session) -> None:
        check_model(request)
        for warning in request.idle_fields():
            session.progress.warn(warning)
        self._session = session
        self._parcels = parcels_of(request, session.progress)
        self._groups = group_parcels(request, self._parcels) if self._parcels else []
        areas = [group.area for group in self._groups] or areas_of(request, session)
        self.cost = estimate(request, areas)
        if self.cost["weather_calls"] > OPEN_METEO_CALLS and not session.weather_key:
            session.progress.warn(
                "So many places would exceed Open-Meteo's free limits, so the weather is NASA "
                "POWER's, which has no forecast."
            )
            request = request.model_copy(update={"weather": "power"})
            self.cost["weather_calls"] = 0
        self._request = request

    def dry_run(self) -> dict[str, Any]:
        """What the job would cost."""
        return {"estimate": self.cost, "verdict": in_words(self.cost)}

    def planned_outputs(self) -> dict[str, Output]:
        """All that the job may write, by role."""
        if self._parcels is None:
            return self._request.planned_outputs()
        first = request_for_group(self._request, self._parcels, self._groups[0])
        outputs = first.planned_outputs()
        if len(self._groups) == 1:
            return outputs
        return {role: outputs[role] for role in _OVER_ALL_GROUPS if role in outputs}

    def run(self, scratch: Scratch) -> tuple[Result, str | None]:
        """The result, and what to tell the user if some parcels have none."""
        if self.cost["minutes"] > LONG_JOB_MINUTES:
            self._session.progress.info(in_words(self.cost))
        if self._parcels is None:
            return run_task(self._request, self._session, scratch), None
        from kgvsf.jobs.parcels import run_parcels  # its overview loads GDAL's warper

        return run_parcels(self._request, self._parcels, self._groups, self._session, scratch)
