"""Both connections verify certificates. The servers' certificate is for localhost, and not for 127.0.0.1."""

import asyncio
import os
import ssl
import tempfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gateway.broker.connecting import probe
from gateway.dev import Postgres
from gateway.errors import Unavailable
from gateway.store import migrate
from gateway.store.connecting import Connector


def certify(folder, name):
    """Writes a self-signed NAME.pem for localhost, and NAME.key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / f"{name}.pem").write_bytes(certificate.public_bytes(pem))
    (folder / f"{name}.key").touch(0o600)
    (folder / f"{name}.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )


@pytest.fixture(scope="module")
def files():
    with tempfile.TemporaryDirectory(prefix="gateway-tls-") as name:
        for owner in ("server", "client", "stranger"):
            certify(Path(name), owner)
        yield Path(name)


@pytest.fixture(scope="module")
def postgres(files):
    server = Postgres(files / "postgres").start()
    server.stop()
    # In its data directory, which the account that runs it can read.
    owner = server.data.stat()
    for name in ("server.pem", "server.key", "client.pem"):
        (server.data / name).touch(0o600)
        (server.data / name).write_bytes((files / name).read_bytes())
        os.chown(server.data / name, owner.st_uid, owner.st_gid)
    server.settings = {"ssl": "on", "ssl_cert_file": "server.pem", "ssl_ca_file": "client.pem"}
    with server:
        yield lambda host, query: f"{server.url.replace('127.0.0.1', host)}?{query.format(files)}"


@pytest.fixture
async def rabbitmq(files, amqp_url):
    """The real broker, behind a listener that ends TLS and asks for the client's certificate."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=files / "client.pem")
    context.load_cert_chain(files / "server.pem", files / "server.key")
    context.verify_mode = ssl.CERT_REQUIRED
    broker = urlsplit(amqp_url)

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        answers, requests = await asyncio.open_connection(broker.hostname, broker.port)
        await asyncio.gather(copy(reader, requests), copy(answers, writer))

    server = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
    login, port = broker.netloc.rpartition("@")[0], server.sockets[0].getsockname()[1]
    identity = f"certfile={files}/client.pem&keyfile={files}/client.key"
    yield lambda host, query: f"amqps://{login}@{host}:{port}{broker.path}?{identity}&{query.format(files)}"
    server.close()


async def encryption(url):
    connection = await Connector(url, needs_schema=False).connect()
    try:
        return tuple(
            await connection.fetchrow("SELECT ssl, client_dn FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
        )
    finally:
        await connection.close()


async def test_postgres_verifies(postgres, files, monkeypatch):
    for host, query in [
        ("localhost", "sslmode=verify-full&sslrootcert={}/server.pem"),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert={}/server.pem"),
        ("127.0.0.1", "sslmode=require"),
    ]:
        assert await encryption(postgres(host, query)) == (True, None)

    for host, query in [
        ("localhost", "sslmode=verify-full&sslrootcert={}/stranger.pem"),
        ("localhost", "sslmode=verify-ca&sslrootcert={}/stranger.pem"),
        ("localhost", "sslmode=require&sslrootcert={}/stranger.pem"),
        ("localhost", "sslrootcert={}/stranger.pem"),
        ("localhost", "sslmode=verify-full"),
        ("localhost", "sslrootcert=system"),
        ("localhost", "sslaccept=strict"),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert={}/server.pem"),
    ]:
        with pytest.raises(Unavailable, match="certificate is not trusted"):
            await migrate(postgres(host, query))

    monkeypatch.setenv("SSL_CERT_FILE", str(files / "server.pem"))  # now among the system's
    identified = postgres("localhost", "sslmode=verify-full&sslcert={0}/client.pem&sslkey={0}/client.key")
    assert await encryption(identified) == (True, "/CN=client")
    with pytest.raises(Unavailable, match="mismatch"):
        await migrate(postgres("127.0.0.1", "sslmode=verify-full"))


async def test_rabbitmq_verifies(rabbitmq, files, monkeypatch):
    for query in ("cafile={}/server.pem", "cacertfile={}/server.pem&verify=verify_peer"):
        assert await probe(rabbitmq("localhost", query), "tls") == 0

    for host, query in [
        ("localhost", ""),
        ("localhost", "cafile={}/stranger.pem"),
        ("127.0.0.1", "cafile={}/server.pem"),
    ]:
        with pytest.raises(Unavailable, match="certificate verify failed"):
            await probe(rabbitmq(host, query), "tls")

    monkeypatch.setenv("SSL_CERT_FILE", str(files / "server.pem"))
    assert await probe(rabbitmq("localhost", ""), "tls") == 0
