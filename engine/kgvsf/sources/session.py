"""What the readers of one job share."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from kgvsf.progress import Progress


@dataclass(frozen=True)
class Session:
    """One job's access to services, which its parts and retries share."""

    progress: Progress = field(default_factory=Progress)
    weather_key: str | None = field(default=None, repr=False)  # for Open-Meteo's paid service
    # Services' answers, which the parts of one job share and no later job sees.
    answers: dict[object, Any] = field(default_factory=dict)

    def for_part(self) -> Self:
        """For one part of the job, such as a group of parcels."""
        return replace(self, progress=self.progress.for_part())
