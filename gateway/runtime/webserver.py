"""Serves an ASGI application on uvicorn, with the limits that uvicorn lacks."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gateway.runtime.listening import listen
from gateway.runtime.logs import log
from gateway.runtime.loops import background
from gateway.runtime.role import Role

MAX_HEAD = 64 * 1024  # bytes of URL and headers
_HEAD_TOO_LARGE = f"The URL and headers are over the limit of {MAX_HEAD} bytes."
# libuv accepts one connection per descriptor in each turn of the loop, and a busy turn takes milliseconds.
# With a single descriptor, the last of a thousand senders that connect at once would wait for seconds.
_LISTENER_COPIES = 16


class _OneWrite:
    """Holds an answer's head until its body follows, which saves a system call and a packet."""

    __slots__ = ("_head", "_write", "close", "is_closing")

    def __init__(self, transport: asyncio.Transport) -> None:
        self._head: bytes | None = None
        self._write, self.close, self.is_closing = transport.write, transport.close, transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
        else:
            self._write(self._head + data)
            self._head = b""


class _Connection(HttpToolsProtocol):
    """Bounds the size of a request's head, and the time that its head and body may take to arrive."""

    receiving = True
    seconds = 0  # for which `receiving` has had its value, counted by `cut_off_slow_clients`
    _head_bytes = 0  # read since the last byte of a body, so that trailers count too

    def data_received(self, data: bytes | memoryview) -> None:
        if not self.receiving:
            self.receiving, self.seconds = True, 0
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD and not self.transport.is_closing():
            self.send_400_response(_HEAD_TOO_LARGE)

    def on_headers_complete(self) -> None:
        if (
            self._head_bytes > MAX_HEAD
            and len(self.url) + sum(map(len, map(b"".join, self.headers))) > MAX_HEAD
        ):
            self.send_400_response(_HEAD_TOO_LARGE)
            raise ValueError(_HEAD_TOO_LARGE)
        self._head_bytes = 0
        super().on_headers_complete()
        if self.scope["method"] == "POST" and not self.expect_100_continue:
            self.cycle.transport = _OneWrite(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self.receiving, self.seconds, self._head_bytes = False, 0, 0
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        if not self.transport.is_closing():
            super().send_400_response(msg)

    def shutdown(self) -> None:
        if self.receiving and (self.cycle is None or self.cycle.response_complete):
            # A request may be on its way on this connection. It gets a moment, and an answer that closes.
            self.retire(within=0)
            self.loop.call_later(1, super().shutdown)
        else:
            super().shutdown()


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The role has them.

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Closing a listener resets the connections that wait in it, whose requests are already sent.

        So a copy keeps it open past uvicorn's close, and is emptied and closed without a pause in between.
        """
        assert sockets
        late = []
        with sockets[0].dup() as listener:
            listener.setblocking(False)
            ending = asyncio.create_task(super().shutdown(sockets))
            while self.servers[0].is_serving() and not ending.done():
                await asyncio.sleep(0.005)
            with suppress(OSError):
                while True:
                    late.append(listener.accept()[0])
        protocol = partial(_Connection, self.config, self.server_state, {})
        for accepted in late:
            with suppress(OSError):
                _, connection = await asyncio.get_running_loop().connect_accepted_socket(protocol, accepted)
                connection.shutdown()
        await ending
        with suppress(TimeoutError):
            await asyncio.wait_for(self._wait_tasks_to_complete(), 3 if late else 0)


async def serve(role: Role, app: ASGIApp, host: str, port: int, *, linger: float = 0) -> None:
    """Until the role is stopped, then for `linger` seconds more, then until all requests are answered."""
    settings = role.config.ingress
    # Its warnings are about malformed requests, with which anyone could fill the log.
    logging.getLogger("uvicorn").setLevel(logging.ERROR)
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)
    config = uvicorn.Config(
        app,
        http=_Connection,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        access_log=False,  # It would hold query tokens.
        proxy_headers=False,
        server_header=False,
        backlog=4096,
        timeout_keep_alive=settings.keep_alive,  # type: ignore[arg-type]
        timeout_lame_duck=linger,  # type: ignore[arg-type]
        timeout_graceful_shutdown=10,
    )
    server = _Server(config)

    async def follow_signals() -> None:
        await role.stopping.wait()
        server.should_exit = True
        await role.hurrying.wait()
        server.force_exit = True

    async def cut_off_slow_clients() -> None:
        while True:
            await asyncio.sleep(1)
            for connection in list(server.server_state.connections):
                assert isinstance(connection, _Connection)
                connection.seconds += 1
                limit = settings.read_timeout + (0 if connection.receiving else settings.keep_alive)
                if connection.seconds > limit:
                    connection.transport.abort()

    with listen(host, port) as listener:
        role.awaits_listener = False
        log.info(f"Listening on http://{host}:{port}")
        async with background(follow_signals(), cut_off_slow_clients()):
            await server.serve([listener, *(listener.dup() for _ in range(_LISTENER_COPIES))])
