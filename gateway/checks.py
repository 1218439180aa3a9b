"""`gateway check`: tries everything that the roles will need, and names each fix. It changes nothing."""

import asyncio
import os
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from gateway import broker, mail
from gateway.config import Config, load
from gateway.errors import ConfigError, GatewayError, SchemaError, Unavailable
from gateway.store import Database, activity, diagnosis
from gateway.store.looking import look
from gateway.views import findings
from gateway.views.findings import Finding
from gateway.views.words import counted

CHANNEL_TIMEOUT = 5.0


def check(
    import_code: Callable[[Config, list[str]], object], set_up_notifier: Callable[[Config], object]
) -> tuple[list[Finding], int]:
    """The findings, and the exit code of the first error among them.

    The arguments are how the worker and the notifier start. They raise ConfigError.
    """
    checker = _Checker()
    try:
        config = load()
    except ConfigError as error:
        checker.failed("configuration", error)
        return checker.found, checker.exit_code
    checker.configuration(config, set_up_notifier)
    checker.handlers(config, import_code)  # before the event loop starts, as in a worker
    asyncio.run(checker.connections(config))
    hide = config.redact
    return [
        Finding(f.level, f.topic, hide(f.text), f.fix and hide(f.fix)) for f in checker.found
    ], checker.exit_code


class _Checker:
    def __init__(self) -> None:
        self.found: list[Finding] = []
        self.exit_code = 0

    def add(self, finding: Finding, exit_code: int = 1) -> None:
        if finding not in self.found:
            self.found.append(finding)
        if finding.level == "error":
            self.exit_code = self.exit_code or exit_code

    def ok(self, topic: str, text: str) -> None:
        self.add(Finding("ok", topic, text))

    def failed(self, topic: str, error: GatewayError, fix: str | None = None) -> None:
        self.add(Finding("error", topic, str(error), fix), error.exit_code)

    def configuration(self, config: Config, set_up_notifier: Callable[[Config], object]) -> None:
        try:
            load(needs=["*"])
            for source in config.sources:
                config.sender(source)
            set_up_notifier(config)
        except ConfigError as error:
            self.failed("configuration", error)
        else:
            tables = (
                f"{counted(len(config.sources), 'source')} and {counted(len(config.consumers), 'consumer')}"
            )
            self.ok("configuration", f"{config.path} has {tables}.")
        for finding in _doubts(config):
            self.add(finding, ConfigError.exit_code)

    def handlers(self, config: Config, import_code: Callable[[Config, list[str]], object]) -> None:
        for name, consumer in config.consumers.items():
            try:
                import_code(config, [name])
            except ConfigError as error:
                self.failed("handlers", error)
            else:
                self.ok("handlers", f"{name} runs {consumer.handler}.")

    async def connections(self, config: Config) -> None:
        for topic, attempt, variable in (
            ("postgres", self._postgres, "GATEWAY_DATABASE_URL"),
            ("rabbitmq", self._rabbitmq, "GATEWAY_AMQP_URL"),
        ):
            try:
                await attempt(config)
            except GatewayError as error:
                fix = (
                    f"If it should be answering, look at {variable}."
                    if isinstance(error, Unavailable)
                    else None
                )
                self.failed(topic, error, fix)
        await self._channels(config)

    async def _postgres(self, config: Config) -> None:
        async with Database(config.database_url, size=1) as db:
            async with look(db) as session:
                server = await diagnosis.server(session)
                slowdowns = list(findings.of_hindrances(await diagnosis.hindrances(session)))
            self.ok(
                "postgres", f"Postgres {server.version.split()[0]} answers, and its schema is up to date."
            )
            for finding in (*findings.of_server(server), *findings.of_durability(server), *slowdowns):
                self.add(finding, SchemaError.exit_code)
            if not any(finding.topic == "durability" for finding in self.found):
                self.ok("durability", "Postgres has every commit on disk before a sender gets its answer.")
            backlogs = {} if server.forbidden else await activity.read_backlog(db)
        for name, backlog in backlogs.items():
            if name not in config.consumers:
                jobs = counted(sum(backlog[1:6]), "unfinished or failed job")
                text = f"{name} is not configured, and has {jobs}."
                fix = f"Add [consumers.{name}] again, or run `gateway cancel --consumer {name}`."
                self.add(Finding("error", "jobs", text, fix))

    async def _rabbitmq(self, config: Config) -> None:
        if config.amqp_url is None:
            text = "There is no broker, so senders get a 503 whenever Postgres is down."
            self.add(Finding("warning", "rabbitmq", text, "Set GATEWAY_AMQP_URL."))
        elif spilled := await broker.probe(config.amqp_url, config.queue_prefix):
            text = (
                f"RabbitMQ holds {counted(spilled, 'acknowledged request')} that Postgres does not have yet."
            )
            self.add(Finding("warning", "rabbitmq", text, "A running `gateway sweep` stores them."))
        else:
            self.ok("rabbitmq", "RabbitMQ answers, and takes messages.")

    async def _channels(self, config: Config) -> None:
        """Only connects, since a check should wake nobody."""
        notifier = config.notifier
        if not notifier.channels:
            self.add(findings.NO_CHANNEL)
        elif not notifier.heartbeat_url:
            text = "There is no heartbeat, so nobody is told if the notifier dies."
            self.add(Finding("warning", "alerts", text, "Set heartbeat_url under [notifier]."))
        urls = {"email": notifier.smtp_url, "slack": notifier.slack_url, "heartbeat": notifier.heartbeat_url}
        for name, url in urls.items():
            if url and "${" not in url:  # An unset variable has been reported already.
                await self._reach(name, url)
        if notifier.channels:
            self.ok(
                "alerts", f"Alerts go to {', '.join(notifier.channels)}. `gateway notify --test` sends one."
            )

    async def _reach(self, name: str, url: str) -> None:
        try:
            host, port = _address(url)
            async with asyncio.timeout(CHANNEL_TIMEOUT):
                _, writer = await asyncio.open_connection(host, port)
            writer.close()
        except (OSError, ValueError) as error:
            reason = (
                os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else str(error)
            )
            text = f"The server for {name} cannot be reached: {reason or 'no answer in time'}."
            self.add(
                Finding("error", "alerts", text, "Correct its URL under [notifier]."), Unavailable.exit_code
            )
        else:
            self.ok("alerts", f"The server for {name} takes connections at {host}:{port}.")


def _address(url: str) -> tuple[str, int]:
    if url.startswith("smtp"):
        server = mail.MailServer.at(url)
        return server.host, server.port
    parts = urlsplit(url)
    # Where requests leave through a proxy, that is the only server this machine talks to.
    if (proxy := getproxies().get(parts.scheme)) and not proxy_bypass(parts.hostname or ""):
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def _doubts(config: Config) -> Iterator[Finding]:
    """What loads, and is rarely meant."""
    if not config.sources:
        text = f"{config.path} has no source, so every request gets a 404."
        yield Finding("error", "configuration", text, "Add a [sources.NAME] table, or run `gateway init`.")
    heard = {source for consumer in config.consumers.values() for source in consumer.sources}
    for name, source in config.sources.items():
        if name not in heard:
            text = f"No consumer takes the source {name}, so its events are only stored."
            yield Finding("warning", "configuration", text, f'Add "{name}" to the sources of a consumer.')
        if source.sender == "none":
            text = f"The source {name} verifies nothing, so anyone who knows its URL can send events."
            yield Finding("warning", "configuration", text, 'Use its sender\'s preset, or sender = "token".')
