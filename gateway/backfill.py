"""Fetches from Stripe's Events API what its webhooks may not have brought, and takes it in like a request."""

import asyncio
import pickle
import random
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any

import httpx2

from gateway import intake, outbound, payloads
from gateway.config import Config
from gateway.config.mistakes import choose_from
from gateway.errors import ConfigError, GatewayError, Unavailable
from gateway.model import Parcel
from gateway.senders import Request
from gateway.store import Database, activity
from gateway.text import span

STRIPE_URL = "https://api.stripe.com"
STRIPE_KEEPS = 30 * 86400.0
PAGE = 100
TRIES = 8
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 300.0

Page = list[dict[str, Any]]


@dataclass
class Progress:
    fetched: int = 0
    share_fetched: float = 0.0  # of the period, since the API tells no total
    new: int = 0
    known: int = 0
    waiting: str = ""  # why the next request is being held back


class _RolledBack(Exception):
    pass


class Backfill:
    """`on_change` is called whenever `progress` has changed."""

    def __init__(self, config: Config, source: str, on_change: Callable[[Progress], object] = id) -> None:
        if not (settings := config.sources.get(source)):
            raise config.error(f"there is no [sources.{source}]. {choose_from(source, config.sources)}")
        if settings.sender != "stripe":
            raise config.error(f'sources.{source}: only sender = "stripe" has a list of events to fetch')
        if not settings.api_key or not (settings.api_key.isascii() and settings.api_key.isprintable()):
            raise config.error(
                f'sources.{source}: add a key that may read events: api_key = "${{STRIPE_API_KEY}}"'
            )
        self.progress = Progress()
        self._config = config
        self._settings = settings
        self._source = intake.Source(source, settings, intake.Router(config))
        self._url = f"{(settings.api_url or STRIPE_URL).rstrip('/').removesuffix('/v1')}/v1/events"
        self._on_change = on_change

    async def run(
        self,
        since: datetime,
        until: datetime | None = None,
        *,
        types: Sequence[str] = (),
        account: str | None = None,
        dry_run: bool = False,
    ) -> Progress:
        """A crash leaves the oldest events stored, and the same command brings the rest."""
        self._check_period(since, until)
        async with Database(self._config.database_url, size=1) as db:
            await activity.read_backlog(db)  # Better to learn of a missing database before the download.
            # Stripe lists the newest first, and handlers must get the oldest first. Meanwhile the pages
            # wait in a file that has no name, so that memory does not grow with the period.
            with tempfile.TemporaryFile() as spool:
                starts = []
                async for page in self._pages(since, until, types, account):
                    starts.append(spool.tell())
                    pickle.dump(page, spool)
                for start in reversed(starts):
                    spool.seek(start)
                    await self._store(db, pickle.load(spool)[::-1], account, dry_run)
        return self.progress

    def _check_period(self, since: datetime, until: datetime | None) -> None:
        now = datetime.now(UTC)
        if since >= min(now, until or now):
            raise ConfigError("--since must be in the past, and before --until.")
        remembered = self._settings.dedupe_window
        if min((now - since).total_seconds(), STRIPE_KEEPS) > remembered:
            raise ConfigError(
                f"This source recognises a duplicate for {span(remembered)} (dedupe_for), so older events "
                "would run a second time. Choose a later --since."
            )

    async def _pages(
        self, since: datetime, until: datetime | None, types: Sequence[str], account: str | None
    ) -> AsyncIterator[Page]:
        start, end = since.timestamp(), (until or datetime.now(UTC)).timestamp()
        query: dict[str, str | int] = {"limit": PAGE, "created[gte]": max(0, int(start))}
        if until:
            query["created[lte]"] = int(end)
        if len(types) == 1 and not set("?[") & set(types[0]):
            query["type"] = types[0]  # The API takes one pattern. Several are matched here.
        headers = {"Authorization": f"Bearer {self._settings.api_key}"}
        if account:
            headers["Stripe-Account"] = account
        progress, cursors, has_more = self.progress, set(), True
        async with outbound.client(80, headers=headers) as client:
            while has_more:
                page, has_more = _read_page(await self._get(client, query))
                if page:
                    query["starting_after"] = page[-1]["id"]
                    progress.share_fetched = min(1.0, max(0.0, (end - page[-1]["created"]) / (end - start)))
                if has_more and (not page or page[-1]["id"] in cursors):
                    raise GatewayError("The list of events goes round in a circle. Nothing was stored.")
                cursors.add(query.get("starting_after"))
                wanted = [e for e in page if not types or any(fnmatchcase(e["type"], glob) for glob in types)]
                progress.fetched += len(wanted)
                self._on_change(progress)
                yield wanted
        progress.share_fetched = 1.0

    async def _get(self, client: httpx2.AsyncClient, query: dict[str, str | int]) -> bytes:
        for attempt in range(1, TRIES + 1):
            pause = FIRST_PAUSE * 2 ** (attempt - 1) * random.uniform(1, 1.25)
            try:
                response = await client.get(self._url, params=query)
            except (httpx2.UnsupportedProtocol, httpx2.InvalidURL):
                raise self._config.error(f"sources.{self._source.name}.api_url: write a whole URL") from None
            except httpx2.RequestError as error:
                problem = outbound.describe_failure(self._url, error)
            else:
                if response.is_success:
                    return response.content
                if response.status_code in (401, 403):  # Its text repeats part of the key.
                    raise self._config.error(
                        f"sources.{self._source.name}.api_key: Stripe answered {response.status_code}. "
                        "Use a secret key, or a restricted key that may read events."
                    )
                problem = self._config.redact(outbound.describe(response))
                if response.status_code != 429 and response.status_code < 500:
                    raise GatewayError(problem)
                pause = max(pause, outbound.retry_after(response) or 0)
            if attempt == TRIES or pause > LONGEST_PAUSE:
                break
            self.progress.waiting = f"{problem}. Trying again in {span(pause)}."
            self._on_change(self.progress)
            self.progress.waiting = ""
            await asyncio.sleep(pause)
        raise Unavailable(f"{problem}. Nothing was stored; run this again later.")

    async def _store(self, db: Database, page: Page, account: str | None, dry_run: bool) -> None:
        if not page:
            return
        # A webhook from a connected account names it, and so should its stand-in.
        parcels = [self._parcel({"account": account} | event if account else event) for event in page]
        if dry_run:
            with suppress(_RolledBack):
                async with db.transaction() as session:
                    receipt = await intake.take_in(session, parcels, count_duplicates=False)
                    raise _RolledBack
        else:
            receipt = await intake.take_in_and_admit(db, parcels, count_duplicates=False)
        new = sum(isinstance(answer, list) and None in answer for answer in receipt.answers)
        self.progress.new += new
        self.progress.known += len(page) - new
        self._on_change(self.progress)

    def _parcel(self, event: dict[str, Any]) -> Parcel:
        request = Request("POST", self._url, {"content-type": payloads.JSON}, payloads.dumps(event).encode())
        return self._source.parcel(request, self._source.sender.read(request), origin="backfill")


def _read_page(body: bytes) -> tuple[Page, bool]:
    with suppress(ValueError, LookupError, TypeError):
        listing = payloads.loads(body)
        page = list(listing["data"])
        if all((type(e["id"]), type(e["type"]), type(e["created"])) == (str, str, int) for e in page):
            return page, bool(listing["has_more"])
    raise GatewayError("The answer is not a list of Stripe events. Check api_url. Nothing was stored.")
