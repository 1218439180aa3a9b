"""Opening a connection that keeps the promises: from a URL as pasted, durable, on a current schema."""

import asyncio
import os
import re
import socket
import ssl
from typing import Any
from urllib.parse import parse_qsl, urlencode

import asyncpg

from gateway.errors import ConfigError, SchemaError, Unavailable
from gateway.store.statements import MIGRATIONS, QUERIES

CONNECT_TIMEOUT = 5.0
# The user's statements have no deadline but the job's. With these, the kernel gives up on a host that has
# vanished after about 15 s, where it would take hours. Each system has only some of the names.
_KEEPALIVE = {
    "TCP_KEEPIDLE": 5,
    "TCP_KEEPALIVE": 5,
    "TCP_KEEPINTVL": 2,
    "TCP_KEEPCNT": 5,
    "TCP_USER_TIMEOUT": 15_000,
}
# A plan made while a table was tiny is ruinous once a burst has filled it, so plans do not live long.
PLAN_LIFETIME = 5
# The roles reach every row through an index, also when statistics lag behind the traffic.
INDEX_ONLY_PLANS = (
    "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off;"
    "SET enable_hashjoin = off; SET enable_mergejoin = off; SET statement_timeout = '30s';"
)
# asyncpg sends any other key to the server as a setting, and hosted services add keys for other clients.
_URL_KEYS = re.compile(
    r"host|port|dbname|database|user|password|passfile|service|options|application_name|target_session_attrs"
    r"|krbsrvname|gsslib|ssl(mode|cert|key|rootcert|crl|password|negotiation|_m(in|ax)_protocol_version)"
)
_OTHER_TLS_KEYS = {"ssl", "sslaccept", "sslcompression", "sslsni"}
_BAD_URL = (
    "GATEWAY_DATABASE_URL must look like postgresql://user:password@host:5432/database, "
    "with any of @ : / ? # [ ] in the password percent-encoded"
)


def connection_options(url: str) -> dict[str, Any]:
    url = url.strip().strip("\"'")  # Some readers of .env files keep the quotes.
    match = re.fullmatch(r"(?:jdbc:)?postgres(?:ql)?(?:\+\w+)?://([^/?#]*)([^?#@]*)(?:\?(.*))?", url)
    if not match or not _are_hosts(match[1]):
        raise ConfigError(_BAD_URL)
    given = dict(parse_qsl(match[3] or ""))
    query = {key: value for key, value in given.items() if _URL_KEYS.fullmatch(key)}
    if "," in match[1].rpartition("@")[2] + query.get("host", ""):
        query.setdefault("target_session_attrs", "read-write")
    query.setdefault("application_name", "ackfirst")
    options = {"timeout": CONNECT_TIMEOUT, "command_timeout": 3600, **_settle_tls(given, query)}
    return options | {"dsn": f"postgresql://{match[1]}{match[2]}?{urlencode(query)}"}


def _are_hosts(text: str) -> bool:
    login, _, hosts = text.rpartition("@")
    found = [re.fullmatch(r"(?:\[[\w:.%]+]|[^]:[]*)(?::(\d{1,5}))?", host) for host in hosts.split(",")]
    return not re.search(r"[]@[]", login) and all(host and int(host[1] or 0) < 65536 for host in found)


def _settle_tls(given: dict[str, str], query: dict[str, str]) -> dict[str, ssl.SSLContext]:
    """Completes `query`. A wish for TLS is never dropped, and a bad file does not pass for an outage."""
    for key in sorted(given.keys() - query.keys() - _OTHER_TLS_KEYS):
        if key.lower().startswith(("ssl", "tls")):
            raise ConfigError(
                f"GATEWAY_DATABASE_URL: {key} is unknown. Use sslmode, sslrootcert, sslcert and sslkey."
            )
    if given.get("sslaccept") == "strict":  # Prisma's
        query["sslmode"] = "verify-full"
    elif given.get("ssl", "false").lower() not in ("false", "0", "disable"):
        query.setdefault("sslmode", given["ssl"] if "verify" in given["ssl"] else "require")
    if query.get("sslmode") == "no-verify":  # node-postgres's
        query["sslmode"] = "require"
    if query.get("sslmode") == "verify-full":
        query.setdefault("sslrootcert", os.environ.get("PGSSLROOTCERT") or "system")
    if not query.keys() & {"sslrootcert", "sslcert"}:
        return {}
    is_system = query.get("sslrootcert") == "system" and bool(query.pop("sslrootcert"))
    key = "sslrootcert"
    try:
        context = ssl.create_default_context(cafile=query.get(key))
        if (key := "sslcert") in query:
            context.load_cert_chain(query[key], query.get("sslkey"), query.get("sslpassword", ""))
    except OSError as error:
        raise ConfigError(
            f"GATEWAY_DATABASE_URL: {key}={query[key]} cannot be used: {error.strerror}. "
            "Name PEM files that this process can read."
        ) from None
    if "sslrootcert" in query:
        query.setdefault("sslmode", "verify-full")
    return {"ssl": context} if is_system else {}


class Connector:
    """Opens connections to one database. It learns from the first whether a pooler stands in between."""

    def __init__(self, url: str, *, index_only: bool = False, needs_schema: bool = True) -> None:
        self._options = connection_options(url)
        self._index_only = index_only
        self._needs_schema = needs_schema
        self._pooled: bool | None = None

    async def connect(self, *_: object, **__: object) -> asyncpg.Connection:
        # Behind PgBouncer each transaction may get another backend, which has neither our
        # prepared statements nor our settings.
        uncached = self._pooled is not False
        try:
            connection: asyncpg.Connection = await asyncpg.connect(
                **self._options,
                statement_cache_size=0 if uncached else 100,
                max_cached_statement_lifetime=PLAN_LIFETIME if self._index_only else 300,
            )
        except asyncpg.ClientConfigurationError as error:
            raise ConfigError(f"GATEWAY_DATABASE_URL: {error}") from None
        except ssl.SSLCertVerificationError as error:
            raise Unavailable(
                f"Postgres's certificate is not trusted: {error.verify_message.rstrip('.')}. "
                "Check the host and sslrootcert in GATEWAY_DATABASE_URL."
            ) from error
        except asyncpg.PostgresError as error:
            raise Unavailable(f"Postgres refused the connection: {error}") from error
        try:
            _keep_alive(connection)
            async with asyncio.timeout(CONNECT_TIMEOUT):
                await self._prepare(connection)
        except BaseException:
            connection.terminate()
            raise
        if uncached and not self._pooled:
            await connection.close()
            return await self.connect()
        return connection

    async def _prepare(self, connection: asyncpg.Connection) -> None:
        (server,) = await connection.fetch(QUERIES["inspect_server"])
        self._pooled = server["pid"] != connection.get_server_pid()
        _require_fit(server, pooled=self._pooled)
        if self._needs_schema:
            applied = await connection.fetch(QUERIES["applied_migrations"]) if server["has_schema"] else []
            if MIGRATIONS.keys() - {row["name"] for row in applied}:
                problem = "schema is older than this version needs" if applied else "has no gateway schema"
                raise SchemaError(f"The database {problem}. Run `gateway migrate`.")
        if self._pooled:
            # asyncpg turns JIT off to look up a type, which takes a second otherwise. Only within a
            # transaction does that reach the backend that does the lookup.
            await connection.execute("BEGIN")
            await connection.fetch(QUERIES["mention_array_types"])
            await connection.execute("ROLLBACK")
        else:
            # Pinned for the session, so that a later reload of the server's settings cannot turn it off.
            durability = server["synchronous_commit"].replace("off", "on")
            await connection.execute(
                f"SET synchronous_commit = '{durability}'; SET jit = off;"
                "SET default_transaction_isolation = 'read committed';"
                + (INDEX_ONLY_PLANS if self._index_only else "")
            )


def _keep_alive(connection: asyncpg.Connection) -> None:
    link = connection._transport.get_extra_info("socket")  # type: ignore[attr-defined]
    if link and link.family != socket.AF_UNIX:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                link.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _require_fit(server: asyncpg.Record, *, pooled: bool) -> None:
    if server["version"] < 140000:
        raise SchemaError("The gateway needs Postgres 14 or later.")
    if server["encoding"] not in ("UTF8", "SQL_ASCII"):
        raise SchemaError("The database cannot hold every sender's text. Create it with ENCODING 'UTF8'.")
    if server["fsync"] == "off":
        raise SchemaError(
            "Postgres runs with fsync = off, so a power cut would lose acknowledged events. "
            "Set fsync = on in postgresql.conf."
        )
    if pooled and server["synchronous_commit"] == "off":
        raise SchemaError(
            "Postgres runs with synchronous_commit = off, so a crash would lose acknowledged events, "
            "and behind a pooler the gateway cannot correct that. "
            "Run: ALTER ROLE CURRENT_USER SET synchronous_commit = on"
        )
    if pooled and server["isolation"] != "read committed":
        raise SchemaError(
            "The gateway needs read committed transactions, and behind a pooler it cannot choose them. "
            "Run: ALTER ROLE CURRENT_USER SET default_transaction_isolation = 'read committed'"
        )
