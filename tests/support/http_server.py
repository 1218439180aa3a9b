"""A recording HTTP server on loopback, to stand in for an outside company's API."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message  # looked up in any case
    body: bytes

    def json(self):
        return json.loads(self.body)


@dataclass
class Answer:
    status: int = 200
    body: object = b"ok"  # bytes, text, or anything else as JSON
    headers: dict = field(default_factory=dict)


class HttpServer:
    """Records each request in `requests` as it arrives, then answers as `answer` said for its path."""

    def __init__(self):
        self.requests = []
        self._answers = {}
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.respond = self._respond
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def answer(self, *answers, path=None):
        """Give these answers in turn, and the last from then on, at `path` or else everywhere.

        Each is an `Answer`, a status, or a function from the `Request` to either. A function runs in
        the request's own thread, so it may block to play a slow server.
        """
        self._answers[path] = list(answers)

    def requests_to(self, path):
        return [request for request in self.requests if request.path == path]

    def _respond(self, request):
        with self._lock:
            self.requests.append(request)
            answers = self._answers.get(request.path) or self._answers.get(None) or [200]
            answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if callable(answer):
            answer = answer(request)
        return Answer(answer) if isinstance(answer, int) else answer

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.respond(
            Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
        )
        body, headers = answer.body, answer.headers
        if isinstance(body, str):
            body = body.encode()
        elif not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json", **headers}
        with suppress(ConnectionError):  # the client may have been killed meanwhile
            self.send_response(answer.status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def log_message(self, *arguments):
        pass
