"""All network traffic: retries, back-off, cancelling, and errors that hold no secrets."""

import threading
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import requests

import kgvsf
from kgvsf.errors import ServiceError
from kgvsf.progress import Progress

TIMEOUTS = (6, 15)  # seconds to connect, and of silence
GIVE_UP_SECONDS = 20
FIRST_PAUSE = 0.25
TRIES, TRIES_WITHOUT_CONNECTION = 7, 3
_PASSING = {408, 429, 500, 502, 503, 504}
_local = threading.local()


def host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def is_web_address(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def request(
    url: str,
    progress: Progress,
    *,
    body: dict[str, Any] | None = None,
    params: dict[str, Any] | None = None,
    headers: dict[str, str] | None = None,
    on_failure: Callable[[], None] = lambda: None,
) -> requests.Response:
    """GET, or POST if there is a `body`. `on_failure` may make the next try smaller."""
    deadline, unreachable = time.monotonic() + GIVE_UP_SECONDS, 0
    for attempt in range(1, TRIES + 1):
        progress.check()
        pause = FIRST_PAUSE * 2 ** (attempt - 1)
        try:
            reply = _session().request(
                "POST" if body else "GET", url, params, headers=headers, json=body, timeout=TIMEOUTS
            )
        except requests.RequestException as cause:
            error = ServiceError(f"Cannot reach {host_of(url)}: {_reason(cause)}")
            unreachable += not isinstance(cause, requests.exceptions.ChunkedEncodingError)
        else:
            if reply.ok:
                return reply
            error, unreachable = _refusal(url, reply), 0
            if reply.status_code not in _PASSING:
                break
            asked = reply.headers.get("Retry-After", "")
            pause = max(pause, int(asked) if asked.isdigit() else 0)
            on_failure()
        if (
            attempt == TRIES
            or unreachable == TRIES_WITHOUT_CONNECTION
            or time.monotonic() + pause > deadline
        ):
            break
        progress.cancelled.wait(pause)
    raise error


def request_json(url: str, progress: Progress, **options: Any) -> dict[str, Any]:
    try:
        answer = request(url, progress, **options).json()
    except requests.JSONDecodeError:
        answer = None
    if not isinstance(answer, dict):
        raise ServiceError(
            f"{host_of(url)} did not answer in JSON. Check the address, and any proxy or login "
            "page."
        )
    return answer


def _session() -> requests.Session:
    if not hasattr(_local, "session"):
        _local.session = requests.Session()
        _local.session.headers["User-Agent"] = f"kgvsf/{kgvsf.__version__}"
    session: requests.Session = _local.session
    return session


def _reason(error: requests.RequestException) -> str:
    if isinstance(error, requests.exceptions.SSLError):
        return "its certificate is not trusted. Set REQUESTS_CA_BUNDLE to your organisation's."
    if isinstance(error, requests.exceptions.ProxyError):
        return "the proxy failed. Check the proxy settings."
    if isinstance(error, requests.Timeout):
        return "it did not answer in time. Try again later."
    return "the connection failed. Check the network and the address, or try again later."


def _refusal(url: str, reply: requests.Response) -> ServiceError:
    status = reply.status_code
    remedy = "Try again later." if status in _PASSING else "Check the address and your access."
    verb = "is limiting requests" if status == 429 else "failed" if status >= 500 else "refused"
    return ServiceError(f"{host_of(url)} {verb} (HTTP {status}). {remedy}", status)
