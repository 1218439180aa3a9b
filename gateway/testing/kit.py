"""What the fixture `gateway` gives a test."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from email.message import EmailMessage
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from gateway import intake, payloads
from gateway.config import Config, ConsumerSettings, load
from gateway.config.mistakes import choose_from
from gateway.dev import SmtpSink, sending, standins
from gateway.errors import Refused
from gateway.senders import Reply
from gateway.store import Database, dev, migrate
from gateway.testing.records import JobRecord
from gateway.worker import Worker, import_code

Result = TypeVar("Result")
MAX_ROUNDS = 1000
_SAMPLE: Any = object()


@dataclass(frozen=True)
class Delivery:
    """One request that was stored. A batch has several `ids`."""

    source: str
    ids: list[str]
    duplicate: bool  # whether all of it had come before
    _kit: "Kit" = field(repr=False)

    @property
    def id(self) -> str:
        return self.ids[0]

    def jobs(self, consumer: str | None = None) -> list[JobRecord]:
        return [
            job for job in self._kit.jobs(consumer) if job.source == self.source and job.event_id in self.ids
        ]

    def job(self, consumer: str | None = None) -> JobRecord:
        """Its one job, or its one job for `consumer`."""
        jobs = self.jobs(consumer)
        if not jobs:
            who = f"{consumer} does not want" if consumer else "No consumer wants"
            raise AssertionError(
                f"{who} this event. Compare its source and type with `sources`, `types` and `when`."
            )
        if len(jobs) > 1:
            consumers = ", ".join(job.consumer for job in jobs)
            raise AssertionError(
                f"This delivery has {len(jobs)} jobs ({consumers}). Name a consumer, or use jobs()."
            )
        return jobs[0]

    def run(self, consumer: str | None = None) -> JobRecord:
        """Run all that waits, for `consumer` or for every one, and return this delivery's job."""
        self.job(consumer)
        self._kit.run(*filter(None, [consumer]))
        return self.job(consumer)


class Kit:
    """Its methods block, in async tests too. Each reads the configuration and the environment anew."""

    def __init__(self, database_url: str, path: Path, stack: ExitStack) -> None:
        self.database_url = database_url
        self._path = path
        self._stack = stack

    @classmethod
    @contextmanager
    def on(cls, server_url: str, path: Path) -> Iterator[Self]:
        """With a database of its own on that server, which is dropped afterwards."""
        with ExitStack() as stack:
            url = _wait(dev.create_database(server_url))
            stack.callback(lambda: _wait(dev.drop_database(server_url, url)))
            _wait(migrate(url))
            yield cls(url, path, stack)

    @cached_property
    def smtp(self) -> SmtpSink:
        """Where every consumer's `smtp_url` option leads. Set its `refusal` to play an outage."""
        return self._stack.enter_context(SmtpSink())

    @property
    def emails(self) -> list[EmailMessage]:
        return self.smtp.messages

    def deliver(
        self,
        source: str,
        data: Any = _SAMPLE,
        *,
        id: str | None = None,
        type: str | None = None,
        content_type: str = payloads.JSON,
        headers: Mapping[str, str] | None = None,
    ) -> Delivery:
        """Sign, verify and store bytes, text, anything else as JSON, or a sample. Nothing runs yet."""
        config = self._config()
        if source not in config.sources:
            raise config.error(f"there is no [sources.{source}]. {choose_from(source, config.sources)}")
        settings, private_key = standins.with_own_keys(config.sources[source])
        door = intake.Source(source, settings, intake.Router(config))
        body = None if data is _SAMPLE else data if isinstance(data, bytes | str) else payloads.dumps(data)
        body = body.encode() if isinstance(body, str) else body
        url = sending.hook_url(sending.DEFAULT_URL, source)
        request = sending.signed(door.sender, url, body, id, type, content_type, private_key=private_key)
        request.headers.update({name.lower(): value for name, value in (headers or {}).items()})
        if len(request.body) > door.body_limit:
            raise Refused(
                413, "too_large", f"The body is over this source's limit of {door.body_limit} bytes."
            )
        received = door.sender.receive(request, time.time())
        if isinstance(received, Reply):
            raise AssertionError(
                "This is the sender's handshake, which is answered and never reaches a handler."
            )
        parcel = door.parcel(request, received)
        (answer,) = self._with_database(lambda db: intake.take_in_and_admit(db, [parcel])).answers
        if isinstance(answer, Refused):
            raise answer
        return Delivery(source, [event.event_id for event in parcel.events], None not in answer, self)

    def run(self, *consumers: str) -> None:
        """Run jobs until all have ended, as if every backoff and snooze were over at once."""
        if not self._work(consumers, MAX_ROUNDS):
            raise AssertionError(
                f"A job still waits after {MAX_ROUNDS} tries. Use run_once() to step through them."
            )

    def run_once(self, *consumers: str) -> None:
        """End the present waits and run what is then due. A job that must wait again stays waiting."""
        self._work(consumers, 1)

    def jobs(self, consumer: str | None = None) -> list[JobRecord]:
        """Oldest first."""
        if consumer is not None and consumer not in (config := self._config()).consumers:
            raise config.error(
                f"there is no [consumers.{consumer}]. {choose_from(consumer, config.consumers)}"
            )
        return [JobRecord.of(row) for row in self._with_database(lambda db: dev.read_jobs(db, consumer))]

    def sql(self, statement: str, *arguments: object) -> list[tuple[Any, ...]]:
        """The rows of one statement. Without arguments it may also be a script, such as your schema."""
        return self._with_database(lambda db: dev.run_users_sql(db, statement, arguments))

    def _work(self, consumers: Collection[str], rounds: int) -> bool:
        """Returns whether nothing was left to run."""
        config = self._config()
        environ = {**config.environ, **standins.unset_mail(config, "smtp://replaced-below")}
        config = load(
            self._path, environ=environ, needs=[f"consumers.{name}.options" for name in consumers or "*"]
        )
        tamed = {name: self._tamed(settings) for name, settings in config.consumers.items()}
        config = config.model_copy(update={"consumers": tamed})
        code = import_code(config, consumers)  # outside the event loop, for Django's sake

        async def work() -> bool:
            async with Worker(config, code) as worker:
                for _ in range(rounds):
                    await dev.skip_waits(worker.services.db, list(code.handlers))
                    if not await worker.run_due():
                        return True
            return False

        return _wait(work())

    def _tamed(self, settings: ConsumerSettings) -> ConsumerSettings:
        """With no limit to wait for, and no real mail server to reach."""
        options = settings.options | ({"smtp_url": self.smtp.url} if "smtp_url" in settings.options else {})
        return settings.model_copy(update={"limit": None, "options": options})

    def _config(self) -> Config:
        return load(self._path, environ={**os.environ, "GATEWAY_DATABASE_URL": self.database_url})

    def _with_database(self, use: Callable[[Database], Awaitable[Result]]) -> Result:
        async def connected() -> Result:
            async with Database(self.database_url, size=1) as db:
                return await use(db)

        return _wait(connected())


def _wait(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """On a loop of its own, which leaves the test's loop, if it has one, as it is."""

    def run() -> Result:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(coroutine)

    if asyncio._get_running_loop() is None:
        return run()
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run).result()
