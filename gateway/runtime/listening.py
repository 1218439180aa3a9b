"""Listening sockets, and the listener for metrics and probes."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from gateway.errors import ConfigError

Probe = Callable[[], str | None]  # what is wrong, or None


def listen(host: str, port: int, option: str = "--port") -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=4096, dualstack_ipv6=host == "::")
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise ConfigError(
            f"Cannot listen on {host}:{port}: {reason}. Choose another with {option}."
        ) from None


@contextmanager
def serve_probes(host: str, port: int, probes: Mapping[str, Probe]) -> Iterator[None]:
    """In a thread, so that probes are answered while a handler blocks the event loop."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self.answer(200, generate_latest(), CONTENT_TYPE_LATEST)
            elif path in probes:
                problem = probes[path]()
                self.answer(503 if problem else 200, f"{problem or 'ok'}\n".encode())
            else:
                self.answer(404, b"This port has /metrics, /healthz and /readyz.\n")

        def answer(self, status: int, body: bytes, content_type: str = "text/plain; charset=utf-8") -> None:
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", content_type)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer((host, port), Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket = listen(host, port, "--metrics-port")
        threading.Thread(target=server.serve_forever, args=[0.1], name="probes", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
