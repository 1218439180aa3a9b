"""What is wrong with an installation, each thing with its remedy. `status` and `check` both say these."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from gateway.errors import Unavailable
from gateway.store.diagnosis import Hindrance, Server
from gateway.text import printable, span


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "error"]
    topic: str
    text: str
    fix: str | None = None


NO_CHANNEL = Finding(
    "warning",
    "alerts",
    "No alert channel is set, so nobody will be told of failures.",
    "Set `slack_url` or `smtp_url` under `[notifier]`.",
)
_NO_VACUUM = "has kept Postgres from vacuuming for {age}, which makes claiming jobs ever slower."
_END_IT = "Commit it, or run: SELECT pg_terminate_backend({name});"
_HINDRANCES = {
    "transaction": ("A long transaction in session {who} " + _NO_VACUUM, _END_IT),
    "prepared": ("The prepared transaction {who} " + _NO_VACUUM, "Run COMMIT PREPARED or ROLLBACK PREPARED."),
    "slot": ("The replication slot {who} " + _NO_VACUUM, "Let its standby catch up, or drop the slot."),
    "standby": ("A long query on the standby {who} " + _NO_VACUUM, "End the query there."),
    "lock": ("The transaction of session {who} holds a lock that the gateway is waiting for.", _END_IT),
    "table": ("The transaction of session {who} has locked one of the gateway's tables.", _END_IT),
}


def of_hindrances(hindrances: Iterable[Hindrance]) -> Iterator[Finding]:
    """Raises if a table is locked, because asking anything more would only wait behind that lock."""
    for kind, name, seconds, transactions, about in hindrances:
        age = f"{transactions or 0:,} transactions" if seconds is None else span(seconds)
        who = f"{printable(name, 100)} ({printable(about, 200)})"
        text, fix = (each.format(who=who, age=age, name=name) for each in _HINDRANCES[kind])
        if kind == "table":
            raise Unavailable(f"{text} {fix}")
        yield Finding("warning", "slowdown", text, fix)


def of_server(server: Server) -> Iterator[Finding]:
    """What stops or slows the gateway, or empties its tables."""
    if server.read_only:
        text = "Postgres is read-only, so no event can be stored in it."
        yield Finding(
            "error", "postgres", text, "Point GATEWAY_DATABASE_URL at the primary, and make it writable."
        )
    if server.forbidden:
        text = f"This Postgres user may not change the tables {', '.join(server.forbidden)}."
        fix = "Run: GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA gateway TO the user;"
        yield Finding("error", "postgres", text, fix)
    for table in server.unlogged:
        text = f"The table gateway.{table} is unlogged, so a crash of Postgres empties it."
        yield Finding("error", "durability", text, f"Run: ALTER TABLE gateway.{table} SET LOGGED;")
    waits_for_standby = server.names_standbys and server.synchronous_commit != "local"
    if server.stuck_commits or (waits_for_standby and not server.standbys):
        text = "Commits are waiting for a synchronous standby that does not answer."
        yield Finding(
            "error", "slowdown", text, "Bring the standby back, or change synchronous_standby_names."
        )
    if not server.autovacuum:
        text = "Autovacuum is off, so claiming jobs gets ever slower."
        yield Finding("warning", "slowdown", text, "Set autovacuum = on in postgresql.conf.")
    if server.connections >= 0.9 * server.max_connections:
        text = f"Postgres has {server.connections} of its {server.max_connections} connections in use."
        yield Finding("warning", "slowdown", text, "Raise max_connections, or run fewer processes.")


def of_durability(server: Server) -> Iterator[Finding]:
    """Settings that may be meant, under which a 2xx promises less."""
    if server.synchronous_commit == "off":
        text = (
            "synchronous_commit is off. The gateway turns it on for itself, which no pooler would let it do."
        )
        yield Finding(
            "warning", "durability", text, "Run: ALTER ROLE CURRENT_USER SET synchronous_commit = on;"
        )
    if not server.full_page_writes:
        text = "full_page_writes is off, so on most file systems a power cut can corrupt stored events."
        yield Finding("warning", "durability", text, "Set full_page_writes = on in postgresql.conf.")
    if server.standbys and (not server.names_standbys or server.synchronous_commit == "local"):
        text = "Replication is asynchronous, so a failover can lose the latest acknowledged events."
        fix = (
            "If a standby may take over, name it in synchronous_standby_names, with synchronous_commit = on."
        )
        yield Finding("warning", "durability", text, fix)
