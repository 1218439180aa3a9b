"""The launcher, on servers of its own."""

import os
import stat
import subprocess
import sys
from urllib.parse import urlsplit

import aio_pika
import asyncpg
import psutil
import pytest

from gateway.dev import Postgres, RabbitMQ, free_port, release_port
from gateway.dev.ports import is_listening
from gateway.dev.processes import is_alive
from gateway.errors import GatewayError
from tests.support import until
from tests.support.databases import connect


@pytest.fixture
def directory(tmp_path):
    """Under a folder that no other user may enter, with a path too long for a socket and awkward to quote."""
    tmp_path.chmod(0o700)
    return tmp_path / "Zoë's projects" / ("long" * 30)


def family(pid):
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def listening_on(processes):
    connections = [c for process in processes if is_alive(process) for c in process.net_connections()]
    return {c.laddr.ip for c in connections if c.status == psutil.CONN_LISTEN}


async def test_postgres_is_private_and_keeps_its_data(directory):
    with Postgres(directory, settings={"max_connections": 23}) as postgres:
        url = postgres.url
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700
        assert listening_on([psutil.Process(postgres.pid)]) == {"127.0.0.1"}
        with pytest.raises(asyncpg.InvalidPasswordError):
            await asyncpg.connect(url, password="guess")
        with pytest.raises(GatewayError, match=rf"in use by another launcher \(process {os.getpid()}\)"):
            Postgres(directory).start()
        async with connect(url) as connection:
            settings = [await connection.fetchval(f"SHOW {name}") for name in ("fsync", "max_connections")]
            assert settings == ["on", "23"]
            await connection.execute("CREATE TABLE kept AS SELECT 7 AS n")

        processes = family(postgres.pid)
        postgres.kill()
        assert not any(map(is_alive, processes))
        postgres.start()
        async with connect(url) as connection:
            assert await connection.fetchval("SELECT n FROM kept") == 7

        with Postgres(directory.with_name("standby")).follow(postgres) as standby:
            async with connect(standby.url) as connection:
                assert await connection.fetchval("SELECT n FROM kept WHERE pg_is_in_recovery()") == 7
    assert not is_listening(postgres.port)


async def test_the_next_launcher_takes_over_from_a_killed_one(directory):
    script = """if True:
        import os, sys
        from gateway.dev import Postgres
        postgres = Postgres(sys.argv[1]).start()
        print(postgres.pid, postgres.url, flush=True)
        os.kill(os.getpid(), 9)
    """
    pid, url = subprocess.run([sys.executable, "-c", script, directory], capture_output=True).stdout.split()
    orphan = psutil.Process(int(pid))
    assert is_alive(orphan)
    with Postgres(directory) as postgres:
        assert not is_alive(orphan)
        assert postgres.password == urlsplit(url.decode()).password
        async with connect(postgres.url) as connection:
            assert await connection.fetchval("SELECT 1") == 1


def test_a_server_that_cannot_start_says_why_and_frees_its_directory(directory):
    for _ in range(2):
        with pytest.raises(GatewayError, match=r'(?s)Postgres did not start.*parameter "no_such_thing"'):
            Postgres(directory, settings={"no_such_thing": 1}).start()


async def test_rabbitmq_is_private_and_keeps_its_messages(directory):
    before = set(psutil.Process().children())
    with RabbitMQ(directory) as rabbitmq:
        processes = set(psutil.Process().children()) - before
        assert {process.name() for process in processes} == {"epmd", "beam.smp"}
        assert listening_on(processes) <= {"127.0.0.1", "::1"}
        async with await aio_pika.connect(rabbitmq.url) as connection:
            channel = await connection.channel()
            await channel.declare_queue("kept", durable=True, arguments={"x-queue-type": "quorum"})
            await channel.default_exchange.publish(aio_pika.Message(b"order"), "kept")

        # RabbitMQ saves its list of quorum queues a moment late, and does not recover one that it lacks.
        await until(lambda: any(b"kept" in file.read_bytes() for file in directory.rglob("names.dets")))
        rabbitmq.kill()
        rabbitmq.start()
        assert rabbitmq.ctl("list_users", "--no-table-headers").split() == ["gateway", "[administrator]"]
        async with await aio_pika.connect(rabbitmq.url) as connection:
            queue = await (await connection.channel()).get_queue("kept")
            async with queue.iterator(timeout=60) as messages:
                assert (await anext(messages)).body == b"order"
        processes |= set(family(rabbitmq.pid))
        rabbitmq.kill()
    assert not any(map(is_alive, processes))


def test_a_port_is_handed_out_once_until_it_is_released():
    port = free_port()
    assert port < 32768
    other = free_port(preferred=port)
    assert other != port
    release_port(port)
    release_port(other)
