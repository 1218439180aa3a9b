"""One Postgres and one RabbitMQ for a whole test run, however many processes it has."""

import fcntl
import shutil

from gateway.dev import Postgres, RabbitMQ
from gateway.dev.processes import end_orphans

_SERVERS = {
    "postgres": lambda directory: Postgres(directory, settings={"max_connections": 500}),
    "rabbitmq": RabbitMQ,
}
_started = []  # keeps each launcher's lock


def shared_url(directory, name):
    """The first process to ask starts the server. It runs on, even past that process, until `remove`."""
    with (directory / f"{name}.url").open("a+") as note:
        fcntl.flock(note, fcntl.LOCK_EX)
        note.seek(0)
        if url := note.read():
            return url
        server = _SERVERS[name](directory / name).start()
        _started.append(server)
        note.write(server.url)
        return server.url


def remove(directory):
    for server in _started:
        server.stop()
    for name in _SERVERS:
        end_orphans(directory / name)
    shutil.rmtree(directory)
