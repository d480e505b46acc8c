"""Every error that the engine reports. A message gives the cause, then the remedy."""


class KgvsfError(Exception):
    """A job could not be done."""

    kind = "failed"
    exit_code = 1


class InputError(KgvsfError):
    """The request, or a file that it names, cannot be used."""

    kind = "input"
    exit_code = 2


class NoImageryError(InputError):
    """There is no usable image of that place and time."""

    kind = "no-imagery"


class ServiceError(KgvsfError):
    """An imagery or weather service is unreachable, refuses, or answers nonsense."""

    kind = "service"

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    def __reduce__(self) -> tuple[type, tuple[str, int | None]]:
        return type(self), (str(self), self.status)  # as it comes back from a Dask worker

    @property
    def is_outage(self) -> bool:
        """As against a refusal of one request."""
        return self.status is None or self.status == 429 or self.status >= 500

    @property
    def is_loss(self) -> bool:
        """Whether a file is missing (404, 409, 410), damaged (415) or cut short (416) for good."""
        return self.status in (404, 409, 410, 415, 416)


class AccessError(ServiceError):
    """A catalogue gives no token for its files, or they are refused in spite of one."""


class FileChangedError(ServiceError):
    """A remote file was replaced after a part of it had been read."""


class SceneLostError(ServiceError):
    """A scene turned out damaged or replaced after some of its pixels had been used."""


class CancelledError(KgvsfError):
    """The user stopped the job."""

    kind = "cancelled"
