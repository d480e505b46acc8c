"""Requests to services: retries, back-off, cancelling, and errors that hold no secrets."""

import math
import re
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from kgvsf.errors import InputError, ServiceError
from kgvsf.progress import Progress
from kgvsf.version import __version__

TIMEOUTS = (6, 15)  # seconds to connect, and of silence
GIVE_UP_SECONDS = 20
PATIENCE_SECONDS = 90  # in all, for a service that says how long to wait
NOTICEABLE_SECONDS = 3
FIRST_PAUSE = 0.25
TRIES = 7
TRIES_WITHOUT_CONNECTION = 3
CANCEL_SECONDS = 0.2  # how often a wait looks whether the job is cancelled
OVER_A_MINUTE = 61  # seconds
_PASSING = {408, 429, 500, 502, 503, 504}
_local = threading.local()
now = time.monotonic


def host_of(url: str) -> str:
    """With its port but without any login, so that it is safe in a message."""
    return urlsplit(url).netloc.rpartition("@")[2]


def is_web_address(url: str) -> bool:
    """As against a path, or a bucket that needs a login."""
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
    deadline = now() + GIVE_UP_SECONDS
    patience: float = PATIENCE_SECONDS
    unreachable = 0
    for attempt in range(1, TRIES + 1):
        progress.check()
        pause = FIRST_PAUSE * 2 ** (attempt - 1)
        asked = 0.0
        try:
            reply = _session().request(
                "POST" if body else "GET", url, params, headers=headers, json=body, timeout=TIMEOUTS
            )
        except requests.RequestException as cause:
            error = ServiceError(f"Cannot reach {host_of(url)}: {_reason(cause)}")
            if not isinstance(cause, requests.exceptions.ChunkedEncodingError):
                unreachable += 1
        else:
            if reply.ok:
                return reply
            error = _refusal(url, reply)
            unreachable = 0
            if reply.status_code not in _PASSING:
                break
            asked = _asked_wait(reply)
        if attempt == TRIES or unreachable == TRIES_WITHOUT_CONNECTION or asked > patience:
            break
        if error.status != 429:
            on_failure()
        if asked:
            patience -= asked
            deadline += asked
            wait_out(host_of(url), asked, progress)
        elif now() + pause > deadline:
            break
        else:
            sleep(pause, progress)
    raise error


def sleep(seconds: float, progress: Progress) -> None:
    """Ends at once if the job is cancelled."""
    progress.cancelled.wait(seconds)
    progress.check()


def wait_out(service: str, seconds: float, progress: Progress) -> None:
    """Waits for a service's limit to pass, and tells the user why nothing moves."""
    if seconds >= NOTICEABLE_SECONDS:
        progress.wait(f"Waiting {seconds:.0f} seconds, as {service} limits its requests.")
    sleep(seconds, progress)


@contextmanager
def holding(lock: "threading.Lock", progress: Progress) -> Iterator[None]:
    """Takes a lock that another job may hold for a minute, unless this one is cancelled."""
    while not lock.acquire(timeout=CANCEL_SECONDS):
        progress.check()
    try:
        yield
    finally:
        lock.release()


def request_json(url: str, progress: Progress, **options: Any) -> dict[str, Any]:
    """Like `request`, for an answer that must be a JSON object."""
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


class _SystemTrust(HTTPAdapter):
    """Trusts the system's certificates, beside those of requests or of REQUESTS_CA_BUNDLE."""

    @cached_property
    def _context(self) -> ssl.SSLContext:
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, {**pool, "ssl_context": self._context}

    def cert_verify(self, *arguments: Any, **options: Any) -> None:
        try:
            super().cert_verify(*arguments, **options)
        except OSError:
            raise InputError(
                "REQUESTS_CA_BUNDLE names a file that does not exist. Correct it, or unset it."
            ) from None


def _session() -> requests.Session:
    if not hasattr(_local, "session"):
        _local.session = requests.Session()
        _local.session.mount("https://", _SystemTrust())
        _local.session.headers["User-Agent"] = f"kgvsf/{__version__}"
    session: requests.Session = _local.session
    return session


def _reason(error: requests.RequestException) -> str:
    if isinstance(error, requests.exceptions.SSLError):
        return (
            "its certificate is not trusted. Add your organisation's to the system's "
            "certificates, or name it in REQUESTS_CA_BUNDLE."
        )
    if isinstance(error, requests.exceptions.ProxyError):
        return "the proxy failed. Check the proxy settings."
    if isinstance(error, requests.Timeout):
        return "it did not answer in time. Try again later."
    return "the connection failed. Check the network and the address, or try again later."


def _asked_wait(reply: requests.Response) -> float:
    """Seconds, or 0 if the reply does not say. Planetary Computer and Open-Meteo use words."""
    header = reply.headers.get("Retry-After", "").strip()
    if header.isdecimal():
        return int(header)
    if moment := parsedate_tz(header):
        return max(0, mktime_tz(moment) - time.time())
    words = reply.text.lower() if reply.status_code == 429 else ""
    if seconds := re.search(r"try again in (\d+) second", words):
        return int(seconds[1]) + 1  # the figure is rounded
    if re.search(r"(hourly|daily) api request limit", words):
        return math.inf
    return OVER_A_MINUTE if "minutely" in words else 0


def _refusal(url: str, reply: requests.Response) -> ServiceError:
    status = reply.status_code
    remedy = "Try again later." if status in _PASSING else "Check the address and your access."
    verb = "failed" if status >= 500 else "refused"
    if status == 429:
        verb = "is limiting requests"
    return ServiceError(f"{host_of(url)} {verb} (HTTP {status}). {remedy}", status)
