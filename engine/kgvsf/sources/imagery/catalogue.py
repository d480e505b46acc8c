"""Search one STAC API for Sentinel-2 scenes, and sign the links that need it."""

import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from math import ceil, floor
from typing import Any
from urllib.parse import urljoin, urlsplit

from kgvsf.days import Period, iso
from kgvsf.errors import AccessError, InputError, ServiceError
from kgvsf.sources import web
from kgvsf.sources.imagery.scenes import Scene, is_sentinel2_l2a, parse_item
from kgvsf.sources.session import Session
from kgvsf.sources.vectors.area import Area

PAGE_SIZE = 100
SMALLEST_PAGE = 10
MAX_PAGES = 1000
FAR_LONGITUDE = 90  # degrees, within which daytime always has UTC's date
BOXES_A_DEGREE = 20
TOKEN_MARGIN = timedelta(minutes=5)  # before its expiry, from which a token is not used
_SIGNING_CATALOGUE = "/api/stac/v1"  # Planetary Computer's path
# Tokens and their expiry, by the address that gives them. They are rationed, so jobs share them.
_tokens: dict[str, tuple[str, datetime]] = {}
_token_lock = threading.Lock()


class Catalogue:
    """Some collections of a STAC API; all of them if `collections` is empty."""

    def __init__(self, url: str, collections: Sequence[str], session: Session) -> None:
        self.url = url.rstrip("/")
        self.collections = collections
        self._progress = session.progress
        self._answers = session.answers

    def items(self, area: Area, period: Period) -> Iterator[dict[str, Any]]:
        """By bounding box, which no server rejects; overlap is checked on the scenes' own grids."""
        west, south, east, north = _coarse_box(area)
        yield from self._items([west, south, min(east, 180), north], period)
        if east > 180:
            yield from self._items([-180, south, east - 360, north], period)

    def search(self, area: Area, period: Period) -> list[Scene]:
        """The Level-2A scenes of those local solar days."""
        key = self.url, *self.collections, *_coarse_box(area), period
        if key not in self._answers:
            self._answers[key] = self._search(area, period)
        return self._answers[key]

    def _search(self, area: Area, period: Period) -> list[Scene]:
        first, last = period
        longitude = (area.centre()[0] + 180) % 360 - 180
        # Catalogues count in UTC, in which a morning near the date line is on another day.
        in_utc = period
        if abs(longitude) > FAR_LONGITUDE:
            in_utc = (first - 1, last) if longitude > 0 else (first, last + 1)
        scenes = {}
        others = Counter[str]()
        for item in self.items(area, in_utc):
            try:
                if is_sentinel2_l2a(item):
                    scene = replace(parse_item(item, self.url), longitude=longitude)
                    scenes[item.get("collection"), item["id"]] = scene
                else:
                    others[str(item.get("collection"))] += 1
            except (KeyError, TypeError, ValueError, AttributeError):
                self._progress.warn(
                    f"Skipped an item of {web.host_of(self.url)} that is malformed."
                )
        for collection, count in others.items():
            self._progress.warn(
                f"Skipped {count} items of {collection}: they are not Sentinel-2 Level-2A."
            )
        return [scene for scene in scenes.values() if first <= scene.day <= last]

    def sign(self, href: str, refused: str | None) -> str:
        """Tokens last 45 minutes, so links are signed when read, and anew if `refused`."""
        link = urlsplit(href)
        host = link.hostname or ""
        own = host.endswith(".blob.core.windows.net") or host == urlsplit(self.url).hostname
        if not (self.url.endswith(_SIGNING_CATALOGUE) and own) or link.query:
            return href
        container = f"{host.split('.')[0]}/{link.path.split('/')[1]}"
        url = f"{self.url.removesuffix(_SIGNING_CATALOGUE)}/api/sas/v1/token/{container}"
        soon = datetime.now(UTC) + TOKEN_MARGIN
        with web.holding(_token_lock, self._progress):
            held = _tokens.get(url)
            if not held or held[1] < soon or refused == f"{href}?{held[0]}":
                held = _tokens[url] = self._token(url)
        return f"{href}?{held[0]}"

    def _token(self, url: str) -> tuple[str, datetime]:
        """A refusal holds for the rest of the job, or each file would wait for it again."""
        refusals = self._answers
        if url not in refusals:
            try:
                answer = web.request_json(url, self._progress)
                return answer["token"], datetime.fromisoformat(answer["msft:expiry"])
            except ServiceError as error:
                refusals[url] = str(error), error.status
            except (KeyError, TypeError, ValueError):
                refusals[url] = f"{web.host_of(url)} gave no access token. Try again later.", None
        raise AccessError(*refusals[url])

    def _items(self, box: list[float], period: Period) -> Iterator[dict[str, Any]]:
        url = f"{self.url}/search"
        body: dict[str, Any] | None = {
            "bbox": box,
            "datetime": f"{iso(period[0])}T00:00:00Z/{iso(period[1])}T23:59:59Z",
            "limit": PAGE_SIZE,
        } | ({"collections": list(self.collections)} if self.collections else {})

        def halve_page() -> None:  # large answers fail, or take too long
            if body:
                body["limit"] = max(SMALLEST_PAGE, body.get("limit", PAGE_SIZE) // 2)

        for _ in range(MAX_PAGES):
            page = web.request_json(url, self._progress, body=body, on_failure=halve_page)
            if not isinstance(page.get("features"), list):
                raise ServiceError(f"{web.host_of(url)} is not a STAC API. Check the address.")
            yield from page["features"]
            link = next((link for link in page.get("links", []) if link.get("rel") == "next"), None)
            if not link or not page["features"]:
                return
            url = urljoin(url, link["href"])
            if urlsplit(url).hostname != urlsplit(self.url).hostname:
                raise ServiceError(
                    f"{web.host_of(self.url)} pages to another host. Use that one's address."
                )
            kept = body if body and link.get("merge") else {}
            body = kept | link.get("body", body or {}) if link.get("method") == "POST" else None
        raise ServiceError(f"{web.host_of(url)} never stops paging. Use another catalogue.")


def _coarse_box(area: Area) -> list[float]:
    """Rounded outward, so that neighbours share a search and no service learns the exact place."""
    cuts = floor, floor, ceil, ceil
    edges = zip(cuts, area.degrees(), strict=True)
    return [cut(BOXES_A_DEGREE * edge) / BOXES_A_DEGREE for cut, edge in edges]


def catalogues_at(url: str, session: Session) -> list[Catalogue]:
    """The Level-2A collections of a user's STAC API, best first, or the one that `url` names."""
    root, _, named = url.rstrip("/").removesuffix("/search").partition("/collections/")
    if named:
        return [Catalogue(root, [named.partition("/")[0]], session)]
    try:
        listed = web.request_json(f"{root}/collections", session.progress, params={"limit": 1000})
    except ServiceError as error:
        if error.status != 404:
            raise
        return [Catalogue(root, [], session)]
    names = [str(collection.get("id")) for collection in listed.get("collections", [])]
    level2 = [
        n for n in names if re.search(r"(sentinel.?2|s2).*2a", n.lower()) and "pre-c1" not in n
    ]
    if not level2 and len(names) > 1:
        raise InputError(
            f"{web.host_of(url)} lists no Sentinel-2 Level-2A collection. "
            "Name one by ending the address in /collections/NAME."
        )
    level2.sort(key=lambda name: "-c1-" not in name)
    return [Catalogue(root, [name], session) for name in level2] or [
        Catalogue(root, names, session)
    ]
