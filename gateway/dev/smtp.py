"""An SMTP server on loopback that keeps what it is sent and delivers nothing."""

import email
import email.policy
from collections.abc import Callable
from email.message import EmailMessage
from typing import Self

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, Envelope

from gateway.dev.ports import LOOPBACK, free_port, release_port


class SmtpSink:
    """Runs in a thread of its own. `recipients[n]` are the envelope's addresses for `messages[n]`.

    With `on_message`, messages go there instead of being kept. While `refusal` is a reply such as
    "451 Try later", every message gets that reply. It can be stopped and started on the same port.
    """

    def __init__(self, on_message: Callable[[EmailMessage], None] | None = None) -> None:
        self.port = free_port()
        self.url = f"smtp://{LOOPBACK}:{self.port}"
        self.messages: list[EmailMessage] = []
        self.recipients: list[list[str]] = []
        self.refusal: str | None = None
        self._on_message = on_message
        self._controller: Controller | None = None

    async def handle_DATA(self, server: SMTP, session: object, envelope: Envelope) -> str:
        if self.refusal:
            return self.refusal
        message = email.message_from_bytes(envelope.original_content or b"", policy=email.policy.default)
        if self._on_message:
            self._on_message(message)
        else:
            self.recipients.append(envelope.rcpt_tos)
            self.messages.append(message)
        return "250 OK"

    def start(self) -> Self:
        self._controller = Controller(
            self, LOOPBACK, self.port, ready_timeout=60, server_hostname="localhost"
        )
        self._controller.start()
        return self

    def stop(self) -> None:
        if self._controller:
            self._controller.stop()
            self._controller = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()
        release_port(self.port)
